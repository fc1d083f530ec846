//! A handle on a node, with the operators that networks are written in.

use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::{Add, Div, Mul, Sub};

use super::shape::broadcast;
use super::{Convolution, Dim, Graph, Op, Window};

/// The result of one node of a [`Graph`].
#[derive(Clone, Copy, Debug)]
pub struct Value<'g> {
    pub(super) graph: &'g Graph,
    pub(super) index: usize,
}

impl<'g> Value<'g> {
    /// The node's position in [`Graph::nodes`].
    pub fn index(self) -> usize {
        self.index
    }

    /// The graph that it is part of.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The shape.
    pub fn shape(self) -> Vec<Dim> {
        self.graph.node(self.index).shape
    }

    /// One slice along the first axis.
    pub fn pick(self, index: Self) -> Self {
        self.apply(Op::Pick, &[index])
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        self.apply(Op::Sqrt, &[])
    }

    /// The hyperbolic tangent.
    pub fn tanh(self) -> Self {
        self.apply(Op::Tanh, &[])
    }

    /// eˣ.
    pub fn exp(self) -> Self {
        self.apply(Op::Exp, &[])
    }

    /// The natural logarithm.
    pub fn ln(self) -> Self {
        self.apply(Op::Log, &[])
    }

    /// The error function.
    pub fn erf(self) -> Self {
        self.apply(Op::Erf, &[])
    }

    /// 1 / (1 + e⁻ˣ).
    pub fn sigmoid(self) -> Self {
        self.apply(Op::Sigmoid, &[])
    }

    /// ln(1 + eˣ).
    pub fn softplus(self) -> Self {
        self.apply(Op::Softplus, &[])
    }

    /// x times the standard normal distribution function at x.
    pub fn gelu(self) -> Self {
        self * ((self * FRAC_1_SQRT_2).erf() + 1.0) * 0.5
    }

    /// x above zero, and `leak`·x below. A leak of 0 is the ReLU.
    pub fn leaky_relu(self, leak: f32) -> Self {
        self.apply(Op::LeakyRelu(leak), &[])
    }

    /// 1 above zero, and 0 elsewhere.
    pub fn is_positive(self) -> Self {
        self.apply(Op::LeakySlope(0.0), &[])
    }

    /// `above` where this value is above zero, and `otherwise` elsewhere. Both must be finite.
    pub fn select(self, above: Self, otherwise: Self) -> Self {
        let mask = self.is_positive();
        mask * above + (1.0 - mask) * otherwise
    }

    /// For this table `[K, P]` and `t` `[N, K, H, W]`, each channel's entry ⌊t⌋, or the nearest.
    pub fn lookup(self, t: Self) -> Self {
        self.apply(Op::Lookup, &[t])
    }

    /// ln Σ eˣ, which sums `axis` away.
    pub fn log_sum_exp(self, axis: usize) -> Self {
        self.apply(Op::LogSumExp(axis), &[])
    }

    /// The mean of everything, for a value of fixed shape.
    pub fn mean_all(self) -> Self {
        let count: Option<usize> = self.shape().iter().map(Dim::fixed).product();
        if count.is_none() {
            self.graph.fail(format!("a mean needs a fixed shape, not {:?}", self.shape()));
        }
        self.sum_all() / count.unwrap_or(1) as f32
    }

    /// Sums these ascending axes away.
    pub fn sum(self, axes: impl IntoIterator<Item = usize>) -> Self {
        let axes: Vec<usize> = axes.into_iter().collect();
        if axes.is_empty() { self } else { self.apply(Op::Sum(axes), &[]) }
    }

    /// One sum for each item of a batch.
    pub fn sum_items(self) -> Self {
        self.sum(1..self.shape().len())
    }

    /// The sum of everything, of rank 0.
    pub fn sum_all(self) -> Self {
        self.sum(0..self.shape().len())
    }

    /// Inserts axes of length 1, which are these ascending axes of the result.
    pub fn unsqueeze(self, axes: &[usize]) -> Self {
        if axes.is_empty() { self } else { self.apply(Op::Unsqueeze(axes.to_vec()), &[]) }
    }

    /// Broadcasts to the shape of `like`.
    pub fn expand(self, like: Self) -> Self {
        if self.shape() == like.shape() { self } else { self.apply(Op::Expand, &[like]) }
    }

    /// The matrix product.
    pub fn matmul(self, other: Self) -> Self {
        self.apply(Op::MatMul, &[other])
    }

    /// The transpose of a matrix, or of each in a stack.
    pub fn transpose(self) -> Self {
        self.permute(if self.shape().len() == 3 { vec![0, 2, 1] } else { vec![1, 0] })
    }

    /// This value and then `others`, along `axis`.
    pub fn concat(self, others: &[Self], axis: usize) -> Self {
        if others.is_empty() { self } else { self.apply(Op::Concat(axis), others) }
    }

    /// The result's axis i is this value's axis `order[i]`.
    pub fn permute(self, order: Vec<usize>) -> Self {
        self.apply(Op::Permute(order), &[])
    }

    /// The same values in another shape. Free axes must stay where they are.
    pub fn reshape(self, shape: Vec<Dim>) -> Self {
        if self.shape() == shape { self } else { self.apply(Op::Reshape(shape), &[]) }
    }

    /// The values in a window.
    pub fn window(self, window: Window) -> Self {
        self.apply(Op::Window(window), &[])
    }

    /// Places these values in a window of an axis of `length`, among zeros.
    pub fn scatter(self, window: Window, length: usize) -> Self {
        self.apply(Op::Scatter(window, length), &[])
    }

    /// Correlates `[N, C, H, W]` with `weights` `[F, C, h, w]`, and adds any `bias` `[F]`.
    pub fn conv(self, weights: Self, bias: Option<Self>, conv: Convolution) -> Self {
        self.apply(Op::Conv(conv), &[&[weights], bias.as_slice()].concat())
    }

    pub(super) fn apply(self, op: Op, others: &[Self]) -> Self {
        self.graph.wire(op, &[&[self], others].concat())
    }

    /// What this value broadcasts, or else itself.
    pub(super) fn unexpanded(self) -> Self {
        let node = self.graph.node(self.index);
        if matches!(node.op, Op::Expand) { self.graph.value(node.inputs[0]) } else { self }
    }

    /// Broadcasting is put off for as long as it can be. So the gradient of a weighted sum over
    /// positions is the weights themselves, and not a whole map of them.
    fn binary(self, op: Op, other: Self) -> Self {
        let shape = broadcast(&self.shape(), &other.shape());
        let Some(full) = [self, other].into_iter().find(|value| Some(value.shape()) == shape)
        else {
            return self.apply(op, &[other]);
        };
        let (a, b) = (self.unexpanded(), other.unexpanded());
        let is_one = |value: Self| matches!(self.graph.node(value.index).op, Op::Scalar(1.0));
        let result = match op {
            Op::Mul if is_one(a) => b,
            Op::Mul if is_one(b) => a,
            _ => a.apply(op, &[b]),
        };
        let full_node = self.graph.node(full.index);
        let like = if matches!(full_node.op, Op::Expand) {
            self.graph.value(full_node.inputs[1])
        } else {
            full
        };
        result.expand(like)
    }
}

macro_rules! operator {
    ($name:ident, $method:ident) => {
        impl<'g> $name for Value<'g> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(Op::$name, other)
            }
        }

        impl<'g> $name<f32> for Value<'g> {
            type Output = Self;

            fn $method(self, other: f32) -> Self {
                self.binary(Op::$name, self.graph.scalar(other))
            }
        }

        impl<'g> $name<Value<'g>> for f32 {
            type Output = Value<'g>;

            fn $method(self, other: Value<'g>) -> Value<'g> {
                other.graph.scalar(self).binary(Op::$name, other)
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);
