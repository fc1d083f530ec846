//! Langevin dynamics: x ← x − (δ²/2) ∇E + δz.

use ndarray::ArrayD;

use super::noise::{Noise, Placement};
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
    placement: Option<Placement>,
    steps_taken: u32,
}

impl<'a> Chains<'a> {
    /// Starts one chain for each reference mean.
    pub fn start(mean: ArrayD<f32>, process: Process<'a>, noise: Noise) -> Result<Self> {
        Self::start_at(mean, process, noise, None)
    }

    /// As [`start`](Self::start), for states that may be a part of a larger canvas.
    pub(crate) fn start_at(
        mean: ArrayD<f32>,
        process: Process<'a>,
        noise: Noise,
        placement: Option<Placement>,
    ) -> Result<Self> {
        let (x, gradient) = (process.start_at(&mean, noise, placement)?, zeros(mean.shape())?);
        Ok(Self { gradient, x, mean, process, noise, placement, steps_taken: 0 })
    }

    /// Takes one step.
    pub fn step(&mut self, energy: &impl Energy) -> Result<()> {
        self.step_by(|x, mean, out| energy.gradient(x, mean, out))
    }

    /// Takes one step along what `gradient(x, mean, out)` writes.
    pub(crate) fn step_by(
        &mut self,
        gradient: impl FnOnce(&ArrayD<f32>, &ArrayD<f32>, &mut ArrayD<f32>) -> Result<()>,
    ) -> Result<()> {
        gradient(&self.x, &self.mean, &mut self.gradient)?;
        self.steps_taken += 1;
        let step_size = self.process.settings.step_size;
        let drift = step_size * step_size / 2.0;
        // Only noise reflects. A drift that did would throw states far back from a likely wall.
        if let Some(bounds) = self.process.bounds {
            bounds.shorten(&self.x, &mut self.gradient, drift);
        }
        let gradient = self.gradient.as_slice().expect("allocated in standard layout");
        self.noise.add_after(
            self.steps_taken,
            step_size,
            &mut self.x,
            self.placement,
            |offset, row| {
                for (value, slope) in row.iter_mut().zip(&gradient[offset..]) {
                    *value -= drift * slope;
                }
            },
        );
        self.process.confine(&mut self.x);
        Ok(())
    }

    /// Takes the steps that remain and returns the states.
    pub fn finish(mut self, energy: &impl Energy) -> Result<ArrayD<f32>> {
        while self.steps_taken < self.process.settings.steps {
            self.step(energy)?;
        }
        self.into_states()
    }

    pub(crate) fn states_mut(&mut self) -> &mut ArrayD<f32> {
        &mut self.x
    }

    pub(crate) fn into_states(self) -> Result<ArrayD<f32>> {
        if self.x.fold(true, |finite, value| finite & value.is_finite()) {
            Ok(self.x)
        } else {
            Err(Error::Diverged(self.noise.level))
        }
    }
}
