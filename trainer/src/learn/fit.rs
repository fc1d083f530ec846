//! The training loop, for every family and rule, one level after another.

use deepframe_runtime::Method;
use deepframe_runtime::model::{Card, FORMAT, Reference, Training};
use deepframe_runtime::sample::{Bounds, Mixture, Process, Settings};
use ndarray::ArrayD;
use rayon::prelude::*;
use serde::Serialize;

use super::chain::{step_graph, sweep_graph};
use super::contrast::{Shapes, likelihood_graph, nce_graph};
use super::optimiser::{Optimiser, update_graph};
use super::recipe::{Draw, even_share};
use super::shard::{Contribution, Moment, Shard};
use super::{Recipe, Rule, guard};
use crate::data::{Data, NoiseKind};
use crate::graph::Onnx;
use crate::network::Network;
use crate::session::{Buffer, Device, Program};
use crate::{Error, Result, export};

/// The graphs that training runs: a chain's step, the weight gradient and the optimiser's update.
pub const GRAPH_NAMES: [&str; 3] = ["step", "gradient", "update"];
/// The halves of an update, each in sessions of its own. Batches this small keep two cores busier
/// side by side than shared.
const SHARDS: usize = 2;
/// More threads than this only wait on such small batches.
const MOST_THREADS_A_SHARD: usize = 8;

/// The state of training after an update.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Progress {
    /// The updates so far, over all levels.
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

/// The result of a fit.
#[derive(Debug)]
pub struct Trained {
    /// The model file.
    pub file: Vec<u8>,
    /// The finest level's weights.
    pub weights: Vec<ArrayD<f32>>,
}

/// A fit that is ready to run.
pub struct Fit<'a> {
    pub(super) data: &'a dyn Data,
    pub(super) recipe: Recipe,
    pub(super) shapes: Shapes,
    pub(super) noise: Option<Mixture>,
    jumps: Option<Mixture>,
    network: &'a dyn Network,
    graphs: Vec<Onnx>,
}

impl<'a> Fit<'a> {
    /// Builds the graphs.
    pub fn new(network: &'a dyn Network, data: &'a dyn Data, recipe: Recipe) -> Result<Self> {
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
        let shapes = Shapes::new(network, &recipe, recipe.batch.div_ceil(SHARDS));
        let mut fit = Self { data, recipe, shapes, noise, jumps, network, graphs: Vec::new() };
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
            update_graph(&network.parameters(), recipe.ascent, recipe.decays(), SHARDS)?,
        ];
        Ok(fit)
    }

    /// The graphs of [`GRAPH_NAMES`].
    pub fn graphs(&self) -> &[Onnx] {
        &self.graphs
    }

    /// Trains on as many threads as the current rayon pool has. The card will name `family`.
    pub fn run(
        &self,
        family: &str,
        device: &Device,
        mut report: impl FnMut(Progress),
    ) -> Result<Trained> {
        let threads = rayon::current_num_threads();
        let compile =
            |graph| device.compile(graph, (threads / SHARDS).clamp(1, MOST_THREADS_A_SHARD));
        let shard = |index| {
            Ok(Shard::new(self, index, compile(&self.graphs[0])?, compile(&self.graphs[1])?))
        };
        let mut shards: Vec<Shard<'_>> = (0..SHARDS).map(shard).collect::<Result<_>>()?;
        let mut update = device.compile(&self.graphs[2], 1)?;

        let parameters = (0..).zip(self.network.parameters());
        let mut weights: Vec<_> =
            parameters.map(|(i, p)| p.draw(self.recipe.stream(Draw::Weights, [i; 3]))).collect();
        let (mut on_device, mut on_host) = (Vec::new(), Vec::new());
        for level in 0..self.data.levels() {
            // Each level starts from the coarser one's weights.
            let average =
                self.train_level(&weights, &on_device, &mut shards, &mut update, &mut report)?;
            weights = average.iter().map(Buffer::to_array).collect::<Result<_>>()?;
            if !weights.iter().flatten().all(|weight| weight.is_finite()) {
                return Err(Error::Diverged(format!("at the end of level {level}")));
            }
            on_device.push(average);
            on_host.push(weights.clone());
        }
        let file = export::model_file(self.network, &on_host, &self.card(family, device))?;
        guard::check_fresh_chain(&file, &self.data.description().range, threads)?;
        Ok(Trained { file, weights })
    }

    pub(super) fn bounds(&self) -> Option<&Bounds> {
        (self.recipe.reference == Reference::Uniform).then_some(&self.data.description().range)
    }

    pub(super) fn process(&self, settings: Settings) -> Process<'_> {
        Process { settings, bounds: self.bounds(), jumps: self.jumps.as_ref() }
    }

    fn train_level(
        &self,
        start: &[ArrayD<f32>],
        coarser: &[Vec<Buffer>],
        shards: &mut [Shard<'_>],
        update_program: &mut Program,
        report: &mut impl FnMut(Progress),
    ) -> Result<Vec<Buffer>> {
        let (level, levels) = (coarser.len(), self.data.levels());
        let updates = even_share(self.recipe.updates, level, levels);
        let earlier: u32 =
            (0..level).map(|level| even_share(self.recipe.updates, level, levels)).sum();
        let mut optimiser = Optimiser::new(start, self.recipe.ascent, self.recipe.decays());
        for update in 0..updates {
            let now = Moment { weights: optimiser.weights(), coarser, update };
            let parts: Vec<Contribution> =
                shards.par_iter_mut().map(|shard| shard.contribute(now)).collect::<Result<_>>()?;
            let any_mean = |of: &dyn Fn(&Contribution) -> Option<f32>| {
                parts.iter().map(of).sum::<Option<f32>>().map(|sum| sum / SHARDS as f32)
            };
            let mean =
                |of: fn(&Contribution) -> f32| parts.iter().map(of).sum::<f32>() / SHARDS as f32;
            let progress = Progress {
                update: earlier + update + 1,
                level,
                gap: mean(|part| part.gap),
                drift: mean(|part| part.drift),
                cosine: mean(|part| part.cosine),
                rate: self.recipe.rate_at(update as f32 / updates as f32),
                acceptance: any_mean(&|part| part.acceptance),
                objective: any_mean(&|part| part.objective),
            };
            if !(progress.gap + progress.cosine).is_finite() {
                return Err(Error::Diverged(format!("at update {update} of level {level}")));
            }
            let gradients = parts.iter().flat_map(|part| &part.gradients);
            optimiser.update(
                update_program,
                gradients,
                if guard::is_swinging(progress.cosine, &self.recipe) { 0.0 } else { progress.rate },
                guard::shrinkage(progress.cosine, &self.recipe),
            )?;
            report(progress);
        }
        Ok(optimiser.into_average())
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
