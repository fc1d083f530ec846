//! What the user may choose about a built-in network.

use crate::graph::Value;

/// The size and kind of a network's hidden layers.
#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    /// The number of convolutions, or for rows of hidden layers.
    pub depth: usize,
    /// The filters or units of the first layer. The others follow from it.
    pub width: usize,
    /// What follows each layer.
    pub activation: Activation,
}

/// A pointwise nonlinearity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Activation {
    /// max(x, 0)
    Relu,
    /// max(x, x/10)
    LeakyRelu,
    /// x·sigmoid(x)
    Silu,
    /// x·Φ(x)
    Gelu,
    /// tanh(x)
    Tanh,
    /// ln(1 + eˣ)
    Softplus,
}

impl Activation {
    pub(super) fn of(self, x: Value<'_>) -> Value<'_> {
        match self {
            Self::Relu => x.leaky_relu(0.0),
            Self::LeakyRelu => x.leaky_relu(0.1),
            Self::Silu => x * x.sigmoid(),
            Self::Gelu => x.gelu(),
            Self::Tanh => x.tanh(),
            Self::Softplus => x.softplus(),
        }
    }
}
