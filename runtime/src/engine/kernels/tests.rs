//! Every kernel path against a naive convolution.

use half::f16;
use ndarray::{Array3, Array4, ArrayView3};

use super::filter::Method;
use super::layer::{Application, Scratch};
use super::map::{Map, Values};
use super::simd::Kernel;
use super::{Filter, Finish, Geometry, InstructionSet, Layer};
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

fn check(case: u64, lanes: usize, run: impl Fn(Application)) {
    let stream = Stream::new(case);
    let pick = |index: u64, options: &[usize]| options[stream.below(index, options.len())];
    let counts = [1, 2, 3, 4, 7, 16, 19, 32, 37];
    let (mut channels, mut filters) = (pick(0, &counts), pick(1, &counts));
    let (stride, is_gradient, periodic) = (pick(2, &[1, 2, 3]), case % 2 == 1, case % 4 >= 2);
    let mut pad = pick(3, &[0, 1, 2]);
    let mut kernel = [pick(4, &[1, 2, 3, 5]), pick(5, &[1, 3, 4])];
    // The widest case takes several bands.
    let mut sides = [pick(6, &[5, 6, 9, 23]), pick(7, &[5, 8, 13, 150])];
    let suits_winograd = case.is_multiple_of(3);
    if suits_winograd {
        (channels, filters) = (if stride == 2 { pick(0, &[16, 32]) } else { 32 }, 32);
        (kernel, pad) = ([2 * stride; 2], if periodic { stride - 1 } else { pad });
        sides = sides.map(|side| side.max(2 * stride));
    } else if periodic && is_gradient {
        kernel = kernel.map(|side| 2 * pad + 1 + side % stride);
    }
    // Wrapping dy stands for folding dx only in a circular convolution.
    let periodic = periodic && !(suits_winograd && is_gradient && stride == 1);
    if periodic && is_gradient {
        sides = sides.map(|side| side.next_multiple_of(stride));
    }
    let geometry = Geometry { stride, pad, periodic };
    let map = |index: u64, shape: (usize, usize, usize)| {
        Array3::from_shape_vec(shape, random(stream.split(index), shape.0 * shape.1 * shape.2))
            .unwrap()
    };
    let weights = map(8, (filters * channels, kernel[0], kernel[1]));
    let weights = weights.into_shape_with_order((filters, channels, kernel[0], kernel[1])).unwrap();
    let x = map(9, (channels, sides[0], sides[1]));
    let dy = map(10, naive(x.view(), None, &weights, geometry).dim());
    let input = if is_gradient { &dy } else { &x };
    let mut expected = naive(x.view(), is_gradient.then(|| dy.view()), &weights, geometry);
    let (out_channels, height, width) = expected.dim();
    let (bias, gate) = (random(stream.split(11), out_channels), map(12, expected.dim()));
    let finish = [Finish::Nothing, Finish::Rectify { leak: 0.1 }, Finish::Gate { leak: 0.2 }]
        [pick(13, &[0, 1, 2])]
    .clone();
    for (at, z) in expected.indexed_iter_mut() {
        *z += bias[at.0];
        match finish {
            Finish::Rectify { leak } if *z <= 0.0 => *z *= leak,
            Finish::Gate { leak } if gate[at] <= 0.0 => *z *= leak,
            _ => (),
        }
    }
    let set = InstructionSet::Portable;
    let filter = Filter::with_lanes(weights.view(), geometry, is_gradient, &bias, set, lanes);
    assert!(!suits_winograd || matches!(filter.method, Method::Winograd(_)));
    let unused_border =
        if height.min(width) > 3 { [pick(14, &[0, 1]), pick(15, &[0, 2])] } else { [0, 0] };
    let pixels: Vec<f32> = input.view().permuted_axes([1, 2, 0]).iter().copied().collect();
    let halves: Vec<f16> = pixels.iter().map(|&value| f16::from_f32(value)).collect();
    let values = match pick(16, &[0, 1, 2]) {
        0 => Values::Planes(input.as_slice().unwrap()),
        1 => Values::Pixels(&pixels[..]),
        _ => Values::HalfPixels(&halves[..]),
    };
    let is_planar = pick(17, &[0, 1]) == 0;
    let mut actual = Array3::from_elem(
        if is_planar { expected.dim() } else { (height, width, out_channels) },
        f32::NAN,
    );
    let layout = if is_planar { Values::Planes } else { Values::Pixels };
    run(Application {
        layer: &Layer { filter, finish, unused_border },
        input: Map { values, channels: input.dim().0, sides: [input.dim().1, input.dim().2] },
        gate: Some(Map {
            values: Values::Planes(gate.as_slice().unwrap()),
            channels: out_channels,
            sides: [height, width],
        }),
        output: Map {
            values: layout(actual.as_slice_mut().unwrap()),
            channels: out_channels,
            sides: [height, width],
        },
        scratch: &mut Scratch::default(),
    });
    let actual = actual.permuted_axes(if is_planar { [0, 1, 2] } else { [2, 0, 1] });
    for (at, actual) in actual.indexed_iter() {
        let is_used = |index: usize, side: usize| {
            (unused_border[0]..side - unused_border[1]).contains(&index)
        };
        if is_used(at.1, height) && is_used(at.2, width) {
            assert!(
                (actual - expected[at]).abs() < 2e-4,
                "case {case} at {at:?}: {actual} for {}",
                expected[at]
            );
        } else {
            assert!(actual.is_nan(), "case {case} wrote the unused border at {at:?}");
        }
    }
}

#[test]
fn every_path_of_this_cpu_matches_a_naive_convolution() {
    for set in InstructionSet::available() {
        (0..300).for_each(|case| check(case, set.lanes(), |application| set.dispatch(application)));
    }
}

#[test]
fn the_avx512_blocking_matches_on_any_cpu() {
    (0..300).for_each(|case| check(case, 16, |application| application.run::<[f32; 16], 8>()));
}
