//! Keeps training stable, and stops it when it is not.

use deepframe_runtime::model::Domain;
use deepframe_runtime::sample::Bounds;
use deepframe_runtime::{Method, Model, Options, Sampler, Size, Synthesis};

use super::{Progress, Recipe};
use crate::{Error, Result};

/// Data and reference both have a root mean square of about 1, unless the units are raw.
const RUNAWAY_SIZE: f32 = 5.0;
const SWING_MARGIN: f32 = 0.6;

/// The factor for all weights. Learning sharpens the energy until the fixed step overshoots, and
/// the cosine between drifts warns of it about a hundred updates ahead.
pub(super) fn shrinkage(cosine: f32, recipe: &Recipe) -> f32 {
    1.0 - recipe.shrink_rate * (recipe.healthy_cosine - cosine).clamp(0.0, 1.0)
}

/// Whether chains overshoot so far that their gradient must be ignored. Lowering the score at the
/// end of a swing would steepen the valley that causes it, faster than shrinking flattens it.
pub(super) fn is_swinging(cosine: f32, recipe: &Recipe) -> bool {
    cosine < recipe.healthy_cosine - SWING_MARGIN
}

/// Whether training has left the finite numbers, or is on its way to.
pub(super) fn has_run_away(progress: &Progress, recipe: &Recipe, range: &Bounds) -> bool {
    let (Progress { gap, drift, cosine, objective, .. }, size) = (*progress, runaway_size(range));
    let objective = objective.unwrap_or(0.0);
    let is_wild = match recipe.method {
        // One step would carry a chain right out of the data's range.
        Method::Langevin => drift > size,
        // Such a step is only rejected. But the data lose by more than any two rows can differ in the reference.
        _ => {
            gap.min(objective)
                < -(size / recipe.chain.sigma.min(1.0)).powi(2) * range.low.len() as f32
        }
    };
    is_wild || !(gap + drift + cosine + objective).is_finite()
}

fn runaway_size(range: &Bounds) -> f32 {
    range.low.iter().chain(&range.high).fold(RUNAWAY_SIZE, |most, end| most.max(end.abs()))
}

/// Refuses a model whose fresh chain ends far outside the data's `range`.
pub(super) fn check_fresh_chain(file: &[u8], range: &Bounds, threads: usize) -> Result<()> {
    let model = Model::from_bytes(file)?;
    let sampler = Sampler::new(&model, Options { threads, ..Options::default() })?;
    let request = match model.domain() {
        Domain::Image(None) => {
            Synthesis { size: Some(Size::new(128, 128)?), ..Synthesis::default() }
        }
        _ => Synthesis { count: 16, ..Synthesis::default() },
    };
    let size = match sampler.synthesize::<f32>(&request) {
        Ok(sample) => model.card().units.encode(sample.view())?.powi(2).mean().map(f32::sqrt),
        Err(deepframe_runtime::Error::Diverged(_)) => None,
        Err(error) => return Err(error.into()),
    };
    match size {
        Some(size) if size < runaway_size(range) => Ok(()),
        _ => Err(Error::Diverged("so that fresh samples leave the data's range".into())),
    }
}
