//! One foreign node, with what is known of its operands.

use std::collections::HashMap;

use ndarray::ArrayD;
use tract_onnx::pb::{AttributeProto, NodeProto};

use super::shapes::{cut, wrap};
use super::source::{Constant, ForeignGraph};
use super::weights::Weights;
use crate::graph::{Dim, Graph, Value};

/// A result whose error is the reason alone. The caller adds the node.
pub(super) type Outcome<T> = Result<T, String>;

/// An entry of a shape, or any other whole number.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Integer {
    Known(i64),
    Free(Dim),
}

/// What a name in the foreign graph stands for.
#[derive(Clone, Debug)]
pub(super) enum Item<'g> {
    Tensor(Value<'g>),
    Floats(ArrayD<f32>),
    Integers(ArrayD<Integer>),
    /// The condition that this value is above zero.
    IsPositive(Value<'g>),
    /// A slice that is not taken yet, as it may turn out to be circular padding.
    Edge {
        of: Value<'g>,
        wrapped: [usize; 2],
        axis: usize,
        bounds: [i64; 2],
    },
    /// Circular padding of height and width that is not done yet, as a convolution may absorb it.
    Wrapped(Value<'g>, [usize; 2]),
}

impl From<&Constant> for Item<'_> {
    fn from(constant: &Constant) -> Self {
        match constant {
            Constant::Floats(values) => Self::Floats(values.clone()),
            Constant::Integers(values) => Self::Integers(values.mapv(Integer::Known)),
        }
    }
}

impl<'g> Item<'g> {
    pub fn tensor(&self, graph: &'g Graph) -> Outcome<Value<'g>> {
        match *self {
            Self::Tensor(value) => Ok(value),
            Self::Floats(ref values) => Ok(constant(graph, values.clone())),
            Self::Edge { of, wrapped, axis, bounds } => cut(wrap(of, wrapped)?, axis, bounds, 1),
            Self::Wrapped(value, pads) => wrap(value, pads),
            Self::Integers(_) | Self::IsPositive(_) => {
                Err("it has a gradient rule only for floats".into())
            }
        }
    }
}

pub(super) fn constant(graph: &Graph, values: ArrayD<f32>) -> Value<'_> {
    match values.ndim() {
        0 => graph.scalar(values.sum()),
        _ => graph.constant(&format!("weights{}", graph.nodes.borrow().len()), values),
    }
}

pub(super) struct Call<'a, 'g> {
    pub node: &'a NodeProto,
    pub items: &'a HashMap<&'a str, Item<'g>>,
    pub graph: &'g Graph,
    pub source: &'a ForeignGraph,
    pub weights: &'a Weights<'a, 'g>,
}

impl<'g> Call<'_, 'g> {
    pub fn has(&self, position: usize) -> bool {
        self.node.input.get(position).is_some_and(|name| !name.is_empty())
    }

    pub fn item(&self, position: usize) -> Outcome<&Item<'g>> {
        let name = self
            .node
            .input
            .get(position)
            .ok_or_else(|| format!("operand {position} is missing"))?;
        self.items
            .get(name.as_str())
            .ok_or_else(|| format!("nothing with a gradient rule computes {name:?}"))
    }

    pub fn tensor(&self, position: usize) -> Outcome<Value<'g>> {
        match self.item(position)? {
            Item::Floats(values) => Ok(self.stored(position, values.clone())),
            item => item.tensor(self.graph),
        }
    }

    pub fn rank(&self, position: usize) -> Outcome<usize> {
        match self.item(position)? {
            Item::Floats(values) => Ok(values.ndim()),
            item => Ok(item.tensor(self.graph)?.shape().len()),
        }
    }

    /// The constant operand at `position`, rearranged as `values`.
    pub fn stored(&self, position: usize, values: ArrayD<f32>) -> Value<'g> {
        match &self.node.input[position] {
            name if self.source.literals.contains(name) => constant(self.graph, values),
            name => self.weights.value(name, values),
        }
    }

    pub fn floats(&self, position: usize) -> Outcome<&ArrayD<f32>> {
        match self.item(position)? {
            Item::Floats(values) => Ok(values),
            _ => Err(format!("operand {position} must be a constant")),
        }
    }

    pub fn whole_numbers(&self, position: usize) -> Outcome<&ArrayD<Integer>> {
        match self.item(position)? {
            Item::Integers(values) => Ok(values),
            _ => Err(format!("operand {position} must be whole numbers")),
        }
    }

    pub fn integers(&self, position: usize) -> Outcome<Vec<i64>> {
        let known = |integer: &Integer| {
            if let Integer::Known(value) = *integer { Some(value) } else { None }
        };
        let values = self.whole_numbers(position)?.iter().map(known).collect::<Option<_>>();
        values.ok_or_else(|| {
            format!(
                "operand {position} must be whole numbers that do not depend on the input's size"
            )
        })
    }

    /// A list that newer opsets pass as an operand, and older ones as an attribute.
    pub fn list(&self, position: usize, name: &str) -> Outcome<Option<Vec<i64>>> {
        if self.has(position) {
            self.integers(position).map(Some)
        } else {
            Ok(self.attribute(name).map(|list| list.ints.clone()))
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&AttributeProto> {
        self.node.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.i)
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.attribute(name).map_or(default, |attribute| attribute.f)
    }

    pub fn text(&self, name: &str, default: &str) -> String {
        self.attribute(name)
            .map_or(default.into(), |attribute| String::from_utf8_lossy(&attribute.s).into())
    }

    /// A kernel's sides, strides, dilations or pads. Each is from `least`, which is the default, to 255.
    pub fn sizes<const N: usize>(&self, name: &str, least: usize) -> Outcome<[usize; N]> {
        let Some(attribute) = self.attribute(name) else { return Ok([least; N]) };
        let sizes = attribute
            .ints
            .iter()
            .map(|&size| u8::try_from(size).ok().map(usize::from).filter(|&size| size >= least));
        let sizes = sizes.collect::<Option<Vec<_>>>().and_then(|sizes| sizes.try_into().ok());
        sizes.ok_or_else(|| {
            format!("expected {N} {name} from {least} to 255, found {:?}", attribute.ints)
        })
    }
}

/// ONNX counts negative axes from the end.
pub(super) fn axis(index: i64, rank: usize) -> Outcome<usize> {
    let axis = if index < 0 { index + rank as i64 } else { index };
    usize::try_from(axis)
        .ok()
        .filter(|&axis| axis < rank)
        .ok_or_else(|| format!("there is no axis {index} among {rank}"))
}

/// Sorted, as our primitives take them.
pub(super) fn axes(indices: &[i64], rank: usize) -> Outcome<Vec<usize>> {
    let mut axes = indices.iter().map(|&index| axis(index, rank)).collect::<Outcome<Vec<_>>>()?;
    axes.sort_unstable();
    Ok(axes)
}
