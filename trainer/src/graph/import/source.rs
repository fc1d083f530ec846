//! Reads a network's ONNX file, and the weights that it keeps in files beside it.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use deepframe_runtime::model::{CARD_KEY, check_size, read_file};
use ndarray::{ArrayD, arr0, arr1};
use prost::Message;
use tract_onnx::data_resolver::MmapDataResolver;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::dimension;
use tract_onnx::pb::{ModelProto, NodeProto, TensorProto, ValueInfoProto, type_proto};
use tract_onnx::prelude::TractResult;
use tract_onnx::tensor::load_tensor;

use super::call::Outcome;
use crate::graph::Dim;
use crate::{Error, Result};

/// Older opsets give `Slice` and `Pad` other operands.
const OLDEST_OPSET: i64 = 11;
const MAX_NODES: usize = 10_000;
/// The most numbers in one input of fixed size, or in one tensor of weights.
pub(super) const MAX_VALUES: usize = 1 << 28;

#[derive(Clone, Debug)]
pub(super) enum Constant {
    Floats(ArrayD<f32>),
    Integers(ArrayD<i64>),
}

/// A network made elsewhere, with one input and one output.
#[derive(Debug)]
pub struct ForeignGraph {
    pub(super) input: String,
    pub(super) output: String,
    pub(super) nodes: Vec<NodeProto>,
    pub(super) constants: Vec<(String, Constant)>,
    /// The constants that are part of the formula, and not weights.
    pub(super) literals: HashSet<String>,
    /// The batch that the file was exported with, if it is fixed. Shapes that begin with it mean N.
    pub(super) example_batch: Option<usize>,
    input_shape: Vec<Dim>,
    files: Vec<PathBuf>,
}

impl ForeignGraph {
    /// Reads a file whose input is `[N, D]` or `[N, C, H, W]`.
    pub fn load(path: &Path) -> Result<Self> {
        Self::decode(&read_file(path)?, path)
            .map_err(|reason| Error::Import { path: path.into(), reason })
    }

    /// The input's shape, with its batch made free.
    pub fn input_shape(&self) -> &[Dim] {
        &self.input_shape
    }

    /// Every file that was read.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    fn decode(bytes: &[u8], path: &Path) -> Outcome<Self> {
        const NOT_ONNX: &str = "not an ONNX model, or a truncated one";
        check_size(bytes).map_err(|error| error.to_string())?;
        let model = ModelProto::decode(bytes).map_err(|_| NOT_ONNX)?;
        let graph = model.graph.ok_or(NOT_ONNX)?;
        if model.metadata_props.iter().any(|entry| entry.key == CARD_KEY) {
            return Err("it is a deepframe model already".into());
        }
        let opset = model
            .opset_import
            .iter()
            .find(|set| ["", "ai.onnx"].contains(&set.domain.as_str()))
            .ok_or(NOT_ONNX)?
            .version;
        if opset < OLDEST_OPSET {
            return Err(format!("opset {opset} is too old; export with {OLDEST_OPSET} or later"));
        }
        if graph.node.len() > MAX_NODES {
            return Err(format!("{} nodes is past the limit of {MAX_NODES}", graph.node.len()));
        }
        let is_weights = |input: &&ValueInfoProto| {
            graph.initializer.iter().any(|tensor| tensor.name == input.name)
        };
        let inputs: Vec<_> = graph.input.iter().filter(|input| !is_weights(input)).collect();
        let ([input], [output]) = (&inputs[..], &graph.output[..]) else {
            return Err(format!(
                "expected one input and one output, found {} and {}",
                inputs.len(),
                graph.output.len()
            ));
        };
        let (example_batch, input_shape) = input_shape(input)?;

        let mut files = vec![path.to_owned()];
        let mut constants = Vec::new();
        for tensor in &graph.initializer {
            constants.push((tensor.name.clone(), read_tensor(tensor, path, &mut files)?));
        }
        let (literals, nodes): (Vec<NodeProto>, _) =
            graph.node.into_iter().partition(|node| node.op_type == "Constant");
        for node in &literals {
            let constant = match node.attribute.first().map(|value| (value.name.as_str(), value)) {
                Some(("value_float", value)) => Constant::Floats(arr0(value.f).into_dyn()),
                Some(("value_floats", value)) => Constant::Floats(arr1(&value.floats).into_dyn()),
                Some(("value_int", value)) => Constant::Integers(arr0(value.i).into_dyn()),
                Some(("value_ints", value)) => Constant::Integers(arr1(&value.ints).into_dyn()),
                other => {
                    let tensor = other.and_then(|(_, value)| value.t.as_ref());
                    read_tensor(
                        tensor.ok_or_else(|| {
                            format!("node {:?} (Constant) holds no numbers", node.name)
                        })?,
                        path,
                        &mut files,
                    )?
                }
            };
            constants.push((node.output.concat(), constant));
        }
        Ok(Self {
            input: input.name.clone(),
            output: output.name.clone(),
            nodes,
            constants,
            literals: literals.iter().map(|node| node.output.concat()).collect(),
            example_batch,
            input_shape,
            files,
        })
    }
}

fn input_shape(input: &ValueInfoProto) -> Outcome<(Option<usize>, Vec<Dim>)> {
    let Some(type_proto::Value::TensorType(tensor)) =
        input.r#type.as_ref().and_then(|t| t.value.as_ref())
    else {
        return Err("the input has no type".into());
    };
    if tensor.elem_type != DataType::Float as i32 {
        return Err("the input must be float32".into());
    }
    let axes = tensor.shape.iter().flat_map(|shape| &shape.dim);
    let sides: Vec<Option<usize>> = axes
        .map(|axis| match axis.value {
            Some(dimension::Value::DimValue(side @ 1..)) => Some(side as usize),
            _ => None,
        })
        .collect();
    let item: Vec<Dim> = match sides[..] {
        [_, Some(columns)] => vec![columns.into()],
        [_, Some(channels), Some(height), Some(width)] => {
            vec![channels.into(), height.into(), width.into()]
        }
        [_, Some(channels), None, None] => vec![channels.into(), Dim::free("H"), Dim::free("W")],
        _ => {
            let sides: Vec<String> = sides
                .iter()
                .map(|side| side.map_or("free".into(), |side| side.to_string()))
                .collect();
            return Err(format!(
                "expected an input [N, D] or [N, C, H, W], with H and W both fixed or both free, found [{}]",
                sides.join(", ")
            ));
        }
    };
    if item.iter().filter_map(Dim::fixed).fold(1, usize::saturating_mul) > MAX_VALUES {
        return Err(format!("an input of {item:?} is past the limit of 2^28 numbers"));
    }
    Ok((sides[0], [vec![Dim::free("N")], item].concat()))
}

fn read_tensor(tensor: &TensorProto, model: &Path, files: &mut Vec<PathBuf>) -> Outcome<Constant> {
    let folder =
        model.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let refuse = |reason: String| format!("tensor {:?}: {reason}", tensor.name);
    for location in tensor.external_data.iter().filter(|entry| entry.key == "location") {
        // A file from elsewhere must not copy any other of the user's files into a model.
        let file = folder.join(&location.value);
        let is_beside = Path::new(&location.value)
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        if !is_beside || !file.is_file() {
            return Err(refuse(format!(
                "its values are in {:?}, which is not a file beside the network",
                location.value
            )));
        }
        files.push(file);
    }
    let count = tensor
        .dims
        .iter()
        .try_fold(1_usize, |count, &side| count.checked_mul(side.try_into().ok()?));
    if count.is_none_or(|count| count > MAX_VALUES) {
        return Err(refuse(format!(
            "its shape {:?} is past the limit of 2^28 numbers",
            tensor.dims
        )));
    }
    let load = || -> TractResult<Constant> {
        let values = load_tensor(&MmapDataResolver, tensor, folder.to_str())?;
        Ok(if values.datum_type().is_float() {
            Constant::Floats(values.cast_to::<f32>()?.into_owned().into_plain_array()?)
        } else {
            Constant::Integers(values.cast_to::<i64>()?.into_owned().into_plain_array()?)
        })
    };
    match load().map_err(|error| refuse(error.root_cause().to_string()))? {
        Constant::Floats(values) if !values.iter().all(|value| value.is_finite()) => {
            Err(refuse("its values are not finite".into()))
        }
        constant => Ok(constant),
    }
}
