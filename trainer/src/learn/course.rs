//! All that a fit carries from update to update, which is what a checkpoint holds. Random numbers
//! need nothing: each is a function of the seed and the update.

use ndarray::{ArrayD, Axis};
use serde::{Deserialize, Serialize};

use super::crew::Crew;
use super::optimiser::Optimiser;
use super::recipe::Draw;
use super::shard::Chains;
use super::{Fit, Progress, Rule};
use crate::job::{Job, Record, Rollbacks};
use crate::session::Buffer;
use crate::{Error, Result};

/// A fit can be saved, and can go back, at every so many updates of a level.
const STRETCH: u32 = 25;

/// The level in training. A copy shares its tensors, which stay on the device.
#[derive(Clone)]
pub(super) struct State {
    pub update: u32,
    pub optimiser: Optimiser,
    /// Under `persistent`, each turn's chains for each of this rank's shards.
    pub chains: Vec<Vec<Chains>>,
}

pub(super) struct Course<'a> {
    fit: &'a Fit<'a>,
    /// The weights of each finished level.
    pub coarser: Vec<Vec<Buffer>>,
    pub now: State,
    /// The state one stretch ago. Harm shows some updates after it is done, so this is the last
    /// that is known to be good.
    proven: Option<State>,
    rollbacks: Rollbacks,
    pub history: Vec<Progress>,
}

#[derive(Serialize, Deserialize)]
struct Position {
    level: usize,
    update: u32,
    proven: Option<u32>,
    rollbacks: Rollbacks,
}

impl<'a> Course<'a> {
    pub fn new(fit: &'a Fit<'a>) -> Self {
        let now = State::first(fit, &[]);
        Self {
            fit,
            coarser: Vec::new(),
            now,
            proven: None,
            rollbacks: Rollbacks::default(),
            history: Vec::new(),
        }
    }

    pub fn is_finished(&self) -> bool {
        self.coarser.len() >= self.fit.data.levels()
    }

    /// Trains for one stretch, or goes back if that diverges.
    pub fn advance(
        &mut self,
        crew: &mut Crew<'_>,
        job: &mut Job<'_>,
        report: &mut impl FnMut(Progress),
    ) -> Result<()> {
        let (mut next, updates) = (self.now.clone(), self.fit.updates_at(self.coarser.len()));
        let peak = self.rollbacks.rate(self.fit.recipe.learning_rate);
        for _ in 0..STRETCH.min(updates.saturating_sub(next.update)) {
            let progress = match crew.update(&self.coarser, &mut next, peak, job) {
                Err(Error::Diverged(how)) => return self.roll_back(&how, next.update, job),
                result => result?,
            };
            self.history.push(progress);
            report(progress);
        }
        if next.update < updates {
            self.proven = Some(std::mem::replace(&mut self.now, next));
        } else {
            self.coarser.push(next.optimiser.into_average());
            (self.now, self.proven) = (State::first(self.fit, &self.coarser), None);
        }
        Ok(())
    }

    /// If the proven state fails too, the level starts again. If it failed with none of its own
    /// `updates` made, the level before it does.
    fn roll_back(&mut self, how: &str, updates: u32, job: &Job<'_>) -> Result<()> {
        if updates == 0 {
            self.coarser.pop();
        }
        self.now = self.proven.take().unwrap_or_else(|| State::first(self.fit, &self.coarser));
        let update = self.fit.updates_before(self.coarser.len()) + self.now.update;
        self.history.truncate(update as usize);
        let recipe = &self.fit.recipe;
        let warning = self.rollbacks.add(how, update, [recipe.learning_rate, recipe.usual_rate])?;
        if job.place().rank == 0 {
            (job.notify)(&warning);
        }
        Ok(())
    }

    pub fn record(&self, job: &mut Job<'_>) -> Result<Record> {
        let (mut record, proven) =
            (Record::default(), self.proven.as_ref().map(|state| state.update));
        let position = Position {
            level: self.coarser.len(),
            update: self.now.update,
            proven,
            rollbacks: self.rollbacks,
        };
        record.put("position", &position);
        record.put("history", &self.history);
        for (level, weights) in self.coarser.iter().enumerate() {
            record.put_buffers(&format!("level{level}"), weights)?;
        }
        self.now.save("now", &mut record, self.fit, job)?;
        self.proven
            .iter()
            .try_for_each(|state| state.save("proven", &mut record, self.fit, job))?;
        Ok(record)
    }

    pub fn resume(fit: &'a Fit<'a>, record: &Record, rank: usize) -> Result<Self> {
        let Position { level, update, proven, rollbacks } = record.get("position")?;
        let coarser =
            (0..level).map(|level| record.buffers(&format!("level{level}"), &fit.weight_shapes()));
        Ok(Self {
            fit,
            coarser: coarser.collect::<Result<_>>()?,
            now: State::load("now", update, record, fit, rank)?,
            proven: proven
                .map(|update| State::load("proven", update, record, fit, rank))
                .transpose()?,
            rollbacks,
            history: record.get("history")?,
        })
    }
}

impl State {
    /// Each level starts from the coarser one's weights.
    fn first(fit: &Fit<'_>, coarser: &[Vec<Buffer>]) -> Self {
        let drawn = || {
            let parameters = (0..).zip(fit.network.parameters());
            parameters
                .map(|(i, p)| p.draw(fit.recipe.stream(Draw::Weights, [i; 3])).into())
                .collect()
        };
        let weights = coarser.last().map_or_else(drawn, Vec::clone);
        let optimiser =
            Optimiser::new(weights, &fit.weight_shapes(), fit.recipe.ascent, fit.recipe.decays());
        Self { update: 0, optimiser, chains: Vec::new() }
    }

    /// Chains are stored as whole batches, so that any number of ranks can take them up.
    fn save(
        &self,
        name: &str,
        record: &mut Record,
        fit: &Fit<'_>,
        job: &mut Job<'_>,
    ) -> Result<()> {
        self.optimiser.save(&format!("{name}/optimiser"), record)?;
        for (turn, chains) in self.chains.iter().enumerate() {
            let mut whole = [(); 2].map(|()| ArrayD::zeros(batch_shape(fit)));
            for (share, Chains { states, mean }) in
                fit.cut.shares_of(job.place().rank).into_iter().zip(chains)
            {
                for (whole, own) in whole.iter_mut().zip([states, mean]) {
                    whole
                        .slice_axis_mut(Axis(0), fit.cut.in_batch(share).into())
                        .assign(&own.to_array()?);
                }
            }
            whole
                .iter_mut()
                .for_each(|whole| job.sum(whole.as_slice_mut().expect("just allocated")));
            record.put_arrays(&format!("{name}/chains{turn}"), &whole);
        }
        Ok(())
    }

    fn load(name: &str, update: u32, record: &Record, fit: &Fit<'_>, rank: usize) -> Result<Self> {
        let recipe = &fit.recipe;
        let turn = |turn: u32| {
            let whole =
                record.arrays_of(&format!("{name}/chains{turn}"), &vec![batch_shape(fit); 2])?;
            let piece = |whole: &ArrayD<f32>, share| {
                whole.slice_axis(Axis(0), fit.cut.in_batch(share).into()).to_owned().into()
            };
            let own =
                |share| Chains { states: piece(&whole[0], share), mean: piece(&whole[1], share) };
            Ok(fit.cut.shares_of(rank).into_iter().map(own).collect())
        };
        let turns = if recipe.rule == Rule::Persistent { recipe.turns.min(update) } else { 0 };
        Ok(Self {
            update,
            optimiser: Optimiser::load(
                &format!("{name}/optimiser"),
                record,
                &fit.weight_shapes(),
                recipe.ascent,
                recipe.decays(),
            )?,
            chains: (0..turns).map(turn).collect::<Result<_>>()?,
        })
    }
}

fn batch_shape(fit: &Fit<'_>) -> Vec<usize> {
    [&[fit.cut.batch()], &fit.shapes.chains[1..]].concat()
}
