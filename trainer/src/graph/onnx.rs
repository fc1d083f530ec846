//! ONNX files, and a writer for their nodes and constants.

use std::collections::HashMap;

use deepframe_runtime::model::OPSET;
use half::f16;
use prost::Message;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::{
    AttributeProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, StringStringEntryProto,
    TensorProto, TensorShapeProto, TypeProto, ValueInfoProto, type_proto,
};

use super::Dim;
use crate::{Error, Result};

/// The version of ONNX's file layout that came with our opset.
const IR_VERSION: i64 = 8;

/// An ONNX file in memory.
#[derive(Clone, Debug)]
pub struct Onnx(ModelProto);

impl Onnx {
    /// Decodes a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ModelProto::decode(bytes).map(Self).map_err(|error| Error::Graph(error.to_string()))
    }

    /// Encodes the file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }

    /// The graph's name.
    pub fn name(&self) -> &str {
        self.0.graph.as_ref().map_or("", |graph| &graph.name)
    }

    /// Adds a metadata entry.
    pub fn with_metadata(mut self, key: &str, value: String) -> Self {
        self.0.metadata_props.push(StringStringEntryProto { key: key.into(), value });
        self
    }

    /// Stores each `f32` constant of rank 1 or more as `f16`, behind a `Cast`. Scalars stay.
    pub fn with_half_weights(mut self) -> Result<Self> {
        let graph = self.0.graph.get_or_insert_default();
        let mut casts = Vec::new();
        let is_weights = |tensor: &&mut TensorProto| {
            tensor.data_type == DataType::Float as i32 && !tensor.dims.is_empty()
        };
        for tensor in graph.initializer.iter_mut().filter(is_weights) {
            let raw = tensor.raw_data.as_chunks().0.iter().copied().map(f32::from_le_bytes);
            let halves: Vec<f16> =
                raw.chain(tensor.float_data.drain(..)).map(f16::from_f32).collect();
            if !halves.iter().all(|value| value.is_finite()) {
                return Err(Error::Data(format!(
                    "the weights {:?} are too large for f16",
                    tensor.name
                )));
            }
            let stored = format!("{}.f16", tensor.name);
            let name = std::mem::replace(&mut tensor.name, stored.clone());
            casts.push(node("Cast", &[&stored], &name, vec![int("to", DataType::Float as i64)]));
            tensor.data_type = DataType::Float16 as i32;
            tensor.raw_data = halves.iter().flat_map(|value| value.to_le_bytes()).collect();
        }
        graph.node.splice(..0, casts);
        Ok(self)
    }
}

/// Collects a graph. Each method returns the name of the value that it made.
#[derive(Debug, Default)]
pub(super) struct Writer {
    graph: GraphProto,
    /// Names by content, so that nothing is stored or computed twice.
    known: HashMap<Vec<u8>, String>,
}

impl Writer {
    pub fn input(&mut self, name: &str, data_type: DataType, shape: &[Dim]) -> String {
        self.graph.input.push(value_info(name, data_type, shape));
        name.into()
    }

    /// Publishes `value` under `name`.
    pub fn output(&mut self, name: &str, value: &str, shape: &[Dim]) {
        self.graph.node.push(node("Identity", &[value], name, Vec::new()));
        self.graph.output.push(value_info(name, DataType::Float, shape));
    }

    pub fn op(
        &mut self,
        op_type: &str,
        inputs: &[&str],
        attributes: Vec<AttributeProto>,
    ) -> String {
        let key = node(op_type, inputs, "", attributes.clone()).encode_to_vec();
        let name = self.known.entry(key).or_insert_with(|| {
            let name = format!("{op_type}{}", self.graph.node.len());
            self.graph.node.push(node(op_type, inputs, &name, attributes));
            name
        });
        name.clone()
    }

    pub fn floats(
        &mut self,
        name: &str,
        shape: &[usize],
        values: impl Iterator<Item = f32>,
    ) -> String {
        // A network that is applied twice names its constants twice.
        if !self.graph.initializer.iter().any(|known| known.name == name) {
            self.graph.initializer.push(tensor(
                name,
                DataType::Float,
                shape,
                values.flat_map(f32::to_le_bytes),
            ));
        }
        name.into()
    }

    pub fn scalar(&mut self, value: f32) -> String {
        self.shared(tensor("", DataType::Float, &[], value.to_le_bytes()))
    }

    pub fn integers(&mut self, values: &[i64]) -> String {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        self.shared(tensor("", DataType::Int64, &[values.len()], bytes))
    }

    pub fn finish(self, name: &str) -> Onnx {
        Onnx(ModelProto {
            ir_version: IR_VERSION,
            opset_import: vec![OperatorSetIdProto { domain: String::new(), version: OPSET }],
            producer_name: "deepframe".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: Some(GraphProto { name: name.into(), ..self.graph }),
            ..ModelProto::default()
        })
    }

    fn shared(&mut self, tensor: TensorProto) -> String {
        let name = self.known.entry(tensor.encode_to_vec()).or_insert_with(|| {
            let name = format!("c{}", self.graph.initializer.len());
            self.graph.initializer.push(TensorProto { name: name.clone(), ..tensor });
            name
        });
        name.clone()
    }
}

pub(super) fn int(name: &str, i: i64) -> AttributeProto {
    AttributeProto { i, ..attribute(name, AttributeType::Int) }
}

pub(super) fn ints(name: &str, values: &[usize]) -> AttributeProto {
    AttributeProto { ints: signed(values), ..attribute(name, AttributeType::Ints) }
}

pub(super) fn float(name: &str, f: f32) -> AttributeProto {
    AttributeProto { f, ..attribute(name, AttributeType::Float) }
}

pub(super) fn text(name: &str, value: &str) -> AttributeProto {
    AttributeProto { s: value.into(), ..attribute(name, AttributeType::String) }
}

pub(super) fn signed(values: &[usize]) -> Vec<i64> {
    values.iter().map(|&value| value as i64).collect()
}

fn attribute(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: kind as i32, ..AttributeProto::default() }
}

fn node(op_type: &str, inputs: &[&str], output: &str, attribute: Vec<AttributeProto>) -> NodeProto {
    NodeProto {
        name: output.into(),
        op_type: op_type.into(),
        input: inputs.iter().map(|&input| input.into()).collect(),
        output: vec![output.into()],
        attribute,
        ..NodeProto::default()
    }
}

fn tensor(
    name: &str,
    data_type: DataType,
    shape: &[usize],
    bytes: impl IntoIterator<Item = u8>,
) -> TensorProto {
    TensorProto {
        name: name.into(),
        data_type: data_type as i32,
        dims: signed(shape),
        raw_data: bytes.into_iter().collect(),
        ..TensorProto::default()
    }
}

fn value_info(name: &str, data_type: DataType, shape: &[Dim]) -> ValueInfoProto {
    let dimension = |dim: &Dim| Dimension {
        value: Some(match dim {
            Dim::Fixed(length) => dimension::Value::DimValue(*length as i64),
            Dim::Free(name) => dimension::Value::DimParam(name.to_string()),
        }),
        ..Dimension::default()
    };
    let shape = Some(TensorShapeProto { dim: shape.iter().map(dimension).collect() });
    let tensor =
        type_proto::Value::TensorType(type_proto::Tensor { elem_type: data_type as i32, shape });
    let r#type = Some(TypeProto { value: Some(tensor), ..TypeProto::default() });
    ValueInfoProto { name: name.into(), r#type, ..ValueInfoProto::default() }
}
