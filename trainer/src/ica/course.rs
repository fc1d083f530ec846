//! One restart, a stretch at a time: all that it carries, which is what a checkpoint holds.

use ndarray::ArrayD;
use serde::{Deserialize, Serialize};

use super::round::Round;
use super::{Fit, Progress};
use crate::job::{Record, Rollbacks};
use crate::learn::Optimiser;
use crate::session::Program;
use crate::{Error, Result};

const UPDATES_A_REPORT: u32 = 50;
/// A round has diverged when its objective is this far below where it began, for each column.
const WORST_FALL: f32 = 10.0;

/// Where a restart stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Standing {
    pub progress: Progress,
    pub history: Vec<Progress>,
    pub is_over: bool,
    /// The updates of this round, once the first has begun.
    step: Option<u32>,
    /// The objective of this round's first update.
    opening: Option<f32>,
    /// What `nce` had learned to add to ln p before this round.
    normaliser: f32,
    rollbacks: Rollbacks,
    /// How it diverged for good.
    failure: Option<String>,
}

pub(super) struct Course<'a> {
    pub standing: Standing,
    fit: &'a Fit<'a>,
    /// The weights that this round began with.
    anchor: Vec<ArrayD<f32>>,
    /// `None` until the round's first update.
    optimiser: Option<Optimiser>,
    programs: Option<[Program; 2]>,
}

impl<'a> Course<'a> {
    /// The record of `restarts` that have not begun.
    pub fn blank_record(restarts: usize) -> Record {
        let mut record = Record::default();
        for restart in 0..restarts {
            let progress = Progress { restart, ..Progress::default() };
            record.put(&entry(restart, "standing"), &Standing { progress, ..Standing::default() });
        }
        record
    }

    pub fn standing(restart: usize, record: &Record) -> Result<Standing> {
        record.get(&entry(restart, "standing"))
    }

    pub fn load(fit: &'a Fit<'a>, restart: usize, record: &Record) -> Result<Self> {
        let standing = Self::standing(restart, record)?;
        let anchor = standing.step.map(|_| record.arrays(&entry(restart, "anchor"))).transpose()?;
        let mut course = Self {
            standing,
            fit,
            anchor: anchor.unwrap_or_default(),
            optimiser: None,
            programs: None,
        };
        if course.standing.step > Some(0) {
            course.optimiser =
                Some(course.round().stored_optimiser(&entry(restart, "optimiser"), record)?);
        }
        Ok(course)
    }

    pub fn save(&self, record: &mut Record) -> Result<()> {
        let restart = self.standing.progress.restart;
        record.put(&entry(restart, "standing"), &self.standing);
        record.put_arrays(&entry(restart, "anchor"), &self.anchor);
        self.optimiser.iter().try_for_each(|own| own.save(&entry(restart, "optimiser"), record))
    }

    pub fn round(&self) -> Round<'a> {
        let Standing { progress: Progress { restart, round, .. }, normaliser, rollbacks, .. } =
            self.standing;
        let stage = self.fit.stages(restart, rollbacks.rate(self.fit.recipe.learning_rate))[round];
        Round { fit: self.fit, stage, form: self.fit.form(self.anchor.clone(), round), normaliser }
    }

    /// Its weights and normaliser as they stand.
    pub fn result(&self) -> Result<(Vec<ArrayD<f32>>, f32)> {
        match (&self.standing.failure, &self.optimiser) {
            (Some(how), _) => Err(Error::Diverged(how.clone())),
            (None, Some(optimiser)) => self.round().settled(optimiser),
            (None, None) => Ok((self.anchor.clone(), self.standing.normaliser)),
        }
    }

    /// Trains for one stretch, or goes back to the start of the round if that diverges.
    pub fn advance(&mut self, notify: &dyn Fn(&str)) -> Result<()> {
        if self.standing.is_over {
            return Ok(());
        }
        match self.begin().and_then(|()| self.train()).and_then(|()| self.move_on()) {
            Err(Error::Diverged(how)) => self.roll_back(&how, notify),
            result => result,
        }
    }

    fn begin(&mut self) -> Result<()> {
        if self.standing.step.is_none() {
            self.anchor = self.fit.first_weights(self.standing.progress.restart)?;
            self.standing.step = Some(0);
        }
        Ok(())
    }

    fn train(&mut self) -> Result<()> {
        let (fit, round, start) = (self.fit, self.round(), self.standing.step.unwrap_or(0));
        if start == round.stage.updates {
            return Ok(());
        }
        let current = fit.form(self.result()?.0, self.standing.progress.round);
        let programs = match &mut self.programs {
            Some(programs) => programs,
            none => {
                let [gradient, update] = round.graphs()?.map(|graph| fit.device.compile(&graph, 1));
                none.insert([gradient?, update?])
            }
        };
        let optimiser = self.optimiser.get_or_insert_with(|| round.fresh_optimiser());
        let (standing, mut objectives, mut last_rate) = (&mut self.standing, Vec::new(), 0.0);
        standing.progress.clusters = current.clusters();
        round.stretch(programs, optimiser, &*current, start, |objective, rate| {
            objectives.push(objective);
            last_rate = rate;
            if objectives.len() < UPDATES_A_REPORT as usize {
                return Ok(());
            }
            standing.report(fit, &std::mem::take(&mut objectives), rate)
        })?;
        if objectives.is_empty() { Ok(()) } else { standing.report(fit, &objectives, last_rate) }
    }

    /// At the end of a round, starts the next. Nothing changes unless all of that succeeds.
    fn move_on(&mut self) -> Result<()> {
        let Progress { restart, round, .. } = self.standing.progress;
        let stages = self.fit.stages(restart, self.fit.recipe.learning_rate);
        if self.standing.step != Some(stages[round].updates) {
            return Ok(());
        }
        let (weights, normaliser) = self.result()?;
        if round + 1 == stages.len() {
            self.standing.is_over = true;
            return Ok(());
        }
        self.anchor = self.fit.refit(weights, restart, round + 1)?;
        (self.standing.progress.round, self.standing.normaliser) = (round + 1, normaliser);
        (self.standing.step, self.standing.opening, self.optimiser, self.programs) =
            (Some(0), None, None, None);
        Ok(())
    }

    fn roll_back(&mut self, how: &str, notify: &dyn Fn(&str)) -> Result<()> {
        let Standing { progress, history, step, opening, rollbacks, .. } = &mut self.standing;
        progress.update -= step.unwrap_or(0);
        history.retain(|earlier| earlier.round < progress.round);
        (*step, *opening, self.optimiser) = (step.and(Some(0)), None, None);
        let rates = [self.fit.recipe.learning_rate, self.fit.recipe.usual_rate];
        match rollbacks.add(
            &format!("in restart {} {how}", progress.restart),
            progress.update,
            rates,
        ) {
            Err(Error::Diverged(how)) => {
                (self.standing.failure, self.standing.is_over) = (Some(how), true)
            }
            warning => notify(&warning?),
        }
        Ok(())
    }
}

impl Standing {
    fn report(&mut self, fit: &Fit<'_>, objectives: &[f32], rate: f32) -> Result<()> {
        let (advance, opening) =
            (objectives.len() as u32, *self.opening.get_or_insert(objectives[0]));
        let (objective, update) =
            (objectives.iter().sum::<f32>() / advance as f32, self.progress.update + advance);
        if !objective.is_finite() || objective < opening - WORST_FALL * fit.data.shape()[1] as f32 {
            return Err(Error::Diverged(format!("at update {update}")));
        }
        self.step = Some(self.step.unwrap_or(0) + advance);
        self.progress = Progress { update, advance, objective, rate, ..self.progress };
        self.history.push(self.progress);
        (fit.report)(self.progress);
        Ok(())
    }
}

fn entry(restart: usize, name: &str) -> String {
    format!("restart{restart}/{name}")
}
