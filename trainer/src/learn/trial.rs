//! One update's gradients and time on a device, to set beside another's.

use std::time::{Duration, Instant};

use ndarray::ArrayD;

use super::Fit;
use super::course::Course;
use super::crew::{Crew, summed_gradients};
use crate::Result;
use crate::job::Job;
use crate::session::Device;

const TIMED_UPDATES: usize = 9;

/// What a device made of the start of a fit.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The median time of the first few updates.
    pub update_time: Duration,
    gradients: Vec<ArrayD<f32>>,
}

impl Trial {
    /// Runs the first updates of a `fit` for one process.
    pub fn run(fit: &Fit<'_>, device: &Device) -> Result<Self> {
        let (mut crew, mut state) = (Crew::new(fit, device, 0)?, Course::new(fit).now);
        let gradients = summed_gradients(&crew.contributions(&[], &state)?)?;
        let time = |_| {
            let began = Instant::now();
            crew.update(&[], &mut state, fit.recipe.learning_rate, &mut Job::default())
                .map(|_| began.elapsed())
        };
        let mut times = (0..TIMED_UPDATES).map(time).collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(Self { update_time: times[TIMED_UPDATES / 2], gradients })
    }

    /// How far its first gradient is from `other`'s, in norm, as a share of that.
    pub fn difference_from(&self, other: &Self) -> f32 {
        let pairs = self.gradients.iter().zip(&other.gradients);
        let gap: f32 = pairs.map(|(own, other)| (own - other).powi(2).sum()).sum();
        (gap / other.gradients.iter().map(|other| other.powi(2).sum()).sum::<f32>()).sqrt()
    }
}
