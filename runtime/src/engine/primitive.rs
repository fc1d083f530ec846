//! What a value is to the tuned kernels: a product with weights, a pointwise function or a reshaping.

use ndarray::{Array4, ArrayViewD, Axis, CowArray, Ix2, Ix4};
use tract_onnx::pb::NodeProto;
use tract_onnx::pb::tensor_proto::DataType;

use super::facts::Facts;
use super::graph::{Graph, int};
use super::kernels::{Geometry, Operation};
use super::patterns;

/// A convolution or its input gradient. A dense layer is a convolution of 1 × 1.
#[derive(Clone, Debug)]
pub(super) struct Weighted<'g> {
    pub input: &'g str,
    pub weights: CowArray<'g, f32, Ix4>,
    pub bias: Vec<f32>,
    pub geometry: Geometry,
    pub is_gradient: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Primitive<'g> {
    Weighted(Weighted<'g>),
    /// Each operand has the value's shape, or is a constant that is the same for the whole batch.
    Pointwise(Operation, [&'g str; 2]),
    /// The same numbers in the same order, and the same batch.
    Reshaped(&'g str),
}

impl<'g> Primitive<'g> {
    /// `is_aligned` says that every stride divides the side that it moves along.
    pub fn of(
        node: &'g NodeProto,
        graph: &'g Graph,
        facts: &Facts,
        is_aligned: bool,
    ) -> Option<Self> {
        let value = &node.output[0];
        let varied_dims =
            |value: &str| facts.dims(value).filter(|_| facts.constant(value).is_none());
        let dims = varied_dims(value)?;
        if let Some(conv) = patterns::convolution(graph, value) {
            // Wrapping dy stands for folding dx only where the stride divides the side.
            let needs_alignment = conv.gradient_of.is_some() && conv.geometry.periodic;
            let input = varied_dims(conv.input)?;
            let fits = input.len() == 4 && input[..2] == [dims[0], conv.in_channels()];
            return (fits && (is_aligned || !needs_alignment)).then(|| {
                Self::Weighted(Weighted {
                    input: conv.input,
                    bias: conv.bias.map_or_else(|| vec![0.0; dims[1]], <[f32]>::to_vec),
                    weights: conv.weights.into(),
                    geometry: conv.geometry,
                    is_gradient: conv.gradient_of.is_some(),
                })
            });
        }
        match (node.op_type.as_str(), &node.input[..]) {
            ("MatMul", [input, matrix]) if dims.len() == 2 => {
                let matrix = facts.constant(matrix)?.into_dimensionality::<Ix2>().ok()?;
                let weights: Array4<f32> =
                    matrix.t().insert_axis(Axis(2)).insert_axis(Axis(3)).to_owned();
                (varied_dims(input)? == [dims[0], matrix.nrows()]).then(|| {
                    Self::Weighted(Weighted {
                        input,
                        weights: weights.into(),
                        bias: vec![0.0; dims[1]],
                        geometry: Geometry::PLAIN,
                        is_gradient: false,
                    })
                })
            }
            ("Reshape", [input, _]) => {
                (varied_dims(input)?[0] == dims[0]).then_some(Self::Reshaped(input))
            }
            _ => {
                let (operation, operands) = pointwise(node, graph, facts)?;
                let fits = |operand: &&str| match facts.constant(operand) {
                    Some(values) => values.ndim() < dims.len() || values.shape()[0] == 1,
                    None => facts.dims(operand).is_some_and(|own| own == dims),
                };
                operands.iter().all(fits).then_some(Self::Pointwise(operation, operands))
            }
        }
    }

    pub fn operands(&self) -> Vec<&'g str> {
        match self {
            Self::Weighted(Weighted { input, .. }) | Self::Reshaped(input) => vec![input],
            Self::Pointwise(_, operands) => operands.to_vec(),
        }
    }
}

/// A function of one value has it as both operands.
fn pointwise<'g>(
    node: &'g NodeProto,
    graph: &'g Graph,
    facts: &Facts,
) -> Option<(Operation, [&'g str; 2])> {
    let value = &node.output[0];
    let gated = patterns::operands(graph, value, "Mul").find_map(|(factor, slope)| {
        let (y, leak) = patterns::rectifier_slope(graph, slope)?;
        Some((factor, y, leak))
    });
    let slope =
        || patterns::rectifier_slope(graph, value).map(|(y, leak)| (&*node.input[1], y, leak));
    let rectified = || patterns::rectifier(graph, value).map(|(z, leak)| (z, z, leak));
    if let Some((a, b, leak)) = gated.or_else(slope).or_else(rectified) {
        return Some((Operation::Gate { leak }, [a, b]));
    }
    if let Some(z) = patterns::silu(graph, value) {
        return Some((Operation::Silu, [z, z]));
    }
    if let Some(operands) = patterns::silu_gradient(graph, value) {
        return Some((Operation::SiluGradient, operands));
    }
    let (operation, a, b) = match (node.op_type.as_str(), &node.input[..]) {
        ("Add", [a, b]) => (Operation::Add, a, b),
        ("Sub", [a, b]) => (Operation::Sub, a, b),
        ("Mul", [a, b]) => (Operation::Mul, a, b),
        ("Div", [a, b]) => (Operation::Div, a, b),
        ("Identity", [a]) => (Operation::Identity, a, a),
        ("Neg", [a]) => (Operation::Neg, a, a),
        ("Abs", [a]) => (Operation::Abs, a, a),
        ("Sqrt", [a]) => (Operation::Sqrt, a, a),
        ("Exp", [a]) => (Operation::Exp, a, a),
        ("Erf", [a]) => (Operation::Erf, a, a),
        ("Tanh", [a]) => (Operation::Tanh, a, a),
        ("Sigmoid", [a]) => (Operation::Sigmoid, a, a),
        ("Softplus", [a]) => (Operation::Softplus, a, a),
        ("Clip", [a, low, high]) => {
            let (low, high) = (graph.scalar(low)?, graph.scalar(high)?);
            ((low <= high).then_some(Operation::Clip([low, high]))?, a, a)
        }
        ("Gather", [table, indices]) => {
            let table = facts.constant(table).filter(|table| table.ndim() == 1)?;
            let (cast, [index]) = graph.op(indices, "Cast")?;
            return (int(cast, "to")? == DataType::Int32 as i64)
                .then(|| (Operation::Lookup(table.iter().copied().collect()), [index; 2]));
        }
        _ => return None,
    };
    Some((operation, [a, b]))
}

/// One value or one for each channel, if a constant broadcasts so against a batch of `rank` axes.
pub(super) fn per_channel(values: &ArrayViewD<'_, f32>, rank: usize) -> Option<Vec<f32>> {
    let is_flat = values.shape().iter().rev().take(rank - 2).all(|&side| side == 1);
    is_flat.then(|| values.iter().copied().collect())
}
