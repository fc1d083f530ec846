//! Makes a piece of an image wrap around.

use std::f32::consts::FRAC_PI_2;

use ndarray::{ArrayD, Axis, Slice};

/// The pixels over which a cut is blended. A chain mends what is left of it.
pub(super) const FADE: usize = 4;

/// The first `side` rows and columns of `[N, C, H, W]`, made to wrap by fading in from what
/// follows them. The weights are a sine and a cosine, which keeps the variance.
pub(super) fn periodic_cut(states: &ArrayD<f32>, side: usize) -> ArrayD<f32> {
    cut_axis(&cut_axis(states, Axis(2), side), Axis(3), side)
}

fn cut_axis(states: &ArrayD<f32>, axis: Axis, side: usize) -> ArrayD<f32> {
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
    use deepframe_runtime::sample::pyramid::double;

    use super::*;

    #[test]
    fn a_cut_keeps_the_variance_and_wraps_smoothly() {
        let mut coarse = ArrayD::zeros(vec![4000, 1, 1, 16]);
        Noise { seed: 0, first_chain: 0, level: 0 }.add(0, 1.0, &mut coarse);
        let cut = cut_axis(&double(&coarse).unwrap(), Axis(3), 16);
        let power = |values: ArrayD<f32>| values.powi(2).mean().unwrap();
        let column = |x: usize| cut.index_axis(Axis(3), x).to_owned();
        assert!((0..FADE).all(|x| (power(column(x)) / power(column(8)) - 1.0).abs() < 0.1));
        assert!(power(column(0) - column(15)) < 1.2 * power(column(8) - column(7)));
    }
}
