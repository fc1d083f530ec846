//! The free forms: statistics T from a plain network, with a learned or a unit base measure.

use std::f32::consts::TAU;

use deepframe_runtime::model::Base;
use deepframe_runtime::sample::Bounds;
use deepframe_runtime::sample::noise::Stream;
use ndarray::ArrayD;

use super::Recipe;
use super::form::Form;
use crate::graph::Value;
use crate::network::{Mlp, Network, Parameter, Start};

/// A unit base reaches this share of the data's range past each end of it.
const MARGIN: f32 = 0.1;

/// The weights of an [`Mlp`], whose score is a learned ln b beside N(0, I); then T's matrix, η and ln a.
pub(super) struct Free {
    weights: Vec<ArrayD<f32>>,
    network: Mlp,
    bounds: Option<Bounds>,
}

impl Free {
    /// An untrained form, about normalised, for data of this `range`.
    pub fn new(recipe: &Recipe, clusters: usize, range: &Bounds, stream: Stream) -> Self {
        let (columns, width) = (range.low.len(), recipe.architecture.width);
        let network = Mlp { columns, architecture: recipe.architecture };
        let ends = range.low.iter().zip(&range.high);
        let (low, high) = ends
            .map(|(low, high)| (low - MARGIN * (high - low), high + MARGIN * (high - low)))
            .unzip();
        let bounds = (recipe.base == Base::Unit).then_some(Bounds { low, high });
        let log_volume =
            bounds.as_ref().map_or(columns as f32 * TAU.ln() / 2.0, |Bounds { low, high }| {
                low.iter().zip(high).map(|(low, high)| (high - low).ln()).sum()
            });
        let even = ArrayD::from_elem(vec![clusters, 1], -log_volume - (clusters as f32).ln());
        let mut parameters = network.parameters();
        parameters.extend([
            Parameter::new("statistics", 0, &[width, 2 * columns], Start::FanIn(width)),
            Parameter::new("eta", 0, &[clusters, 2 * columns], Start::FanIn(2 * columns)),
            Parameter::new("log_a", 0, &[clusters, 1], Start::Given(even)),
        ]);
        let weights =
            (0..).zip(parameters).map(|(index, parameter)| parameter.draw(stream.split(index)));
        Self { weights: weights.collect(), network, bounds }
    }
}

impl Form for Free {
    fn weights(&self) -> &[ArrayD<f32>] {
        &self.weights
    }

    fn set_weights(&mut self, weights: Vec<ArrayD<f32>>) {
        self.weights = weights;
    }

    fn clusters(&self) -> usize {
        self.weights.last().map_or(0, ArrayD::len)
    }

    fn apply<'g>(&self, weights: &[Value<'g>], x: Value<'g>) -> [Value<'g>; 2] {
        let (layers, &[head, to_statistics, eta, log_a]) =
            weights.split_last_chunk().expect("a head");
        let hidden = self.network.hidden(x.transpose(), layers);
        let statistics = hidden.matmul(to_statistics).transpose();
        let families = eta.matmul(statistics) + log_a;
        let log_base = (hidden * head).sum_items() - (x * x).sum([0]) * 0.5;
        [
            statistics,
            if self.bounds.is_some() { families } else { families + log_base.unsqueeze(&[0]) },
        ]
    }

    fn bounds(&self) -> Option<&Bounds> {
        self.bounds.as_ref()
    }
}
