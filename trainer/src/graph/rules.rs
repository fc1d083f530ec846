//! Each primitive's gradient rule, written in the same primitives.

use std::f32::consts::FRAC_2_SQRT_PI;

use super::{Convolution, Op, Value, Window};

/// Carries `dy`, the gradient for `y`, back to the operand at `position`. `None` is zero.
pub(super) fn pull_back<'g>(y: Value<'g>, position: usize, dy: Value<'g>) -> Option<Value<'g>> {
    let node = y.graph.node(y.index);
    let operands: Vec<Value<'g>> = node.inputs.iter().map(|&index| y.graph.value(index)).collect();
    let x = operands[position];
    match &node.op {
        // One pass over a large map, in place of two and their sum.
        Op::Mul if node.inputs[0] == node.inputs[1] => (position == 0).then(|| dy * 2.0 * x),
        Op::Add | Op::Sub | Op::Mul | Op::Div => {
            Some(unbroadcast(arithmetic(&node.op, y, operands[1 - position], x, position, dy), x))
        }
        Op::Sqrt => Some(dy * 0.5 / y),
        Op::Tanh => Some(dy * (1.0 - y * y)),
        Op::Exp => Some(dy * y),
        Op::Log => Some(dy / x),
        Op::Erf => Some(dy * (x * x * -1.0).exp() * FRAC_2_SQRT_PI),
        Op::Sigmoid => Some(dy * y * (1.0 - y)),
        Op::Softplus => Some(dy * x.sigmoid()),
        // The slope is read off the output, so that a forward pass need keep only that.
        Op::LeakyRelu(leak) => Some(dy * y.apply(Op::LeakySlope(*leak), &[])),
        Op::Sum(axes) => {
            let dy = dy.unexpanded();
            Some(if dy.shape().is_empty() { dy } else { dy.unsqueeze(axes) }.expand(x))
        }
        Op::LogSumExp(axis) => Some(dy.unsqueeze(&[*axis]) * (x - y.unsqueeze(&[*axis])).exp()),
        Op::Lookup => (position == 0).then(|| dy.apply(Op::Tally, &[operands[1], x])),
        Op::Tally => (position == 0).then(|| dy.lookup(operands[1])),
        Op::Unsqueeze(axes) => Some(dy.sum(axes.iter().copied())),
        Op::Expand => (position == 0).then(|| unbroadcast(dy, x)),
        Op::MatMul if position == 0 => Some(dy.matmul(operands[1].transpose())),
        Op::MatMul => Some(operands[0].transpose().matmul(dy)),
        Op::Permute(order) => {
            let mut inverse: Vec<usize> = (0..order.len()).collect();
            inverse.sort_by_key(|&axis| order[axis]);
            Some(dy.permute(inverse))
        }
        Op::Reshape(_) => Some(dy.reshape(x.shape())),
        Op::Concat(axis) => {
            let length = |part: &Value<'g>| part.shape().get(*axis)?.fixed();
            let start = operands[..position].iter().map(length).sum::<Option<usize>>()?;
            Some(dy.window(Window::run(*axis, start, length(&x)?)))
        }
        Op::Window(window) => Some(dy.scatter(*window, x.shape().get(window.axis)?.fixed()?)),
        Op::Scatter(window, _) => Some(dy.window(*window)),
        Op::Conv(conv) => Some(match position {
            0 => input_gradient(*conv, dy, operands[1], x),
            1 => weight_gradient(*conv, operands[0], dy, x),
            _ => dy.sum([0, 2, 3]),
        }),
        Op::ConvInputGradient(conv) => match position {
            0 => Some(dy.conv(operands[1], None, *conv)),
            1 => Some(weight_gradient(*conv, dy, operands[0], x)),
            _ => None,
        },
        Op::ConvWeightGradient(conv) => match position {
            0 => Some(input_gradient(*conv, operands[1], dy, x)),
            1 => Some(operands[0].conv(dy, None, *conv)),
            _ => None,
        },
        Op::Pick => {
            y.graph.fail("Pick: a stack has no gradient".into());
            None
        }
        Op::LeakySlope(_)
        | Op::Input { .. }
        | Op::Index { .. }
        | Op::Scalar(_)
        | Op::Constant { .. } => None,
    }
}

fn arithmetic<'g>(
    op: &Op,
    y: Value<'g>,
    other: Value<'g>,
    own: Value<'g>,
    position: usize,
    dy: Value<'g>,
) -> Value<'g> {
    match (op, position) {
        (Op::Sub, 1) => dy * -1.0,
        (Op::Mul, _) => dy * other,
        (Op::Div, 0) => dy / other,
        (Op::Div, _) => dy * -1.0 * y / own,
        _ => dy,
    }
}

/// Sums `dy` over the axes along which `x` was broadcast.
fn unbroadcast<'g>(dy: Value<'g>, x: Value<'g>) -> Value<'g> {
    let (full, own) = (dy.shape(), x.shape());
    if own.len() != full.len() {
        return dy.sum_all();
    }
    let axes: Vec<usize> = (0..own.len()).filter(|&axis| own[axis] != full[axis]).collect();
    dy.sum(axes.iter().copied()).unsqueeze(&axes)
}

fn input_gradient<'g>(
    conv: Convolution,
    dy: Value<'g>,
    weights: Value<'g>,
    like: Value<'g>,
) -> Value<'g> {
    dy.apply(Op::ConvInputGradient(conv), &[weights, like])
}

fn weight_gradient<'g>(
    conv: Convolution,
    x: Value<'g>,
    dy: Value<'g>,
    like: Value<'g>,
) -> Value<'g> {
    x.apply(Op::ConvWeightGradient(conv), &[dy, like])
}
