//! Langevin dynamics: x ← x − (δ²/2) ∇E + δz.

use ndarray::ArrayD;

use super::noise::Noise;
use super::{Energy, Process};
use crate::element::zeros;
use crate::{Error, Result};

/// A batch of chains at one level.
#[derive(Debug)]
pub struct Chains<'a> {
    x: ArrayD<f32>,
    mean: ArrayD<f32>,
    gradient: ArrayD<f32>,
    process: Process<'a>,
    noise: Noise,
    steps_taken: u32,
}

impl<'a> Chains<'a> {
    /// Starts one chain for each reference mean.
    pub fn start(mean: ArrayD<f32>, process: Process<'a>, noise: Noise) -> Result<Self> {
        let x = process.start(&mean, noise)?;
        Ok(Self { gradient: zeros(mean.shape())?, x, mean, process, noise, steps_taken: 0 })
    }

    /// Takes one step.
    pub fn step(&mut self, energy: &impl Energy) -> Result<()> {
        energy.gradient(&self.x, &self.mean, &mut self.gradient)?;
        self.steps_taken += 1;
        let step_size = self.process.settings.step_size;
        let drift = step_size * step_size / 2.0;
        // Only noise reflects. A drift that did would throw states far back from a likely wall.
        if let Some(bounds) = self.process.bounds {
            bounds.shorten(&self.x, &mut self.gradient, drift);
        }
        let gradient = self.gradient.as_slice().expect("allocated in standard layout");
        self.noise.add_after(self.steps_taken, step_size, &mut self.x, |offset, row| {
            for (value, slope) in row.iter_mut().zip(&gradient[offset..]) {
                *value -= drift * slope;
            }
        });
        self.process.confine(&mut self.x);
        Ok(())
    }

    /// Takes the steps that remain and returns the states.
    pub fn finish(mut self, energy: &impl Energy) -> Result<ArrayD<f32>> {
        while self.steps_taken < self.process.settings.steps {
            self.step(energy)?;
        }
        if self.x.fold(true, |finite, value| finite & value.is_finite()) {
            Ok(self.x)
        } else {
            Err(Error::Diverged(self.noise.level))
        }
    }
}
