//! Recognises convolutions and activations in the ONNX nodes that spell them.
//!
//! Each matcher starts at a value and walks towards the inputs. Whatever differs from the
//! expected spelling is no match, and is left to tract.

use ndarray::{ArrayView4, Ix4};
use tract_onnx::pb::NodeProto;

use super::graph::{Graph, attribute, int};
use super::kernels::Geometry;

const END: i64 = i64::MAX;

/// A convolution or its input gradient, with any periodic padding folded in.
#[derive(Debug)]
pub(super) struct Convolution<'g> {
    pub input: &'g str,
    /// The forward convolution's weights: `[filters, channels, rows, columns]`.
    pub weights: ArrayView4<'g, f32>,
    pub bias: Option<&'g [f32]>,
    pub geometry: Geometry,
    /// For an input gradient, the forward input, whose height and width it takes.
    pub gradient_of: Option<&'g str>,
}

impl Convolution<'_> {
    pub fn in_channels(&self) -> usize {
        self.weights.shape()[usize::from(self.gradient_of.is_none())]
    }

    /// Whether it wraps around and makes one output for each `stride` inputs.
    pub fn is_circular(&self) -> bool {
        let Geometry { stride, pad, periodic } = self.geometry;
        let fits = |&side: &usize| (2 * pad + 1..=2 * pad + stride).contains(&side);
        (periodic || pad == 0) && self.weights.shape()[2..].iter().all(fits)
    }
}

pub(super) fn convolution<'g>(graph: &'g Graph, value: &'g str) -> Option<Convolution<'g>> {
    forward(graph, value).or_else(|| input_gradient(graph, value))
}

/// `Conv(x)` or `Conv(wrap(x))`.
fn forward<'g>(graph: &'g Graph, value: &str) -> Option<Convolution<'g>> {
    let node = graph.producer(value).filter(|node| node.op_type == "Conv")?;
    let (weights, stride, pads) = filter(graph, node)?;
    let bias = match node.input.get(2) {
        Some(bias) => Some(graph.floats(bias)?.as_slice().filter(|b| b.len() == weights.dim().0)?),
        None => None,
    };
    let pad = pads.iter().all(|&pad| pad == pads[0]).then_some(pads[0])?;
    let (input, geometry) = match unwrapped(graph, &node.input[0]) {
        Some((input, wrap)) if pad == 0 => (input, Geometry { stride, pad: wrap, periodic: true }),
        _ => (node.input[0].as_str(), Geometry { stride, pad, periodic: false }),
    };
    Some(Convolution { input, weights, bias, geometry, gradient_of: None })
}

/// `ConvTranspose(dy)` cut to the shape of x, or cut to the shape of `wrap(x)` and folded.
fn input_gradient<'g>(graph: &'g Graph, value: &'g str) -> Option<Convolution<'g>> {
    let folded = both_axes(graph, value, [2, 3], unfolded_axis);
    let (_, [full, starts, ends, axes]) =
        graph.op(folded.map_or(value, |(cut, _)| cut), "Slice")?;
    let (shape, [like]) = graph.op(ends, "Shape")?;
    let (node, [input, _]) = graph.op(full, "ConvTranspose")?;
    let (weights, stride, pads) = filter(graph, node)?;
    let is_cut_to_shape = graph.integers(starts)? == [0, 0]
        && graph.integers(axes)? == [2, 3]
        && (int(shape, "start"), int(shape, "end")) == (Some(2), None)
        && pads == [pads[0], pads[0], 0, 0]
        && sizes(node, "output_padding", 0)? == [stride - 1; 2];
    let (like, geometry) = match folded {
        None => (like, Geometry { stride, pad: pads[0], periodic: false }),
        Some((_, pad)) => {
            let (like, _) =
                unwrapped(graph, like).filter(|&(_, wrap)| wrap == pad && pads[0] == 0)?;
            (like, Geometry { stride, pad, periodic: true })
        }
    };
    is_cut_to_shape.then_some(Convolution {
        input,
        weights,
        bias: None,
        geometry,
        gradient_of: Some(like),
    })
}

/// The weights, stride and pads of a plain two-dimensional `Conv` or `ConvTranspose`.
fn filter<'g>(
    graph: &'g Graph,
    node: &NodeProto,
) -> Option<(ArrayView4<'g, f32>, usize, [usize; 4])> {
    let weights = graph.floats(node.input.get(1)?)?.view().into_dimensionality::<Ix4>().ok()?;
    let [stride, across] = sizes(node, "strides", 1)?;
    let is_plain = stride == across
        && stride > 0
        && !weights.is_empty()
        && sizes(node, "dilations", 1)? == [1, 1]
        && int(node, "group").unwrap_or(1) == 1
        && attribute(node, "auto_pad").is_none_or(|mode| mode.s == b"NOTSET")
        && attribute(node, "output_shape").is_none();
    is_plain.then_some((weights, stride, sizes(node, "pads", 0)?))
}

fn sizes<const N: usize>(node: &NodeProto, name: &str, default: usize) -> Option<[usize; N]> {
    let Some(attribute) = attribute(node, name) else { return Some([default; N]) };
    let sizes = attribute.ints.iter().map(|&size| u8::try_from(size).ok().map(usize::from));
    sizes.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// The map that `value` pads periodically, and by how much.
pub(super) fn unwrapped<'g>(graph: &'g Graph, value: &'g str) -> Option<(&'g str, usize)> {
    both_axes(graph, value, [3, 2], unwrapped_axis)
}

/// Undoes the same padding or folding on two axes in turn.
fn both_axes<'g>(
    graph: &'g Graph,
    value: &str,
    axes: [i64; 2],
    undo: fn(&'g Graph, &str, i64) -> Option<(&'g str, i64)>,
) -> Option<(&'g str, usize)> {
    let (halfway, pad) = undo(graph, value, axes[0])?;
    let (source, other_pad) = undo(graph, halfway, axes[1])?;
    (pad == other_pad).then_some((source, pad as usize))
}

/// `Concat(x[-p:], x, x[:p])`.
fn unwrapped_axis<'g>(graph: &'g Graph, value: &str, axis: i64) -> Option<(&'g str, i64)> {
    let (node, [before, x, after]) = graph.op(value, "Concat")?;
    let (_, _, pad) = slice(graph, after, axis).filter(|&(_, _, pad)| (1..256).contains(&pad))?;
    let matches = int(node, "axis")? == axis
        && slice(graph, before, axis)? == (x, -pad, END)
        && slice(graph, after, axis)? == (x, 0, pad);
    matches.then_some((x, pad))
}

/// `Concat(g[p:2p] + g[-p:], g[2p:-2p], g[-2p:-p] + g[:p])`, the adjoint of wrapping.
fn unfolded_axis<'g>(graph: &'g Graph, value: &str, axis: i64) -> Option<(&'g str, i64)> {
    let (node, [head, middle, tail]) = graph.op(value, "Concat")?;
    let (_, [first, after]) = graph.op(head, "Add")?;
    let (_, [last, before]) = graph.op(tail, "Add")?;
    let (g, _, pad) = slice(graph, before, axis).filter(|&(_, _, pad)| (1..256).contains(&pad))?;
    let expected = [(0, pad), (pad, 2 * pad), (2 * pad, -2 * pad), (-2 * pad, -pad), (-pad, END)];
    let mut parts = [before, first, middle, last, after].into_iter().zip(expected);
    let matches = int(node, "axis")? == axis
        && parts.all(|(part, (start, end))| slice(graph, part, axis) == Some((g, start, end)));
    matches.then_some((g, pad))
}

fn slice<'g>(graph: &'g Graph, value: &str, axis: i64) -> Option<(&'g str, i64, i64)> {
    let (_, [source, starts, ends, axes]) = graph.op(value, "Slice")?;
    match (graph.integers(starts)?, graph.integers(ends)?, graph.integers(axes)?) {
        (&[start], &[end], &[along]) if along == axis => Some((source, start, end)),
        _ => None,
    }
}

/// `Relu(z)` or `LeakyRelu(z)`: z, and the slope below zero.
pub(super) fn rectifier<'g>(graph: &'g Graph, value: &str) -> Option<(&'g str, f32)> {
    if let Some((_, [z])) = graph.op(value, "Relu") {
        return Some((z, 0.0));
    }
    let (node, [z]) = graph.op(value, "LeakyRelu")?;
    Some((z, attribute(node, "alpha").map_or(0.01, |alpha| alpha.f)))
}

/// `Where(y > 0, 1, leak)`, a rectifier's derivative: y, and the leak.
pub(super) fn rectifier_slope<'g>(graph: &'g Graph, value: &str) -> Option<(&'g str, f32)> {
    let (_, [condition, one, leak]) = graph.op(value, "Where")?;
    let (_, [y, zero]) = graph.op(condition, "Greater")?;
    (graph.scalar(zero)? == 0.0 && graph.scalar(one)? == 1.0).then_some((y, graph.scalar(leak)?))
}

/// `z * Sigmoid(z)`: z.
pub(super) fn silu<'g>(graph: &'g Graph, value: &str) -> Option<&'g str> {
    let (_, [z, share]) = graph.op(value, "Mul")?;
    (graph.op(share, "Sigmoid")?.1 == [z]).then_some(z)
}

/// `dy * s + dy * z * s * (1 - s)` with `s = Sigmoid(z)`, the gradient through that: dy and z.
pub(super) fn silu_gradient<'g>(graph: &'g Graph, value: &str) -> Option<[&'g str; 2]> {
    let factors = |value| Some(graph.op::<2>(value, "Mul")?.1);
    let (_, [direct, through]) = graph.op(value, "Add")?;
    let ([dy, share], [scaled, rest]) = (factors(direct)?, factors(through)?);
    let ((_, [z]), (_, [one, subtracted])) = (graph.op(share, "Sigmoid")?, graph.op(rest, "Sub")?);
    let [product, second] = factors(scaled)?;
    let matches = factors(product)? == [dy, z]
        && [second, subtracted] == [share; 2]
        && graph.scalar(one)? == 1.0;
    matches.then_some([dy, z])
}

/// The operands of a commutative `op_type`, in both orders.
pub(super) fn operands<'g>(
    graph: &'g Graph,
    value: &str,
    op_type: &str,
) -> impl Iterator<Item = (&'g str, &'g str)> + use<'g> {
    graph.op(value, op_type).into_iter().flat_map(|(_, [a, b])| [(a, b), (b, a)])
}
