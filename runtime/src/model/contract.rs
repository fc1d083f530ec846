//! The inputs, outputs and wiring that every model file has.

use std::collections::HashSet;

use tract_onnx::pb::tensor_shape_proto::dimension;
use tract_onnx::pb::{GraphProto, NodeProto, OperatorSetIdProto, ValueInfoProto, type_proto};

use super::{Card, Ica, tensor};
use crate::Size;

/// The ONNX operator set of every model file.
pub const OPSET: i64 = 17;
const MAX_NODES: usize = 100_000;

/// What one sample of a model is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// An image. A stationary model has no size of its own, and makes any.
    Image(Option<Size>),
    /// A row of numbers.
    Row,
}

pub(super) fn check(
    graph: &GraphProto,
    opsets: &[OperatorSetIdProto],
    card: &Card,
) -> Result<Domain, String> {
    if !opsets.iter().any(|set| set.domain.is_empty() && set.version == OPSET) {
        return Err(format!("the graph does not use ONNX opset {OPSET}"));
    }
    if graph.node.len() > MAX_NODES {
        return Err(format!("{} nodes is past the limit of {MAX_NODES}", graph.node.len()));
    }
    graph.node.iter().try_for_each(check_attributes)?;
    check_wiring(graph, card)?;
    let x = graph.input.iter().find(|input| input.name == "x");
    let shape = x.and_then(declared_shape).ok_or("input `x` has no shape")?;
    let channels = Some(card.channels.len());
    let domain = match shape[..] {
        [None, columns] if columns == channels => Domain::Row,
        [None, planes, None, None] if planes == channels => Domain::Image(None),
        [None, planes, Some(height), Some(width)] if planes == channels => {
            Domain::Image(Some(Size::new(width, height).map_err(|error| error.to_string())?))
        }
        _ => {
            let channels = card.channels.len();
            return Err(format!("input `x` is neither [N, {channels}] nor [N, {channels}, H, W]"));
        }
    };
    if card.levels.len() > 1 && domain != Domain::Image(None) {
        return Err("only a model with free height and width can have several levels".into());
    }
    if (card.jumps.is_some() || card.ica.is_some()) && domain != Domain::Row {
        return Err("only a model of rows can have jumps or clusters".into());
    }
    if !card.maps.is_empty() && domain == Domain::Row {
        return Err("a model of rows cannot have maps".into());
    }
    Ok(domain)
}

/// An attribute could name another file, or hold a loop that never ends.
fn check_attributes(node: &NodeProto) -> Result<(), String> {
    for attribute in &node.attribute {
        if attribute.g.is_some() || !attribute.graphs.is_empty() {
            return Err(format!("node {:?} holds a graph of its own", node.name));
        }
        if attribute.t.iter().chain(&attribute.tensors).any(tensor::is_external) {
            return Err(format!(
                "node {:?} holds a tensor that is stored in another file",
                node.name
            ));
        }
    }
    Ok(())
}

/// Each value is defined once and before its use, so that passes can go through in order.
fn check_wiring(graph: &GraphProto, card: &Card) -> Result<(), String> {
    let (mut inputs, mut outputs) = (vec!["x", "mean", "level"], vec!["energy", "gradient"]);
    if card.ica.as_ref().is_some_and(Ica::can_unmix) {
        outputs.extend(["sources", "posterior"]);
    }
    if card.sources().is_some() {
        inputs.push("drawn");
        outputs.push("mixed");
    }
    let mut defined: HashSet<&str> = graph.input.iter().map(|input| &*input.name).collect();
    if defined != inputs.iter().copied().collect() {
        return Err(format!("the graph's inputs are not `{}`", inputs.join("`, `")));
    }
    if let Some(twice) = graph.initializer.iter().find(|tensor| !defined.insert(&tensor.name)) {
        return Err(format!("the graph defines {:?} twice", twice.name));
    }
    for node in &graph.node {
        let name = &node.name;
        let is_unknown = |input: &&String| !input.is_empty() && !defined.contains(input.as_str());
        if let Some(input) = node.input.iter().find(is_unknown) {
            return Err(format!("node {name:?} reads {input:?}, which nothing before it defines"));
        }
        if node.output.is_empty() || !node.output.iter().all(|output| defined.insert(output)) {
            return Err(format!("node {name:?} does not define a new value"));
        }
    }
    for name in outputs {
        if !(defined.contains(name) && graph.output.iter().any(|output| output.name == name)) {
            return Err(format!("the graph has no output `{name}`"));
        }
    }
    Ok(())
}

/// The length of each axis, or `None` where it is free.
fn declared_shape(value: &ValueInfoProto) -> Option<Vec<Option<usize>>> {
    let type_proto::Value::TensorType(tensor) = value.r#type.as_ref()?.value.as_ref()?;
    let sides = tensor.shape.as_ref()?.dim.iter().map(|axis| match axis.value {
        Some(dimension::Value::DimValue(side)) => side.try_into().ok(),
        _ => None,
    });
    Some(sides.collect())
}
