//! Periodic halving and doubling of `[N, C, H, W]` states, and sampling from coarse to fine.

use std::ops::Range;

use ndarray::{ArrayD, Slice};
use rayon::prelude::*;

use crate::Result;
use crate::element::zeros;

/// The Catmull–Rom cubic, stretched to twice its width so that halving does not alias.
const HALVING: [f32; 8] = {
    let (far, lobe, near, centre) = (-3.0 / 256.0, -9.0 / 256.0, 29.0 / 256.0, 111.0 / 256.0);
    [far, lobe, near, centre, centre, near, lobe, far]
};

/// Antialiased bicubic halving. An odd side rounds up.
pub fn halve(states: &ArrayD<f32>) -> Result<ArrayD<f32>> {
    resample(states, |side| side.div_ceil(2), |index| (2 * index as isize - 3, HALVING))
}

/// Bilinear doubling, which makes a level's reference mean from the coarser sample.
pub fn double(states: &ArrayD<f32>) -> Result<ArrayD<f32>> {
    let taps = |index: usize| match index % 2 {
        0 => (index as isize / 2 - 1, [0.25, 0.75]),
        _ => (index as isize / 2, [0.75, 0.25]),
    };
    resample(states, |side| 2 * side, taps)
}

/// The positions from which [`double`] makes `positions`.
pub(crate) fn doubled_from(positions: &Range<isize>) -> Range<isize> {
    (positions.start - 1).div_euclid(2)..positions.end.div_euclid(2) + 1
}

/// The reference mean that an image would have had at a level above 0: itself, halved and doubled.
pub fn implied_mean(states: &ArrayD<f32>) -> Result<ArrayD<f32>> {
    double_to(&halve(states)?, states.shape())
}

/// Doubles what was halved from `shape`, whose sides may be odd.
pub(crate) fn double_to(states: &ArrayD<f32>, shape: &[usize]) -> Result<ArrayD<f32>> {
    let mut doubled = double(states)?;
    doubled.slice_each_axis_inplace(|axis| Slice::from(..shape[axis.axis.0]));
    Ok(doubled)
}

/// Calls `sample(level, mean)` on each of `levels`, ending at `shape`. The mean is zero at
/// level 0, and after that the last sample doubled.
pub fn coarse_to_fine<E: From<crate::Error>>(
    shape: &[usize],
    levels: usize,
    mut sample: impl FnMut(usize, ArrayD<f32>) -> Result<ArrayD<f32>, E>,
) -> Result<ArrayD<f32>, E> {
    let mut coarsest = shape.to_vec();
    coarsest[2..].iter_mut().for_each(|side| *side >>= levels - 1);
    let mut states = sample(0, zeros(&coarsest)?)?;
    for level in 1..levels {
        // Reassigning frees the coarser sample before the finer chain needs its buffers.
        states = double(&states)?;
        states = sample(level, states)?;
    }
    Ok(states)
}

/// A separable filter. `taps` gives an output index's first source index and its weights.
fn resample<const TAPS: usize>(
    states: &ArrayD<f32>,
    resize: impl Fn(usize) -> usize,
    taps: impl Fn(usize) -> (isize, [f32; TAPS]) + Sync,
) -> Result<ArrayD<f32>> {
    let &[batch, channels, height, width] = states.shape() else {
        return Err(crate::Error::Request("only [N, C, H, W] states can be resampled".into()));
    };
    let sources = |index: usize, side: usize| -> [(usize, f32); TAPS] {
        let (first, weights) = taps(index);
        std::array::from_fn(|tap| {
            ((first + tap as isize).rem_euclid(side as isize) as usize, weights[tap])
        })
    };
    let (new_height, new_width) = (resize(height), resize(width));
    let columns: Vec<_> = (0..new_width).map(|x| sources(x, width)).collect();
    let states = states.as_standard_layout();
    let values = states.as_slice().expect("just put in standard layout");
    let mut resized = zeros::<f32>(&[batch, channels, new_height, new_width])?;
    let rows = resized.as_slice_mut().expect("allocated in standard layout");
    rows.par_chunks_mut(new_width).enumerate().for_each_init(
        || vec![0.0; width],
        |blend, (index, row)| {
            blend.fill(0.0);
            for (y, weight) in sources(index % new_height, height) {
                let source = &values[(index / new_height * height + y) * width..];
                blend.iter_mut().zip(source).for_each(|(sum, value)| *sum += weight * value);
            }
            for (value, column) in row.iter_mut().zip(&columns) {
                *value = column.iter().map(|&(x, weight)| weight * blend[x]).sum();
            }
        },
    );
    Ok(resized)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One period of a wave on each axis, sampled at pixel centres.
    fn wave(height: usize, width: usize) -> ArrayD<f32> {
        let phase = |i: usize, n: usize| std::f32::consts::TAU * (i as f32 + 0.5) / n as f32;
        ArrayD::from_shape_fn(vec![1, 2, height, width], |at| {
            at[1] as f32 + phase(at[2], height).sin() + phase(at[3], width).cos()
        })
    }

    fn largest(difference: ArrayD<f32>) -> f32 {
        difference.fold(0.0, |most, value| most.max(value.abs()))
    }

    #[test]
    fn smooth_waves_keep_their_phase_across_the_wrap() {
        assert!(largest(halve(&wave(64, 96)).unwrap() - wave(32, 48)) < 1e-3);
        assert!(largest(double(&wave(32, 48)).unwrap() - wave(64, 96)) < 1e-2);
    }

    #[test]
    fn halving_removes_a_checkerboard() {
        let board = ArrayD::from_shape_fn(vec![1, 1, 8, 12], |at| ((at[2] + at[3]) % 2) as f32);
        assert!(largest(halve(&board).unwrap() - 0.5) < 1e-6);
    }
}
