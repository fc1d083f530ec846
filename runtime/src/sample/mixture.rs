//! A Gaussian mixture over rows. It proposes jumps between separated modes, and draws ICA's sources.

use std::f64::consts::TAU;

use ndarray::{Array2, ArrayD, aview1};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::noise::Noise;

const ROWS_PER_TASK: usize = 256;

/// One Gaussian of a [`Mixture`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    /// Its probability.
    pub weight: f32,
    /// Its mean.
    pub mean: Vec<f32>,
    /// The lower triangle of L, by rows, where the covariance is L·Lᵀ.
    pub factor: Vec<Vec<f32>>,
}

impl Component {
    /// The logarithm of its weight times its density at its mean.
    pub fn log_peak(&self) -> f64 {
        let widths = self.widths().map(|width| (f64::from(width) * TAU.sqrt()).ln());
        f64::from(self.weight).ln() - widths.sum::<f64>()
    }

    /// The deviation of each column, given those before it.
    pub fn widths(&self) -> impl Iterator<Item = f32> {
        self.factor.iter().enumerate().map(|(index, line)| line[index])
    }

    /// Turns a row into the standard normals that would have drawn it.
    pub fn whiten(&self, row: &mut [f32]) {
        for (i, line) in self.factor.iter().enumerate() {
            row[i] = (row[i] - self.mean[i] - aview1(&line[..i]).dot(&aview1(&row[..i]))) / line[i];
        }
    }

    /// The inverse of [`whiten`](Self::whiten).
    pub fn colour(&self, row: &mut [f32]) {
        for (i, line) in self.factor.iter().enumerate().rev() {
            row[i] = self.mean[i] + aview1(line).dot(&aview1(&row[..=i]));
        }
    }

    /// The logarithm of its weight times its density at `row`.
    pub fn log_share(&self, row: &[f32]) -> f64 {
        let mut normals = row.to_vec();
        self.whiten(&mut normals);
        self.log_peak() - normals.iter().map(|&z| f64::from(z).powi(2)).sum::<f64>() / 2.0
    }
}

/// Gaussians in model units, whose weights sum to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mixture(pub Vec<Component>);

impl Mixture {
    /// One row for each of `count` chains, from the numbers that `noise` keeps for `step`.
    pub fn draw(&self, noise: Noise, step: u32, count: usize) -> ArrayD<f32> {
        let mut rows = Array2::zeros((count, self.columns()));
        let values = rows.as_slice_mut().expect("allocated in standard layout");
        let tasks = values.par_chunks_mut(self.columns()).with_min_len(ROWS_PER_TASK);
        tasks.enumerate().for_each(|(chain, row)| {
            let stream = noise.jump(chain, step);
            let mut left = stream.uniform(0);
            let picked = self.0.iter().find(|component| {
                left -= component.weight;
                left < 0.0
            });
            stream.split(1).add_normals(1.0, row);
            picked.unwrap_or(&self.0[0]).colour(row);
        });
        rows.into_dyn()
    }

    /// The log-density of each row.
    pub fn log_density(&self, rows: &ArrayD<f32>) -> Vec<f64> {
        let rows = rows.as_standard_layout();
        let values = rows.as_slice().expect("just put in standard layout");
        let log_sum = |row: &[f32]| {
            let shares: Vec<f64> = self.0.iter().map(|part| part.log_share(row)).collect();
            let most = shares.iter().copied().fold(f64::MIN, f64::max);
            most + shares.iter().map(|share| (share - most).exp()).sum::<f64>().ln()
        };
        values.par_chunks(self.columns()).with_min_len(ROWS_PER_TASK).map(log_sum).collect()
    }

    /// The length of a row.
    pub fn columns(&self) -> usize {
        self.0[0].mean.len()
    }

    pub(crate) fn check(&self, columns: usize) -> Result<(), String> {
        let is_sound = |part: &Component| {
            part.mean.len() == columns
                && part.factor.iter().map(Vec::len).eq(1..=columns)
                && part.factor.iter().flatten().chain(&part.mean).all(|value| value.is_finite())
                && part.log_peak().is_finite()
        };
        let total: f32 = self.0.iter().map(|part| part.weight).sum();
        if self.0.iter().all(is_sound) && (total - 1.0).abs() < 1e-3 {
            Ok(())
        } else {
            Err(format!("its mixture is not one of Gaussians over {columns} columns"))
        }
    }
}
