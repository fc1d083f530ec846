//! The gradient of the likelihood: the score's gradient on the data, less that on samples.

use super::Recipe;
use crate::Result;
use crate::graph::{Graph, Onnx, Padding};
use crate::network::{Network, Texture};

/// `(data, samples, weights…)` to `(gap, gradients…)`, for one crop and one chain.
pub(super) fn gradient_graph(network: &Texture, recipe: &Recipe) -> Result<Onnx> {
    let graph = Graph::default();
    let square = |name, side| graph.input(name, [1, network.channels, side, side]);
    let (data, samples) = (square("data", recipe.crop_side), square("samples", recipe.chain_side));
    let parameters = network.parameters();
    let weights: Vec<_> = parameters.iter().map(|p| p.input(&graph, "weights")).collect();
    let gap = network.score_per_pixel(data, &weights, Padding::Zeros(0))
        - network.score_per_pixel(samples, &weights, Padding::Periodic(1));
    let gradients = parameters.iter().map(|p| p.named("gradient")).zip(gap.gradients(&weights));
    graph.to_onnx(
        "gradient",
        &[("gap".into(), gap)].into_iter().chain(gradients).collect::<Vec<_>>(),
    )
}
