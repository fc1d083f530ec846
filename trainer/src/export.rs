//! Writes a network and its weights as a model file.

use deepframe_runtime::Model;
use deepframe_runtime::model::{CARD_KEY, Card};
use ndarray::{ArrayD, Axis, stack};

use crate::graph::{Graph, Onnx, Value};
use crate::network::{Network, energy_and_gradient};
use crate::{Error, Result};

/// The file of a model with `weights[level][parameter]`, whose levels share one σ.
///
/// The runtime library has accepted what this returns, so its weights are finite.
pub fn model_file(
    network: &dyn Network,
    weights: &[Vec<ArrayD<f32>>],
    card: &Card,
) -> Result<Vec<u8>> {
    let parameters = network.parameters();
    let sigma = card.levels.first().map_or(f32::NAN, |level| level.sigma);
    let fits = |level: &Vec<ArrayD<f32>>| {
        level.iter().map(|w| w.shape()).eq(parameters.iter().map(|p| &p.shape[..]))
    };
    if weights.len() != card.levels.len() || !weights.iter().all(fits) {
        return Err(Error::Graph(
            "the weights do not fit the network and the card's levels".into(),
        ));
    }
    if card.levels.is_empty() || card.levels.iter().any(|level| level.sigma != sigma) {
        return Err(Error::Graph("the levels do not share one sigma".into()));
    }
    let graph = Graph::default();
    let states = ["x", "mean"].map(|name| graph.input(name, network.state_shape()));
    let level = graph.index_input("level");
    let picked = parameters.iter().enumerate().map(|(index, parameter)| match weights {
        [only] => graph.constant(&parameter.name, only[index].clone()),
        _ => {
            let levels: Vec<_> = weights.iter().map(|level| level[index].view()).collect();
            let stacked = stack(Axis(0), &levels).expect("the shapes were checked");
            graph.constant(&parameter.name, stacked).pick(level)
        }
    });
    let picked: Vec<Value<'_>> = picked.collect();
    let [energy, gradient] = energy_and_gradient(network, states, &picked, sigma, card.reference);
    let onnx = graph.to_onnx(&card.family, &[("energy", energy), ("gradient", gradient)])?;
    with_card(onnx, card)
}

/// The file of a graph and its card, once the runtime library has accepted it.
pub(crate) fn with_card(onnx: Onnx, card: &Card) -> Result<Vec<u8>> {
    let card = serde_json::to_string(card).map_err(|error| Error::Graph(error.to_string()))?;
    checked(&onnx.with_metadata(CARD_KEY, card))
}

/// The same model with its weights stored as `f16`.
pub fn with_half_weights(file: &[u8]) -> Result<Vec<u8>> {
    Model::from_bytes(file)?;
    checked(&Onnx::from_bytes(file)?.with_half_weights()?)
}

fn checked(onnx: &Onnx) -> Result<Vec<u8>> {
    let bytes = onnx.to_bytes();
    Model::from_bytes(&bytes)?;
    Ok(bytes)
}
