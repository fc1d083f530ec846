//! Suits any network to its data and its rule: F(x) = gain · net(x − centre) + pull·x + normaliser.

use ndarray::ArrayD;

use super::{Network, Parameter, Start};
use crate::graph::{Dim, Value};

/// A network, and the plain terms around it.
pub struct Adapted {
    /// The network itself.
    pub inner: Box<dyn Network>,
    /// The shape of a batch, which may fix sides that the network leaves free.
    pub shape: Vec<Dim>,
    /// The factor on the network's output.
    pub gain: f32,
    /// The mean image, `[1, C, H, W]`, if the network is to see differences from it.
    pub centre: Option<ArrayD<f32>>,
    /// Whether a Gaussian reference moves to that centre too.
    pub moves_reference: bool,
    /// Whether a constant is learned, which noise-contrastive estimation turns into −ln Z.
    pub is_normalised: bool,
}

impl Adapted {
    /// The network as it is.
    pub fn new(inner: impl Network + 'static) -> Self {
        let shape = inner.state_shape();
        Self {
            inner: Box::new(inner),
            shape,
            gain: 1.0,
            centre: None,
            moves_reference: false,
            is_normalised: false,
        }
    }

    fn own<'a, T>(&self, weights: &'a [T]) -> (&'a [T], &'a [T]) {
        weights.split_at(weights.len() - usize::from(self.is_normalised))
    }
}

impl Network for Adapted {
    fn state_shape(&self) -> Vec<Dim> {
        self.shape.clone()
    }

    fn parameters(&self) -> Vec<Parameter> {
        let normaliser =
            self.is_normalised.then(|| Parameter::new("normaliser", 0, &[1], Start::Normal(0.0)));
        self.inner.parameters().into_iter().chain(normaliser).collect()
    }

    fn score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        let (inner, normaliser) = self.own(weights);
        let centre = self.centre.clone().map(|centre| x.graph().constant("centre", centre));
        let score = self.inner.score(centre.map_or(x, |centre| x - centre), inner) * self.gain;
        let pull = centre.filter(|_| self.moves_reference).map(|centre| (x * centre).sum_items());
        pull.iter().chain(normaliser).fold(score, |sum, &term| sum + term)
    }

    fn first_filters(&self, weights: &[ArrayD<f32>]) -> Option<ArrayD<f32>> {
        self.inner.first_filters(self.own(weights).0)
    }
}
