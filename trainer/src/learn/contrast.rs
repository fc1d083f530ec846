//! The gradient that raises the data above what it is contrasted with.

use super::{Recipe, Rule};
use crate::Result;
use crate::graph::{Graph, Onnx, Value};
use crate::network::{Network, energy_and_gradient};

/// The shapes of one shard's batches.
#[derive(Clone, Debug)]
pub(super) struct Shapes {
    pub data: Vec<usize>,
    pub chains: Vec<usize>,
    /// The chains' again, or under `nce` the noise's.
    pub samples: Vec<usize>,
    /// Whether the data comes as plain crops of a photo, and not as states that wrap around.
    pub takes_crops: bool,
}

impl Shapes {
    pub fn new(network: &dyn Network, recipe: &Recipe, count: usize) -> Self {
        let item = &network.state_shape()[1..];
        let shape = |count: usize, side: usize| {
            [count]
                .into_iter()
                .chain(item.iter().map(|dim| dim.fixed().unwrap_or(side)))
                .collect::<Vec<_>>()
        };
        let (trial, crops) = (Graph::default(), shape(count, recipe.crop_side));
        // Contrastive divergence compares each state with where it went, which cancels much noise.
        let takes_crops = recipe.rule != Rule::Cd
            && network
                .crop_score(trial.input("x", crops.clone()), &weights(&trial, network))
                .is_some();
        let chains = shape(count, recipe.chain_side);
        let ratio = if recipe.rule == Rule::Nce { recipe.noise_ratio } else { 1.0 };
        let samples = shape((count as f32 * ratio).ceil() as usize, recipe.chain_side);
        Self {
            data: if takes_crops { crops } else { chains.clone() },
            chains,
            samples,
            takes_crops,
        }
    }
}

fn weights<'g>(graph: &'g Graph, network: &dyn Network) -> Vec<Value<'g>> {
    network.parameters().iter().map(|parameter| parameter.input(graph, "weights")).collect()
}

/// `(data, samples, [earlier_gradient, last_gradient], weights…)` to `(gap, gradients…)`. The gap in
/// the score is also what is raised: its gradient is the likelihood's.
///
/// A chain that overshoots swings across a valley, and lowering F at its end would steepen that
/// valley further. Calming takes F there by a straight line from two points back along the swing,
/// so that the same swing flattens the valley instead.
pub(super) fn likelihood_graph(
    network: &dyn Network,
    shapes: &Shapes,
    recipe: &Recipe,
) -> Result<Onnx> {
    let graph = Graph::default();
    let (data, samples) =
        (graph.input("data", shapes.data.clone()), graph.input("samples", shapes.samples.clone()));
    let swing = (recipe.calming > 0.0).then(|| {
        let [earlier, last] = ["earlier_gradient", "last_gradient"]
            .map(|name| graph.input(name, shapes.samples.clone()));
        (earlier - last) * (recipe.calming * recipe.chain.step_size.powi(2) / 2.0)
    });
    let weights = weights(&graph, network);
    let score = |states| network.mean_score(states, &weights);
    let cropped = shapes.takes_crops.then(|| network.crop_score(data, &weights)).flatten();
    let gap = cropped.unwrap_or_else(|| score(data))
        - swing.map_or_else(
            || score(samples),
            |swing| score(samples - swing) * 2.0 - score(samples - swing * 2.0),
        );
    with_gradients(network, &weights, vec![("gap".into(), gap)])
}

/// `(data, samples, data_log_noise, samples_log_noise, weights…)` to `(gap, objective, gradients…)`.
/// The objective is the log-likelihood of telling data from noise by the logit −E − ln noise − ln ν.
pub(super) fn nce_graph(network: &dyn Network, shapes: &Shapes, recipe: &Recipe) -> Result<Onnx> {
    let graph = Graph::default();
    let [data, samples] = [("data", &shapes.data), ("samples", &shapes.samples)]
        .map(|(name, shape)| graph.input(name, shape.clone()));
    let [data_noise, samples_noise] = [("data_log_noise", data), ("samples_log_noise", samples)]
        .map(|(name, rows)| graph.input(name, rows.shape()[..1].to_vec()));
    let weights = weights(&graph, network);
    let [data_logit, samples_logit] =
        [(data, data_noise), (samples, samples_noise)].map(|(rows, log_noise)| {
            let [energy, _] = energy_and_gradient(
                network,
                [rows, graph.scalar(0.0)],
                &weights,
                recipe.chain.sigma,
                recipe.reference,
            );
            -recipe.noise_ratio.ln() - energy - log_noise
        });
    let loss = (data_logit * -1.0).softplus().mean_all()
        + samples_logit.softplus().mean_all() * recipe.noise_ratio;
    let gap = network.mean_score(data, &weights) - network.mean_score(samples, &weights);
    with_gradients(network, &weights, vec![("gap".into(), gap), ("objective".into(), loss * -1.0)])
}

/// Adds the gradients of the last of `outputs`.
fn with_gradients<'g>(
    network: &dyn Network,
    weights: &[Value<'g>],
    mut outputs: Vec<(String, Value<'g>)>,
) -> Result<Onnx> {
    let raised = outputs[outputs.len() - 1].1;
    let names = network.parameters().into_iter().map(|parameter| parameter.named("gradient"));
    outputs.extend(names.zip(raised.gradients(weights)));
    raised.graph().to_onnx("gradient", &outputs)
}
