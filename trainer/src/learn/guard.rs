//! Keeps training stable, and stops it when it is not.

use deepframe_runtime::{Model, Options, Sampler, Size, Synthesis};

use crate::{Error, Result};

const HEALTHY_COSINE: f32 = 0.6;
/// The photo's root mean square is at most 1 in model units.
const RUNAWAY_SIZE: f32 = 5.0;

/// The factor for all weights. Learning sharpens the energy until the fixed step overshoots, and
/// the cosine between drifts warns of it about a hundred updates ahead.
pub(super) fn shrinkage(cosine: f32) -> f32 {
    1.0 - 0.1 * (HEALTHY_COSINE - cosine).clamp(0.0, 1.0)
}

/// Refuses a model whose fresh chain ends far outside the photo's range.
pub(super) fn check_fresh_chain(file: &[u8], threads: usize) -> Result<()> {
    let model = Model::from_bytes(file)?;
    let sampler = Sampler::new(&model, Options { threads, ..Options::default() })?;
    let request = Synthesis { size: Some(Size::new(128, 128)?), ..Synthesis::default() };
    let size = match sampler.synthesize::<f32>(&request) {
        Ok(sample) => model.card().units.encode(sample.view())?.powi(2).mean().map(f32::sqrt),
        Err(deepframe_runtime::Error::Diverged(_)) => None,
        Err(error) => return Err(error.into()),
    };
    match size {
        Some(size) if size < RUNAWAY_SIZE => Ok(()),
        _ => Err(Error::Diverged("so that fresh samples leave the photo's range".into())),
    }
}
