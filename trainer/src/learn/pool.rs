//! Reference means for a level's training chains, made by the trained coarser levels.

use std::f32::consts::FRAC_PI_2;

use deepframe_runtime::sample::pyramid::double;
use ndarray::{ArrayD, Axis, Slice};

use crate::Result;

const LEAST_SIDE: usize = 16;
/// The pixels over which a cut is blended. The next level's chain mends what is left of it.
const FADE: usize = 4;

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
            mean = [2, 3]
                .into_iter()
                .fold(mean, |mean, axis| periodic_cut(&mean, Axis(axis), side(level + 1)));
        }
    }
    Ok(mean)
}

/// The first `side` positions, made to wrap by fading in from what follows them. The weights are
/// a sine and a cosine, which keeps the variance.
fn periodic_cut(states: &ArrayD<f32>, axis: Axis, side: usize) -> ArrayD<f32> {
    let mut cut = states.slice_axis(axis, Slice::from(..side)).to_owned();
    for index in 0..FADE {
        let (own, following) = (FRAC_PI_2 * (index as f32 + 0.5) / FADE as f32).sin_cos();
        let mut line = cut.index_axis_mut(axis, index);
        line.zip_mut_with(&states.index_axis(axis, side + index), |a, b| {
            *a = own * *a + following * b
        });
    }
    cut
}

#[cfg(test)]
mod tests {
    use deepframe_runtime::sample::noise::Noise;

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

    #[test]
    fn a_cut_keeps_the_variance_and_wraps_smoothly() {
        let mut coarse = ArrayD::zeros(vec![4000, 1, 1, 16]);
        Noise { seed: 0, first_chain: 0, level: 0 }.add(0, 1.0, &mut coarse);
        let cut = periodic_cut(&double(&coarse).unwrap(), Axis(3), 16);
        let power = |values: ArrayD<f32>| values.powi(2).mean().unwrap();
        let column = |x: usize| cut.index_axis(Axis(3), x).to_owned();
        assert!((0..FADE).all(|x| (power(column(x)) / power(column(8)) - 1.0).abs() < 0.1));
        assert!(power(column(0) - column(15)) < 1.2 * power(column(8) - column(7)));
    }
}
