//! The settings of an ICA fit.

use deepframe_runtime::model::Base;

use crate::data::NoiseKind;
use crate::learn::Rule;
use crate::network::{Architecture, Mlp};

/// The settings of a fit. [`Recipe::new`] gives ones that need no tuning.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    /// The seed of all random numbers.
    pub seed: u64,
    /// `exact`, which needs a tied base, or `nce`.
    pub rule: Rule,
    /// The base measure.
    pub base: Base,
    /// The number of clusters. Without it, held-out likelihood chooses.
    pub clusters: Option<usize>,
    /// The network. Of an invertible one, only the depth can be chosen.
    pub architecture: Architecture,
    /// Fits from different starts. The likeliest on held-out rows is kept.
    pub restarts: usize,
    /// The updates of one restart.
    pub updates: u32,
    /// The peak learning rate.
    pub learning_rate: f32,
    /// The one that is known to work. A fit that diverges goes on with no more than this.
    pub usual_rate: f32,
    /// The rows of one update.
    pub batch: usize,
    /// The noise of `nce`.
    pub noise: NoiseKind,
    /// ν: the rows of noise for each row of data.
    pub noise_ratio: f32,
}

impl Recipe {
    /// The settings for a table of `rows`. Few rows get few updates, which would only learn them by heart.
    pub fn new(base: Base, rows: usize) -> Self {
        let rows = rows.min(1 << 20) as u32;
        let tied = Self {
            seed: 0,
            rule: Rule::Exact,
            base,
            clusters: None,
            architecture: Architecture { depth: 24, ..Mlp::DEFAULT },
            restarts: 4,
            updates: (2 * rows).clamp(2000, 32_000),
            learning_rate: 0.03,
            usual_rate: 0.03,
            batch: 256,
            noise: NoiseKind::Own,
            noise_ratio: 1.0,
        };
        match base {
            Base::Tied => tied,
            Base::Learned | Base::Unit => Self {
                rule: Rule::Nce,
                architecture: Mlp::DEFAULT,
                restarts: 2,
                updates: rows.clamp(1000, 20_000),
                learning_rate: 5e-3,
                usual_rate: 5e-3,
                noise: NoiseKind::Mixture,
                noise_ratio: 2.0,
                ..tied
            },
        }
    }

    /// The rows of noise in one update.
    pub(super) fn noise_rows(&self) -> usize {
        if self.rule == Rule::Nce {
            (self.noise_ratio * self.batch as f32).ceil() as usize
        } else {
            0
        }
    }
}
