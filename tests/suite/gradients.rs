//! Every gradient rule against f64 finite differences, and its ONNX spelling against both.

use deepframe_trainer::graph::{Convolution, Dim, Graph, Op, Padding, Value, Window};
use deepframe_trainer::network::{
    Activation, Architecture, Frame, FrameObject, Imported, Mlp, Network, Object, Texture,
};
use deepframe_trainer::session::Buffer;
use ndarray::ArrayD;

use crate::support::interpreter::evaluate;
use crate::support::workspace::exported_by_pytorch;
use crate::support::{Random, onnx_runtime};

/// The larger error of the rules in f64 and of ONNX Runtime, each over its own tolerance.
/// `claimed` makes the value whose gradients are taken, and `actual` the one that is differenced.
fn error_over_tolerance(
    shapes: &[&[usize]],
    actual: impl for<'g> Fn(&[Value<'g>]) -> Value<'g>,
    claimed: impl for<'g> Fn(&[Value<'g>]) -> Value<'g>,
) -> f64 {
    let mut random = Random::new(shapes.concat().iter().sum::<usize>() as u64);
    let arrays: Vec<ArrayD<f32>> = shapes.iter().map(|shape| random.normals(shape, 0.7)).collect();
    let graph = Graph::default();
    let inputs: Vec<Value> = shapes
        .iter()
        .enumerate()
        .map(|(i, shape)| graph.input(&format!("in{i}"), shape.to_vec()))
        .collect();
    let y = actual(&inputs);
    // Random weights give each output its own share, which a plain sum would not.
    let shape: Vec<usize> = y.shape().iter().map(|dim| dim.fixed().unwrap()).collect();
    let shares = graph.constant("shares", random.normals(&shape, 1.0));
    let loss = (y * shares).sum_all();
    let forward = graph.nodes();
    let gradients = (claimed(&inputs) * shares).gradients(&inputs);

    let named: Vec<_> =
        gradients.iter().enumerate().map(|(i, &gradient)| (format!("out{i}"), gradient)).collect();
    let buffers: Vec<Buffer> = arrays.iter().cloned().map(Buffer::from).collect();
    let lowered = onnx_runtime(&graph.to_onnx("test", &named).unwrap()).run(&buffers).unwrap();
    let point: Vec<ArrayD<f64>> = arrays.iter().map(|array| array.mapv(f64::from)).collect();
    let by_rule = evaluate(&graph.nodes(), &point);

    let mut worst = 0.0_f64;
    for (input, gradient) in gradients.iter().enumerate() {
        let (by_rule, lowered) = (&by_rule[gradient.index()], lowered[input].to_array().unwrap());
        assert_eq!((by_rule.shape(), lowered.shape()), (shapes[input], shapes[input]));
        // Large tensors are sampled at a stride that shares no factor with their sides.
        let stride = if by_rule.len() > 400 { 997 } else { 1 };
        for (at, _) in point[input].indexed_iter().step_by(stride) {
            let loss_at = |offset: f64| {
                let mut moved = point.clone();
                moved[input][&at] += offset;
                evaluate(&forward, &moved)[loss.index()].sum()
            };
            let expected = (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6;
            let scale = 1.0 + by_rule.fold(0.0_f64, |most, value| most.max(value.abs()));
            let errors =
                [(by_rule[&at] - expected) / 1e-6, (f64::from(lowered[&at]) - expected) / 1e-4];
            assert!(errors.iter().all(|error| error.is_finite()));
            worst = errors.iter().fold(worst, |worst, error| worst.max(error.abs() / scale));
        }
    }
    worst
}

#[track_caller]
fn check(shapes: &[&[usize]], formula: impl for<'g> Fn(&[Value<'g>]) -> Value<'g>) {
    let error = error_over_tolerance(shapes, &formula, &formula);
    assert!(error < 1.0, "{error} times the tolerance on {shapes:?}");
}

#[test]
fn arithmetic_with_broadcasting() {
    for other in [&[2, 3, 5][..], &[1, 3, 1], &[2, 1, 5], &[]] {
        for shapes in [[&[2, 3, 5], other], [other, &[2, 3, 5]]] {
            check(&shapes, |v| v[0] + v[1]);
            check(&shapes, |v| v[0] - v[1]);
            check(&shapes, |v| v[0] * v[1]);
            check(&shapes, |v| v[0] / (v[1] * v[1] + 0.5));
        }
    }
    check(&[&[4, 1], &[1, 3]], |v| v[0] * v[1] - v[0]);
}

#[test]
fn pointwise_functions() {
    check(&[&[3, 5]], |v| (v[0] * v[0] + 0.3).sqrt());
    check(&[&[3, 5]], |v| v[0].tanh());
    check(&[&[3, 5]], |v| v[0].exp());
    check(&[&[3, 5]], |v| (v[0] * v[0] + 0.3).ln());
    check(&[&[3, 5]], |v| v[0].erf());
    check(&[&[3, 5]], |v| v[0].sigmoid());
    check(&[&[3, 5]], |v| v[0].softplus());
    check(&[&[3, 5]], |v| v[0].leaky_relu(0.0));
    check(&[&[3, 5]], |v| v[0].leaky_relu(0.1));
    // The rectifier's slope, whose own gradient is zero.
    check(&[&[3, 5]], |v| (v[0].leaky_relu(0.2) * v[0]).gradients(v)[0]);
}

#[test]
fn sums_and_shapes() {
    check(&[&[2, 3, 5]], |v| v[0].sum([1]));
    check(&[&[2, 3, 5]], |v| v[0].sum([0, 2]).tanh().sum_all());
    check(&[&[2, 3, 5]], |v| v[0].sum([2]).sum([0]));
    check(&[&[2, 3, 5]], |v| v[0].log_sum_exp(1));
    check(&[&[2, 5]], |v| v[0].unsqueeze(&[0, 2]));
    check(&[&[1, 3, 1], &[2, 3, 5]], |v| v[0].expand(v[1]));
    check(&[&[1, 3, 1], &[2, 3, 5], &[2, 1, 1]], |v| v[0].expand(v[1]) * v[2] + v[2].expand(v[1]));
}

#[test]
fn rearrangements() {
    check(&[&[2, 3, 5]], |v| v[0].permute(vec![2, 0, 1]));
    check(&[&[2, 3, 4]], |v| v[0].reshape(vec![4.into(), 6.into()]));
    check(&[&[2, 3, 5], &[2, 1, 5]], |v| v[0].concat(&[v[1], v[0]], 1));
    // Windows that cut a value into parts, that leave a gap, and that overlap.
    for starts in [[2, 0], [0, 3], [1, 0]] {
        check(&[&[3, 4 + starts[1] / 3]], |v| {
            let [a, b] = starts.map(|start| v[0].window(Window::run(1, start, 2)));
            a * b.tanh() * v[0].sum_all()
        });
    }
    for (start, step, count) in [(0, 1, 7), (2, 1, 3), (1, 2, 3), (0, 3, 3)] {
        let window = Window { axis: 1, start, step, count };
        check(&[&[2, 7, 3]], |v| v[0].window(window));
        check(&[&[2, count, 3]], |v| v[0].scatter(window, 7));
    }
}

#[test]
fn table_lookups() {
    let shapes: [&[usize]; 2] = [&[3, 4], &[2, 3, 2, 5]];
    check(&shapes, |v| v[0].lookup(v[1] * 3.0 + 2.0) * v[1]);
    // The tally, which is the gradient for the table.
    check(&shapes, |v| (v[0].lookup(v[1] * 3.0 + 2.0) * v[1]).tanh().gradients(v)[0]);
}

#[test]
fn matrices() {
    check(&[&[2, 3], &[3, 5]], |v| v[0].matmul(v[1]));
    check(&[&[4, 2, 3], &[4, 3, 5]], |v| v[0].matmul(v[1]));
    check(&[&[3, 2], &[3, 5]], |v| v[0].transpose().matmul(v[1]));
}

/// Non-square maps and kernels, and strides that divide neither side.
fn convolutions() -> impl Iterator<Item = (Convolution, [&'static [usize]; 3])> {
    let paddings =
        [Padding::Zeros(0), Padding::Zeros(2), Padding::Periodic(1), Padding::Periodic(2)];
    let shapes: [&[usize]; 3] = [&[2, 2, 7, 5], &[3, 2, 2, 4], &[3]];
    paddings.into_iter().flat_map(move |padding| {
        (1..=3).map(move |stride| (Convolution { stride, padding }, shapes))
    })
}

#[test]
fn convolution() {
    for (conv, shapes) in convolutions() {
        check(&shapes, |v| v[0].conv(v[1], Some(v[2]), conv));
    }
}

#[test]
fn convolution_gradients_have_gradients_too() {
    for (conv, shapes) in convolutions() {
        for operand in 0..2 {
            check(&shapes[..2], |v| v[0].conv(v[1], None, conv).tanh().gradients(v)[operand]);
        }
    }
}

#[track_caller]
fn check_network(network: &dyn Network, states: &[usize], scale: f32) {
    let parameters = network.parameters();
    let shapes: Vec<&[usize]> =
        [states].into_iter().chain(parameters.iter().map(|p| &p.shape[..])).collect();
    check(&shapes, |v| network.score(v[0], &v[1..]) * scale);
}

#[test]
fn every_family_for_states_and_weights() {
    check_network(&Texture { channels: 1, architecture: Texture::DEFAULT }, &[1, 1, 5, 6], 1e-3);
    let small = |activation| Architecture { depth: 2, width: 3, activation };
    check_network(
        &Object { shape: [2, 7, 6], architecture: small(Activation::Silu) },
        &[2, 2, 7, 6],
        1.0,
    );
    check_network(&Mlp { columns: 2, architecture: small(Activation::Gelu) }, &[4, 2], 1.0);
    check_network(&FrameObject::new([1, 4, 5]), &[1, 1, 4, 5], 1.0);
}

#[test]
fn frame_is_the_sum_of_its_potentials() {
    // On a flat image only the intensity filter responds, and the others sit at zero.
    let photo = Random::new(1).normals(&[1, 24, 24], 1.0);
    let frame = Frame::new(photo.view().into_dimensionality().unwrap(), &[vec![1.0]]);
    let knots = Random::new(2).normals(&frame.parameters()[0].shape, 1.0);
    let graph = Graph::default();
    let score =
        frame.score(graph.input("x", [1, 1, 16, 18]), &[graph.constant("knots", knots.clone())]);
    let mut program = onnx_runtime(&graph.to_onnx("test", &[("score", score)]).unwrap());
    for brightness in [-1.3, 0.2, 1.9] {
        let at = |(index, potential): (usize, &deepframe_trainer::network::Potential)| {
            let ([low, high], response) =
                (potential.range, if index == 0 { brightness } else { 0.0 });
            let t = 15.0 * (response - low) / (high - low);
            potential.knots[t as usize] * (1.0 - t.fract())
                + potential.knots[t as usize + 1] * t.fract()
        };
        let expected: f32 =
            frame.potentials(std::slice::from_ref(&knots)).iter().enumerate().map(at).sum();
        let actual =
            program.run([&ArrayD::from_elem(vec![1, 1, 16, 18], brightness).into()]).unwrap();
        assert!((actual[0].to_scalar().unwrap() / (16.0 * 18.0) - expected).abs() < 1e-3);
    }
}

#[test]
fn an_imported_network_for_its_weights() {
    check_network(
        &Imported::load(&exported_by_pytorch("averaged-free.dynamo.onnx")).unwrap(),
        &[2, 2, 5, 4],
        1.0,
    );
}

#[test]
fn the_checker_catches_a_wrong_rule() {
    assert!(
        error_over_tolerance(&[&[3, 5]], |v| v[0].leaky_relu(0.1), |v| v[0].leaky_relu(0.101))
            > 10.0
    );
    let padded = |padding| Convolution { stride: 2, padding };
    let error = error_over_tolerance(
        &[&[1, 1, 7, 5], &[2, 1, 3, 3]],
        |v| v[0].conv(v[1], None, padded(Padding::Periodic(1))),
        |v| v[0].conv(v[1], None, padded(Padding::Zeros(1))),
    );
    assert!(error > 10.0);
}

#[test]
fn a_weighted_sum_over_positions_has_no_map_of_ones_in_its_gradient() {
    let graph = Graph::default();
    let x = graph.input("x", [2, 3, 4, 5]);
    let y = (x.tanh() * graph.input("h", [1, 3, 1, 1])).sum_items();
    let nodes = |value: Value| graph.nodes()[value.index()].inputs.clone();
    let operands = nodes(y.gradients(&[x])[0]);
    assert!(operands.iter().all(|&operand| !matches!(graph.nodes()[operand].op, Op::Expand)));
}

#[test]
fn a_wiring_fault_names_the_op_and_the_shapes() {
    let graph = Graph::default();
    let y = graph
        .input("a", [Dim::free("N"), 3.into()])
        .matmul(graph.input("b", [4, 5]))
        .tanh()
        .sum_items();
    let error = graph.to_onnx("test", &[("y", y)]).unwrap_err().to_string();
    assert_eq!(error, "bad graph: MatMul: expected [M, K] and [K, N], found [[N, 3], [4, 5]]");
}
