//! The Hopfield auto-encoder x ↦ mean + σ²∇f(x), whose fixed points are the stationary points of E.

use ndarray::{ArrayD, Zip};
use serde::Serialize;

use super::{Bounds, Energy};
use crate::element::zeros;
use crate::{Error, Result};

/// A step is taken if it gains this share of what the slope promises.
/// A whole step on a convex f always gains half.
const SUFFICIENT_GAIN: f64 = 0.25;
const SMALLEST_DAMPING: f64 = 1.0 / 65_536.0;

/// How well a state fits the model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    /// The energy. Lower is more likely, and outside a uniform reference it is infinite.
    pub energy: f64,
    /// The root mean square of σ²·∇E: how far the auto-encoder moves the state, in model units.
    /// A uniform reference has no σ, and so no residual.
    pub residual: Option<f64>,
}

/// Why a descent ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The auto-encoder returns the state, to rounding.
    FixedPoint,
    /// No step along the gradient lowers the energy, as happens on a kink of the network.
    Stalled,
    /// The steps ran out first.
    StepLimit,
}

/// The end of a descent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Descent {
    /// The last state's score.
    #[serde(flatten)]
    pub score: Score,
    /// Why it ended.
    pub status: Status,
    /// The steps that it took.
    pub steps: u32,
}

/// The auto-encoder of a batch of states.
#[derive(Debug)]
pub struct AutoEncoder<'a, E> {
    /// The energy that defines it.
    pub energy: &'a E,
    /// The reference's mean.
    pub mean: &'a ArrayD<f32>,
    /// The reference's standard deviation.
    pub sigma: f32,
    /// The box of a uniform reference, at whose walls a descent stops.
    pub bounds: Option<&'a Bounds>,
}

/// A score whose residual steers a descent under either reference.
#[derive(Clone, Copy)]
struct Standing {
    energy: f64,
    residual: f64,
}

impl<E: Energy> AutoEncoder<'_, E> {
    /// The energy and residual of each state.
    pub fn scores(&self, x: &ArrayD<f32>) -> Result<Vec<Score>> {
        let standings = self.standings(x, &mut zeros(x.shape())?)?;
        let score = |(state, standing)| match self.bounds {
            Some(bounds) if !bounds.holds(state) => Score { energy: f64::INFINITY, residual: None },
            _ => self.published(standing),
        };
        Ok(x.outer_iter().zip(standings).map(score).collect())
    }

    /// Moves a batch of one towards a fixed point. Plain iteration can cycle unless f is convex,
    /// so each step is halved until it lowers the energy.
    pub fn descend(&self, x: &mut ArrayD<f32>, step_limit: u32) -> Result<Descent> {
        let (variance, count) = (self.variance(), x.len() as f64);
        let mut gradient = zeros(x.shape())?;
        self.bounds.inspect(|bounds| bounds.clamp(x));
        let mut score = self.standings(x, &mut gradient)?[0];
        let (mut trial, mut trial_gradient) = (zeros(x.shape())?, zeros(x.shape())?);
        let (mut steps, mut damping, mut least_residual) = (0, 1.0, score.residual);
        let status = 'descent: loop {
            let square =
                Zip::from(&*x).and(self.mean).fold(0.0, |s, x, m| s + f64::from(x - m).powi(2));
            let scale = (square / count).max(variance).sqrt();
            if score.residual <= 2.0 * self.energy.resolution() * scale {
                break Status::FixedPoint;
            }
            if steps == step_limit {
                break Status::StepLimit;
            }
            let blur = self.energy.resolution() * (score.energy.abs() + square / variance + 1.0);
            let promised_gain = count * score.residual.powi(2) / variance;
            score = loop {
                let length = (damping * variance) as f32;
                Zip::from(&mut trial)
                    .and(&*x)
                    .and(&gradient)
                    .for_each(|t, x, g| *t = x - length * g);
                let energy = self.energy.energy(&trial, self.mean)?[0];
                let gain = score.energy - energy;
                if gain >= -blur {
                    let residual = self.residuals(&trial, &mut trial_gradient)?[0];
                    // Near a minimum rounding hides the gain, and the residual has to decide.
                    let is_closer = gain <= blur && residual < least_residual;
                    if gain >= SUFFICIENT_GAIN * damping * promised_gain || is_closer {
                        break Standing { energy, residual };
                    }
                }
                damping /= 2.0;
                if damping < SMALLEST_DAMPING {
                    break 'descent Status::Stalled;
                }
            };
            std::mem::swap(x, &mut trial);
            std::mem::swap(&mut gradient, &mut trial_gradient);
            least_residual = least_residual.min(score.residual);
            damping = (2.0 * damping).min(1.0);
            steps += 1;
        };
        Ok(Descent { score: self.published(score), status, steps })
    }

    fn variance(&self) -> f64 {
        f64::from(self.sigma).powi(2)
    }

    fn published(&self, Standing { energy, residual }: Standing) -> Score {
        Score { energy, residual: self.bounds.is_none().then_some(residual) }
    }

    fn residuals(&self, x: &ArrayD<f32>, gradient: &mut ArrayD<f32>) -> Result<Vec<f64>> {
        self.energy.gradient(x, self.mean, gradient)?;
        self.bounds.inspect(|bounds| bounds.shorten(x, gradient, self.sigma.powi(2)));
        let residuals = gradient.outer_iter().map(|slopes| {
            let square = slopes.fold(0.0, |sum, &slope| sum + f64::from(slope).powi(2));
            self.variance() * (square / slopes.len() as f64).sqrt()
        });
        Ok(residuals.collect())
    }

    fn standings(&self, x: &ArrayD<f32>, gradient: &mut ArrayD<f32>) -> Result<Vec<Standing>> {
        let pairs = self.energy.energy(x, self.mean)?.into_iter().zip(self.residuals(x, gradient)?);
        let finite = |(energy, residual): (f64, f64)| {
            (energy + residual).is_finite().then_some(Standing { energy, residual })
        };
        let standings: Option<_> = pairs.map(finite).collect();
        standings.ok_or_else(|| {
            Error::Request("the energy overflows: the input is far outside the data".into())
        })
    }
}
