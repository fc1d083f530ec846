//! Sums, means and maxima over positions.

use ndarray::ArrayD;

use super::call::{Call, Outcome, axes, constant};
use super::{fixed_length, layers};
use crate::graph::{Dim, Value, Window};

/// Below any activation, and far enough from overflow that differences with it are finite.
/// It is stored as a scalar, as f16 weights could not hold it.
const FLOOR: f32 = -1e30;

pub(super) fn reduce<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let x = call.tensor(0)?;
    let axes = match call.list(1, "axes")?.filter(|list| !list.is_empty()) {
        Some(list) => axes(&list, x.shape().len())?,
        None if call.int("noop_with_empty_axes", 0) != 0 => Vec::new(),
        None => (0..x.shape().len()).collect(),
    };
    if axes.iter().any(|&axis| x.shape()[axis] == Dim::free("N")) {
        return Err("it mixes the items of a batch, and each needs a score of its own".into());
    }
    let reduced =
        if call.node.op_type == "ReduceMean" { mean(x, &axes) } else { x.sum(axes.clone()) };
    Ok(if call.int("keepdims", 1) == 0 { reduced } else { reduced.unsqueeze(&axes) })
}

pub(super) fn global_average<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let x = call.tensor(0)?;
    let axes: Vec<usize> = (2..x.shape().len()).collect();
    Ok(mean(x, &axes).unsqueeze(&axes))
}

fn mean<'g>(x: Value<'g>, axes: &[usize]) -> Value<'g> {
    let sum = |value: Value<'g>| value.sum(axes.iter().copied());
    match axes
        .iter()
        .map(|&axis| x.shape()[axis].fixed().map(|length| length as f32))
        .product::<Option<f32>>()
    {
        Some(count) => sum(x) / count,
        None => sum(x) / sum(x.graph.scalar(1.0).expand(x)),
    }
}

/// Pools across and then down. So a tie goes to the first in reading order, as in PyTorch.
pub(super) fn pool<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (kernel, strides, dilations): ([usize; 2], [usize; 2], [usize; 2]) =
        (call.sizes("kernel_shape", 1)?, call.sizes("strides", 1)?, call.sizes("dilations", 1)?);
    let spans = [0, 1].map(|side| (kernel[side] - 1) * dilations[side] + 1);
    let pads = layers::pads(call, spans, strides)?;
    let mut x = call.tensor(0)?;
    for side in [1, 0] {
        let (axis, step, before) = (side + 2, strides[side], pads[side]);
        let length = fixed_length(x, axis)?;
        let (inside, padded) = (before..before + length, 0..before + length + pads[side + 2]);
        let slack =
            padded.end.checked_sub(spans[side]).ok_or("its kernel is larger than its input")?;
        // Rounding up adds a window only if that starts before the input ends.
        let rounds_up = call.int("ceil_mode", 0) != 0 && slack.next_multiple_of(step) < inside.end;
        let count = 1 + if rounds_up { slack.div_ceil(step) } else { slack / step };
        let full = padded.end.max((count - 1) * step + spans[side]);
        let along = |length: usize, value: &dyn Fn(usize) -> f32| {
            let mut shape = [1; 4];
            shape[axis] = length;
            constant(call.graph, ArrayD::from_shape_fn(&shape[..], |at| value(at[axis])))
        };
        let offsets = || (0..kernel[side]).map(|tap| tap * dilations[side]);
        let taps = |map: Value<'g>| {
            offsets().map(move |start| map.window(Window { axis, start, step, count }))
        };
        let mut map = x.scatter(Window { axis, start: before, step: 1, count: length }, full);
        x = if call.node.op_type == "MaxPool" {
            if full > length {
                map = map
                    + along(full, &|index| if inside.contains(&index) { 0.0 } else { 1.0 }) * FLOOR;
            }
            taps(map).reduce(|most, next| (next - most).select(next, most))
        } else {
            let counted = if call.int("count_include_pad", 0) == 0 { inside } else { padded };
            let divisor = |index: usize| {
                offsets().filter(|offset| counted.contains(&(index * step + offset))).count() as f32
            };
            taps(map).reduce(|sum, next| sum + next).map(|sum| sum / along(count, &divisor))
        }
        .ok_or("its kernel is empty")?;
    }
    Ok(x)
}
