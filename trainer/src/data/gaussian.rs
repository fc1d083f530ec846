//! One weighted Gaussian, and the affine maps that it passes through.

use std::f64::consts::TAU;

use deepframe_runtime::sample::{Component, Mixture};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::whitening::{cholesky, narrow};

/// x ↦ matrix·x + offset, with an invertible matrix.
#[derive(Clone, Debug)]
pub(crate) struct Affine {
    pub matrix: Array2<f64>,
    pub offset: Array1<f64>,
}

impl Affine {
    pub fn linear(matrix: Array2<f64>) -> Self {
        Self { offset: Array1::zeros(matrix.nrows()), matrix }
    }

    /// This map, and then `next`.
    pub fn then(&self, next: &Self) -> Self {
        Self {
            matrix: next.matrix.dot(&self.matrix),
            offset: next.matrix.dot(&self.offset) + &next.offset,
        }
    }

    /// By M⁻¹ = (MᵀM)⁻¹Mᵀ, which `f64` bears for any matrix that `f32` can use.
    pub fn inverse(&self) -> Self {
        let [_, root] = cholesky(&self.matrix.t().dot(&self.matrix));
        let matrix = root.t().dot(&root).dot(&self.matrix.t());
        Self { offset: -matrix.dot(&self.offset), matrix }
    }

    /// Terms that sum to ln|det|.
    pub fn log_scales(&self) -> Array1<f64> {
        cholesky(&self.matrix.t().dot(&self.matrix))[0].diag().ln()
    }

    /// Maps `points`, `[D, N]`.
    pub fn of(&self, points: ArrayView2<'_, f32>) -> Array2<f32> {
        let mut mapped = self.matrix.mapv(|value| value as f32).dot(&points);
        for (mut lane, &offset) in mapped.outer_iter_mut().zip(&self.offset) {
            lane += offset as f32;
        }
        mapped
    }
}

/// One cluster of a mixture.
#[derive(Clone, Debug)]
pub(crate) struct Gaussian {
    pub weight: f64,
    pub mean: Array1<f64>,
    pub covariance: Array2<f64>,
}

impl Gaussian {
    /// The moments of `points`, `[D, N]`, each of which has a share in it.
    pub fn of(points: ArrayView2<'_, f32>, shares: ArrayView1<'_, f32>) -> Self {
        let mass = shares.sum();
        let mean = points.dot(&shares) / mass;
        let centred = &points - &mean.view().insert_axis(Axis(1));
        let covariance = (&centred * &shares).dot(&centred.t()).mapv(f64::from) / f64::from(mass);
        Self {
            weight: f64::from(mass) / shares.len() as f64,
            mean: mean.mapv(f64::from),
            covariance,
        }
    }

    /// The one that `whitening` makes standard.
    pub fn whitened_by(whitening: &Affine, weight: f64) -> Self {
        let Affine { matrix, offset } = whitening.inverse();
        Self { weight, mean: offset, covariance: matrix.dot(&matrix.t()) }
    }

    pub fn whitening(&self) -> Affine {
        let [_, matrix] = cholesky(&self.covariance);
        Affine { offset: -matrix.dot(&self.mean), matrix }
    }

    pub fn mapped(&self, map: &Affine) -> Self {
        Self {
            weight: self.weight,
            mean: map.matrix.dot(&self.mean) + &map.offset,
            covariance: map.matrix.dot(&self.covariance).dot(&map.matrix.t()),
        }
    }

    /// The Gaussian with the weight and moments of both together.
    pub fn merged(&self, other: &Self) -> Self {
        let (weight, gap) = (self.weight + other.weight, &other.mean - &self.mean);
        let (share, column) = (other.weight / weight, gap.view().insert_axis(Axis(1)));
        let within = &self.covariance * (1.0 - share) + &other.covariance * share;
        let covariance = within + column.dot(&column.t()) * share * (1.0 - share);
        Self { weight, mean: &self.mean + gap * share, covariance }
    }

    /// ln √det of the covariance.
    pub fn log_volume(&self) -> f64 {
        cholesky(&self.covariance)[0].diag().ln().sum()
    }

    /// The logarithm of its weight times its density at each of `points`, `[D, N]`.
    pub fn log_shares(&self, points: ArrayView2<'_, f32>) -> Array1<f32> {
        let peak = self.weight.ln() - self.log_volume() - self.mean.len() as f64 * TAU.ln() / 2.0;
        let mut logs = Array1::from_elem(points.ncols(), peak as f32);
        for normals in self.whitening().of(points).outer_iter() {
            logs.zip_mut_with(&normals, |log, normal| *log -= normal * normal / 2.0);
        }
        logs
    }
}

/// The runtime's form of `gaussians`.
pub(crate) fn mixture_of(gaussians: &[Gaussian]) -> Mixture {
    let total: f64 = gaussians.iter().map(|gaussian| gaussian.weight).sum();
    let component = |gaussian: &Gaussian| {
        let [lower, _] = cholesky(&gaussian.covariance);
        let lines =
            lower.outer_iter().enumerate().map(|(index, line)| narrow(line)[..=index].to_vec());
        Component {
            weight: ((gaussian.weight / total) as f32).max(f32::MIN_POSITIVE),
            mean: narrow(gaussian.mean.view()),
            factor: lines.collect(),
        }
    };
    Mixture(gaussians.iter().map(component).collect())
}
