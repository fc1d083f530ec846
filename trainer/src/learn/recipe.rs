//! The settings of a fit.

use clap::ValueEnum;
use deepframe_runtime::Method;
use deepframe_runtime::model::Reference;
use deepframe_runtime::sample::Settings;
use deepframe_runtime::sample::noise::{Noise, Stream};

use super::{Ascent, Decays};
use crate::data::NoiseKind;

/// What the data is contrasted with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Rule {
    /// Fresh chains from noise, exactly as the runtime will draw them
    ShortRun,
    /// Chains that go on from where they stopped: maximum likelihood
    Persistent,
    /// Chains that start at the data: contrastive divergence
    Cd,
    /// Noise of known density, by logistic regression. For tables
    Nce,
    /// Nothing: the likelihood in closed form. For ica
    Exact,
}

impl Rule {
    /// Its name on the command line and in cards.
    pub fn name(self) -> String {
        self.to_possible_value().expect("no rule is hidden").get_name().into()
    }
}

/// The settings of a fit. [`Family::recipe`](super::Family::recipe) gives ones that need no tuning.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    /// The seed of the starting weights, the batches and the chains.
    pub seed: u64,
    /// The learning rule.
    pub rule: Rule,
    /// What the network tilts.
    pub reference: Reference,
    /// The optimiser.
    pub ascent: Ascent,
    /// Updates, shared evenly between the levels. The total is fixed so that the time is.
    pub updates: u32,
    /// The peak learning rate.
    pub learning_rate: f32,
    /// The one that is known to work. A fit that diverges goes on with no more than this.
    pub usual_rate: f32,
    /// The exported weights are a moving average that keeps this share at each update.
    pub average_decay: f32,
    /// Weights shrink while the cosine between drifts is below this.
    pub healthy_cosine: f32,
    /// The share that they lose in an update, for each unit below. Much of it starves faint filters.
    pub shrink_rate: f32,
    /// The share of a Langevin chain's last change of drift along which curvature is penalised.
    pub calming: f32,
    /// How chains move. MALA also jumps.
    pub method: Method,
    /// The chain of one update. Level 0 has no coarser sample to keep, and starts at unit noise.
    pub chain: Settings,
    /// The steps of a fresh chain, under every rule but `short-run`.
    pub sampling_steps: u32,
    /// The examples, and the chains, of one update.
    pub batch: usize,
    /// The side of each chain's canvas, for a stationary model.
    pub chain_side: usize,
    /// The side of each crop of the photo. A crop costs one pass to a chain's many, so it is larger.
    pub crop_side: usize,
    /// Noise added to the data. It stays above the chain's own, which no model could remove.
    pub data_noise: f32,
    /// Under `cd`, more noise for where the chains start. It widens the basins around the data.
    pub start_noise: f32,
    /// Under `persistent`, the batches of chains that take turns.
    pub turns: u32,
    /// The turns after which such a chain starts afresh. Chains that never do can match the data
    /// in a place that no fresh chain finds.
    pub life: u32,
    /// The noise of `nce`.
    pub noise: NoiseKind,
    /// ν: the rows of noise for each row of data.
    pub noise_ratio: f32,
}

/// The uses of a seed's random numbers.
#[derive(Clone, Copy)]
pub(super) enum Draw {
    Weights,
    Pool,
    Chain,
    Batch,
    DataNoise,
    Contrast,
}

impl Recipe {
    /// The chain of one update at `level`.
    pub fn chain_at(&self, level: usize) -> Settings {
        if level == 0 { Settings { start: 1.0, ..self.chain } } else { self.chain }
    }

    /// The chain that samples a trained `level`.
    pub fn sampling_at(&self, level: usize) -> Settings {
        let steps =
            if self.rule == Rule::ShortRun { self.chain.steps } else { self.sampling_steps };
        Settings { steps, ..self.chain_at(level) }
    }

    /// Chains lag behind the weights, so momentum is short.
    pub(super) fn decays(&self) -> Decays {
        Decays { momentum: 0.5, square: 0.99, average: self.average_decay }
    }

    /// The rate holds its `peak` for the first half of a level, and then falls to a twentieth.
    pub(super) fn rate_at(peak: f32, progress: f32) -> f32 {
        peak * (2.0 * (1.0 - progress) + 0.05).min(1.0)
    }

    /// Every draw is a function of the seed and its place in the run, so runs repeat.
    pub(super) fn stream(&self, draw: Draw, place: [u64; 3]) -> Stream {
        place.into_iter().fold(Stream::new(self.seed).split(draw as u64), Stream::split)
    }

    pub(super) fn noise_for(&self, draw: Draw, place: [u64; 3], level: usize) -> Noise {
        Noise { seed: self.stream(draw, place).word(0), first_chain: 0, level }
    }
}

/// The updates of part `index`, when `total` are shared evenly between `count` levels or rounds.
pub(crate) fn even_share(total: u32, index: usize, count: usize) -> u32 {
    let before = |index: usize| (u64::from(total) * index as u64 / count as u64) as u32;
    before(index + 1) - before(index)
}
