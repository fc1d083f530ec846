//! The runtime's samples against densities that are known exactly.

use deepframe_runtime::sample::Settings;
use deepframe_runtime::{Options, Synthesis};
use ndarray::{Array2, ArrayD, Axis, Ix2, arr1, arr2};

use crate::support::net::{Activation, Net};
use crate::support::oracle::Oracle;
use crate::support::sampler;

fn samples(net: &Net, weights: &[ArrayD<f32>], level: Settings, count: usize) -> Array2<f64> {
    let sampler = sampler(&net.export(weights, level), Options::default());
    let samples =
        sampler.synthesize::<f32>(&Synthesis { count, seed: 4, ..Synthesis::default() }).unwrap();
    samples.mapv(f64::from).into_dimensionality::<Ix2>().unwrap()
}

#[test]
fn a_linear_score_shifts_the_gaussian_and_langevin_widens_it() {
    let (sigma, step_size, w, count) = (0.7, 0.8, [1.5, -2.0, 0.25], 40_000);
    let net = Net::dense(3, &[1], Activation::Identity, sigma);
    let weights =
        [arr1(&w).insert_axis(Axis(1)), arr2(&[[0.3]]), arr2(&[[1.0]])].map(Array2::into_dyn);
    let samples =
        samples(&net, &weights, Settings { sigma, step_size, steps: 60, start: 3.0 }, count);

    let reference = f64::from(sigma * sigma);
    let variance = reference / (1.0 - f64::from(step_size * step_size) / (4.0 * reference));
    let (mean_error, variance_error) =
        ((variance / count as f64).sqrt(), variance * (2.0 / count as f64).sqrt());
    assert!(variance - reference > 20.0 * variance_error, "the step's bias must be visible");
    for (column, w) in samples.columns().into_iter().zip(w) {
        assert!((column.mean().unwrap() - reference * f64::from(w)).abs() < 4.0 * mean_error);
        assert!(
            (column.var(1.0) - variance).abs() < 4.0 * variance_error,
            "{} for {variance}",
            column.var(1.0)
        );
    }
}

/// Cells a side, over [−REACH, REACH]². The outer cells take what lies beyond.
const CELLS: usize = 8;
const REACH: f64 = 3.0;

fn cell([x, y]: [f64; 2]) -> [usize; 2] {
    [x, y].map(|value| (((value + REACH) / (2.0 * REACH) * CELLS as f64) as usize).min(CELLS - 1))
}

/// Each cell's probability by the midpoint rule, on a grid that meets the cells' edges.
fn quadrature(oracle: &Oracle) -> Array2<f64> {
    let mut mass = Array2::<f64>::zeros((CELLS, CELLS));
    for (i, j) in ndarray::indices((320, 320)) {
        let at = [i, j].map(|index| ((index as f64 + 0.5) / 320.0 - 0.5) * 4.0 * REACH);
        mass[cell(at)] += (-oracle.energy(&arr1(&at))).exp();
    }
    &mass / mass.sum()
}

#[test]
fn a_relu_model_samples_its_piecewise_gaussian_density() {
    let (sigma, count) = (0.8, 20_000);
    let net = Net::dense(2, &[3], Activation::Leaky(0.0), sigma);
    let weights = [
        arr2(&[[1.0, -1.0, 0.2], [0.3, 0.4, -1.0]]),
        arr2(&[[0.1, -0.2, 0.3]]),
        arr2(&[[1.4, 1.8, -1.0]]),
    ]
    .map(Array2::into_dyn);
    let samples = samples(
        &net,
        &weights,
        Settings { sigma, step_size: 0.12, steps: 1500, start: 1.0 },
        count,
    );
    let mut counts = Array2::<f64>::zeros((CELLS, CELLS));
    samples.rows().into_iter().for_each(|row| counts[cell([row[0], row[1]])] += 1.0);

    // Pearson's χ² over the cells that expect enough, in standard deviations above its mean.
    let misfit = |net: &Net| {
        let expected =
            quadrature(&Oracle::new(net, &weights, &[1, 2], arr1(&[0.0, 0.0]))) * count as f64;
        let cells = counts.iter().zip(&expected).filter(|(_, expected)| **expected >= 10.0);
        let terms: Vec<f64> =
            cells.map(|(seen, expected)| (seen - expected).powi(2) / expected).collect();
        assert!(terms.len() >= 30);
        (terms.iter().sum::<f64>() - terms.len() as f64) / (2.0 * terms.len() as f64).sqrt()
    };
    assert!(misfit(&net) < 4.0, "{}", misfit(&net));
    assert!(
        misfit(&Net { sigma: 1.05 * sigma, ..net.clone() }) > 10.0,
        "a σ that is 5% off must show"
    );
}
