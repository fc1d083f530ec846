//! Reference means for a level's training chains, made by the trained coarser levels.

use deepframe_runtime::sample::pyramid::double;
use ndarray::ArrayD;

use crate::Result;
use crate::data::periodic_cut;

const LEAST_SIDE: usize = 16;

/// Periodic means of `shape`, `[N, C, side, side]`, for the level above `coarser` ones.
/// `sample(level, mean)` runs a coarser level's chains.
///
/// Halving the side for each level would leave the coarsest with a canvas smaller than the
/// network sees. Its samples would be unlike the runtime's, and the finer levels would learn to
/// correct a fault that is not there later. So no canvas is smaller than `LEAST_SIDE`.
pub(super) fn reference_means(
    shape: [usize; 4],
    coarser: usize,
    mut sample: impl FnMut(usize, ArrayD<f32>) -> Result<ArrayD<f32>>,
) -> Result<ArrayD<f32>> {
    let [count, channels, full, _] = shape;
    let side = |level: usize| (full >> (coarser - level)).max(LEAST_SIDE);
    let mut mean = ArrayD::zeros(vec![count, channels, side(0), side(0)]);
    for level in 0..coarser {
        mean = double(&sample(level, mean)?)?;
        if side(level + 1) < 2 * side(level) {
            mean = periodic_cut(&mean, side(level + 1));
        }
    }
    Ok(mean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_level_runs_on_a_tiny_canvas() {
        let mut sides = Vec::new();
        let means = reference_means([2, 3, 64, 64], 5, |_, mean| {
            sides.push(mean.shape()[3]);
            Ok(mean)
        });
        assert_eq!(
            (sides, means.unwrap().shape()),
            (vec![16, 16, 16, 16, 32], &[2, 3, 64, 64][..])
        );
    }
}
