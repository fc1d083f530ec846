//! The invertible network g: blocks of an affine map and a soft kink, and a last affine map.
//!
//! A kink is y = u + t(√(u² + e²) − e), whose slope runs from 1 − t to 1 + t over a width e.

use deepframe_runtime::sample::noise::Stream;
use ndarray::{Array1, Array2, ArrayD};

use super::affines::{self, layers};
use crate::data::{Affine, cholesky};
use crate::graph::Value;

/// Its weights: the three of its affine maps, then τ and ρ of its kinks, both `[depth, D, 1]`.
pub(super) const WEIGHTS: usize = 5;
/// The inverse divides by 1 − t².
const MOST_TILT: f32 = 0.98;
const LEAST_WIDTH: f32 = 0.01;
const STARTING_WIDTH: f32 = 0.5;
const OFFSET_DEVIATION: f32 = 0.3;

/// Random rotations, with straight kinks between them.
pub(super) fn untrained(columns: usize, depth: usize, stream: Stream) -> Vec<ArrayD<f32>> {
    let rotation = |layer: u64| {
        let normals = |count: usize, deviation: f32, part: u64| {
            let mut values = vec![0.0; count];
            stream.split(layer).split(part).add_normals(deviation, &mut values);
            Array1::from(values).mapv(f64::from)
        };
        let square: Array2<f64> = normals(columns * columns, 1.0, 0)
            .into_shape_with_order((columns, columns))
            .expect("a square");
        let [_, whitener] = cholesky(&square.dot(&square.t()));
        Affine { matrix: whitener.dot(&square), offset: normals(columns, OFFSET_DEVIATION, 1) }
    };
    let maps: Vec<Affine> = (0..=depth as u64).map(rotation).collect();
    let kinks =
        [0.0, STARTING_WIDTH.ln()].map(|value| ArrayD::from_elem(vec![depth, columns, 1], value));
    affines::stacked(&maps).into_iter().chain(kinks).collect()
}

/// g(x) `[D, N]`, and ln|det ∂g/∂x| `[N]`.
pub(super) fn forward<'g>(weights: [Value<'g>; WEIGHTS], x: Value<'g>) -> [Value<'g>; 2] {
    let [matrices, log_scales, offsets, tau, rho] = weights;
    let [tilts, widths] = kinks(tau, rho);
    // Each kink's constant term goes into the next offset, for all blocks in one op.
    let none =
        x.graph().constant("no_kink", ArrayD::zeros(vec![1, x.shape()[0].fixed().unwrap_or(0), 1]));
    let offsets = offsets - matrices.matmul(none.concat(&[tilts * widths], 0));
    let [matrices, offsets, tilts, squares] =
        [matrices, offsets, tilts, widths * widths].map(layers);
    let (mut u, mut log_slopes) = (matrices[0].matmul(x) + offsets[0], Vec::new());
    for (block, (&tilt, square)) in tilts.iter().zip(squares).enumerate() {
        let radius = (u * u + square).sqrt();
        log_slopes.push((u / radius * tilt + 1.0).ln());
        u = matrices[block + 1].matmul(u + tilt * radius) + offsets[block + 1];
    }
    let log_slopes =
        log_slopes.into_iter().reduce(|sum, block| sum + block).expect("there is a block");
    [u, log_slopes.sum([0]) + log_scales.sum_all()]
}

/// g⁻¹(z), `[D, N]`.
pub(super) fn inverse<'g>(weights: &[ArrayD<f32>; WEIGHTS], z: Value<'g>) -> Value<'g> {
    let ([maps @ .., tau, rho], graph) = (weights, z.graph());
    let inverses: Vec<Affine> = affines::unstacked(maps).iter().map(Affine::inverse).collect();
    let [matrices, _, offsets] = affines::stacked(&inverses);
    let [tilts, widths] =
        kinks(graph.constant("weights3", tau.clone()), graph.constant("weights4", rho.clone()));
    let rests = 1.0 - tilts * tilts;
    let [matrices, offsets] =
        [graph.constant("inverse_matrices", matrices), graph.constant("inverse_offsets", offsets)]
            .map(layers);
    let [dips, floors, tilts, rests] =
        [tilts * widths, rests * widths * widths, tilts, rests].map(layers);
    let undo = |layer: usize, u| matrices[layer].matmul(u) + offsets[layer];
    (0..tilts.len()).rev().fold(undo(tilts.len(), z), |y, block| {
        let v = y + dips[block];
        undo(block, (v - tilts[block] * (v * v + floors[block]).sqrt()) / rests[block])
    })
}

/// A smooth Σ|τ|. Under it, the blocks that the data does not need stay straight.
pub(super) fn bend<'g>([.., tau, _]: [Value<'g>; WEIGHTS]) -> Value<'g> {
    (tau * tau + 1e-4).sqrt().sum_all()
}

fn kinks<'g>(tau: Value<'g>, rho: Value<'g>) -> [Value<'g>; 2] {
    [tau.tanh() * MOST_TILT, rho.exp() + LEAST_WIDTH]
}
