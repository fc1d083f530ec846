//! Shapes, and the shape of each op's result.

use std::fmt;
use std::sync::Arc;

use super::{Convolution, Node, Op, Padding, Window};

/// The length of an axis.
#[derive(Clone, PartialEq, Eq)]
pub enum Dim {
    /// Known now.
    Fixed(usize),
    /// Known when the graph runs. Axes of one name are of one length.
    Free(Arc<str>),
}

const ONE: Dim = Dim::Fixed(1);

impl Dim {
    /// A length that is known only when the graph runs.
    pub fn free(name: &str) -> Self {
        Self::Free(name.into())
    }

    /// The length, if it is known now.
    pub fn fixed(&self) -> Option<usize> {
        match *self {
            Self::Fixed(length) => Some(length),
            Self::Free(_) => None,
        }
    }
}

impl From<usize> for Dim {
    fn from(length: usize) -> Self {
        Self::Fixed(length)
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(length) => length.fmt(f),
            Self::Free(name) => f.write_str(name),
        }
    }
}

pub(super) fn infer(op: &Op, operands: &[Node]) -> Result<Vec<Dim>, String> {
    for (position, operand) in operands.iter().enumerate() {
        let wants_index = matches!(op, Op::Pick) && position == 1;
        if matches!(operand.op, Op::Index { .. }) != wants_index {
            return Err(format!(
                "operand {position} must be {}",
                if wants_index { "an index" } else { "f32" }
            ));
        }
    }
    let shapes: Vec<&[Dim]> = operands.iter().map(|operand| &operand.shape[..]).collect();
    let fit = |shape: Option<Vec<Dim>>, expected: &str| {
        shape.ok_or_else(|| format!("expected {expected}, found {shapes:?}"))
    };
    match (op, &shapes[..]) {
        (Op::Input { shape, .. }, []) => Ok(shape.clone()),
        (Op::Index { .. } | Op::Scalar(_), []) => Ok(Vec::new()),
        (Op::Constant { values, .. }, []) => Ok(values.shape().iter().map(|&n| n.into()).collect()),
        (Op::Pick, [[_, rest @ ..], _]) => Ok(rest.to_vec()),
        (Op::Add | Op::Sub | Op::Mul | Op::Div, [a, b]) => {
            fit(broadcast(a, b), "shapes that broadcast")
        }
        (Op::LeakyRelu(leak), _) if *leak < 0.0 => Err(format!("the leak {leak} is negative")),
        (
            Op::Sqrt
            | Op::Tanh
            | Op::Exp
            | Op::Log
            | Op::Erf
            | Op::Sigmoid
            | Op::Softplus
            | Op::LeakyRelu(_)
            | Op::LeakySlope(_),
            [x],
        ) => Ok(x.to_vec()),
        (Op::Sum(axes), [x]) => {
            let kept = (0..x.len()).filter(|axis| !axes.contains(axis)).map(|axis| x[axis].clone());
            fit(are_axes(axes, x.len()).then(|| kept.collect()), &format!("the axes {axes:?}"))
        }
        (Op::LogSumExp(axis), [x]) => fit(
            (*axis < x.len()).then(|| [&x[..*axis], &x[axis + 1..]].concat()),
            &format!("the axis {axis}"),
        ),
        (Op::Lookup, [table, t]) => {
            fit(is_table_for(table, t).then(|| t.to_vec()), "[K, P] and [N, K, H, W]")
        }
        (Op::Tally, [values, t, table]) => fit(
            (values == t && is_table_for(table, t)).then(|| table.to_vec()),
            "values, t and a table",
        ),
        (Op::Unsqueeze(axes), [x]) => {
            let shape = are_axes(axes, x.len() + axes.len()).then(|| {
                let mut shape = x.to_vec();
                axes.iter().for_each(|&axis| shape.insert(axis, ONE));
                shape
            });
            fit(shape, &format!("room for the axes {axes:?}"))
        }
        (Op::Expand, [x, like]) => fit(
            broadcast(x, like).filter(|shape| shape == like),
            "a shape that broadcasts to the second",
        ),
        (Op::MatMul, [[rows, inner], [other, columns]]) => {
            fit((inner == other).then(|| vec![rows.clone(), columns.clone()]), "[M, K] and [K, N]")
        }
        (Op::MatMul, [[count, rows, inner], [as_many, other, columns]]) => fit(
            (count == as_many && inner == other)
                .then(|| vec![count.clone(), rows.clone(), columns.clone()]),
            "[B, M, K] and [B, K, N]",
        ),
        (Op::Concat(axis), parts @ [first, ..]) => {
            let length = |part: &&[Dim]| {
                let length = part.get(*axis)?.fixed()?;
                (first.len() == part.len() && resized(first, *axis, length) == *part)
                    .then_some(length)
            };
            let total: Option<usize> = parts.iter().map(length).sum();
            fit(
                total.map(|total| resized(first, *axis, total)),
                &format!("shapes that differ only in the fixed axis {axis}"),
            )
        }
        (Op::Permute(order), [x]) => {
            let is_order = order.len() == x.len() && (0..x.len()).all(|axis| order.contains(&axis));
            fit(
                is_order.then(|| order.iter().map(|&axis| x[axis].clone()).collect()),
                &format!("the axes {order:?}"),
            )
        }
        (Op::Reshape(shape), [x]) => fit(
            (segments(x) == segments(shape)).then(|| shape.clone()),
            &format!("the values and free axes of {shape:?}"),
        ),
        (Op::Window(window), [x]) => {
            let length =
                x.get(window.axis).and_then(Dim::fixed).filter(|&length| holds(length, *window));
            fit(
                length.map(|_| resized(x, window.axis, window.count)),
                &format!("room for {window:?}"),
            )
        }
        (Op::Scatter(window, length), [x]) => {
            let fits = x.get(window.axis) == Some(&window.count.into())
                && holds(*length, *window)
                && (window.step == 1 || x[window.axis..].iter().all(|dim| dim.fixed().is_some()));
            fit(
                fits.then(|| resized(x, window.axis, *length)),
                &format!("values for {window:?} of {length}"),
            )
        }
        (Op::Conv(conv), [x, weights, bias @ ..]) => {
            let shape =
                convolved(*conv, x, weights).filter(|y| bias.iter().all(|bias| **bias == y[1..2]));
            fit(shape, "[N, C, H, W], weights [F, C, h, w] that fit in it, and any bias [F]")
        }
        (Op::ConvInputGradient(conv), [dy, weights, x]) => fit(
            convolved(*conv, x, weights).filter(|y| y == dy).map(|_| x.to_vec()),
            "dy, weights and x",
        ),
        (Op::ConvWeightGradient(conv), [x, dy, weights]) => {
            let shape = convolved(*conv, x, weights).filter(|y| y == dy).map(|_| weights.to_vec());
            fit(shape, "x, dy and weights")
        }
        _ => fit(None, "operands of other ranks"),
    }
}

pub(super) fn broadcast(a: &[Dim], b: &[Dim]) -> Option<Vec<Dim>> {
    if a.is_empty() || b.is_empty() {
        return Some([a, b].concat());
    }
    let axis = |(a, b): (&Dim, &Dim)| match (a, b) {
        (&ONE, other) | (other, &ONE) => Some(other.clone()),
        _ => (a == b).then(|| a.clone()),
    };
    (a.len() == b.len()).then(|| a.iter().zip(b).map(axis).collect())?
}

/// Each free axis with its place, and the number of values before it; then those after the last.
fn segments(shape: &[Dim]) -> (Vec<(usize, &Dim, usize)>, usize) {
    let (mut free, mut values) = (Vec::new(), 1_usize);
    for (axis, dim) in shape.iter().enumerate() {
        match dim.fixed() {
            Some(length) => values = values.saturating_mul(length),
            None => free.push((axis, dim, std::mem::replace(&mut values, 1))),
        }
    }
    (free, values)
}

fn is_table_for(table: &[Dim], t: &[Dim]) -> bool {
    matches!((table, t), ([rows @ Dim::Fixed(_), Dim::Fixed(1..)], [_, channels, _, _]) if rows == channels)
}

fn holds(length: usize, window: Window) -> bool {
    window.count > 0 && window.step > 0 && window.end() <= length
}

fn resized(shape: &[Dim], axis: usize, length: usize) -> Vec<Dim> {
    [&shape[..axis], &[length.into()], &shape[axis + 1..]].concat()
}

fn are_axes(axes: &[usize], rank: usize) -> bool {
    axes.is_sorted_by(|a, b| a < b) && axes.last().is_some_and(|&last| last < rank)
}

fn convolved(conv: Convolution, x: &[Dim], weights: &[Dim]) -> Option<Vec<Dim>> {
    let ([batch, channels, height, width], [filters, depth, rows, columns]) = (x, weights) else {
        return None;
    };
    let (stride, pad) = (conv.stride, conv.padding.width());
    let side = |side: &Dim, kernel: &Dim| {
        let kernel = kernel.fixed()?;
        match side {
            // Folding the gradient back needs the two borders not to overlap.
            Dim::Fixed(side) if conv.padding == Padding::Periodic(pad) && *side < 2 * pad => None,
            Dim::Fixed(side) => {
                Some(Dim::Fixed((side + 2 * pad).checked_sub(kernel)? / stride + 1))
            }
            Dim::Free(_) if stride == 1 && kernel == 2 * pad + 1 => Some(side.clone()),
            Dim::Free(name) => {
                Some(Dim::free(&format!("({name}+{}-{kernel})/{stride}+1", 2 * pad)))
            }
        }
    };
    (channels == depth && stride > 0).then_some(())?;
    Some(vec![batch.clone(), filters.clone(), side(height, rows)?, side(width, columns)?])
}
