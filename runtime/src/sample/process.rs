//! What defines one level's chain, and where the chain starts.

use ndarray::ArrayD;
use serde::{Deserialize, Serialize};

use super::noise::{Noise, Placement};
use super::{Bounds, Mixture};
use crate::element::zeros;
use crate::model::Level;
use crate::{Error, Result};

/// How samples are drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Every step is taken
    #[default]
    Langevin,
    /// Langevin steps under the Metropolis test, with their size tuned
    Mala,
    /// No chain: sources are drawn, and mixed by the inverse of an ica model
    Exact,
}

/// The numbers of a level's chain, with nothing left open.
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

impl Settings {
    /// A level's settings, if it has them all and they suit `method`.
    pub fn new(level: Level, method: Method) -> Result<Self> {
        level.check(method).map_err(Error::Request)?;
        let Level { sigma, step_size: Some(step_size), steps: Some(steps), start } = level else {
            return Err(Error::Request(
                "this model has no chain of its own: give it both --steps and --step-size".into(),
            ));
        };
        Ok(Self { sigma, step_size, steps, start })
    }
}

/// One level's chain. The trainer and the runtime both run it.
#[derive(Clone, Copy, Debug)]
pub struct Process<'a> {
    /// Its numbers.
    pub settings: Settings,
    /// The box that it stays in, under a uniform reference.
    pub bounds: Option<&'a Bounds>,
    /// Where it starts, and where MALA proposes to jump.
    pub jumps: Option<&'a Mixture>,
}

impl From<Settings> for Process<'_> {
    fn from(settings: Settings) -> Self {
        Self { settings, bounds: None, jumps: None }
    }
}

impl Process<'_> {
    /// The first state of one chain for each reference mean.
    pub fn start(&self, mean: &ArrayD<f32>, noise: Noise) -> Result<ArrayD<f32>> {
        self.start_at(mean, noise, None)
    }

    pub(super) fn start_at(
        &self,
        mean: &ArrayD<f32>,
        noise: Noise,
        placement: Option<Placement>,
    ) -> Result<ArrayD<f32>> {
        let mut x = zeros(mean.shape())?;
        if let Some(mixture) = self.jumps {
            x.assign(&mixture.draw(noise, 0, mean.shape()[0]));
        } else {
            x.assign(mean);
            noise.add_after(0, self.settings.start, &mut x, placement, |_, _| ());
        }
        self.confine(&mut x);
        Ok(x)
    }

    /// Reflects states into the bounds, if there are any.
    pub fn confine(&self, states: &mut ArrayD<f32>) {
        if let Some(bounds) = self.bounds {
            bounds.reflect(states);
        }
    }
}
