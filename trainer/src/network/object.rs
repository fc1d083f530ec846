//! DeepFRAME for aligned images: strided convolutions, and then a dense layer that sees them whole.

use super::{Architecture, Network, Parameter, Start, batch_of};
use crate::graph::{Convolution, Dim, Padding, Value};

const HALVING: Convolution = Convolution { stride: 2, padding: Padding::Zeros(1) };

/// A model of images of one size.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    /// Channels, height and width.
    pub shape: [usize; 3],
    /// Each convolution halves the sides.
    pub architecture: Architecture,
}

impl Object {
    /// The convolutions that bring the longer side down to `side`.
    pub fn depth_to_reach([_, height, width]: [usize; 3], side: usize) -> usize {
        height.max(width).div_ceil(side).next_power_of_two().ilog2().max(1) as usize
    }
}

impl Network for Object {
    fn state_shape(&self) -> Vec<Dim> {
        batch_of(&self.shape)
    }

    fn parameters(&self) -> Vec<Parameter> {
        let Architecture { depth, width, .. } = self.architecture;
        let ([mut channels, mut rows, mut columns], mut parameters) = (self.shape, Vec::new());
        for index in 0..depth {
            // A kernel of 3 on an odd side, and 4 on an even one, leaves no pixel unseen.
            let shape = [width * (index + 1).min(4), channels, 4 - rows % 2, 4 - columns % 2];
            let fan_in = Start::FanIn(shape[1..].iter().product());
            parameters.push(Parameter::new("filters", index, &shape, fan_in.clone()));
            parameters.push(Parameter::new("bias", index, &shape[..1], fan_in));
            [channels, rows, columns] = [shape[0], rows.div_ceil(2), columns.div_ceil(2)];
        }
        let (inputs, units) = (channels * rows * columns, 4 * width);
        parameters.extend([
            Parameter::new("matrix", depth, &[inputs, units], Start::FanIn(inputs)),
            Parameter::new("bias", depth, &[1, units], Start::FanIn(inputs)),
            Parameter::new("head", depth, &[1, units], Start::FanIn(units)),
        ]);
        parameters
    }

    fn score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        let (layers, &[matrix, bias, head]) = weights.split_last_chunk().expect("a dense layer");
        let activation = self.architecture.activation;
        let map =
            layers.as_chunks().0.iter().fold(x, |map, &[filters, bias]| {
                activation.of(map.conv(filters, Some(bias), HALVING))
            });
        let flat = map.reshape(vec![x.shape()[0].clone(), matrix.shape()[0].clone()]);
        (activation.of(flat.matmul(matrix) + bias) * head).sum_items()
    }
}
