//! Fits a Gaussian mixture to rows by expectation–maximisation, and chooses its size by BIC.

use deepframe_runtime::sample::noise::Stream;
use deepframe_runtime::sample::{Component, Mixture};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use rayon::prelude::*;

use super::whitening::{cholesky, narrow};

const SIZES: [usize; 11] = [1, 2, 3, 4, 6, 8, 10, 13, 16, 24, 32];
const RESTARTS: u64 = 2;
const MOST_ROUNDS: usize = 60;
/// A round that gains fewer nats a row than this is the last.
const LEAST_GAIN: f64 = 1e-3;
/// This share of each column's variance is added to a component's, so repeated values make no spike.
const FLOOR: f64 = 1e-3;

/// The mixture of at most `most` components that describes `rows` most briefly.
pub(super) fn fit(rows: ArrayView2<'_, f32>, most: usize) -> Mixture {
    let (rows, (count, columns)) = (rows.mapv(f64::from), rows.dim());
    let numbers_each = (columns + 1) * (columns + 2) / 2;
    let (mut best, mut misses) = ((f64::MIN, Mixture(Vec::new())), 0);
    for size in
        SIZES.into_iter().filter(|&size| size == 1 || size <= most.min(count / numbers_each))
    {
        let tries = (0..RESTARTS)
            .into_par_iter()
            .map(|restart| converge(&rows, seeded(&rows, size, Stream::new(restart))));
        let (likelihood, mixture) =
            tries.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a try");
        let merit =
            likelihood - (mixture.0.len() * numbers_each) as f64 * (count as f64).ln() / 2.0;
        if merit > best.0 {
            (best, misses) = ((merit, mixture), 0);
        } else if misses == 2 {
            break;
        } else {
            misses += 1;
        }
    }
    best.1
}

/// Each row wholly in the cluster of its nearest seed. Seeds are spread by k-means++.
fn seeded(rows: &Array2<f64>, size: usize, stream: Stream) -> Array2<f64> {
    let mut nearest = vec![(f64::MAX, 0); rows.nrows()];
    let mut seed = stream.below(0, rows.nrows());
    for cluster in 0..size {
        let distances = (rows - &rows.row(seed)).powi(2).sum_axis(Axis(1));
        for (nearest, distance) in
            nearest.iter_mut().zip(distances).filter(|(nearest, distance)| *distance < nearest.0)
        {
            *nearest = (distance, cluster);
        }
        let mut left = f64::from(stream.uniform(cluster as u64 + 1))
            * nearest.iter().map(|pair| pair.0).sum::<f64>();
        let reaches = |pair: &(f64, usize)| {
            left -= pair.0;
            left < 0.0
        };
        seed = nearest.iter().position(reaches).unwrap_or(0);
    }
    Array2::from_shape_fn((size, rows.nrows()), |(cluster, row)| {
        f64::from(nearest[row].1 == cluster)
    })
}

/// The log-likelihood and the mixture reached from `shares`, `[cluster, row]`.
fn converge(rows: &Array2<f64>, mut shares: Array2<f64>) -> (f64, Mixture) {
    let floor = Array2::from_diag(&(rows.var_axis(Axis(0), 0.0) * FLOOR));
    let (mut likelihood, mut components) = (f64::MIN, Vec::new());
    for _ in 0..MOST_ROUNDS {
        let held = shares.outer_iter().filter(|shares| shares.sum() >= 0.5);
        let logs: Vec<Array1<f64>>;
        (components, logs) = held.map(|shares| component(rows, shares, &floor)).unzip();
        shares =
            Array2::from_shape_fn((logs.len(), rows.nrows()), |(cluster, row)| logs[cluster][row]);
        let most = shares.fold_axis(Axis(0), f64::MIN, |most, log| most.max(*log));
        shares = (shares - &most).exp();
        let sums = shares.sum_axis(Axis(0));
        shares /= &sums;
        let last = std::mem::replace(&mut likelihood, (most + sums.ln()).sum());
        if likelihood - last < LEAST_GAIN * rows.nrows() as f64 {
            break;
        }
    }
    let total: f32 = components.iter().map(|part| part.weight).sum();
    components.iter_mut().for_each(|part| part.weight /= total);
    (likelihood, Mixture(components))
}

/// The Gaussian of rows weighted by `shares`, and its weighted log-density at each row.
fn component(
    rows: &Array2<f64>,
    shares: ArrayView1<'_, f64>,
    floor: &Array2<f64>,
) -> (Component, Array1<f64>) {
    let mass = shares.sum();
    let mean = shares.dot(rows) / mass;
    let centred = rows - &mean;
    let [lower, inverse] = cholesky(&((&centred.t() * &shares).dot(&centred) / mass + floor));
    let factor =
        lower.outer_iter().enumerate().map(|(index, line)| narrow(line)[..=index].to_vec());
    let component = Component {
        weight: (mass / rows.nrows() as f64) as f32,
        mean: narrow(mean.view()),
        factor: factor.collect(),
    };
    let logs = component.log_peak() - centred.dot(&inverse.t()).powi(2).sum_axis(Axis(1)) / 2.0;
    (component, logs)
}
