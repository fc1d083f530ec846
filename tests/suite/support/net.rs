//! Small networks of any depth and kind, written against the trainer's public graph.

use deepframe_runtime::sample::Settings;
use deepframe_trainer::export::model_file;
use deepframe_trainer::graph::{Convolution, Dim, Value};
use deepframe_trainer::network::{Network, Parameter, Start};
use ndarray::ArrayD;

use super::{Random, card};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Identity,
    Leaky(f32),
    Tanh,
}

/// A dense layer, or with `conv` a convolution with that kernel.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub units: usize,
    pub conv: Option<([usize; 2], Convolution)>,
}

/// f(x) is the sum over layers of head · activations.
#[derive(Clone, Debug)]
pub struct Net {
    pub channels: usize,
    /// Fixed sides for a convolutional net, which is otherwise stationary.
    pub sides: Option<[usize; 2]>,
    pub layers: Vec<Layer>,
    pub activation: Activation,
    pub sigma: f32,
}

impl Net {
    pub fn dense(channels: usize, widths: &[usize], activation: Activation, sigma: f32) -> Self {
        let layers = widths.iter().map(|&units| Layer { units, conv: None }).collect();
        Self { channels, sides: None, layers, activation, sigma }
    }

    /// Filters, bias and head for each layer, scaled so that every layer's inputs are near 1.
    pub fn random_weights(&self, random: &mut Random) -> Vec<ArrayD<f32>> {
        let draw = |parameter: &Parameter| match parameter.start {
            Start::FanIn(inputs) => {
                random.normals(&parameter.shape, (inputs as f32).sqrt().recip())
            }
            Start::Given(ref values) => values.clone(),
            Start::Normal(deviation) => random.normals(&parameter.shape, deviation),
        };
        self.parameters().iter().map(draw).collect()
    }

    pub fn export(&self, weights: &[ArrayD<f32>], level: Settings) -> Vec<u8> {
        model_file(self, &[weights.to_vec()], &card(self.channels, vec![level])).unwrap()
    }
}

impl Network for Net {
    fn state_shape(&self) -> Vec<Dim> {
        let sides = match (self.layers[0].conv, self.sides) {
            (None, _) => vec![],
            (Some(_), None) => vec![Dim::free("H"), Dim::free("W")],
            (Some(_), Some([height, width])) => vec![height.into(), width.into()],
        };
        [vec![Dim::free("N"), self.channels.into()], sides].concat()
    }

    fn parameters(&self) -> Vec<Parameter> {
        let mut inputs = self.channels;
        let mut parameters = Vec::new();
        for (index, &Layer { units, conv }) in self.layers.iter().enumerate() {
            let [filters, bias, head] = match conv {
                None => [vec![inputs, units], vec![1, units], vec![1, units]],
                Some(([rows, columns], _)) => {
                    [vec![units, inputs, rows, columns], vec![units], vec![1, units, 1, 1]]
                }
            };
            let fan_in = Start::FanIn(filters.iter().product::<usize>() / units);
            for (name, shape, start) in [
                ("w", filters, fan_in),
                ("b", bias, Start::Normal(0.5)),
                ("h", head, Start::Normal(1.0)),
            ] {
                parameters.push(Parameter::new(name, index, &shape, start));
            }
            inputs = units;
        }
        parameters
    }

    fn score<'g>(&self, mut x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        let terms =
            self.layers.iter().zip(weights.as_chunks().0).map(|(layer, &[filters, bias, head])| {
                let z = match layer.conv {
                    None => x.matmul(filters) + bias,
                    Some((_, conv)) => x.conv(filters, Some(bias), conv),
                };
                x = match self.activation {
                    Activation::Identity => z,
                    Activation::Leaky(leak) => z.leaky_relu(leak),
                    Activation::Tanh => z.tanh(),
                };
                (x * head).sum_items()
            });
        terms.reduce(|sum, term| sum + term).unwrap() * self.sigma.powi(2)
    }
}
