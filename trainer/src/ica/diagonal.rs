//! Finds the axes on which several covariances are all as nearly diagonal as can be.

use ndarray::{Array1, Array2, ArrayViewMut2};

use crate::data::{Gaussian, cholesky};

const MOST_SWEEPS: usize = 100;
const LEAST_ANGLE: f64 = 1e-7;

/// The matrix that unmixes these clusters. It goes by their covariances alone: their means are
/// correlated by chance, which misleads ICA of the pooled rows.
pub(super) fn common_axes(gaussians: &[Gaussian]) -> Array2<f64> {
    let pooled =
        gaussians.iter().map(|part| &part.covariance * part.weight).reduce(|sum, part| sum + part);
    let [_, whitener] = cholesky(&pooled.expect("there is a cluster"));
    let shape = |part: &Gaussian| {
        let whitened = whitener.dot(&part.covariance).dot(&whitener.t());
        &whitened * (part.weight.sqrt() / whitened.diag().sum())
    };
    diagonalise(&mut Vec::from_iter(gaussians.iter().map(shape))).dot(&whitener)
}

/// The eigenvalues of a symmetric matrix.
pub(super) fn eigenvalues(matrix: Array2<f64>) -> Array1<f64> {
    let mut matrices = [matrix];
    diagonalise(&mut matrices);
    matrices[0].diag().to_owned()
}

/// Jacobi rotations, each at the angle that is best for all the matrices. Returns their product.
fn diagonalise(matrices: &mut [Array2<f64>]) -> Array2<f64> {
    let side = matrices[0].nrows();
    let mut rotation = Array2::eye(side);
    for _ in 0..MOST_SWEEPS {
        let mut largest: f64 = 0.0;
        for (p, q) in (0..side).flat_map(|q| (0..q).map(move |p| (p, q))) {
            let terms = matrices
                .iter()
                .map(|matrix| (matrix[[p, p]] - matrix[[q, q]], 2.0 * matrix[[p, q]]));
            let (on, off) =
                terms.fold((0.0, 0.0), |(on, off), (a, b)| (on + a * a - b * b, off + 2.0 * a * b));
            let angle = f64::atan2(off, on) / 4.0;
            largest = largest.max(angle.abs());
            turn_rows(rotation.view_mut(), [p, q], angle);
            for matrix in matrices.iter_mut() {
                turn_rows(matrix.view_mut(), [p, q], angle);
                turn_rows(matrix.view_mut().reversed_axes(), [p, q], angle);
            }
        }
        if largest < LEAST_ANGLE {
            break;
        }
    }
    rotation
}

fn turn_rows(mut matrix: ArrayViewMut2<'_, f64>, [p, q]: [usize; 2], angle: f64) {
    let (sine, cosine) = angle.sin_cos();
    for mut column in matrix.columns_mut() {
        (column[p], column[q]) =
            (cosine * column[p] + sine * column[q], cosine * column[q] - sine * column[p]);
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{arr1, arr2};

    use super::*;

    #[test]
    fn a_linear_mixture_is_undone_up_to_order_and_scale() {
        let mixing = arr2(&[[1.0, 0.8, -0.3], [0.2, 1.5, 0.9], [-0.7, 0.4, 0.6]]);
        let gaussians =
            [[1.0, 2.0, 0.3], [0.2, 1.0, 1.0], [3.0, 0.5, 2.0]].map(|variances| Gaussian {
                weight: 1.0 / 3.0,
                mean: arr1(&variances),
                covariance: mixing.dot(&Array2::from_diag(&arr1(&variances))).dot(&mixing.t()),
            });
        for line in common_axes(&gaussians).dot(&mixing).outer_iter() {
            assert_eq!(line.iter().filter(|value| value.abs() > 1e-6).count(), 1, "{line}");
        }
    }
}
