//! Every method on every kernel path, chosen or not, against a naive convolution.

use std::collections::BTreeSet;
use std::ops::Range;

use half::f16;
use ndarray::{Array3, Array4, ArrayView3, Axis, s, stack};

use super::choice::Choice;
use super::filter::Filter;
use super::layer::Job;
use super::map::{Map, Target, Values};
use super::winograd::FORMS;
use super::{
    Formula, Geometry, InstructionSet, Kernel, Layer, Linear, Machine, Narrow, Operand, Operation,
    Shape,
};
use crate::sample::noise::Stream;

/// Values that f16 holds exactly, so that every layout carries the same numbers.
fn random(stream: Stream, length: usize) -> Vec<f32> {
    (0..length as u64).map(|i| f16::from_f32(2.0 * stream.uniform(i) - 1.0).to_f32()).collect()
}

/// The forward convolution of `x`, or with `dy` its input gradient. Maps are `[C, H, W]`.
fn naive(
    x: ArrayView3<f32>,
    dy: Option<ArrayView3<f32>>,
    weights: &Array4<f32>,
    geometry: Geometry,
) -> Array3<f32> {
    let Geometry { stride, pad, periodic } = geometry;
    let (filters, _, rows, columns) = weights.dim();
    let (_, height, width) = x.dim();
    let sides = |side: usize, kernel: usize| (side + 2 * pad - kernel) / stride + 1;
    let forward_shape = (filters, sides(height, rows), sides(width, columns));
    let mut out = Array3::zeros(if dy.is_some() { x.dim() } else { forward_shape });
    let source = |output: usize, tap: usize, side: usize| {
        let index = (output * stride + tap) as isize - pad as isize;
        let wrapped = index.rem_euclid(side as isize);
        (periodic || wrapped == index).then_some(wrapped as usize)
    };
    for ((filter, channel, row, column), weight) in weights.indexed_iter() {
        for (i, j) in super::product::grid(forward_shape.1, forward_shape.2) {
            let (Some(y), Some(z)) = (source(i, row, height), source(j, column, width)) else {
                continue;
            };
            match dy {
                None => out[[filter, i, j]] += weight * x[[channel, y, z]],
                Some(dy) => out[[channel, y, z]] += weight * dy[[filter, i, j]],
            }
        }
    }
    out
}

/// A kernel path: how weights are packed for it, and how it runs a band.
#[derive(Clone, Copy)]
struct Path<'a> {
    machine: Machine,
    run: &'a (dyn Fn(Job<'_>) + Sync),
}

/// Checks every path of this CPU, and AVX-512's blocking on any.
fn on_every_path(check: impl Fn(Path<'_>)) {
    for set in InstructionSet::available() {
        let machine = Machine { lanes: set.lanes(), narrow: set.narrow() };
        println!("{set}, {machine:?}");
        check(Path { machine, run: &|job| set.dispatch(job) });
    }
    if !InstructionSet::Avx512.is_available() {
        let machine = Machine { lanes: 16, narrow: Some(Narrow::Integers) };
        check(Path { machine, run: &|job| job.run::<[f32; 16], 8>() });
    }
}

fn shape_of(maps: &Array4<f32>) -> Shape {
    let (images, channels, height, width) = maps.dim();
    Shape { images, channels, sides: [height, width] }
}

/// Runs a layer on maps in the layouts that `variant` picks. What it does not compute is NaN.
fn run(path: Path<'_>, layer: &Layer, inputs: &[&Array4<f32>], variant: usize) -> Array4<f32> {
    let held = inputs.iter().map(|maps| {
        let planes: Vec<f32> = maps.iter().copied().collect();
        let pixels: Vec<f32> = maps.view().permuted_axes([0, 2, 3, 1]).iter().copied().collect();
        let halves: Vec<f16> = pixels.iter().map(|&value| f16::from_f32(value)).collect();
        let is_exact = halves.iter().zip(&pixels).all(|(half, &value)| half.to_f32() == value);
        (planes, pixels, halves, is_exact)
    });
    let held: Vec<_> = held.collect();
    let maps = held.iter().zip(inputs).map(|((planes, pixels, halves, is_exact), maps)| {
        let values = match variant % 3 {
            0 => Values::Planes(&planes[..]),
            1 if *is_exact => Values::HalfPixels(&halves[..]),
            _ => Values::Pixels(&pixels[..]),
        };
        Map { values, shape: shape_of(maps) }
    });
    let (shape @ Shape { images, channels, sides: [height, width] }, is_planar) =
        (layer.shape, variant % 2 == 1);
    let dims = if is_planar {
        (images, channels, height, width)
    } else {
        (images, height, width, channels)
    };
    let mut out = Array4::from_elem(dims, f32::NAN);
    let layout = if is_planar { Values::Planes } else { Values::Pixels };
    let target = Target::new(layout(out.as_slice_mut().unwrap()), shape);
    layer.apply_by(&maps.collect::<Vec<_>>(), &target, [images, width], variant % 5 == 1, path.run);
    out.permuted_axes(if is_planar { [0, 1, 2, 3] } else { [0, 3, 1, 2] })
}

fn layer(filter: Option<Filter>, formula: Formula, shape: Shape, used: [Range<usize>; 2]) -> Layer {
    Layer { set: InstructionSet::Portable, filter, formula, shape, used }
}

struct Case {
    weights: Array4<f32>,
    bias: Vec<f32>,
    geometry: Geometry,
    is_gradient: bool,
    input: Array4<f32>,
    expected: Array4<f32>,
    used: [Range<usize>; 2],
}

impl Case {
    fn new(number: u64) -> Self {
        let stream = Stream::new(number);
        let pick = |index: u64, options: &[usize]| options[stream.below(index, options.len())];
        let counts = [1, 2, 3, 4, 7, 16, 19, 32, 37];
        let (mut channels, mut filters) = (pick(0, &counts), pick(1, &counts));
        let (stride, is_gradient, periodic) =
            (pick(2, &[1, 1, 2, 3]), number % 2 == 1, number % 4 >= 2);
        let pad = pick(3, &[0, 1, 2, 4]);
        let mut kernel = [pick(4, &[1, 2, 3, 4, 5, 7, 11]), pick(5, &[1, 3, 4, 6])];
        if periodic && is_gradient {
            kernel = kernel.map(|side| 2 * pad + 1 + side % stride);
        } else if !number.is_multiple_of(3) {
            kernel[1] = kernel[0];
        }
        if kernel[0] > 4 * stride {
            *[&mut channels, &mut filters][pick(6, &[0, 1])] = pick(7, &[1, 2, 3]);
        }
        // The widest case takes several bands.
        let sides = [[5, 8], [6, 5], [9, 13], [23, 17], [4, 150]][pick(8, &[0, 1, 2, 3, 4])];
        let mut sides = [0, 1].map(|axis| sides[axis].max(kernel[axis]));
        // Wrapping dy stands for folding dx only in a circular convolution.
        if periodic && is_gradient {
            sides = sides.map(|side| side.next_multiple_of(stride));
        }
        let geometry = Geometry { stride, pad, periodic };
        let maps = |index: u64, shape: [usize; 4]| {
            Array4::from_shape_vec(shape, random(stream.split(index), shape.iter().product()))
                .unwrap()
        };
        let (weights, images) =
            (maps(9, [filters, channels, kernel[0], kernel[1]]), pick(10, &[1, 1, 3]));
        let x = maps(11, [images, channels, sides[0], sides[1]]);
        let [height, width] =
            [0, 1].map(|axis| (sides[axis] + 2 * pad - kernel[axis]) / stride + 1);
        let dy = maps(12, [images, filters, height, width]);
        let each = x.outer_iter().zip(dy.outer_iter());
        let each: Vec<_> =
            each.map(|(x, dy)| naive(x, is_gradient.then_some(dy), &weights, geometry)).collect();
        let mut expected =
            stack(Axis(0), &Vec::from_iter(each.iter().map(|map| map.view()))).unwrap();
        let bias = random(stream.split(13), expected.dim().1);
        expected.indexed_iter_mut().for_each(|(at, z)| *z += bias[at.1]);
        let border = |side: usize| {
            if side > 3 { pick(14, &[0, 1])..side - pick(15, &[0, 2]) } else { 0..side }
        };
        let used = shape_of(&expected).sides.map(border);
        Self {
            weights,
            bias,
            geometry,
            is_gradient,
            input: if is_gradient { dy } else { x },
            expected,
            used,
        }
    }

    fn linear(&self) -> Linear<'_> {
        let Self { geometry, is_gradient, .. } = *self;
        Linear { weights: self.weights.view(), bias: &self.bias, geometry, is_gradient }
    }

    fn choices(&self, path: Path<'_>) -> impl Iterator<Item = Choice> + use<> {
        self.linear().choices(1, &self.used, path.machine).into_iter().map(|(choice, _)| choice)
    }

    fn compute(
        &self,
        path: Path<'_>,
        choice: Choice,
        input: &Array4<f32>,
        variant: usize,
    ) -> Array4<f32> {
        let ((first, filter), shape) =
            (self.linear().by(choice, path.machine.lanes), shape_of(&self.expected));
        let halfway = first.map(|(first, more)| {
            let layer = Layer::before(first, more, InstructionSet::Portable, shape, &self.used);
            run(path, &layer, &[input], variant)
        });
        let last = layer(Some(filter), Formula::new(shape.channels), shape, self.used.clone());
        run(path, &last, &[halfway.as_ref().unwrap_or(input)], variant)
    }
}

/// The error allowed in any one output, over the outputs' root mean square.
fn tolerance(choice: Choice) -> f32 {
    let (points, narrow) = match choice {
        Choice::Direct => (1, None),
        Choice::Winograd { points, narrow } | Choice::Cut { points, narrow, .. } => {
            (points, narrow)
        }
    };
    match (narrow, points) {
        (None, ..=5) => 2e-5,
        (None, _) => 3e-4,
        (Some(Narrow::Integers), ..=5) => 1e-2,
        (Some(Narrow::Integers), _) => 6e-2,
        (Some(Narrow::Halves), _) => 3e-2,
    }
}

#[test]
fn every_method_on_every_path_matches_a_naive_convolution() {
    let cases: Vec<Case> = (0..200).map(Case::new).collect();
    on_every_path(|path| {
        let mut seen = BTreeSet::new();
        for (number, case) in cases.iter().enumerate() {
            // A few outputs may all be small by cancelling, while their terms are not.
            let size = case.expected.pow2().mean().unwrap().sqrt().max(1.0);
            for choice in case.choices(path) {
                for (at, actual) in
                    case.compute(path, choice, &case.input, number / 4).indexed_iter()
                {
                    let (expected, is_used) = (
                        case.expected[at],
                        case.used[0].contains(&at.2) && case.used[1].contains(&at.3),
                    );
                    let is_right = if is_used {
                        (actual - expected).abs() < tolerance(choice) * size
                    } else {
                        actual.is_nan()
                    };
                    assert!(
                        is_right,
                        "case {number} by {choice:?} at {at:?}: {actual} for {expected}"
                    );
                }
                if let Choice::Winograd { points, narrow } = choice {
                    let taps = case
                        .weights
                        .dim()
                        .2
                        .max(case.weights.dim().3)
                        .div_ceil(case.geometry.stride);
                    seen.insert((points, points + 1 - taps, case.is_gradient, narrow.is_some()));
                }
            }
        }
        for ((points, patch), is_gradient) in
            FORMS.into_iter().flat_map(|form| [(form, false), (form, true)])
        {
            let narrow = path.machine.narrow.is_some_and(|narrow| narrow.most_points() >= points);
            assert!(
                seen.contains(&(points, patch, is_gradient, narrow)),
                "no case of F({patch}) at {points} points"
            );
        }
    });
}

/// Equal signs throughout make every partial sum as large as it can be.
#[test]
fn sums_of_sixteen_bits_do_not_overflow_at_any_scale() {
    for (weight, value) in [(60_000.0, 60_000.0), (-1.0, 1e12), (1e-6, 1e-6), (1.0, 0.0)] {
        let (weights, input) =
            (Array4::from_elem([8, 300, 4, 4], weight), Array4::from_elem([1, 300, 12, 12], value));
        let (geometry, sum) =
            (Geometry { stride: 2, pad: 1, periodic: true }, 4800.0 * weight * value);
        let (bias, expected) = (vec![0.0; 8], Array4::from_elem([1, 8, 6, 6], sum));
        let case = Case {
            weights,
            bias,
            geometry,
            is_gradient: false,
            input,
            expected,
            used: [0..6, 0..6],
        };
        on_every_path(|path| {
            for choice in case.choices(path) {
                let actual = case.compute(path, choice, &case.input, 0);
                assert!(
                    actual.iter().all(|z| (z - sum).abs() <= 0.02 * sum.abs()),
                    "{choice:?}: {actual} for {sum}"
                );
            }
        });
    }
}

#[test]
fn an_images_result_does_not_depend_on_its_batch_or_its_layout() {
    on_every_path(|path| {
        for mut case in (0..40).map(Case::new).filter(|case| case.input.dim().0 > 1) {
            let all: Vec<_> = case
                .choices(path)
                .map(|choice| (choice, case.compute(path, choice, &case.input, 1)))
                .collect();
            case.expected.slice_collapse(s![2.., .., .., ..]);
            for (choice, all) in all {
                let alone = case.compute(
                    path,
                    choice,
                    &case.input.slice(s![2.., .., .., ..]).to_owned(),
                    2,
                );
                let bits = |maps: Array4<f32>| maps.slice(s![-1, .., .., ..]).mapv(f32::to_bits);
                assert!(bits(alone) == bits(all), "{choice:?}");
            }
        }
    });
}

/// By its series, whose terms are all positive.
fn erf(x: f64) -> f64 {
    let x = x.clamp(-7.0, 7.0);
    let terms = (1..400).scan(x, |term, n| {
        Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * n + 1)))
    });
    terms.sum::<f64>() * (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI
}

#[test]
fn every_operation_matches_its_definition() {
    type Definition = fn(f64, f64) -> f64;
    let definitions: [(Operation, Definition); 18] = [
        (Operation::Identity, |a, _| a),
        (Operation::Add, |a, b| a + b),
        (Operation::Sub, |a, b| a - b),
        (Operation::Mul, |a, b| a * b),
        (Operation::Div, |a, b| a / b),
        (Operation::Neg, |a, _| -a),
        (Operation::Abs, |a, _| a.abs()),
        (Operation::Sqrt, |a, _| a.sqrt()),
        (Operation::Exp, |a, _| a.exp()),
        (Operation::Erf, |a, _| if a.is_nan() { a } else { erf(a) }),
        (Operation::Tanh, |a, _| a.tanh()),
        (Operation::Sigmoid, |a, _| 1.0 / (1.0 + (-a).exp())),
        (Operation::Softplus, |a, _| a.max(0.0) + (-a.abs()).exp().ln_1p()),
        (Operation::Silu, |a, _| a / (1.0 + (-a.max(-60.0)).exp())),
        (Operation::SiluGradient, |a, b| {
            a * (1.0 + (-b).exp() * (1.0 + b)) / (1.0 + (-b).exp()).powi(2)
        }),
        (Operation::Clip([-1.0, 2.0]), |a, _| a.clamp(-1.0, 2.0)),
        (Operation::Gate { leak: 0.25 }, |a, b| if b > 0.0 { a } else { a / 4.0 }),
        (Operation::Lookup(vec![5.0, 6.0]), |a, _| match a as i64 {
            0 | -2 => 5.0,
            1 | -1 => 6.0,
            _ => f64::NAN,
        }),
    ];
    let (shape, stream) = (Shape { images: 2, channels: 7, sides: [3, 131] }, Stream::new(1));
    let spread = (0..shape.length() as u64).map(|i| (2.0 * stream.uniform(i) - 1.0).powi(3) * 30.0);
    let mut a = Array4::from_shape_vec([2, 7, 3, 131], spread.collect()).unwrap();
    a.iter_mut()
        .zip([0.0, 88.0, 89.0, -100.0, 1e30, -1e30, f32::NAN])
        .for_each(|(a, edge)| *a = edge);
    let b = random(stream, shape.channels);
    on_every_path(|path| {
        for (variant, (operation, definition)) in definitions.iter().enumerate() {
            let mut formula = Formula::new(shape.channels);
            let constant = formula.constant(&b);
            let first = formula.step(operation.clone(), [Operand::Input(0), constant]);
            formula.step(Operation::Neg, [first; 2]);
            let actual = run(path, &layer(None, formula, shape, [0..3, 0..131]), &[&a], variant);
            for (at, &a) in a.indexed_iter() {
                let (actual, expected) = (-actual[at], definition(a.into(), b[at.1].into()) as f32);
                let is_near = (actual - expected).abs() <= 3e-7 * expected.abs().max(1.0);
                let is_same = actual == expected || actual.is_nan() && expected.is_nan();
                assert!(is_near || is_same, "{operation:?} of {a}: {actual} for {expected}");
            }
        }
    });
}
