//! Langevin dynamics: x ← x − (δ²/2) ∇E + δz.

use ndarray::ArrayD;

use super::Energy;
use super::noise::Noise;
use crate::element::zeros;
use crate::model::Level;
use crate::{Error, Result};

/// A level's chain with nothing left open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The reference's standard deviation σ.
    pub sigma: f32,
    /// δ.
    pub step_size: f32,
    /// The number of steps.
    pub steps: u32,
    /// The deviation of the noise added to the reference's mean at the start.
    pub start: f32,
}

impl From<Settings> for Level {
    fn from(Settings { sigma, step_size, steps, start }: Settings) -> Self {
        Self { sigma, step_size: Some(step_size), steps: Some(steps), start }
    }
}

impl TryFrom<Level> for Settings {
    type Error = Error;

    fn try_from(level: Level) -> Result<Self> {
        level.check().map_err(Error::Request)?;
        match level {
            Level { sigma, step_size: Some(step_size), steps: Some(steps), start } => {
                Ok(Self { sigma, step_size, steps, start })
            }
            _ => Err(Error::Request(
                "this model has no chain of its own: give it both --steps and --step-size".into(),
            )),
        }
    }
}

/// A batch of chains at one level.
#[derive(Debug)]
pub struct Chains {
    x: ArrayD<f32>,
    mean: ArrayD<f32>,
    gradient: ArrayD<f32>,
    settings: Settings,
    noise: Noise,
    steps_taken: u32,
}

impl Chains {
    /// Starts one chain around each reference mean.
    pub fn start(mean: ArrayD<f32>, settings: Settings, noise: Noise) -> Result<Self> {
        let mut x = zeros(mean.shape())?;
        x.assign(&mean);
        noise.add(0, settings.start, &mut x);
        Ok(Self { gradient: zeros(mean.shape())?, x, mean, settings, noise, steps_taken: 0 })
    }

    /// Takes one step.
    pub fn step(&mut self, energy: &impl Energy) -> Result<()> {
        energy.gradient(&self.x, &self.mean, &mut self.gradient)?;
        self.steps_taken += 1;
        let gradient = self.gradient.as_slice().expect("allocated in standard layout");
        let step_size = self.settings.step_size;
        let drift = step_size * step_size / 2.0;
        self.noise.add_after(self.steps_taken, step_size, &mut self.x, |offset, row| {
            for (value, slope) in row.iter_mut().zip(&gradient[offset..]) {
                *value -= drift * slope;
            }
        });
        Ok(())
    }

    /// Takes the steps that remain and returns the states.
    pub fn finish(mut self, energy: &impl Energy) -> Result<ArrayD<f32>> {
        while self.steps_taken < self.settings.steps {
            self.step(energy)?;
        }
        if self.x.fold(true, |finite, value| finite & value.is_finite()) {
            Ok(self.x)
        } else {
            Err(Error::Diverged(self.noise.level))
        }
    }
}
