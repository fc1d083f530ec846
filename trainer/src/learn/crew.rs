//! One update: every shard's gradient, their mean over the ranks, and the optimiser's step.

use ndarray::ArrayD;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::course::State;
use super::shard::{Contribution, Moment, Shard};
use super::share::HALVES;
use super::{Fit, Recipe, Rule, guard};
use crate::job::Job;
use crate::session::{Buffer, Device, Program};
use crate::{Error, Result};

/// More threads than this only wait on such small batches.
const MOST_THREADS_A_SHARD: usize = 8;

/// The state of training after an update.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Progress {
    /// The updates so far, over all levels. A rollback lowers it.
    pub update: u32,
    /// The level being trained, 0 being the coarsest.
    pub level: usize,
    /// The score F of the data less that of what it is contrasted with, for one pixel or row.
    pub gap: f32,
    /// The root mean square of the chains' last drift, in model units.
    pub drift: f32,
    /// The cosine between the chains' last two drifts.
    pub cosine: f32,
    /// The learning rate.
    pub rate: f32,
    /// The share of jumps that were taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acceptance: Option<f32>,
    /// What `nce` raises.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<f32>,
}

/// This rank's sessions.
pub(super) struct Crew<'a> {
    fit: &'a Fit<'a>,
    shards: Vec<Shard<'a>>,
    update: Program,
}

impl<'a> Crew<'a> {
    pub fn new(fit: &'a Fit<'a>, device: &'a Device, rank: usize) -> Result<Self> {
        let shares = fit.cut.shares_of(rank);
        let threads = (rayon::current_num_threads() / shares.len()).clamp(1, MOST_THREADS_A_SHARD);
        let shards = shares.into_iter().map(|share| Shard::new(fit, share, device, threads));
        Ok(Self {
            fit,
            shards: shards.collect::<Result<_>>()?,
            update: device.compile(&fit.graphs()[2], 1)?,
        })
    }

    pub fn contributions(
        &mut self,
        coarser: &[Vec<Buffer>],
        state: &State,
    ) -> Result<Vec<Contribution>> {
        let kept = state.chains.get((state.update % self.fit.recipe.turns) as usize);
        let contribute = |(index, shard): (usize, &mut Shard<'_>)| {
            let kept = kept.map(|chains| &chains[index]);
            shard.contribute(Moment {
                weights: state.optimiser.weights(),
                coarser,
                update: state.update,
                kept,
            })
        };
        self.shards.par_iter_mut().enumerate().map(contribute).collect()
    }

    /// Takes `state` one update on, under a `peak` learning rate. Every rank sees the same
    /// figures, so all of them diverge or none does.
    pub fn update(
        &mut self,
        coarser: &[Vec<Buffer>],
        state: &mut State,
        peak: f32,
        job: &mut Job<'_>,
    ) -> Result<Progress> {
        let (fit, level) = (self.fit, coarser.len());
        let parts = self.contributions(coarser, state)?;
        let (figures, gradients) = combined(&parts, job)?;
        let [gap, drift, cosine, acceptance, objective] = figures;
        let progress = Progress {
            update: fit.updates_before(level) + state.update + 1,
            level,
            gap,
            drift,
            cosine,
            rate: Recipe::rate_at(peak, state.update as f32 / fit.updates_at(level) as f32),
            acceptance: parts[0].acceptance.and(Some(acceptance)),
            objective: parts[0].objective.and(Some(objective)),
        };
        if guard::has_run_away(&progress, &fit.recipe, &fit.data.description().range) {
            return Err(Error::Diverged(format!("at update {}", progress.update)));
        }
        state.optimiser.update(
            &mut self.update,
            gradients.iter(),
            if guard::is_swinging(cosine, &fit.recipe) { 0.0 } else { progress.rate },
            guard::shrinkage(cosine, &fit.recipe),
        )?;
        if fit.recipe.rule == Rule::Persistent {
            let chains = parts.into_iter().map(|part| part.chains).collect();
            match state.chains.get_mut((state.update % fit.recipe.turns) as usize) {
                Some(kept) => *kept = chains,
                None => state.chains.push(chains),
            }
        }
        state.update += 1;
        Ok(progress)
    }
}

/// The mean of each figure, and the gradients of both halves. Between ranks it takes one
/// all-reduce, and the mean gradient stands for each half.
fn combined(parts: &[Contribution], job: &mut Job<'_>) -> Result<([f32; 5], Vec<Buffer>)> {
    let (ranks, shards) = (job.place().ranks, (job.place().ranks * parts.len()) as f32);
    let of = |&Contribution { gap, drift, cosine, acceptance, objective, .. }: &Contribution| {
        [gap, drift, cosine, acceptance.unwrap_or(0.0), objective.unwrap_or(0.0)]
    };
    let figures: [f32; 5] =
        std::array::from_fn(|index| parts.iter().map(|part| of(part)[index] / shards).sum());
    if ranks == 1 {
        return Ok((figures, parts.iter().flat_map(|part| part.gradients.clone()).collect()));
    }
    let mut gradients = summed_gradients(parts)?;
    let mut values = Vec::from_iter(
        figures.into_iter().chain(gradients.iter().flatten().map(|value| value / shards)),
    );
    job.sum(&mut values);
    let (figures, means) = values.split_first_chunk().expect("the figures come first");
    gradients.iter_mut().flatten().zip(means).for_each(|(own, mean)| *own = *mean);
    let gradients = Vec::from_iter(gradients.into_iter().map(Buffer::from));
    Ok((*figures, vec![gradients; HALVES].concat()))
}

/// On the host.
pub(super) fn summed_gradients(parts: &[Contribution]) -> Result<Vec<ArrayD<f32>>> {
    let sum = |(index, first): (usize, &Buffer)| {
        parts[1..]
            .iter()
            .try_fold(first.to_array()?, |sum, part| Ok(sum + part.gradients[index].to_array()?))
    };
    parts[0].gradients.iter().enumerate().map(sum).collect()
}
