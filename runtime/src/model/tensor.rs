//! The constants of a graph, decoded and checked.

use half::f16;
use ndarray::ArrayD;
use tract_onnx::pb::TensorProto;
use tract_onnx::pb::tensor_proto::DataType;

use crate::{Error, Result};

/// A constant's values. Half-precision storage is widened, which is exact.
#[derive(Clone, Debug)]
pub(crate) enum Constant {
    Floats(ArrayD<f32>),
    Integers(ArrayD<i64>),
}

pub(super) fn is_half(tensor: &TensorProto) -> bool {
    tensor.data_type == DataType::Float16 as i32
}

pub(super) fn is_external(tensor: &TensorProto) -> bool {
    !tensor.external_data.is_empty()
}

impl Constant {
    pub(super) fn decode(tensor: &TensorProto) -> Result<Self> {
        let refuse = |reason: &str| Error::Model(format!("tensor {:?} {reason}", tensor.name));
        if is_external(tensor) {
            return Err(refuse("is stored in another file"));
        }
        let constant = match DataType::try_from(tensor.data_type) {
            Ok(DataType::Float) => {
                values(tensor, f32::from_le_bytes, tensor.float_data.clone()).map(Self::Floats)
            }
            Ok(DataType::Float16) => {
                let listed = tensor.int32_data.iter().map(|&bits| f16::from_bits(bits as u16));
                values(tensor, f16::from_le_bytes, listed.collect())
                    .map(|halves| Self::Floats(halves.mapv(f16::to_f32)))
            }
            Ok(DataType::Int64) => {
                values(tensor, i64::from_le_bytes, tensor.int64_data.clone()).map(Self::Integers)
            }
            _ => return Err(refuse("is not of type f32, f16 or int64")),
        };
        match constant {
            None => Err(refuse("does not hold as many values as its shape says")),
            Some(Self::Floats(values)) if !values.iter().all(|value| value.is_finite()) => {
                Err(refuse("holds values that are not finite"))
            }
            Some(constant) => Ok(constant),
        }
    }

    /// Weights are the float tensors of rank 1 or more. Scalars, such as 1/σ², are settings.
    pub(crate) fn weights(&self) -> Option<&ArrayD<f32>> {
        match self {
            Self::Floats(values) if values.ndim() > 0 => Some(values),
            _ => None,
        }
    }
}

/// ONNX stores values either as little-endian bytes or as a typed list.
fn values<T, const WIDTH: usize>(
    tensor: &TensorProto,
    from_bytes: fn([u8; WIDTH]) -> T,
    listed: Vec<T>,
) -> Option<ArrayD<T>> {
    let shape: Option<Vec<usize>> = tensor.dims.iter().map(|&side| side.try_into().ok()).collect();
    let values = match tensor.raw_data.as_chunks() {
        ([], []) => listed,
        (words, []) => words.iter().copied().map(from_bytes).collect(),
        _ => return None,
    };
    ArrayD::from_shape_vec(shape?, values).ok()
}
