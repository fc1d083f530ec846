//! Layers with weights.

use ndarray::{Array4, ArrayD, Ix4};

use super::arithmetic::aligned;
use super::call::{Call, Item, Outcome};
use super::source::MAX_VALUES;
use crate::graph::{Convolution, Padding, Value};

/// Groups, dilation and uneven padding all become zeros in a plain convolution's weights.
pub(super) fn conv<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let weights = call
        .floats(1)?
        .view()
        .into_dimensionality::<Ix4>()
        .map_err(|_| "it must be two-dimensional")?;
    let (filters, depth, rows, columns) = weights.dim();
    let ([stride, across], dilations) =
        (call.sizes("strides", 1)?, call.sizes::<2>("dilations", 1)?);
    if stride != across {
        return Err(format!("its strides {stride} and {across} must be equal"));
    }
    let groups = usize::try_from(call.int("group", 1))
        .ok()
        .filter(|&groups| groups > 0 && filters.is_multiple_of(groups));
    let groups =
        groups.filter(|_| !weights.is_empty()).ok_or("its groups must share its filters evenly")?;
    let spans = [(rows - 1) * dilations[0] + 1, (columns - 1) * dilations[1] + 1];
    let pads = pads(call, spans, [stride; 2])?;
    let widest = pads.into_iter().max().unwrap_or(0);
    let (x, padding) = match *call.item(0)? {
        Item::Wrapped(x, [down, across]) if down == across && widest == 0 => {
            (x, Padding::Periodic(down))
        }
        _ => (call.tensor(0)?, Padding::Zeros(widest)),
    };
    let [top, left, bottom, right] = pads.map(|pad| widest - pad);
    let shape = [filters, depth * groups, top + spans[0] + bottom, left + spans[1] + right];
    if shape.into_iter().fold(1, usize::saturating_mul) > MAX_VALUES {
        return Err(format!(
            "its weights, spread to {shape:?}, are past the limit of 2^28 numbers"
        ));
    }
    let (mut spread, mut mask) = (Array4::zeros(shape), Array4::zeros(shape));
    for ((filter, channel, row, column), &weight) in weights.indexed_iter() {
        let channel = filter / (filters / groups) * depth + channel;
        let at = [filter, channel, top + row * dilations[0], left + column * dilations[1]];
        (spread[at], mask[at]) = (weight, 1.0);
    }
    let weights = call.weights.masked(call.stored(1, spread.into_dyn()), mask.into_dyn());
    let bias = call.has(2).then(|| call.tensor(2)).transpose()?;
    Ok(x.conv(weights, bias, Convolution { stride, padding }))
}

/// Top, left, bottom and right, for a window that covers `spans`.
pub(super) fn pads(
    call: &Call<'_, '_>,
    spans: [usize; 2],
    strides: [usize; 2],
) -> Outcome<[usize; 4]> {
    let [less, more] = [spans.map(|span| (span - 1) / 2), spans.map(|span| span / 2)];
    match (call.text("auto_pad", "NOTSET").as_str(), strides) {
        ("NOTSET", _) => call.sizes("pads", 0),
        ("VALID", _) => Ok([0; 4]),
        ("SAME_UPPER", [1, 1]) => Ok([less[0], less[1], more[0], more[1]]),
        ("SAME_LOWER", [1, 1]) => Ok([more[0], more[1], less[0], less[1]]),
        (mode, _) => Err(format!("auto_pad {mode} needs strides of 1")),
    }
}

pub(super) fn gemm<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let operand = |position: usize, flag: &str| {
        call.tensor(position)
            .map(|matrix| if call.int(flag, 0) == 0 { matrix } else { matrix.transpose() })
    };
    let product = operand(0, "transA")?.matmul(operand(1, "transB")?) * call.float("alpha", 1.0);
    Ok(if call.has(2) { product + aligned(call, 2, 2)? * call.float("beta", 1.0) } else { product })
}

pub(super) fn matmul<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (a, b) = (call.tensor(0)?, call.tensor(1)?);
    Ok(if b.shape().len() == 1 { a.matmul(b.unsqueeze(&[1])).sum([1]) } else { a.matmul(b) })
}

pub(super) fn batch_normalization<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    if call.int("training_mode", 0) != 0 || call.node.output.len() > 1 {
        return Err(
            "it is in training mode, which mixes the batch; call eval() before exporting".into()
        );
    }
    let (x, scale, bias, mean, variance) =
        (call.tensor(0)?, call.floats(1)?, call.floats(2)?, call.floats(3)?, call.floats(4)?);
    if [scale, bias, mean, variance].iter().any(|values| values.shape() != [scale.len()]) {
        return Err("its statistics differ in shape".into());
    }
    let gain = scale / (variance + call.float("epsilon", 1e-5)).sqrt();
    let mut shape = vec![1; x.shape().len().max(2)];
    shape[1] = gain.len();
    let per_channel = |position: usize, values: ArrayD<f32>| {
        call.stored(position, ArrayD::from_shape_fn(&shape[..], |at| values[[at[1]]]))
    };
    let offset = bias - mean * &gain;
    Ok(x * per_channel(1, gain) + per_channel(2, offset))
}
