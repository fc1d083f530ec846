//! A whole fit: restarts side by side, and the likeliest of them exported.

use deepframe_runtime::model::Base;
use deepframe_runtime::sample::noise::Stream;
use rayon::prelude::*;

use super::contrast::log_partition;
use super::course::Course;
use super::form::{Evaluated, Form};
use super::refit::SEARCHED_ROWS;
use super::tied::Tied;
use super::{Agreement, Observations, Progress, Recipe, export};
use crate::graph::Onnx;
use crate::job::{Job, Place, Record};
use crate::learn::Rule;
use crate::session::Device;
use crate::{Error, Result};

/// A fit that is ready to run.
pub struct Fit<'a> {
    /// The table.
    pub data: &'a Observations,
    /// The settings.
    pub recipe: Recipe,
    /// Where it runs.
    pub device: &'a Device,
    /// Told of each restart's progress, from that restart's thread.
    pub report: &'a (dyn Fn(Progress) + Sync),
}

/// The result of a fit.
#[derive(Debug)]
pub struct Trained {
    /// The model file.
    pub file: Vec<u8>,
    /// The graphs of the kept restart's last round.
    pub graphs: Vec<Onnx>,
    /// The restarts that did not diverge, the kept one first.
    pub restarts: Vec<Agreement>,
    /// The progress of each restart in turn, with any from before the fit was resumed.
    pub history: Vec<Progress>,
}

/// One finished restart.
pub(super) struct Restart {
    pub form: Box<dyn Form>,
    pub index: usize,
    /// What `nce` has learned to add to ln p.
    pub normaliser: f32,
    /// ln Z of the form, without the normaliser.
    pub log_partition: f32,
    /// The mean log-likelihood of the held-out rows and their labels, in model units.
    pub held_out: f64,
}

impl Fit<'_> {
    /// Trains one restart on each thread of the current rayon pool.
    pub fn run(&self) -> Result<Trained> {
        self.run_in(&mut Job::default())
    }

    /// As [`run`](Self::run), with a job's checkpoints. Its ranks share out the restarts: an update
    /// takes a millisecond, which is too little to split.
    pub fn run_in(&self, job: &mut Job<'_>) -> Result<Trained> {
        if self.recipe.rule != Rule::Nce && !(self.recipe.rule == Rule::Exact && self.is_tied()) {
            return Err(Error::Data("ica learns by nce, or with a tied base by exact".into()));
        }
        let record = self.train(job)?;
        let load = |index| Course::load(self, index, &record);
        let mut courses: Vec<Course<'_>> = (0..self.restarts()).map(load).collect::<Result<_>>()?;
        let results: Vec<Result<Restart>> =
            courses.par_iter_mut().map(|course| self.finish(course)).collect();
        let (mut restarts, mut divergence) = (Vec::new(), None);
        for result in results {
            match result {
                Err(error @ Error::Diverged(_)) => divergence = Some(error),
                result => restarts.push(result?),
            }
        }
        let price = self.last_price();
        let merit = |restart: &Restart| restart.held_out - price * restart.form.clusters() as f64;
        restarts.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
        let kept = restarts.first().ok_or_else(|| divergence.expect("every restart failed so"))?;

        let rows = self.data.first(SEARCHED_ROWS, Stream::new(0)).rows;
        let found = |restart: &Restart| Evaluated::of(&*restart.form, self.device, rows.view());
        let reference = found(kept)?;
        let agreement =
            |restart: &Restart| Ok(Agreement::new(self, restart, [&reference, &found(restart)?]));
        Ok(Trained {
            file: export::model_file(self, kept)?,
            graphs: courses[kept.index].round().graphs()?.into(),
            history: courses.iter().flat_map(|course| course.standing.history.clone()).collect(),
            restarts: restarts.iter().map(agreement).collect::<Result<_>>()?,
        })
    }

    pub(super) fn is_tied(&self) -> bool {
        self.recipe.base == Base::Tied
    }

    pub(super) fn is_labelled(&self) -> bool {
        !self.data.cluster_names.is_empty()
    }

    fn restarts(&self) -> usize {
        self.recipe.restarts.max(1)
    }

    /// Takes a few restarts a stretch on, and saves them, until all are over. Every rank ends
    /// with the record of all.
    fn train(&self, job: &mut Job<'_>) -> Result<Record> {
        let (Place { rank, ranks, .. }, notify) = (job.place(), job.notify);
        let mut record =
            job.take_resumed().unwrap_or_else(|| Course::blank_record(self.restarts()));
        let mut busy: Vec<Course<'_>> = Vec::new();
        let mut waiting = (rank..self.restarts()).step_by(ranks);
        while !self.report_all(&record)? {
            busy.retain(|course| !course.standing.is_over);
            for index in waiting.by_ref().take(rayon::current_num_threads() - busy.len()) {
                busy.push(Course::load(self, index, &record)?);
            }
            busy.par_iter_mut().with_max_len(1).try_for_each(|course| course.advance(notify))?;
            let mut own = Record::default();
            busy.iter().try_for_each(|course| course.save(&mut own))?;
            for from in 0..ranks {
                let news = if from == rank { std::mem::take(&mut own) } else { Record::default() };
                record.merge(job.share(from, news)?);
            }
            job.keep(false, |_| Ok(record.clone()))?;
        }
        job.keep(true, |_| Ok(record.clone()))?;
        Ok(record)
    }

    /// Tells where each restart stands, which another rank or an earlier run may have taken it to.
    /// Returns whether all are over.
    fn report_all(&self, record: &Record) -> Result<bool> {
        (0..self.restarts()).try_fold(true, |all, index| {
            let standing = Course::standing(index, record)?;
            (self.report)(standing.progress);
            Ok(all && standing.is_over)
        })
    }

    fn finish(&self, course: &Course<'_>) -> Result<Restart> {
        let (index, (weights, normaliser)) = (course.standing.progress.restart, course.result()?);
        let (form, log_partition): (Box<dyn Form>, f32) = if self.is_tied() {
            let mut form = Tied::of(weights, true);
            form.standardise(self.data.cluster_names.len());
            (Box::new(form), 0.0)
        } else {
            let form = self.form(weights, 0);
            let log_partition = log_partition(self, &*form, self.stream(index).split(3))?;
            (form, log_partition)
        };
        let part = &self.data.held_out;
        let held_out = Evaluated::of(&*form, self.device, part.rows.view())?.likelihood(part)
            - f64::from(log_partition);
        if !held_out.is_finite() {
            return Err(Error::Diverged("so that held-out rows have no finite density".into()));
        }
        Ok(Restart { form, index, normaliser, log_partition, held_out })
    }
}
