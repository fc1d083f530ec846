//! The rounds of a restart, and the search for clusters that comes before each.

use deepframe_runtime::sample::noise::Stream;
use ndarray::{ArrayD, ArrayView2};

use super::Fit;
use super::form::{Evaluated, Form};
use super::free::Free;
use super::observations::Part;
use super::search::Search;
use super::tied::Tied;
use crate::data::{Data, Gaussian, Points};
use crate::learn::{Rule, even_share};
use crate::{Error, Result};

/// Before each round, the held-out nats a row that one more cluster must gain. Until the flow has
/// straightened a cluster, several Gaussians fit it better than one, so the price starts high.
const CLUSTER_PRICES: [f64; 4] = [0.03, 0.015, 0.007, 0.004];
/// The rows among which clusters are searched for, and on which restarts are compared.
pub(super) const SEARCHED_ROWS: usize = 10_000;
/// A tied form learns its normaliser only in a last, slow round, whose updates and rate are
/// divided by this. Any faster, the normaliser makes up for mass that the model hides from the noise.
const CALIBRATION: u32 = 20;
const VARIANCE_FLOOR: f64 = 1e-6;

/// What one round does.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub updates: u32,
    /// The peak learning rate.
    pub rate: f32,
    /// Whether what `nce` adds to ln p moves.
    pub learns_normaliser: bool,
    pub stream: Stream,
}

impl Fit<'_> {
    /// The rounds of a restart at this peak `rate`.
    pub(super) fn stages(&self, restart: usize, rate: f32) -> Vec<Stage> {
        let (stream, updates) = (self.stream(restart), self.recipe.updates);
        let whole = Stage { updates, rate, learns_normaliser: true, stream: stream.split(2) };
        if !self.is_tied() {
            return vec![whole];
        }
        let last = if self.recipe.rule == Rule::Nce { updates / CALIBRATION } else { 0 };
        let round = |round: usize| Stage {
            updates: even_share(updates - last, round, CLUSTER_PRICES.len()),
            rate,
            learns_normaliser: false,
            stream: stream.split(1).split(round as u64).split(2),
        };
        let calibration =
            (last > 0).then_some(Stage { updates: last, rate: rate / CALIBRATION as f32, ..whole });
        (0..CLUSTER_PRICES.len()).map(round).chain(calibration).collect()
    }

    pub(super) fn stream(&self, restart: usize) -> Stream {
        Stream::new(self.recipe.seed).split(restart as u64)
    }

    /// The form that has `weights` in `round`.
    pub(super) fn form(&self, weights: Vec<ArrayD<f32>>, round: usize) -> Box<dyn Form> {
        if self.is_tied() {
            return Box::new(Tied::of(weights, round + 1 >= CLUSTER_PRICES.len()));
        }
        let mut form = self.free(1, Stream::new(0));
        form.set_weights(weights);
        Box::new(form)
    }

    /// The weights that a restart's first round starts from.
    pub(super) fn first_weights(&self, restart: usize) -> Result<Vec<ArrayD<f32>>> {
        let stream = self.stream(restart);
        if self.is_tied() {
            let form =
                Tied::new(self.data.shape()[1], self.recipe.architecture.depth, stream.split(0));
            return self.refit(form.weights().to_vec(), restart, 0);
        }
        let clusters = self.known_clusters().unwrap_or_else(|| {
            let rows = self.data.first(SEARCHED_ROWS, stream.split(0));
            let points = [rows.rows.t(), self.data.held_out.rows.t()];
            self.clusters(points, &rows, None, 0, stream.split(0)).len()
        });
        Ok(self.free(clusters, stream.split(1)).weights().to_vec())
    }

    /// The weights that a tied form's `round` starts from. Clusters take any shape until the last
    /// search, so that the flow need only straighten them.
    pub(super) fn refit(
        &self,
        weights: Vec<ArrayD<f32>>,
        restart: usize,
        round: usize,
    ) -> Result<Vec<ArrayD<f32>>> {
        if round >= CLUSTER_PRICES.len() {
            return Ok(weights);
        }
        let (mut form, stream) =
            (Tied::of(weights, false), self.stream(restart).split(1).split(round as u64));
        let rows = self.data.first(SEARCHED_ROWS, stream.split(0));
        let sources = |part: &Part| {
            Evaluated::of(&form, self.device, part.rows.view()).map(|found| found.sources)
        };
        let sources = [sources(&rows)?, sources(&self.data.held_out)?];
        if !sources.iter().flatten().all(|source| source.is_finite()) {
            return Err(Error::Diverged("so that some rows have no finite sources".into()));
        }
        let whitening = Points::new(sources[0].t(), &[], VARIANCE_FLOOR).whole().whitening();
        form.remix(&whitening);
        let [points, held_out] = sources.map(|sources| whitening.of(sources.t()));
        let current = (round > 0).then(|| form.gaussians());
        let points = [points.view(), held_out.view()];
        form.set_gaussians(&self.clusters(points, &rows, current, round, stream.split(1)));
        if round + 1 == CLUSTER_PRICES.len() {
            form.diagonalise();
        }
        // As a checkpoint gives them back, since the order of a sum can follow the layout.
        Ok(form.weights().iter().map(|own| own.as_standard_layout().into_owned()).collect())
    }

    /// What a finished restart pays for each cluster.
    pub(super) fn last_price(&self) -> f64 {
        self.price(CLUSTER_PRICES.len() - 1)
    }

    fn free(&self, clusters: usize, stream: Stream) -> Free {
        Free::new(&self.recipe, clusters, &self.data.rows.description().range, stream)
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
