//! Shape arithmetic. It is done while importing, so none of it reaches the model.

use ndarray::{Array1, ArrayD, Axis};

use super::call::{Call, Integer, Outcome, axis};
use super::shapes::{clamped, order};
use crate::graph::Dim;

/// Shapes and pads are short, so anything longer is not one.
const LONGEST_LIST: usize = 64;

fn list(values: impl IntoIterator<Item = Integer>) -> Outcome<ArrayD<Integer>> {
    let values = Array1::from_iter(values.into_iter().take(LONGEST_LIST + 1));
    (values.len() <= LONGEST_LIST).then(|| values.into_dyn()).ok_or("it is no shape".into())
}

pub(super) fn shape(call: &Call<'_, '_>) -> Outcome<ArrayD<Integer>> {
    let shape = call.tensor(0)?.shape();
    let part = &shape[clamped([call.int("start", 0), call.int("end", i64::MAX)], shape.len())];
    list(part.iter().map(|dim| match *dim {
        Dim::Fixed(length) => Integer::Known(length as i64),
        Dim::Free(_) => Integer::Free(dim.clone()),
    }))
}

/// The result of an op whose first operand is the whole numbers `values`.
pub(super) fn compute(call: &Call<'_, '_>, values: &ArrayD<Integer>) -> Outcome<ArrayD<Integer>> {
    let entries = || values.iter().cloned();
    match call.node.op_type.as_str() {
        "Identity" | "Cast" => Ok(values.clone()),
        "Unsqueeze" => list(entries()),
        "Squeeze" => reshaped(values, &[]),
        "Reshape" => reshaped(values, &call.integers(1)?),
        "Transpose" => {
            let order = order(call, values.ndim())?;
            let fits = order.len() == values.ndim() && (0..order.len()).all(|a| order.contains(&a));
            fits.then(|| values.clone().permuted_axes(order)).ok_or("its axes do not fit".into())
        }
        "Concat" => {
            let parts = (0..call.node.input.len()).map(|position| call.whole_numbers(position));
            list(parts.collect::<Outcome<Vec<_>>>()?.into_iter().flatten().cloned())
        }
        "Gather" if values.ndim() == 1 => {
            let pick = |index| Ok(values[[axis(index, values.len())?]].clone());
            list(call.integers(1)?.into_iter().map(pick).collect::<Outcome<Vec<_>>>()?)
        }
        "Slice" if values.ndim() > 0 => sliced(call, values),
        "ConstantOfShape" => {
            let fill = call.attribute("value").and_then(|value| value.t.as_ref());
            let fill = fill.and_then(|tensor| tensor.raw_data[..].try_into().ok());
            match (&call.integers(0)?[..], fill.map(i64::from_le_bytes)) {
                (&[length], Some(fill)) => list((0..length).map(|_| Integer::Known(fill))),
                _ => Err("it has a gradient rule only where it makes a shape".into()),
            }
        }
        _ => Err("this op has no rule for whole numbers".into()),
    }
}

fn reshaped(values: &ArrayD<Integer>, target: &[i64]) -> Outcome<ArrayD<Integer>> {
    let lengths = || target.iter().map(|&length| usize::try_from(length));
    let left = values.len() / lengths().flatten().fold(1, usize::saturating_mul).max(1);
    let shape: Vec<usize> = lengths().map(|length| length.unwrap_or(left)).collect();
    ArrayD::from_shape_vec(shape, values.iter().cloned().collect())
        .map_err(|_| format!("{} numbers do not fit the shape {target:?}", values.len()))
}

/// A part of the first axis, or all of it backwards, which is how pads are put in ONNX's order.
fn sliced(call: &Call<'_, '_>, values: &ArrayD<Integer>) -> Outcome<ArrayD<Integer>> {
    let length = values.len_of(Axis(0));
    let axes = call.list(3, "axes")?.unwrap_or(vec![0]);
    let steps = call.list(4, "steps")?.unwrap_or(vec![1]);
    let rows: Vec<usize> = match [call.integers(1)?, call.integers(2)?, axes, steps].concat()[..] {
        [start, end, 0, 1] => clamped([start, end], length).collect(),
        [-1, end, 0, -1] if end < -(length as i64) => (0..length).rev().collect(),
        _ => return Err("it must cut or reverse the first axis of a shape".into()),
    };
    Ok(values.select(Axis(0), &rows))
}
