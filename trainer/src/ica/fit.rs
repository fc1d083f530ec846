//! A whole fit: restarts side by side, and the likeliest of them exported.

use deepframe_runtime::model::Base;
use deepframe_runtime::sample::noise::Stream;
use ndarray::ArrayView2;
use rayon::prelude::*;

use super::contrast::log_partition;
use super::form::{Evaluated, Form};
use super::free::Free;
use super::observations::Part;
use super::round::Course;
use super::search::Search;
use super::tied::Tied;
use super::{Agreement, Observations, Progress, Recipe, export};
use crate::data::{Data, Gaussian, Points};
use crate::graph::Onnx;
use crate::learn::{Rule, even_share};
use crate::session::Device;
use crate::{Error, Result};

/// Before each round, the held-out nats a row that one more cluster must gain. Until the flow has
/// straightened a cluster, several Gaussians fit it better than one, so the price starts high.
const CLUSTER_PRICES: [f64; 4] = [0.03, 0.015, 0.007, 0.004];
/// The rows among which clusters are searched for, and on which restarts are compared.
const SEARCHED_ROWS: usize = 10_000;
/// A tied form learns its normaliser only in a last, slow round, whose updates and rate are
/// divided by this. Any faster, the normaliser makes up for mass that the model hides from the noise.
const CALIBRATION: u32 = 20;
const VARIANCE_FLOOR: f64 = 1e-6;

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
}

/// One finished restart.
pub(super) struct Restart {
    pub form: Box<dyn Form>,
    pub course: Course,
    /// ln Z of the form, without the normaliser.
    pub log_partition: f32,
    /// The mean log-likelihood of the held-out rows and their labels, in model units.
    pub held_out: f64,
}

impl Fit<'_> {
    /// Trains one restart on each thread of the current rayon pool.
    pub fn run(&self) -> Result<Trained> {
        if self.recipe.rule != Rule::Nce && !(self.recipe.rule == Rule::Exact && self.is_tied()) {
            return Err(Error::Data("ica learns by nce, or with a tied base by exact".into()));
        }
        let results: Vec<Result<Restart>> = (0..self.recipe.restarts.max(1))
            .into_par_iter()
            .with_max_len(1)
            .map(|index| self.restart(index))
            .collect();
        let (mut restarts, mut divergence) = (Vec::new(), None);
        for result in results {
            match result {
                Err(error @ Error::Diverged(_)) => divergence = Some(error),
                result => restarts.push(result?),
            }
        }
        let price = self.price(CLUSTER_PRICES.len() - 1);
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
            graphs: kept.course.graphs.clone(),
            restarts: restarts.iter().map(agreement).collect::<Result<_>>()?,
        })
    }

    pub(super) fn is_tied(&self) -> bool {
        self.recipe.base == Base::Tied
    }

    pub(super) fn is_labelled(&self) -> bool {
        !self.data.cluster_names.is_empty()
    }

    fn restart(&self, index: usize) -> Result<Restart> {
        let stream = Stream::new(self.recipe.seed).split(index as u64);
        let progress = Progress { restart: index, ..Progress::default() };
        let mut course = Course {
            progress,
            normaliser: 0.0,
            learns_normaliser: !self.is_tied(),
            rate: self.recipe.learning_rate,
            graphs: Vec::new(),
        };
        let (form, log_partition): (Box<dyn Form>, f32) = if self.is_tied() {
            (Box::new(self.train_tied(&mut course, stream)?), 0.0)
        } else {
            let form = self.train_free(&mut course, stream)?;
            let log_partition = log_partition(self, &form, stream.split(3))?;
            (Box::new(form), log_partition)
        };
        let part = &self.data.held_out;
        let held_out = Evaluated::of(&*form, self.device, part.rows.view())?.likelihood(part)
            - f64::from(log_partition);
        if !held_out.is_finite() {
            return Err(Error::Diverged("so that held-out rows have no finite density".into()));
        }
        Ok(Restart { form, course, log_partition, held_out })
    }

    /// Clusters take any shape until the last round, so that the flow need only straighten them.
    fn train_tied(&self, course: &mut Course, stream: Stream) -> Result<Tied> {
        let rounds = CLUSTER_PRICES.len();
        let last =
            if self.recipe.rule == Rule::Nce { self.recipe.updates / CALIBRATION } else { 0 };
        let mut form =
            Tied::new(self.data.shape()[1], self.recipe.architecture.depth, stream.split(0));
        for round in 0..rounds {
            let stream = stream.split(1).split(round as u64);
            let rows = self.data.first(SEARCHED_ROWS, stream.split(0));
            let sources = |part: &Part| {
                Evaluated::of(&form, self.device, part.rows.view()).map(|found| found.sources)
            };
            let sources = [sources(&rows)?, sources(&self.data.held_out)?];
            let whitening = Points::new(sources[0].t(), &[], VARIANCE_FLOOR).whole().whitening();
            form.remix(&whitening);
            let [points, held_out] = sources.map(|sources| whitening.of(sources.t()));
            let current = (round > 0).then(|| form.gaussians());
            let points = [points.view(), held_out.view()];
            form.set_gaussians(&self.clusters(points, &rows, current, round, stream.split(1)));
            if round + 1 == rounds {
                form.diagonalise();
            }
            let updates = even_share(self.recipe.updates - last, round, rounds);
            course.train(self, &mut form, updates, stream.split(2))?;
        }
        if last > 0 {
            (course.learns_normaliser, course.rate) = (true, course.rate / CALIBRATION as f32);
            course.train(self, &mut form, last, stream.split(2))?;
        }
        form.standardise(self.data.cluster_names.len());
        Ok(form)
    }

    fn train_free(&self, course: &mut Course, stream: Stream) -> Result<Free> {
        let clusters = self.known_clusters().unwrap_or_else(|| {
            let rows = self.data.first(SEARCHED_ROWS, stream.split(0));
            self.clusters(
                [rows.rows.t(), self.data.held_out.rows.t()],
                &rows,
                None,
                0,
                stream.split(0),
            )
            .len()
        });
        let mut form =
            Free::new(&self.recipe, clusters, &self.data.rows.description().range, stream.split(1));
        course.train(self, &mut form, self.recipe.updates, stream.split(2))?;
        Ok(form)
    }

    /// Clusters for `points` `[D, N]`, which stand for `rows` and for the held-out rows.
    fn clusters(
        &self,
        [points, held_out]: [ArrayView2<'_, f32>; 2],
        rows: &Part,
        current: Option<Vec<Gaussian>>,
        round: usize,
        stream: Stream,
    ) -> Vec<Gaussian> {
        let search = Search {
            points: Points::new(points, &rows.labels, VARIANCE_FLOOR),
            held_out: Points::new(held_out, &self.data.held_out.labels, VARIANCE_FLOOR),
            named: self.data.cluster_names.len(),
            stream,
        };
        match self.known_clusters() {
            Some(size) => search.of_size(size, current),
            None => search.of_any_size(self.price(round), current),
        }
    }

    fn known_clusters(&self) -> Option<usize> {
        self.recipe
            .clusters
            .or((!self.data.has_unlabelled_rows()).then_some(self.data.cluster_names.len()))
    }

    /// Among few held-out rows, a needless cluster gains a nat or two by chance.
    fn price(&self, round: usize) -> f64 {
        CLUSTER_PRICES[round].max(2.0 / self.data.held_out.rows.nrows() as f64)
    }
}
