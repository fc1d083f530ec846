//! Pointwise ops of several operands, and activations that are made of them.

use std::f32::consts::FRAC_2_PI;

use super::call::{Call, Integer, Item, Outcome};
use crate::graph::Value;

/// Aligns ranks as NumPy does. Constants are reshaped now, so that the runtime sees plain weights.
pub(super) fn aligned<'g>(call: &Call<'_, 'g>, position: usize, rank: usize) -> Outcome<Value<'g>> {
    if let Item::Floats(values) = call.item(position)? {
        let mut values = values.clone();
        while (1..rank).contains(&values.ndim()) {
            values.insert_axis_inplace(ndarray::Axis(0));
        }
        return Ok(call.stored(position, values));
    }
    let value = call.tensor(position)?;
    let missing = match value.shape().len() {
        0 => 0,
        own => rank.saturating_sub(own),
    };
    Ok(value.unsqueeze(&Vec::from_iter(0..missing)))
}

pub(super) fn binary<'g>(
    call: &Call<'_, 'g>,
    op: fn(Value<'g>, Value<'g>) -> Value<'g>,
) -> Outcome<Value<'g>> {
    let rank = call.rank(0)?.max(call.rank(1)?);
    Ok(op(aligned(call, 0, rank)?, aligned(call, 1, rank)?))
}

pub(super) fn power<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let exponent = match call.item(1)? {
        Item::Floats(values) if values.len() == 1 => values.sum(),
        Item::Integers(values) if values.len() == 1 => match values.first() {
            Some(&Integer::Known(value)) => value as f32,
            _ => f32::NAN,
        },
        _ => f32::NAN,
    };
    let x = call.tensor(0)?;
    match exponent {
        0.5 => Ok(x.sqrt()),
        1.0..=8.0 if exponent.fract() == 0.0 => {
            Ok((1..exponent as usize).fold(x, |power, _| power * x))
        }
        _ => Err("the exponent must be one constant: 0.5, or a whole number from 1 to 8".into()),
    }
}

pub(super) fn choose<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let &Item::IsPositive(condition) = call.item(0)? else {
        return Err("the condition must come from Greater".into());
    };
    let rank = condition.shape().len();
    Ok(condition.select(aligned(call, 1, rank)?, aligned(call, 2, rank)?))
}

pub(super) fn gelu<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let x = call.tensor(0)?;
    Ok(match call.text("approximate", "none").as_str() {
        "tanh" => x * (((x + x * x * x * 0.044_715) * FRAC_2_PI.sqrt()).tanh() + 1.0) * 0.5,
        _ => x.gelu(),
    })
}
