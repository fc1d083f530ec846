//! A dense network over rows. With no hidden layer it is the plain tilt F(x) = w·x.

use super::{Activation, Architecture, Network, Parameter, Start, batch_of};
use crate::graph::{Dim, Value};

/// A first layer this steep can tell narrow modes apart from the start.
const FIRST_STEEPNESS: f32 = 2.8;

/// A multilayer perceptron.
#[derive(Clone, Copy, Debug)]
pub struct Mlp {
    /// The length of a row.
    pub columns: usize,
    /// The hidden layers.
    pub architecture: Architecture,
}

impl Mlp {
    /// Two smooth layers of 64.
    pub const DEFAULT: Architecture =
        Architecture { depth: 2, width: 64, activation: Activation::Silu };

    /// The last hidden layer, `[N, width]`, from every weight but the head.
    pub(crate) fn hidden<'g>(&self, x: Value<'g>, layers: &[Value<'g>]) -> Value<'g> {
        let activation = self.architecture.activation;
        layers
            .as_chunks()
            .0
            .iter()
            .fold(x, |h, &[matrix, bias]| activation.of(h.matmul(matrix) + bias))
    }
}

impl Network for Mlp {
    fn state_shape(&self) -> Vec<Dim> {
        batch_of(&[self.columns])
    }

    fn parameters(&self) -> Vec<Parameter> {
        let Architecture { depth, width, .. } = self.architecture;
        let layer = |index: usize| {
            let (inputs, weights, bias) = match index {
                0 => (
                    self.columns,
                    Start::Normal(FIRST_STEEPNESS / (self.columns as f32).sqrt()),
                    Start::Normal(2.0),
                ),
                _ => (width, Start::FanIn(width), Start::FanIn(width)),
            };
            [
                Parameter::new("matrix", index, &[inputs, width], weights),
                Parameter::new("bias", index, &[1, width], bias),
            ]
        };
        let last = if depth == 0 { self.columns } else { width };
        (0..depth)
            .flat_map(layer)
            .chain([Parameter::new("head", depth, &[1, last], Start::Normal(0.01))])
            .collect()
    }

    fn score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        let (&head, layers) = weights.split_last().expect("a head");
        (self.hidden(x, layers) * head).sum_items()
    }
}
