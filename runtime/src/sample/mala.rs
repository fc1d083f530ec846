//! MALA: Langevin proposals under the Metropolis test, each after a jump if the model has them.
//!
//! Each chain tunes its own step size, so that no chain depends on the others in its batch.

use ndarray::{ArrayD, Axis, Zip};

use super::diagnostics::{Diagnostics, Trace};
use super::noise::Noise;
use super::{Energy, Process};
use crate::element::zeros;
use crate::{Error, Result};

/// The rate at which MALA mixes fastest in many dimensions.
const TARGET_ACCEPTANCE: f64 = 0.574;

/// States, with their energies and gradients.
#[derive(Debug)]
struct Points {
    x: ArrayD<f32>,
    energies: Vec<f64>,
    gradient: ArrayD<f32>,
}

/// Each chain's probability of accepting the moves of one sweep.
#[derive(Debug)]
pub struct Sweep {
    /// Of the Langevin proposal.
    pub step: Vec<f64>,
    /// Of the jump before it. Empty if the model has none.
    pub jump: Vec<f64>,
}

/// A batch of chains at one level.
#[derive(Debug)]
pub struct Chains<'a, E> {
    energy: &'a E,
    mean: ArrayD<f32>,
    process: Process<'a>,
    noise: Noise,
    points: Points,
    step_sizes: Vec<f32>,
    sweeps: u32,
}

impl<'a, E: Energy> Chains<'a, E> {
    /// Starts one chain for each reference mean.
    pub fn start(
        energy: &'a E,
        mean: ArrayD<f32>,
        process: Process<'a>,
        noise: Noise,
    ) -> Result<Self> {
        let points = Points::at(process.start(&mean, noise)?, energy, &mean)?;
        let step_sizes = vec![process.settings.step_size; points.energies.len()];
        Ok(Self { energy, mean, process, noise, points, step_sizes, sweeps: 0 })
    }

    /// The current states.
    pub fn states(&self) -> &ArrayD<f32> {
        &self.points.x
    }

    /// Tries one jump and one step, at the current step sizes.
    pub fn sweep(&mut self) -> Result<Sweep> {
        self.sweeps += 1;
        let [for_jump, for_step] = self.noise.thresholds(self.sweeps, self.step_sizes.len());
        let jump = self.jump(&for_jump)?;
        Ok(Sweep { jump, step: self.step(&for_step)? })
    }

    /// Tunes the step sizes in the first half of the sweeps, and measures the chains in the second.
    pub fn finish(mut self) -> Result<(ArrayD<f32>, Diagnostics)> {
        let steps = self.process.settings.steps;
        while self.sweeps < steps / 2 {
            let (sweep, gain) = (self.sweep()?, 2.0 / f64::from(self.sweeps + 3).sqrt());
            for (size, acceptance) in self.step_sizes.iter_mut().zip(sweep.step) {
                *size *= (gain * (acceptance - TARGET_ACCEPTANCE)).exp() as f32;
            }
        }
        let mut trace = Trace::new(steps - self.sweeps);
        while self.sweeps < steps {
            let sweep = self.sweep()?;
            trace.record(&sweep, &self.points.x, &self.points.energies);
        }
        if !self.points.energies.iter().all(|energy| energy.is_finite()) {
            return Err(Error::Diverged(self.noise.level));
        }
        Ok((self.points.x, trace.summarise(self.noise.level, self.step_sizes)))
    }

    /// The proposal does not depend on the state, so it crosses any barrier.
    fn jump(&mut self, thresholds: &[f32]) -> Result<Vec<f64>> {
        let Some(mixture) = self.process.jumps else { return Ok(Vec::new()) };
        let drawn = mixture.draw(self.noise, self.sweeps, thresholds.len());
        let (back, forth) = (mixture.log_density(&self.points.x), mixture.log_density(&drawn));
        let proposed = Points::at(drawn, self.energy, &self.mean)?;
        Ok(self.decide(&proposed, thresholds, |chain, _| back[chain] - forth[chain]))
    }

    fn step(&mut self, thresholds: &[f32]) -> Result<Vec<f64>> {
        let mut normals = zeros(self.mean.shape())?;
        self.noise.add(self.sweeps, 1.0, &mut normals);
        let sizes = self.step_sizes.clone();
        let mut moved = self.points.x.clone();
        for (chain, size) in sizes.iter().enumerate() {
            Zip::from(moved.index_axis_mut(Axis(0), chain))
                .and(self.points.gradient.index_axis(Axis(0), chain))
                .and(normals.index_axis(Axis(0), chain))
                .for_each(|x, slope, z| *x += size * (z - size / 2.0 * slope));
        }
        let proposed = Points::at(moved, self.energy, &self.mean)?;
        // The way back needs the noise s − z, where s is δ times the mean of both gradients.
        Ok(self.decide(&proposed, thresholds, |chain, current| {
            Zip::from(current.gradient.index_axis(Axis(0), chain))
                .and(proposed.gradient.index_axis(Axis(0), chain))
                .and(normals.index_axis(Axis(0), chain))
                .fold(0.0, |sum, here, there, &z| {
                    let s = f64::from(sizes[chain] * (here + there) / 2.0);
                    sum + s * (f64::from(z) - s / 2.0)
                })
        }))
    }

    /// The Metropolis test. `correction` is the log-ratio of proposing the way back and forth.
    fn decide(
        &mut self,
        proposed: &Points,
        thresholds: &[f32],
        correction: impl Fn(usize, &Points) -> f64,
    ) -> Vec<f64> {
        let test = |(chain, &threshold): (usize, &f32)| {
            let (x, current) = (proposed.x.index_axis(Axis(0), chain), &mut self.points);
            let log_ratio =
                current.energies[chain] - proposed.energies[chain] + correction(chain, current);
            if !log_ratio.is_finite()
                || self.process.bounds.is_some_and(|bounds| !bounds.holds(x.view()))
            {
                return 0.0;
            }
            if log_ratio > threshold.into() {
                current.energies[chain] = proposed.energies[chain];
                current.x.index_axis_mut(Axis(0), chain).assign(&x);
                let gradient = proposed.gradient.index_axis(Axis(0), chain);
                current.gradient.index_axis_mut(Axis(0), chain).assign(&gradient);
            }
            log_ratio.exp().min(1.0)
        };
        thresholds.iter().enumerate().map(test).collect()
    }
}

impl Points {
    fn at(x: ArrayD<f32>, energy: &impl Energy, mean: &ArrayD<f32>) -> Result<Self> {
        let mut gradient = zeros(x.shape())?;
        energy.gradient(&x, mean, &mut gradient)?;
        Ok(Self { energies: energy.energy(&x, mean)?, x, gradient })
    }
}
