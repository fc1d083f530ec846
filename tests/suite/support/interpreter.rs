//! Evaluates a graph naively in f64, which ONNX Runtime cannot do for convolutions.

use deepframe_trainer::graph::{Convolution, Node, Op, Padding, Window};
use ndarray::{ArrayD, Axis, Dimension, Ix2, Slice, arr0, indices};

/// The value of every node, given those of the inputs in order.
pub fn evaluate(nodes: &[Node], inputs: &[ArrayD<f64>]) -> Vec<ArrayD<f64>> {
    let mut inputs = inputs.iter();
    let mut values: Vec<ArrayD<f64>> = Vec::new();
    for node in nodes {
        let shape: Vec<usize> = node.shape.iter().map(|dim| dim.fixed().unwrap()).collect();
        let operand = |position: usize| &values[node.inputs[position]];
        let matrix =
            |position: usize| operand(position).view().into_dimensionality::<Ix2>().unwrap();
        let slope = |leak: f32| operand(0).mapv(|x| if x > 0.0 { 1.0 } else { leak.into() });
        let mut sums = ArrayD::zeros(&shape[..]);
        let value = match &node.op {
            Op::Input { .. } => inputs.next().unwrap().clone(),
            Op::Scalar(value) => arr0(f64::from(*value)).into_dyn(),
            Op::Constant { values, .. } => values.mapv(f64::from),
            Op::Add => operand(0) + operand(1),
            Op::Sub => operand(0) - operand(1),
            Op::Mul => operand(0) * operand(1),
            Op::Div => operand(0) / operand(1),
            Op::Sqrt => operand(0).sqrt(),
            Op::Tanh => operand(0).mapv(f64::tanh),
            Op::Exp => operand(0).exp(),
            Op::Log => operand(0).ln(),
            Op::Erf => operand(0).mapv(erf),
            Op::Sigmoid => operand(0).mapv(|x| 1.0 / (1.0 + (-x).exp())),
            Op::Softplus => operand(0).mapv(|x| x.exp().ln_1p()),
            Op::LeakyRelu(leak) => operand(0) * slope(*leak),
            Op::LeakySlope(leak) => slope(*leak),
            Op::Sum(axes) => {
                axes.iter().rev().fold(operand(0).clone(), |x, &axis| x.sum_axis(Axis(axis)))
            }
            Op::Unsqueeze(axes) => {
                axes.iter().fold(operand(0).clone(), |x, &axis| x.insert_axis(Axis(axis)))
            }
            Op::LogSumExp(axis) => operand(0).exp().sum_axis(Axis(*axis)).ln(),
            Op::Lookup => ArrayD::from_shape_fn(&shape[..], |at| {
                operand(0)[entry(at[1], operand(1)[&at], operand(0).shape())]
            }),
            Op::Tally => {
                for (at, &t) in operand(1).indexed_iter() {
                    sums[entry(at[1], t, &shape)] += operand(0)[&at];
                }
                sums
            }
            Op::Expand => sums + operand(0),
            Op::Concat(axis) => {
                let parts: Vec<_> = node.inputs.iter().map(|&index| values[index].view()).collect();
                ndarray::concatenate(Axis(*axis), &parts).unwrap()
            }
            Op::MatMul if shape.len() == 3 => {
                let products = &operand(0).view().insert_axis(Axis(3))
                    * &operand(1).view().insert_axis(Axis(1));
                products.sum_axis(Axis(2))
            }
            Op::MatMul => matrix(0).dot(&matrix(1)).into_dyn(),
            Op::Permute(order) => operand(0).clone().permuted_axes(&order[..]),
            Op::Reshape(_) => operand(0).to_shape(&shape[..]).unwrap().into_owned(),
            Op::Window(window) => {
                operand(0).slice_axis(Axis(window.axis), positions(*window)).to_owned()
            }
            Op::Scatter(window, _) => {
                sums.slice_axis_mut(Axis(window.axis), positions(*window)).assign(operand(0));
                sums
            }
            Op::Conv(conv) => {
                for [x, w, y] in taps(*conv, operand(0).shape(), operand(1).shape(), &shape) {
                    sums[y] += operand(0)[x] * operand(1)[w];
                }
                if node.inputs.len() == 3 {
                    sums += &operand(2).to_shape((shape[1], 1, 1)).unwrap();
                }
                sums
            }
            Op::ConvInputGradient(conv) => {
                for [x, w, y] in taps(*conv, &shape, operand(1).shape(), operand(0).shape()) {
                    sums[x] += operand(0)[y] * operand(1)[w];
                }
                sums
            }
            Op::ConvWeightGradient(conv) => {
                for [x, w, y] in taps(*conv, operand(0).shape(), &shape, operand(1).shape()) {
                    sums[w] += operand(0)[x] * operand(1)[y];
                }
                sums
            }
            Op::Index { .. } | Op::Pick => panic!("indices have no gradient to check"),
        };
        assert_eq!(value.shape(), shape, "{}", node.op.name());
        values.push(value);
    }
    values
}

fn entry(channel: usize, t: f64, table: &[usize]) -> [usize; 2] {
    [channel, (t as usize).min(table[1] - 1)]
}

fn positions(window: Window) -> Slice {
    Slice::from(window.start..window.end()).step_by(window.step as isize)
}

/// The Taylor series, which is exact enough for |x| < 4.
fn erf(x: f64) -> f64 {
    let powers =
        (1..120).scan(x, |power, n| Some(std::mem::replace(power, *power * -x * x / f64::from(n))));
    let terms = powers.zip((1..).step_by(2)).map(|(power, odd)| power / f64::from(odd));
    terms.sum::<f64>() * std::f64::consts::FRAC_2_SQRT_PI
}

/// The indices into x, the weights and y of each product of a convolution.
pub fn taps(
    conv: Convolution,
    x: &[usize],
    weights: &[usize],
    y: &[usize],
) -> Vec<[[usize; 4]; 3]> {
    let source = |output: usize, tap: usize, side: usize| {
        let index = (output * conv.stride + tap) as isize - conv.padding.width() as isize;
        let wrapped = index.rem_euclid(side as isize);
        (wrapped == index || matches!(conv.padding, Padding::Periodic(_)))
            .then_some(wrapped as usize)
    };
    let products = indices([y, &weights[1..]].concat()).into_iter().filter_map(|at| {
        let &[n, filter, i, j, channel, row, column] = at.slice() else { unreachable!() };
        let input = [n, channel, source(i, row, x[2])?, source(j, column, x[3])?];
        Some([input, [filter, channel, row, column], [n, filter, i, j]])
    });
    products.collect()
}
