//! The primitives. They are closed under differentiation: each rule is built from them.

use ndarray::{ArcArray, IxDyn};

use super::Dim;

/// What lies outside a convolution's input, and how many pixels of it on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// Zeros.
    Zeros(usize),
    /// The opposite side of the input.
    Periodic(usize),
}

impl Padding {
    /// The number of pixels on each side.
    pub fn width(self) -> usize {
        let (Self::Zeros(width) | Self::Periodic(width)) = self;
        width
    }
}

/// How a two-dimensional convolution moves. Its kernel is the shape of its weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Convolution {
    /// The step on both axes.
    pub stride: usize,
    /// The border on all sides.
    pub padding: Padding,
}

/// Evenly spaced positions along one axis of fixed length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The axis.
    pub axis: usize,
    /// The first position.
    pub start: usize,
    /// The distance from each to the next.
    pub step: usize,
    /// The number of positions.
    pub count: usize,
}

impl Window {
    /// `count` neighbouring positions.
    pub fn run(axis: usize, start: usize, count: usize) -> Self {
        Self { axis, start, step: 1, count }
    }

    /// One past the last position.
    pub fn end(self) -> usize {
        self.start + (self.count - 1) * self.step + 1
    }
}

/// An operation. Where an operand is called `like`, only its shape is used.
#[derive(Clone, Debug)]
pub enum Op {
    /// An `f32` input of the graph.
    Input {
        /// Its name in the ONNX file.
        name: String,
        /// Its shape.
        shape: Vec<Dim>,
    },
    /// An `int64` scalar input of the graph.
    Index {
        /// Its name in the ONNX file.
        name: String,
    },
    /// A constant of rank 0.
    Scalar(f32),
    /// A constant.
    Constant {
        /// Its name in the ONNX file.
        name: String,
        /// Its values.
        values: ArcArray<f32, IxDyn>,
    },
    /// `(stack, index)`: one slice along the first axis. The stack has no gradient.
    Pick,
    /// `(a, b)`. For all four, operands are scalars or of one rank, and axes of length 1 broadcast.
    Add,
    /// `(a, b)`.
    Sub,
    /// `(a, b)`.
    Mul,
    /// `(a, b)`.
    Div,
    /// `(x)`.
    Sqrt,
    /// `(x)`.
    Tanh,
    /// `(x)`.
    Exp,
    /// `(x)`.
    Log,
    /// `(x)`.
    Erf,
    /// `(x)`.
    Sigmoid,
    /// `(x)`: ln(1 + eˣ).
    Softplus,
    /// `(x)`: x above zero, and this leak times x below.
    LeakyRelu(f32),
    /// `(x)`: 1 above zero, and this leak elsewhere.
    LeakySlope(f32),
    /// `(x)`: sums these ascending axes away.
    Sum(Vec<usize>),
    /// `(x)`: ln Σ eˣ, which sums this axis away.
    LogSumExp(usize),
    /// `(x)`: inserts axes of length 1, which are these ascending axes of the result.
    Unsqueeze(Vec<usize>),
    /// `(x, like)`: broadcasts.
    Expand,
    /// `(a, b)`: the product of two matrices, or of two stacks of as many.
    MatMul,
    /// `(x)`: the result's axis i is the operand's axis `order[i]`.
    Permute(Vec<usize>),
    /// `(x)`: the same values in this shape. Free axes stay where they are.
    Reshape(Vec<Dim>),
    /// `(parts…)`: joins them along this axis, whose length is fixed.
    Concat(usize),
    /// `(x)`: the values in a window.
    Window(Window),
    /// `(x)`: places x in a window of an axis of this length, among zeros.
    Scatter(Window, usize),
    /// `(table, t)`: from `[K, P]` and `[N, K, H, W]`, each channel's entry ⌊t⌋, or the nearest
    /// that there is.
    Lookup,
    /// `(values, t, like table)`: adds each value to the entry that `Lookup` reads for its t.
    Tally,
    /// `(x, weights)`, or with a `bias` of one value for each filter.
    Conv(Convolution),
    /// `(dy, weights, like x)`: a convolution's gradient for its input.
    ConvInputGradient(Convolution),
    /// `(x, dy, like weights)`: a convolution's gradient for its weights.
    ConvWeightGradient(Convolution),
}

impl Op {
    /// The variant's name.
    pub fn name(&self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphabetic).collect()
    }
}
