//! Fits Gaussian mixtures to points by expectation–maximisation.

use deepframe_runtime::sample::Mixture;
use deepframe_runtime::sample::noise::Stream;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use rayon::prelude::*;

use super::gaussian::{Gaussian, mixture_of};

/// Every cluster also holds this much of one point, spread over all of them. So none is ever empty.
pub(crate) const PRIOR_ROWS: f32 = 0.01;
const SIZES: [usize; 11] = [1, 2, 3, 4, 6, 8, 10, 13, 16, 24, 32];
const RESTARTS: u64 = 2;
/// A share this many nats below a point's largest is zero, which spares its exponential.
const NEGLIGIBLE: f32 = -20.0;

/// When expectation–maximisation stops.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub rounds: usize,
    /// A round that gains fewer nats a point than this is the last.
    pub least_gain: f64,
}

/// Points to cluster.
pub(crate) struct Points<'a> {
    /// `[D, N]`.
    values: Array2<f32>,
    /// The known clusters of the first points.
    labels: &'a [Option<usize>],
    /// Added to each cluster's covariance, so that repeated values make no spike.
    floor: Array2<f64>,
}

impl<'a> Points<'a> {
    /// `floor` is a share of each column's variance.
    pub fn new(values: ArrayView2<'_, f32>, labels: &'a [Option<usize>], floor: f64) -> Self {
        let floor = Array2::from_diag(&(values.var_axis(Axis(1), 0.0).mapv(f64::from) * floor));
        Self { values: values.as_standard_layout().into_owned(), labels, floor }
    }

    /// The most clusters that these points have as many rows as numbers for.
    pub fn most_clusters(&self) -> usize {
        (self.values.ncols() / self.numbers_each()).max(1)
    }

    /// The mean log-likelihood, and each point's share in each cluster, `[cluster, point]`.
    pub fn shares(&self, gaussians: &[Gaussian]) -> (f64, Array2<f32>) {
        let mut shares = Array2::zeros((gaussians.len(), self.values.ncols()));
        for (cluster, (mut logs, gaussian)) in shares.outer_iter_mut().zip(gaussians).enumerate() {
            logs.assign(&gaussian.log_shares(self.values.view()));
            for (log, label) in logs.iter_mut().zip(self.labels) {
                if label.is_some_and(|label| label != cluster) {
                    *log = f32::MIN;
                }
            }
        }
        let most = shares.fold_axis(Axis(0), f32::MIN, |most, log| most.max(*log));
        shares.zip_mut_with(&most, |log, most| {
            *log = if *log - most > NEGLIGIBLE { (*log - most).exp() } else { 0.0 }
        });
        let sums = shares.sum_axis(Axis(0));
        shares /= &sums;
        ((most + sums.ln()).mapv(f64::from).sum() / self.values.ncols() as f64, shares)
    }

    /// The mean log-likelihood and the clusters reached from `gaussians`.
    pub fn converge(
        &self,
        mut gaussians: Vec<Gaussian>,
        patience: Patience,
    ) -> (f64, Vec<Gaussian>) {
        let (mut likelihood, mut shares) = self.shares(&gaussians);
        for _ in 0..patience.rounds {
            let last = likelihood;
            gaussians = self.gaussians(shares);
            (likelihood, shares) = self.shares(&gaussians);
            if likelihood - last < patience.least_gain {
                break;
            }
        }
        (likelihood, gaussians)
    }

    /// The cells of `size` seeds. A labelled cluster's is its mean, and k-means++ spreads the rest.
    pub fn seeded(&self, size: usize, stream: Stream) -> Vec<Gaussian> {
        let mut nearest = vec![(f32::MAX, 0); self.values.ncols()];
        for cluster in 0..size {
            let own = (0..self.labels.len()).filter(|&point| self.labels[point] == Some(cluster));
            let mut members: Vec<usize> = own.collect();
            if members.is_empty() {
                let total: f64 = nearest.iter().map(|pair| f64::from(pair.0)).sum();
                let mut left = f64::from(stream.uniform(cluster as u64)) * total;
                let reaches = |pair: &(f32, usize)| {
                    left -= f64::from(pair.0);
                    left < 0.0
                };
                members.push(nearest.iter().position(reaches).unwrap_or(0));
            }
            let seed =
                self.values.select(Axis(1), &members).sum_axis(Axis(1)) / members.len() as f32;
            let distances = (&self.values - &seed.insert_axis(Axis(1))).powi(2).sum_axis(Axis(0));
            for (nearest, distance) in nearest.iter_mut().zip(distances) {
                if distance < nearest.0 {
                    *nearest = (distance, cluster);
                }
            }
        }
        let cell =
            |point: usize| self.labels.get(point).copied().flatten().unwrap_or(nearest[point].1);
        self.gaussians(Array2::from_shape_fn((size, nearest.len()), |(cluster, point)| {
            f32::from(cell(point) == cluster)
        }))
    }

    /// One Gaussian for all the points.
    pub fn whole(&self) -> Gaussian {
        self.gaussian(Array1::ones(self.values.ncols()).view())
    }

    fn gaussians(&self, shares: Array2<f32>) -> Vec<Gaussian> {
        let shares = shares + PRIOR_ROWS / self.values.ncols() as f32;
        shares.outer_iter().map(|shares| self.gaussian(shares)).collect()
    }

    fn gaussian(&self, shares: ArrayView1<'_, f32>) -> Gaussian {
        let mut gaussian = Gaussian::of(self.values.view(), shares);
        gaussian.covariance += &self.floor;
        gaussian
    }

    fn numbers_each(&self) -> usize {
        (self.values.nrows() + 1) * (self.values.nrows() + 2) / 2
    }
}

/// The mixture of at most `most` components that describes `rows` most briefly, by BIC.
pub(super) fn by_bic(rows: ArrayView2<'_, f32>, most: usize) -> Mixture {
    let (points, count) = (Points::new(rows.t(), &[], 1e-3), rows.nrows() as f64);
    let patience = Patience { rounds: 60, least_gain: 1e-3 };
    let (mut best, mut misses) = ((f64::MIN, Vec::new()), 0);
    for size in SIZES.into_iter().filter(|&size| size <= most.min(points.most_clusters())) {
        let tries = (0..RESTARTS)
            .into_par_iter()
            .map(|restart| points.converge(points.seeded(size, Stream::new(restart)), patience));
        let (likelihood, gaussians) =
            tries.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a try");
        let merit = likelihood * count - (size * points.numbers_each()) as f64 * count.ln() / 2.0;
        if merit > best.0 {
            (best, misses) = ((merit, gaussians), 0);
        } else if misses == 2 {
            break;
        } else {
            misses += 1;
        }
    }
    mixture_of(&best.1)
}
