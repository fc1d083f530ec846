//! A fit, for every family and rule: its graphs, its loop over the levels, and its model.

use deepframe_runtime::Method;
use deepframe_runtime::model::{Card, FORMAT, Reference, Training};
use deepframe_runtime::sample::{Bounds, Mixture, Process, Settings};
use ndarray::ArrayD;

use super::chain::{step_graph, sweep_graph};
use super::contrast::{Shapes, likelihood_graph, nce_graph};
use super::course::Course;
use super::crew::Crew;
use super::optimiser::update_graph;
use super::recipe::even_share;
use super::share::{Cut, HALVES};
use super::{Progress, Recipe, Rule, guard};
use crate::data::{Data, NoiseKind};
use crate::graph::Onnx;
use crate::job::{Job, Place};
use crate::network::Network;
use crate::session::{Buffer, Device};
use crate::{Error, Result, export};

/// The graphs that training runs: a chain's step, the weight gradient and the optimiser's update.
pub const GRAPH_NAMES: [&str; 3] = ["step", "gradient", "update"];

/// The result of a fit.
#[derive(Debug)]
pub struct Trained {
    /// The model file.
    pub file: Vec<u8>,
    /// The finest level's weights.
    pub weights: Vec<ArrayD<f32>>,
    /// Each update that led to them, with any from before the fit was resumed.
    pub history: Vec<Progress>,
}

/// A fit that is ready to run.
pub struct Fit<'a> {
    pub(super) data: &'a dyn Data,
    pub(super) recipe: Recipe,
    pub(super) shapes: Shapes,
    pub(super) noise: Option<Mixture>,
    pub(super) cut: Cut,
    jumps: Option<Mixture>,
    pub(super) network: &'a dyn Network,
    graphs: Vec<Onnx>,
}

impl<'a> Fit<'a> {
    /// Builds the graphs for one process.
    pub fn new(network: &'a dyn Network, data: &'a dyn Data, recipe: Recipe) -> Result<Self> {
        Self::among(1, network, data, recipe)
    }

    /// Builds the graphs for one of `ranks` processes, which share each batch.
    pub fn among(
        ranks: usize,
        network: &'a dyn Network,
        data: &'a dyn Data,
        recipe: Recipe,
    ) -> Result<Self> {
        Settings::new(recipe.chain.into(), recipe.method)?;
        if recipe.rule == Rule::Exact {
            return Err(Error::Data("only ica has a likelihood in closed form".into()));
        }
        if network.parameters().is_empty() {
            return Err(Error::Data("the network has no weights to learn".into()));
        }
        let cover = |kind| {
            data.cover(kind).ok_or_else(|| {
                Error::Data("only a table can be learned by nce, or with jumps".into())
            })
        };
        let noise = (recipe.rule == Rule::Nce).then(|| cover(recipe.noise)).transpose()?;
        let jumps =
            (recipe.method == Method::Mala).then(|| cover(NoiseKind::Mixture)).transpose()?;
        let cut = Cut::new(recipe.batch, ranks.max(1));
        let shapes = Shapes::new(network, &recipe, cut.count);
        let mut fit = Self { data, recipe, shapes, noise, cut, jumps, network, graphs: Vec::new() };
        let process = fit.process(recipe.chain);
        fit.graphs = vec![
            process.jumps.map_or_else(
                || step_graph(network, process),
                |jumps| sweep_graph(network, process, jumps),
            )?,
            match recipe.rule {
                Rule::Nce => nce_graph(network, &fit.shapes, &recipe)?,
                _ => likelihood_graph(network, &fit.shapes, &recipe)?,
            },
            update_graph(&network.parameters(), recipe.ascent, recipe.decays(), HALVES)?,
        ];
        Ok(fit)
    }

    /// The graphs of [`GRAPH_NAMES`].
    pub fn graphs(&self) -> &[Onnx] {
        &self.graphs
    }

    /// The examples, and the chains, of one update over all ranks.
    pub fn batch(&self) -> usize {
        self.cut.batch()
    }

    /// Trains on as many threads as the current rayon pool has. The card will name `family`.
    pub fn run(
        &self,
        family: &str,
        device: &Device,
        report: impl FnMut(Progress),
    ) -> Result<Trained> {
        self.run_in(&mut Job::default(), family, device, report)
    }

    /// As [`run`](Self::run), with a job's checkpoints, and as many ranks as the fit was built for.
    pub fn run_in(
        &self,
        job: &mut Job<'_>,
        family: &str,
        device: &Device,
        mut report: impl FnMut(Progress),
    ) -> Result<Trained> {
        let Place { rank, ranks, .. } = job.place();
        if ranks != self.cut.ranks {
            return Err(Error::Data(format!(
                "a fit for {} ranks cannot run on {ranks}",
                self.cut.ranks
            )));
        }
        let mut crew = Crew::new(self, device, rank)?;
        let mut course = match job.take_resumed() {
            Some(record) => Course::resume(self, &record, rank)?,
            None => Course::new(self),
        };
        while !course.is_finished() {
            course.advance(&mut crew, job, &mut report)?;
            job.keep(course.is_finished(), |job| course.record(job))?;
        }
        let on_host = |weights: &Vec<Buffer>| weights.iter().map(Buffer::to_array).collect();
        let mut levels: Vec<Vec<ArrayD<f32>>> =
            course.coarser.iter().map(on_host).collect::<Result<_>>()?;
        if !levels.iter().flatten().flatten().all(|weight| weight.is_finite()) {
            return Err(Error::Diverged("at its last update".into()));
        }
        let file = export::model_file(self.network, &levels, &self.card(family, device))?;
        guard::check_fresh_chain(
            &file,
            &self.data.description().range,
            rayon::current_num_threads(),
        )?;
        Ok(Trained { file, weights: levels.pop().unwrap_or_default(), history: course.history })
    }

    pub(super) fn updates_at(&self, level: usize) -> u32 {
        even_share(self.recipe.updates, level, self.data.levels())
    }

    pub(super) fn updates_before(&self, level: usize) -> u32 {
        (0..level).map(|level| self.updates_at(level)).sum()
    }

    pub(super) fn weight_shapes(&self) -> Vec<Vec<usize>> {
        self.network.parameters().into_iter().map(|parameter| parameter.shape).collect()
    }

    pub(super) fn bounds(&self) -> Option<&Bounds> {
        (self.recipe.reference == Reference::Uniform).then_some(&self.data.description().range)
    }

    pub(super) fn process(&self, settings: Settings) -> Process<'_> {
        Process { settings, bounds: self.bounds(), jumps: self.jumps.as_ref() }
    }

    fn card(&self, family: &str, device: &Device) -> Card {
        let description = self.data.description();
        Card {
            format: FORMAT,
            family: family.into(),
            rule: self.recipe.rule.name(),
            reference: self.recipe.reference,
            bounds: self.bounds().cloned(),
            channels: description.channels.clone(),
            maps: description.maps.clone(),
            units: description.units.clone(),
            sampler: self.recipe.method,
            jumps: self.jumps.clone(),
            ica: None,
            levels: (0..self.data.levels())
                .map(|level| self.recipe.sampling_at(level).into())
                .collect(),
            training: Some(Training {
                version: env!("CARGO_PKG_VERSION").into(),
                seed: self.recipe.seed,
                updates: self.recipe.updates,
                learning_rate: self.recipe.learning_rate,
                device: device.name().into(),
                data_shape: description.shape.clone(),
            }),
        }
    }
}
