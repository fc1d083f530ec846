//! Hands a rewritten graph to tract for one input shape.

use std::collections::BTreeSet;
use std::sync::Arc;

use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{
    GraphProto, ModelProto, OperatorSetIdProto, TensorProto, TypeProto, ValueInfoProto, type_proto,
};
use tract_onnx::prelude::{DatumExt, Framework, InferenceModelExt, TractResult, TypedSimplePlan};

use super::graph::Graph;
use super::rewrite::Rewritten;
use crate::model::{Constant, OPSET};

/// An optimised plan that takes `inputs`, all of `shape`.
pub(super) fn plan(
    graph: &Graph,
    Rewritten { nodes, ops }: Rewritten,
    inputs: &[&str],
    outputs: &[String],
    shape: &[usize],
) -> TractResult<Arc<TypedSimplePlan>> {
    let read: BTreeSet<&String> = nodes.iter().flat_map(|node| &node.input).collect();
    let constants =
        read.into_iter().filter_map(|name| Some(tensor(name, graph.constants.get(name)?)));
    let proto = ModelProto {
        opset_import: vec![OperatorSetIdProto { domain: String::new(), version: OPSET }],
        graph: Some(GraphProto {
            initializer: constants.collect(),
            input: inputs.iter().map(|name| float_value(name)).collect(),
            output: outputs.iter().map(|name| float_value(name)).collect(),
            node: nodes,
            ..GraphProto::default()
        }),
        ..ModelProto::default()
    };
    let mut model =
        tract_onnx::onnx().with_ignore_output_shapes(true).model_for_proto_model(&proto)?;
    for (name, op) in ops {
        model.node_by_name_mut(name)?.op = op;
    }
    for input in 0..inputs.len() {
        model.set_input_fact(input, f32::fact(shape).into())?;
    }
    TypedSimplePlan::new(model.into_optimized()?)
}

fn float_value(name: &str) -> ValueInfoProto {
    let tensor = type_proto::Tensor { elem_type: DataType::Float as i32, shape: None };
    let r#type =
        TypeProto { value: Some(type_proto::Value::TensorType(tensor)), ..TypeProto::default() };
    ValueInfoProto { name: name.into(), r#type: Some(r#type), ..ValueInfoProto::default() }
}

fn tensor(name: &str, constant: &Constant) -> TensorProto {
    let (data_type, shape, raw_data) = match constant {
        Constant::Floats(values) => {
            (DataType::Float, values.shape(), values.iter().flat_map(|v| v.to_le_bytes()).collect())
        }
        Constant::Integers(values) => {
            (DataType::Int64, values.shape(), values.iter().flat_map(|v| v.to_le_bytes()).collect())
        }
    };
    let dims = shape.iter().map(|&side| side as i64).collect();
    TensorProto {
        name: name.into(),
        data_type: data_type as i32,
        dims,
        raw_data,
        ..TensorProto::default()
    }
}
