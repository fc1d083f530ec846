//! Model families. Each writes only its forward pass.

mod adapted;
mod architecture;
mod bank;
mod frame;
mod frame_object;
mod imported;
mod mlp;
mod object;
mod texture;

use deepframe_runtime::model::Reference;
use deepframe_runtime::sample::noise::Stream;
use ndarray::{ArrayD, Axis};

pub use adapted::Adapted;
pub use architecture::{Activation, Architecture};
pub use frame::{Frame, Potential};
pub use frame_object::FrameObject;
pub use imported::Imported;
pub use mlp::Mlp;
pub use object::Object;
pub use texture::Texture;

use crate::graph::{Dim, Graph, Value};

/// A score function with weights.
pub trait Network: Sync {
    /// The shape of a batch of states.
    fn state_shape(&self) -> Vec<Dim>;

    /// The weights, in the order in which [`score`](Self::score) takes them.
    fn parameters(&self) -> Vec<Parameter>;

    /// F = σ²f for each state of the batch. Learning F keeps the weights near 1 whatever σ is.
    fn score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g>;

    /// The batch's mean F for one pixel or row, from states of a fixed shape.
    fn mean_score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        let pixels: usize = x.shape()[2..].iter().filter_map(Dim::fixed).product();
        self.score(x, weights).mean_all() / pixels as f32
    }

    /// The same from crops of a photo. They do not wrap around, so only whole windows count.
    /// `None` if the network cannot leave its padding out.
    fn crop_score<'g>(&self, _x: Value<'g>, _weights: &[Value<'g>]) -> Option<Value<'g>> {
        None
    }

    /// The first layer's filters `[F, C, h, w]`, for a report. A matrix counts as one filter.
    fn first_filters(&self, weights: &[ArrayD<f32>]) -> Option<ArrayD<f32>> {
        let is_layer =
            |values: &&ArrayD<f32>| values.shape().iter().all(|&side| side < values.len());
        let first = weights.iter().find(is_layer).or(weights.first())?.clone();
        let filters = (first.ndim()..4).fold(first, |values, _| values.insert_axis(Axis(0)));
        (filters.ndim() == 4).then_some(filters)
    }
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
#[derive(Clone, Debug)]
pub enum Start {
    /// Uniform within ±1/√n, for a unit with n inputs.
    FanIn(usize),
    /// Normal, with this standard deviation.
    Normal(f32),
    /// These values.
    Given(ArrayD<f32>),
}

impl Parameter {
    /// A tensor named `name` and then `layer`.
    pub fn new(name: &str, layer: usize, shape: &[usize], start: Start) -> Self {
        Self { name: format!("{name}{layer}"), shape: shape.to_vec(), start }
    }

    /// Untrained values.
    pub fn draw(&self, stream: Stream) -> ArrayD<f32> {
        let mut values = vec![0.0; self.shape.iter().product()];
        match self.start {
            Start::Given(ref values) => return values.clone(),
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

/// E = (‖x − mean‖²/2 − F(x)) / σ², and ∂E/∂x. A uniform reference drops the first term. The large
/// factor 1/σ² comes last, so that everything before it fits in half precision.
pub fn energy_and_gradient<'g>(
    network: &dyn Network,
    [x, mean]: [Value<'g>; 2],
    weights: &[Value<'g>],
    sigma: f32,
    reference: Reference,
) -> [Value<'g>; 2] {
    let score = network.score(x, weights);
    let (offset, pull) = (x - mean, score.gradients(&[x])[0]);
    match reference {
        Reference::Gaussian => [(offset * offset).sum_items() * 0.5 - score, offset - pull]
            .map(|value| value * sigma.powi(-2)),
        Reference::Uniform | Reference::None => [score, pull].map(|value| value * -sigma.powi(-2)),
    }
}

/// A batch of states that each have the shape `item`.
pub fn batch_of(item: &[usize]) -> Vec<Dim> {
    [Dim::free("N")].into_iter().chain(item.iter().map(|&side| side.into())).collect()
}

fn any_size(channels: usize) -> Vec<Dim> {
    vec![Dim::free("N"), channels.into(), Dim::free("H"), Dim::free("W")]
}

fn total<'g>(terms: impl Iterator<Item = Value<'g>>) -> Value<'g> {
    terms.reduce(|sum, term| sum + term).expect("there is a term")
}
