//! Model units in which the channels have zero mean and are nearly white.

use deepframe_runtime::model::Units;
use ndarray::{Array1, Array2, ArrayView3, s};

/// This share of the largest variance is added to each, so that faint colour noise stays faint.
const FLOOR: f64 = 0.05;

/// The mean and covariance of an image's channels.
#[derive(Debug)]
pub(super) struct Moments {
    mean: Array1<f64>,
    covariance: Array2<f64>,
}

impl Moments {
    pub fn of(pixels: ArrayView3<'_, f32>) -> Self {
        let (height, width, channels) = pixels.dim();
        let count = (height * width) as f64;
        let plane =
            |channel: usize| pixels.slice(s![.., .., channel]).into_iter().map(|&v| f64::from(v));
        let mean = Array1::from_shape_fn(channels, |i| plane(i).sum::<f64>() / count);
        let covariance = Array2::from_shape_fn((channels, channels), |(i, j)| {
            plane(i).zip(plane(j)).map(|(a, b)| (a - mean[i]) * (b - mean[j])).sum::<f64>() / count
        });
        Self { mean, covariance }
    }

    /// The largest eigenvalue. Squaring the matrix again and again leaves only its direction.
    pub fn largest_variance(&self) -> f64 {
        let normalised = |matrix: Array2<f64>| &matrix / matrix.diag().sum().max(f64::MIN_POSITIVE);
        let projection =
            (0..12).fold(normalised(self.covariance.clone()), |p, _| normalised(p.dot(&p)));
        projection.dot(&self.covariance).diag().sum()
    }

    /// Whitens by the Cholesky factor L of the floored covariance: data = L · model + mean.
    pub fn units(&self) -> Units {
        let channels = self.mean.len();
        let floored =
            &self.covariance + Array2::<f64>::eye(channels) * FLOOR * self.largest_variance();
        let mut lower = Array2::<f64>::zeros((channels, channels));
        let mut inverse = Array2::<f64>::eye(channels);
        for i in 0..channels {
            for j in 0..=i {
                let rest = floored[[i, j]] - lower.row(i).dot(&lower.row(j));
                lower[[i, j]] = if i == j { rest.sqrt() } else { rest / lower[[j, j]] };
            }
            let solved = lower.slice(s![i, ..i]).dot(&inverse.slice(s![..i, ..]));
            let row = (&inverse.row(i) - solved) / lower[[i, i]];
            inverse.row_mut(i).assign(&row);
        }
        let narrow =
            |row: ndarray::ArrayView1<'_, f64>| row.iter().map(|&value| value as f32).collect();
        Units {
            offset: narrow(self.mean.view()),
            to_model: inverse.rows().into_iter().map(narrow).collect(),
            to_data: lower.rows().into_iter().map(narrow).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use deepframe_runtime::sample::noise::Stream;
    use ndarray::{Array3, Axis};

    use super::*;

    #[test]
    fn units_whiten_the_main_direction_and_are_undone_exactly() {
        // All the variance lies along (1, 2, -2), whose length is 3.
        let amount = |y: usize, x: usize| 0.2 * Stream::new(5).uniform((y * 40 + x) as u64);
        let pixels = Array3::from_shape_fn((30, 40, 3), |(y, x, c)| {
            0.5 + amount(y, x) * [1.0, 2.0, -2.0][c]
        });
        let moments = Moments::of(pixels.view());
        assert!((moments.largest_variance() / moments.covariance[[0, 0]] - 9.0).abs() < 1e-4);
        let (units, batch) = (moments.units(), pixels.insert_axis(Axis(0)).into_dyn());
        let states = units.encode(batch.view()).unwrap();
        assert!((states.powi(2).sum() / 1200.0 - 1.0 / 1.05).abs() < 1e-3);
        let error = units.decode::<f32>(states.view()).unwrap() - batch;
        assert!(error.iter().all(|value| value.abs() < 1e-6));
    }
}
