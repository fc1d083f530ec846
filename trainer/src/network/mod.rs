//! Model families. Each writes only its forward pass.

mod imported;
mod texture;

use deepframe_runtime::sample::noise::Stream;
use ndarray::ArrayD;

pub use imported::Imported;
pub use texture::Texture;

use crate::graph::{Dim, Graph, Value};

/// A score function with weights.
pub trait Network {
    /// The shape of a batch of states.
    fn state_shape(&self) -> Vec<Dim>;

    /// The weights, in the order in which [`score`](Self::score) takes them.
    fn parameters(&self) -> Vec<Parameter>;

    /// F = σ²f for each state of the batch. Learning F keeps the weights near 1 whatever σ is.
    fn score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g>;
}

/// One tensor of weights.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in graphs.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// How it starts.
    pub start: Start,
}

/// The distribution of untrained weights.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// Uniform within ±1/√n, for a unit with n inputs.
    FanIn(usize),
    /// Normal, with this standard deviation.
    Normal(f32),
}

impl Parameter {
    /// Untrained values.
    pub fn draw(&self, stream: Stream) -> ArrayD<f32> {
        let mut values = vec![0.0; self.shape.iter().product()];
        match self.start {
            Start::Normal(deviation) => stream.add_normals(deviation, &mut values),
            Start::FanIn(inputs) => {
                let bound = (inputs as f32).sqrt().recip();
                (0..)
                    .zip(&mut values)
                    .for_each(|(i, value)| *value = bound * (2.0 * stream.uniform(i) - 1.0));
            }
        }
        ArrayD::from_shape_vec(&self.shape[..], values).expect("made with that many values")
    }

    /// A graph input of this shape, named `role.name`.
    pub(crate) fn input<'g>(&self, graph: &'g Graph, role: &str) -> Value<'g> {
        graph.input(&self.named(role), self.shape.iter().copied())
    }

    pub(crate) fn named(&self, role: &str) -> String {
        format!("{role}.{}", self.name)
    }
}

/// The names of an image's channels.
pub(crate) fn channel_names(channels: usize) -> Vec<String> {
    match channels {
        1 => vec!["grey".into()],
        3 => ["red", "green", "blue"].map(String::from).into(),
        _ => (1..=channels).map(|channel| format!("channel{channel}")).collect(),
    }
}

/// E = (‖x − mean‖²/2 − F(x)) / σ², and ∂E/∂x. The large factor 1/σ² comes last, so that
/// everything before it fits in half precision.
pub fn energy_and_gradient<'g>(
    network: &impl Network,
    [x, mean]: [Value<'g>; 2],
    weights: &[Value<'g>],
    sigma: f32,
) -> [Value<'g>; 2] {
    let score = network.score(x, weights);
    let (offset, pull) = (x - mean, score.gradients(&[x])[0]);
    [(offset * offset).sum_items() * 0.5 - score, offset - pull].map(|value| value * sigma.powi(-2))
}
