//! Model units in which the channels have zero mean and are nearly white.

use deepframe_runtime::model::{Map, Units};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::Scaling;

/// This share of the largest variance is added to each, so that faint colour noise stays faint.
const COLOUR_FLOOR: f64 = 0.05;
/// The variance of a map that is one value throughout, as metalness often is. It rounds back to that.
const CONSTANT_FLOOR: f64 = 1e-12;
/// A column that others determine keeps this share of its variance.
const COLUMN_FLOOR: f64 = 1e-4;
/// Below this share of its variance, what is left of a column is rounding.
const LEAST_OWN_SHARE: f64 = 1e-6;
const ROWS_AT_ONCE: usize = 4096;

/// The mean and covariance of an image's channels, or of a table's columns.
#[derive(Debug)]
pub(crate) struct Moments {
    mean: Array1<f64>,
    covariance: Array2<f64>,
}

impl Moments {
    pub fn of(rows: ArrayView2<'_, f32>) -> Self {
        Self::of_parts(&[rows])
    }

    /// Of all the rows of `parts` together.
    pub fn of_parts(parts: &[ArrayView2<'_, f32>]) -> Self {
        let (count, columns) =
            (parts.iter().map(|rows| rows.nrows() as f64).sum::<f64>(), parts[0].ncols());
        let blocks = || {
            let blocks = parts.iter().flat_map(|rows| rows.axis_chunks_iter(Axis(0), ROWS_AT_ONCE));
            blocks.map(|block| block.mapv(f64::from))
        };
        let mean = blocks()
            .fold(Array1::zeros(columns), |sum, block| sum + block.sum_axis(Axis(0)))
            / count;
        let products = blocks().map(|block| block - &mean).map(|block| block.t().dot(&block));
        let covariance =
            products.fold(Array2::zeros((columns, columns)), |sum, part| sum + part) / count;
        Self { mean, covariance }
    }

    pub fn mean(&self) -> Vec<f32> {
        narrow(self.mean.view())
    }

    /// The largest eigenvalue. Squaring the matrix again and again leaves only its direction.
    pub fn largest_variance(&self) -> f64 {
        let normalised = |matrix: Array2<f64>| &matrix / matrix.diag().sum().max(f64::MIN_POSITIVE);
        let projection =
            (0..12).fold(normalised(self.covariance.clone()), |p, _| normalised(p.dot(&p)));
        projection.dot(&self.covariance).diag().sum()
    }

    /// The first column that those before it determine, and the one that does so alone, if any.
    pub fn first_dependent_column(&self) -> Option<(usize, Option<usize>)> {
        let ([lower, _], variances) = (cholesky(&self.covariance), self.covariance.diag());
        // Rounding can take what is left below zero, whose root is NaN.
        let is_own = |left: f64, column: usize| left > LEAST_OWN_SHARE * variances[column];
        let column = (0..variances.len()).find(|&i| !is_own(lower[[i, i]].powi(2), i))?;
        let left_by = |other: usize| {
            variances[column] - self.covariance[[column, other]].powi(2) / variances[other]
        };
        Some((column, (0..column).find(|&other| !is_own(left_by(other), column))))
    }

    /// Each map's colours share one scale, and its alpha has another.
    pub fn map_units(&self, scaling: Scaling, maps: &[Map]) -> Units {
        let mut floors = Vec::new();
        for count in maps.iter().flat_map(|map| [map.colours(), usize::from(map.has_alpha())]) {
            let own = floors.len()..floors.len() + count;
            let covariance = self.covariance.slice(s![own.clone(), own.clone()]).to_owned();
            let variance =
                Self { mean: self.mean.slice(s![own]).to_owned(), covariance }.largest_variance();
            floors.extend(vec![(COLOUR_FLOOR * variance).max(CONSTANT_FLOOR); count]);
        }
        self.units(scaling, Array2::from_diag(&Array1::from(floors)))
    }

    /// Each column has a scale of its own.
    pub fn column_units(&self, scaling: Scaling) -> Units {
        self.units(scaling, Array2::from_diag(&self.covariance.diag()) * COLUMN_FLOOR)
    }

    /// data = L · model + mean, where L is the Cholesky factor of the floored covariance.
    fn units(&self, scaling: Scaling, floor: Array2<f64>) -> Units {
        let [lower, inverse] = match scaling {
            Scaling::Whitened => cholesky(&(&self.covariance + floor)),
            Scaling::Standardised => {
                cholesky(&(Array2::from_diag(&self.covariance.diag()) + floor))
            }
            Scaling::Raw => return Units::identity(self.mean.len()),
        };
        Units {
            offset: narrow(self.mean.view()),
            to_model: inverse.outer_iter().map(narrow).collect(),
            to_data: lower.outer_iter().map(narrow).collect(),
        }
    }
}

/// The lower triangular L with L·Lᵀ = `matrix`, and its inverse.
pub(crate) fn cholesky(matrix: &Array2<f64>) -> [Array2<f64>; 2] {
    let (mut lower, mut inverse) =
        (Array2::<f64>::zeros(matrix.dim()), Array2::eye(matrix.nrows()));
    for i in 0..matrix.nrows() {
        for j in 0..=i {
            let rest = matrix[[i, j]] - lower.row(i).dot(&lower.row(j));
            lower[[i, j]] = if i == j { rest.sqrt() } else { rest / lower[[j, j]] };
        }
        let solved = lower.slice(s![i, ..i]).dot(&inverse.slice(s![..i, ..]));
        let row = (&inverse.row(i) - solved) / lower[[i, i]];
        inverse.row_mut(i).assign(&row);
    }
    [lower, inverse]
}

pub(super) fn narrow(values: ArrayView1<'_, f64>) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}

#[cfg(test)]
mod tests {
    use deepframe_runtime::sample::noise::Stream;
    use ndarray::Array3;

    use super::*;

    #[test]
    fn units_whiten_the_main_direction_and_are_undone_exactly() {
        // All the variance lies along (1, 2, -2), whose length is 3.
        let amount = |y: usize, x: usize| 0.2 * Stream::new(5).uniform((y * 40 + x) as u64);
        let pixels = Array3::from_shape_fn((30, 40, 3), |(y, x, c)| {
            0.5 + amount(y, x) * [1.0, 2.0, -2.0][c]
        });
        let moments = Moments::of(pixels.to_shape((1200, 3)).unwrap().view());
        assert!((moments.largest_variance() / moments.covariance[[0, 0]] - 9.0).abs() < 1e-4);
        let (units, batch) = (
            moments.map_units(
                Scaling::Whitened,
                &[Map { name: "image".into(), channels: 3, bits: 8 }],
            ),
            pixels.insert_axis(Axis(0)).into_dyn(),
        );
        let states = units.encode(batch.view()).unwrap();
        assert!((states.powi(2).sum() / 1200.0 - 1.0 / 1.05).abs() < 1e-3);
        let error = units.decode::<f32>(states.view()).unwrap() - batch;
        assert!(error.iter().all(|value| value.abs() < 1e-6));
    }
}
