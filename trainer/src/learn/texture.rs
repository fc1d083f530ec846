//! The training loop: a short-run texture model, one level after another.

use deepframe_runtime::model::{Card, FORMAT, Reference, Training};
use deepframe_runtime::sample::langevin::Settings;
use deepframe_runtime::sample::noise::{Noise, Stream};
use ndarray::{ArrayD, Axis, Slice};
use rayon::prelude::*;

use super::chain::{ChainRunner, step_graph};
use super::contrast::gradient_graph;
use super::optimiser::{Optimiser, update_graph};
use super::pool::reference_means;
use super::{Recipe, guard};
use crate::data::Exemplar;
use crate::graph::Onnx;
use crate::network::{Network, Texture, channel_names};
use crate::session::{Buffer, Device, Program};
use crate::{Error, Result, export};

/// An update's chains and crops, each pair in sessions of its own. Maps this small keep two cores
/// busier side by side than shared.
const SHARDS: usize = 2;
/// More threads than this only wait on such small maps.
const MOST_THREADS_A_SHARD: usize = 8;
/// Each shard's reference means, made by the coarser levels, and the updates that they last.
const POOL_SIZE: usize = 16;
const POOL_LIFE: u32 = 100;

/// The uses of a seed's random numbers.
#[derive(Clone, Copy)]
enum Draw {
    Weights,
    Pool,
    Chain,
    Crop,
    DataNoise,
}

/// The state of training after an update.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The level being trained, 0 being the coarsest.
    pub level: usize,
    /// The score of the data less that of the samples, for one pixel.
    pub gap: f32,
    /// The cosine between the chains' last two drifts.
    pub cosine: f32,
}

/// A texture fit that is ready to run.
#[derive(Debug)]
pub struct TextureFit<'a> {
    exemplar: &'a Exemplar,
    network: Texture,
    recipe: Recipe,
    levels: Vec<Settings>,
    graphs: [Onnx; 3],
}

struct Shard {
    index: usize,
    chain: ChainRunner,
    gradient: Program,
    means: ArrayD<f32>,
}

/// One shard's part of an update.
struct Contribution {
    gap: f32,
    cosine: f32,
    gradients: Vec<Buffer>,
}

impl<'a> TextureFit<'a> {
    /// Builds the graphs.
    pub fn new(exemplar: &'a Exemplar, recipe: Recipe) -> Result<Self> {
        let network = Texture { channels: exemplar.shape()[2] };
        let graphs = [
            step_graph(&network, recipe.chain)?,
            gradient_graph(&network, &recipe)?,
            update_graph(&network.parameters(), SHARDS)?,
        ];
        Ok(Self { exemplar, network, recipe, levels: recipe.levels(exemplar.levels()), graphs })
    }

    /// The graphs that training runs: a chain's step, the weight gradient and the optimiser's update.
    pub fn graphs(&self) -> &[Onnx] {
        &self.graphs
    }

    /// Trains on as many threads as the current rayon pool has, and returns the model file.
    pub fn run(&self, device: &Device, mut report: impl FnMut(Progress)) -> Result<Vec<u8>> {
        let threads = rayon::current_num_threads();
        let compile =
            |graph| device.compile(graph, (threads / SHARDS).clamp(1, MOST_THREADS_A_SHARD));
        let [step, gradient, update] = &self.graphs;
        let shard = |index| {
            let (chain, gradient) = (ChainRunner(compile(step)?), compile(gradient)?);
            Ok(Shard { index, chain, gradient, means: ArrayD::zeros(vec![0]) })
        };
        let mut shards: Vec<Shard> = (0..SHARDS).map(shard).collect::<Result<_>>()?;
        let mut update = device.compile(update, 1)?;

        let parameters = (0..).zip(self.network.parameters());
        let mut weights: Vec<_> =
            parameters.map(|(i, p)| p.draw(self.stream(Draw::Weights, [i; 3]))).collect();
        let (mut on_device, mut on_host) = (Vec::new(), Vec::new());
        for _ in &self.levels {
            // Each level starts from the coarser one's weights.
            let average =
                self.train_level(&weights, &on_device, &mut shards, &mut update, &mut report)?;
            weights = average.iter().map(Buffer::to_array).collect::<Result<_>>()?;
            if !weights.iter().flatten().all(|weight| weight.is_finite()) {
                return Err(Error::Diverged(format!("at the end of level {}", on_host.len())));
            }
            on_device.push(average);
            on_host.push(weights.clone());
        }
        let file = export::model_file(&self.network, &on_host, &self.card(device))?;
        guard::check_fresh_chain(&file, threads)?;
        Ok(file)
    }

    fn train_level(
        &self,
        start: &[ArrayD<f32>],
        coarser: &[Vec<Buffer>],
        shards: &mut [Shard],
        update_program: &mut Program,
        report: &mut impl FnMut(Progress),
    ) -> Result<Vec<Buffer>> {
        let level = coarser.len();
        let updates = self.recipe.updates_of(level, self.levels.len());
        let mut optimiser = Optimiser::new(start);
        for update in 0..updates {
            let parts = shards
                .par_iter_mut()
                .map(|shard| self.contribute(shard, optimiser.weights(), coarser, update));
            let parts: Vec<Contribution> = parts.collect::<Result<_>>()?;
            let mean =
                |of: fn(&Contribution) -> f32| parts.iter().map(of).sum::<f32>() / SHARDS as f32;
            let (gap, cosine) = (mean(|part| part.gap), mean(|part| part.cosine));
            if !(gap + cosine).is_finite() {
                return Err(Error::Diverged(format!("at update {update} of level {level}")));
            }
            let rate = self.recipe.rate_at(update as f32 / updates as f32);
            let gradients = parts.iter().flat_map(|part| &part.gradients);
            optimiser.update(update_program, gradients, rate, guard::shrinkage(cosine))?;
            report(Progress { level, gap, cosine });
        }
        Ok(optimiser.into_average())
    }

    /// Contrasts one crop with one fresh chain.
    fn contribute(
        &self,
        shard: &mut Shard,
        weights: &[Buffer],
        coarser: &[Vec<Buffer>],
        update: u32,
    ) -> Result<Contribution> {
        let level = coarser.len();
        let place = [level as u64, update.into(), shard.index as u64];
        let noise =
            |draw, level| Noise { seed: self.stream(draw, place).word(0), first_chain: 0, level };
        if update.is_multiple_of(POOL_LIFE) {
            let side = self.recipe.chain_side;
            let shape = [POOL_SIZE, self.network.channels, side, side];
            shard.means = reference_means(shape, level, |level, mean| {
                shard
                    .chain
                    .run(&coarser[level], mean, self.levels[level], noise(Draw::Pool, level))?
                    .states
                    .to_array()
            })?;
        }
        let turn = update as usize % POOL_SIZE;
        let mean = shard.means.slice_axis(Axis(0), Slice::from(turn..=turn)).to_owned();
        let end = shard.chain.run(weights, mean, self.levels[level], noise(Draw::Chain, level))?;

        let mut crop =
            self.exemplar.crop(level, self.recipe.crop_side, self.stream(Draw::Crop, place));
        noise(Draw::DataNoise, level).add(0, self.recipe.data_noise, &mut crop);
        let mut gradients =
            shard.gradient.run([&Buffer::from(crop), &end.states].into_iter().chain(weights))?;
        Ok(Contribution { gap: gradients.remove(0).to_scalar()?, cosine: end.cosine, gradients })
    }

    /// Every draw is a function of the seed and its place in the run, so runs repeat.
    fn stream(&self, draw: Draw, place: [u64; 3]) -> Stream {
        place.into_iter().fold(Stream::new(self.recipe.seed).split(draw as u64), Stream::split)
    }

    fn card(&self, device: &Device) -> Card {
        Card {
            format: FORMAT,
            family: "texture".into(),
            rule: "short-run".into(),
            reference: Reference::Gaussian,
            channels: channel_names(self.network.channels),
            units: self.exemplar.units().clone(),
            levels: self.levels.iter().map(|&level| level.into()).collect(),
            training: Some(Training {
                version: env!("CARGO_PKG_VERSION").into(),
                seed: self.recipe.seed,
                updates: self.recipe.updates,
                learning_rate: self.recipe.learning_rate,
                device: device.name().into(),
                data_shape: self.exemplar.shape().to_vec(),
            }),
        }
    }
}
