//! One level's ONNX graph, with `level` fixed and the weights that it picks folded to constants.

use std::collections::{HashMap, HashSet};

use half::f16;
use ndarray::{ArrayD, Axis, arr0};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{AttributeProto, NodeProto};

use crate::model::Constant;
use crate::{Model, Precision};

/// Nodes in an order in which they can run, and the constants that they read.
#[derive(Debug)]
pub(super) struct Graph {
    pub nodes: Vec<NodeProto>,
    pub constants: HashMap<String, Constant>,
    producers: HashMap<String, usize>,
    varied: HashSet<String>,
}

impl Graph {
    pub fn new(model: &Model, level: usize, precision: Precision) -> Self {
        let mut graph = Self {
            nodes: Vec::new(),
            constants: HashMap::new(),
            producers: HashMap::new(),
            varied: ["x", "mean", "drawn"].map(String::from).into(),
        };
        graph.constants.insert("level".into(), Constant::Integers(arr0(level as i64).into_dyn()));
        for (name, constant) in &model.constants {
            let held = match (precision, constant.weights()) {
                (Precision::F16, Some(weights)) => Constant::Floats(weights.mapv(round_to_half)),
                _ => constant.clone(),
            };
            graph.constants.insert(name.clone(), held);
        }
        for node in &model.nodes {
            if let Some(values) = graph.fold(node) {
                graph.constants.insert(node.output[0].clone(), Constant::Floats(values));
            } else {
                if node.input.iter().any(|input| graph.is_varied(input)) {
                    graph.varied.extend(node.output.iter().cloned());
                }
                let index = graph.nodes.len();
                graph.producers.extend(node.output.iter().map(|output| (output.clone(), index)));
                graph.nodes.push(node.clone());
            }
        }
        graph
    }

    /// Whether `value` depends on an input other than the level.
    pub fn is_varied(&self, value: &str) -> bool {
        self.varied.contains(value)
    }

    /// The node that computes `value`, unless it is an input or a constant.
    pub fn producer(&self, value: &str) -> Option<&NodeProto> {
        self.producers.get(value).map(|&index| &self.nodes[index])
    }

    /// The node that computes `value` and its inputs, if it is an `op_type` with `N` of them.
    pub fn op<const N: usize>(
        &self,
        value: &str,
        op_type: &str,
    ) -> Option<(&NodeProto, [&str; N])> {
        let node = self.producer(value).filter(|node| node.op_type == op_type)?;
        let inputs: &[String; N] = node.input[..].try_into().ok()?;
        Some((node, inputs.each_ref().map(String::as_str)))
    }

    pub fn floats(&self, value: &str) -> Option<&ArrayD<f32>> {
        match self.constants.get(value)? {
            Constant::Floats(values) => Some(values),
            Constant::Integers(_) => None,
        }
    }

    pub fn scalar(&self, value: &str) -> Option<f32> {
        self.floats(value).filter(|values| values.ndim() == 0)?.first().copied()
    }

    pub fn integers(&self, value: &str) -> Option<&[i64]> {
        match self.constants.get(value)? {
            Constant::Integers(values) => values.as_slice(),
            Constant::Floats(_) => None,
        }
    }

    /// A constant that is the same at every position of an `[N, C, H, W]` map: one value, or `C`.
    pub fn per_channel(&self, value: &str) -> Option<&[f32]> {
        let values = self.floats(value)?;
        matches!(values.shape(), [] | [_, 1, 1] | [1, _, 1, 1]).then(|| values.as_slice())?
    }

    /// Folds what an export does to its weights. tract folds the rest, out of the patterns' sight.
    fn fold(&self, node: &NodeProto) -> Option<ArrayD<f32>> {
        match (node.op_type.as_str(), &node.input[..]) {
            ("Cast", [values]) if int(node, "to") == Some(DataType::Float as i64) => {
                self.floats(values).cloned()
            }
            ("Gather", [stack, index]) if int(node, "axis").unwrap_or(0) == 0 => {
                let stack = self.floats(stack)?;
                let Constant::Integers(index) = self.constants.get(index)? else { return None };
                let index = usize::try_from(*index.first().filter(|_| index.ndim() == 0)?).ok()?;
                (index < *stack.shape().first()?)
                    .then(|| stack.index_axis(Axis(0), index).to_owned())
            }
            ("Mul", [a, b]) => [(a, b), (b, a)]
                .into_iter()
                .find_map(|(values, factor)| Some(self.floats(values)? * self.scalar(factor)?)),
            _ => None,
        }
    }
}

pub(super) fn round_to_half(value: f32) -> f32 {
    f16::from_f32(value).to_f32()
}

pub(super) fn attribute<'a>(node: &'a NodeProto, name: &str) -> Option<&'a AttributeProto> {
    node.attribute.iter().find(|attribute| attribute.name == name)
}

pub(super) fn int(node: &NodeProto, name: &str) -> Option<i64> {
    attribute(node, name).map(|attribute| attribute.i)
}

/// Keeps only the nodes that `outputs` depend on.
pub(super) fn prune(nodes: &mut Vec<NodeProto>, outputs: &[String]) {
    let mut needed: HashSet<String> = outputs.iter().cloned().collect();
    nodes.reverse();
    nodes.retain(|node| {
        let is_needed = node.output.iter().any(|output| needed.contains(output));
        if is_needed {
            needed.extend(node.input.iter().cloned());
        }
        is_needed
    });
    nodes.reverse();
}
