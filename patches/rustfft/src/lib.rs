//! The part of rustfft's interface that tract calls, computed by the definition in O(n²).
//!
//! No model that deepframe writes has a Fourier op, but tract always links them, and rustfft's
//! unrolled kernels would be an eighth of the runtime.

use std::f64::consts::TAU;

use num_complex::Complex;
pub use num_traits;
use num_traits::{Float, FromPrimitive};

/// A number that can be transformed.
pub trait FftNum: Float + FromPrimitive {}

impl<T: Float + FromPrimitive> FftNum for T {}

/// The sign of the exponent. Neither direction is normalised.
#[derive(Clone, Copy, Debug)]
pub enum FftDirection {
    /// Negative.
    Forward,
    /// Positive.
    Inverse,
}

/// Makes transforms.
#[derive(Debug, Default)]
pub struct FftPlanner;

impl FftPlanner {
    /// A planner.
    pub fn new() -> Self {
        Self
    }

    /// The transform of `length` values.
    pub fn plan_fft<T: FftNum>(&self, length: usize, direction: FftDirection) -> Fft<T> {
        let turn = match direction {
            FftDirection::Forward => -TAU,
            FftDirection::Inverse => TAU,
        };
        let root = |index: usize| {
            let (sine, cosine) = (turn * index as f64 / length as f64).sin_cos();
            let [re, im] = [cosine, sine].map(|part| T::from_f64(part).unwrap_or(T::nan()));
            Complex { re, im }
        };
        Fft { roots: (0..length).map(root).collect() }
    }

    /// The forward transform.
    pub fn plan_fft_forward<T: FftNum>(&self, length: usize) -> Fft<T> {
        self.plan_fft(length, FftDirection::Forward)
    }

    /// The inverse transform.
    pub fn plan_fft_inverse<T: FftNum>(&self, length: usize) -> Fft<T> {
        self.plan_fft(length, FftDirection::Inverse)
    }
}

/// A transform of one length.
#[derive(Debug)]
pub struct Fft<T> {
    roots: Vec<Complex<T>>,
}

impl<T: FftNum> Fft<T> {
    /// Transforms each run of that length in place.
    pub fn process(&self, values: &mut [Complex<T>]) {
        for run in values.chunks_exact_mut(self.roots.len().max(1)) {
            let inputs = run.to_vec();
            for (frequency, output) in run.iter_mut().enumerate() {
                let terms = inputs.iter().enumerate();
                *output = terms
                    .map(|(at, value)| value * self.roots[frequency * at % inputs.len()])
                    .sum();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wave_has_one_frequency_and_comes_back() {
        let wave: Vec<_> = (0..5).map(|at| Complex::cis(TAU * 2.0 * f64::from(at) / 5.0)).collect();
        let mut values = wave.clone();
        FftPlanner::new().plan_fft_forward(5).process(&mut values);
        assert!(values.iter().zip([0.0, 0.0, 5.0, 0.0, 0.0]).all(|(a, b)| (a - b).norm() < 1e-12));
        FftPlanner::new().plan_fft_inverse(5).process(&mut values);
        assert!(values.iter().zip(wave).all(|(a, b)| (a - 5.0 * b).norm() < 1e-12));
    }
}
