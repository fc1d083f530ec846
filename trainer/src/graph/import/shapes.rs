//! Ops that move values without changing them.

use super::call::{Call, Integer, Item, Outcome, axes, axis};
use super::fixed_length;
use crate::graph::{Dim, Value, Window};

/// Python's meaning of `start:end` on an axis of `length`.
pub(super) fn clamped(bounds: [i64; 2], length: usize) -> std::ops::Range<usize> {
    let length = length as i64;
    let [start, end] = bounds
        .map(|bound| if bound < 0 { bound + length } else { bound }.clamp(0, length) as usize);
    start..end.max(start)
}

pub(super) fn gather<'g>(call: &Call<'_, 'g>) -> Outcome<Item<'g>> {
    let (&[index], Item::Integers(indices)) = (&call.integers(1)?[..], call.item(1)?) else {
        return Err("it must take one constant index".into());
    };
    let x = call.tensor(0)?;
    let along = axis(call.int("axis", 0), x.shape().len())?;
    let picked = x.window(Window {
        axis: along,
        start: axis(index, fixed_length(x, along)?)?,
        step: 1,
        count: 1,
    });
    Ok(Item::Tensor(picked.sum([along]).unsqueeze(&Vec::from_iter(along..along + indices.ndim()))))
}

pub(super) fn slice<'g>(call: &Call<'_, 'g>) -> Outcome<Item<'g>> {
    let (starts, ends) = (call.integers(1)?, call.integers(2)?);
    let axes = call.list(3, "axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = call.list(4, "steps")?.unwrap_or_else(|| vec![1; starts.len()]);
    if [&ends, &axes, &steps].iter().any(|list| list.len() != starts.len())
        || steps.iter().any(|&step| step < 1)
    {
        return Err("it must step forwards on each axis that it names".into());
    }
    let edge = |of: Value<'g>, wrapped| {
        Ok(Item::Edge {
            of,
            wrapped,
            axis: axis(axes[0], of.shape().len())?,
            bounds: [starts[0], ends[0]],
        })
    };
    match (call.item(0)?, &steps[..]) {
        (&Item::Wrapped(of, wrapped), [1]) => edge(of, wrapped),
        (_, [1]) => edge(call.tensor(0)?, [0, 0]),
        _ => {
            let step = |x: Value<'g>, i: usize| {
                cut(x, axis(axes[i], x.shape().len())?, [starts[i], ends[i]], steps[i] as usize)
            };
            (0..starts.len()).try_fold(call.tensor(0)?, step).map(Item::Tensor)
        }
    }
}

pub(super) fn cut(x: Value<'_>, axis: usize, bounds: [i64; 2], step: usize) -> Outcome<Value<'_>> {
    if bounds == [0, i64::MAX] && step == 1 {
        return Ok(x);
    }
    let range = clamped(bounds, fixed_length(x, axis)?);
    Ok(x.window(Window {
        axis,
        start: range.start,
        step: step.min(range.len().max(1)),
        count: range.len().div_ceil(step),
    }))
}

pub(super) fn concat<'g>(call: &Call<'_, 'g>) -> Outcome<Item<'g>> {
    let items = (0..call.node.input.len())
        .map(|position| call.item(position))
        .collect::<Outcome<Vec<_>>>()?;
    if let Some(wrapped) = circular_padding(&items, call.int("axis", 0)) {
        return Ok(wrapped);
    }
    let parts = items.iter().map(|item| item.tensor(call.graph)).collect::<Outcome<Vec<_>>>()?;
    join(&parts, axis(call.int("axis", 0), call.rank(0)?)?).map(Item::Tensor)
}

/// `Concat(x[-p:], x, x[:p])`, which is how PyTorch's older exporter pads circularly.
fn circular_padding<'g>(items: &[&Item<'g>], along: i64) -> Option<Item<'g>> {
    let (of, mut pads) = match **items.get(1)? {
        Item::Tensor(x) => (x, [0, 0]),
        Item::Wrapped(x, pads) => (x, pads),
        _ => return None,
    };
    let along = axis(along, of.shape().len()).ok().filter(|_| of.shape().len() == 4)?;
    let bounds = |item: &Item<'g>| match *item {
        Item::Edge { of: source, wrapped, axis, bounds }
            if (source.index, wrapped, axis) == (of.index, pads, along) =>
        {
            Some(bounds)
        }
        _ => None,
    };
    let &[before, _, after] = items else { return None };
    let ([start, i64::MAX], [0, pad @ 1..256]) = (bounds(before)?, bounds(after)?) else {
        return None;
    };
    *pads.get_mut(along.checked_sub(2)?).filter(|done| **done == 0 && start == -pad)? =
        pad as usize;
    Some(Item::Wrapped(of, pads))
}

fn join<'g>(parts: &[Value<'g>], axis: usize) -> Outcome<Value<'g>> {
    let counts = parts.iter().map(|&part| fixed_length(part, axis)).collect::<Outcome<Vec<_>>>()?;
    let placed = parts.iter().enumerate().map(|(index, part)| {
        part.scatter(
            Window { axis, start: counts[..index].iter().sum(), step: 1, count: counts[index] },
            counts.iter().sum(),
        )
    });
    Ok(placed.reduce(|sum, part| sum + part).ok_or("it has no operands")?)
}

pub(super) fn wrap(mut x: Value<'_>, pads: [usize; 2]) -> Outcome<Value<'_>> {
    for (axis, pad) in
        [(2, pads[0] as i64), (3, pads[1] as i64)].into_iter().filter(|&(_, pad)| pad > 0)
    {
        if fixed_length(x, axis)? < pad as usize {
            return Err("circular padding is wider than its input".into());
        }
        x = join(&[cut(x, axis, [-pad, i64::MAX], 1)?, x, cut(x, axis, [0, pad], 1)?], axis)?;
    }
    Ok(x)
}

pub(super) fn pad<'g>(call: &Call<'_, 'g>) -> Outcome<Item<'g>> {
    let mut x = call.tensor(0)?;
    let pads: Option<Vec<usize>> =
        call.integers(1)?.into_iter().map(|pad| u8::try_from(pad).ok().map(usize::from)).collect();
    let rank = x.shape().len();
    let pads = pads
        .filter(|pads| pads.len() == 2 * rank && !call.has(3))
        .ok_or("it needs two pads from 0 to 255 for every axis")?;
    match (call.text("mode", "constant").as_str(), &pads[..]) {
        ("wrap", &[0, 0, top, left, 0, 0, bottom, right]) if (top, left) == (bottom, right) => {
            Ok(Item::Wrapped(x, [top, left]))
        }
        ("constant", _) if !call.has(2) || call.floats(2)?.iter().all(|&fill| fill == 0.0) => {
            for axis in (0..rank).filter(|&axis| pads[axis] + pads[rank + axis] > 0) {
                let (start, count) = (pads[axis], fixed_length(x, axis)?);
                x = x.scatter(
                    Window { axis, start, step: 1, count },
                    start + count + pads[rank + axis],
                );
            }
            Ok(Item::Tensor(x))
        }
        _ => Err("only padding with zeros, or evenly and circularly, has a gradient rule".into()),
    }
}

pub(super) fn unsqueeze<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, list) = (call.tensor(0)?, call.list(1, "axes")?.unwrap_or_default());
    Ok(x.unsqueeze(&axes(&list, x.shape().len() + list.len())?))
}

pub(super) fn squeeze<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, list) = (call.tensor(0)?, call.list(1, "axes")?);
    let shape = x.shape();
    let named =
        list.map_or_else(|| Ok(Vec::from_iter(0..shape.len())), |list| axes(&list, shape.len()))?;
    // The batch stays, even where the file squeezed an example batch of one.
    Ok(x.sum(named.into_iter().filter(|&axis| shape[axis] == Dim::Fixed(1))))
}

pub(super) fn reshape<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    reshaped(call, call.whole_numbers(1)?.iter().cloned().collect())
}

pub(super) fn flatten<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    if axis(call.int("axis", 1), call.tensor(0)?.shape().len())? != 1 {
        return Err("it must keep the batch apart, with axis 1".into());
    }
    reshaped(call, vec![Integer::Known(0), Integer::Known(-1)])
}

/// In `target`, 0 copies the input's length, and −1 takes what is left.
fn reshaped<'g>(call: &Call<'_, 'g>, mut target: Vec<Integer>) -> Outcome<Value<'g>> {
    let x = call.tensor(0)?;
    let shape = x.shape();
    if shape.first() == Some(&Dim::free("N")) {
        // An export with a fixed batch writes that number where it means the batch.
        let is_batch = |length: i64| {
            length == -1 || call.source.example_batch.is_some_and(|batch| batch as i64 == length)
        };
        match target.first() {
            Some(&Integer::Known(length)) if is_batch(length) => target[0] = Integer::Known(0),
            None => target.push(Integer::Known(0)),
            _ => (),
        }
    }
    let dims: Vec<Option<Dim>> = (target.into_iter().enumerate())
        .map(|(index, entry)| match entry {
            Integer::Free(dim) => Some(dim),
            Integer::Known(0) => shape.get(index).cloned(),
            Integer::Known(length) => usize::try_from(length).ok().map(Dim::Fixed),
        })
        .collect();
    let product = |dims: &mut dyn Iterator<Item = &Dim>| {
        dims.filter_map(Dim::fixed).fold(1, usize::saturating_mul)
    };
    let left = product(&mut shape.iter()) / product(&mut dims.iter().flatten()).max(1);
    Ok(x.reshape(dims.into_iter().map(|dim| dim.unwrap_or(Dim::Fixed(left))).collect()))
}

pub(super) fn transpose<'g>(call: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let x = call.tensor(0)?;
    Ok(x.permute(order(call, x.shape().len())?))
}

pub(super) fn order(call: &Call<'_, '_>, rank: usize) -> Outcome<Vec<usize>> {
    match call.attribute("perm") {
        Some(order) => order.ints.iter().map(|&index| axis(index, rank)).collect(),
        None => Ok((0..rank).rev().collect()),
    }
}
