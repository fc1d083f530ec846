//! Takes out of a photo what is not texture: uneven lighting, and the seam where it wraps.

use ndarray::{Array1, Array3, ArrayView3, Axis, Slice, Zip};

/// Lighting below this share of the variance is left alone, so that a tile stays a tile.
const LEAST_LIGHTING: f32 = 0.02;
const MOST_GAIN: f32 = 4.0;
/// The step across a seam, over the usual step between lines.
const SEAM: f32 = 1.3;
/// A shorter side has nothing to spare.
const LEAST_CUT_SIDE: usize = 48;
/// A longer cut is worth a match that is worse by this share.
const SLACK: f32 = 0.15;

/// Divides each colour by the quadratic surface that fits it best, which covers a slope and a
/// vignette, and brings it to its entry in `means`. Further channels are left alone.
pub(super) fn even_lighting(photo: &mut Array3<f32>, means: &[f32]) {
    // On an even grid these are orthonormal, so each coefficient is a projection.
    let [down, across] = [0, 1].map(|axis| {
        let slope = Array1::<f32>::linspace(-1.0, 1.0, photo.len_of(Axis(axis)));
        let bend = slope.pow2() - slope.pow2().mean().unwrap_or_default();
        [slope.mapv(|_| 1.0), slope, bend]
            .map(|shape| &shape / shape.pow2().mean().unwrap_or(1.0).sqrt())
    });
    let terms = [(0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0)];
    let fits = photo.axis_iter(Axis(2)).zip(means).map(|(plane, &mean)| {
        let amounts = terms.map(|(i, j)| plane.dot(&across[j]).dot(&down[i]) / plane.len() as f32);
        let uneven = (amounts[0] - mean).powi(2)
            + amounts[1..].iter().map(|amount| amount * amount).sum::<f32>();
        let variance = plane.fold(0.0, |sum, &value| sum + f64::from(value - mean).powi(2))
            / plane.len() as f64;
        (amounts, uneven > LEAST_LIGHTING * variance as f32)
    });
    let fits: Vec<_> = fits.collect();
    if !fits.iter().any(|(_, is_uneven)| *is_uneven) {
        return;
    }
    for ((mut plane, (amounts, _)), mean) in photo.axis_iter_mut(Axis(2)).zip(fits).zip(means) {
        for ((y, x), value) in plane.indexed_iter_mut() {
            let light: f32 = terms
                .iter()
                .zip(amounts)
                .map(|(&(i, j), amount)| amount * down[i][y] * across[j][x])
                .sum();
            *value *= (mean / light.max(1e-6)).clamp(MOST_GAIN.recip(), MOST_GAIN);
        }
    }
}

/// The photo, cut and blended along each axis on which it does not wrap yet. The cut is where the
/// photo best repeats its start, which keeps a weave in step.
pub(super) fn wrapped(photo: Array3<f32>) -> Array3<f32> {
    [Axis(0), Axis(1)].into_iter().fold(photo, wrapped_along)
}

fn wrapped_along(mut photo: Array3<f32>, axis: Axis) -> Array3<f32> {
    let side = photo.len_of(axis);
    let lines =
        |start: usize, count: usize| photo.slice_axis(axis, Slice::from(start..start + count));
    let usual = mismatch(lines(0, side - 1), lines(1, side - 1));
    if side < LEAST_CUT_SIDE || mismatch(lines(0, 1), lines(side - 1, 1)) <= SEAM * SEAM * usual {
        return photo;
    }
    // Multiples of 8 halve exactly for four levels.
    let (fade, step) = ((side / 32).clamp(4, 16), if side < 256 { 1 } else { 8 });
    let lengths = (side * 3 / 4..=side - fade).rev().filter(|length| length.is_multiple_of(step));
    let cuts: Vec<(usize, f32)> =
        lengths.map(|length| (length, mismatch(lines(0, fade), lines(length, fade)))).collect();
    let least = cuts.iter().map(|cut| cut.1).fold(f32::MAX, f32::min);
    let &(length, gap) = cuts
        .iter()
        .find(|cut| cut.1 <= least + SLACK * least.max(usual))
        .expect("the least is among them");

    let means = Array1::from_iter(
        photo
            .axis_iter(Axis(2))
            .map(|plane| plane.fold(0.0, |sum, &v| sum + f64::from(v)) / plane.len() as f64),
    );
    let means = means.mapv(|mean| mean as f32);
    let flat = means.broadcast(photo.dim()).expect("one for each channel");
    let likeness = (1.0 - gap / (2.0 * mismatch(photo.view(), flat))).max(0.0);
    for index in 0..fade {
        let own = (index as f32 + 0.5) / fade as f32;
        // A blend of unlike things has less contrast, unless it is scaled back.
        let contrast = (1.0 - 2.0 * own * (1.0 - own) * (1.0 - likeness)).sqrt();
        let following = photo.index_axis(axis, length + index).to_owned();
        Zip::from(photo.index_axis_mut(axis, index))
            .and(&following)
            .and_broadcast(&means)
            .for_each(|a, b, mean| {
                *a = mean + (own * *a + (1.0 - own) * b - mean) / contrast;
            });
    }
    photo.slice_axis_inplace(axis, Slice::from(..length));
    photo
}

/// The mean squared difference.
fn mismatch(a: ArrayView3<'_, f32>, b: ArrayView3<'_, f32>) -> f32 {
    (Zip::from(a).and(b).fold(0.0, |sum, a, b| sum + f64::from(a - b).powi(2)) / a.len() as f64)
        as f32
}

#[cfg(test)]
mod tests {
    use std::f32::consts::TAU;

    use super::*;

    fn weave(height: usize, width: usize) -> Array3<f32> {
        let wave = |at: usize, period: f32| (TAU * at as f32 / period).cos();
        Array3::from_shape_fn((height, width, 1), |(y, x, _)| {
            0.5 + 0.1 * (wave(y, 11.0) + wave(x, 13.0))
        })
    }

    fn largest(difference: Array3<f32>) -> f32 {
        difference.fold(0.0, |most, value| most.max(value.abs()))
    }

    #[test]
    fn a_weave_is_cut_at_whole_threads_and_a_tile_is_left_alone() {
        let cut = wrapped(weave(105, 150));
        assert_eq!(cut.dim(), (99, 143, 1));
        assert!(largest(&cut - &weave(99, 143)) < 1e-4);
        let mut tile = wrapped(weave(99, 143));
        even_lighting(&mut tile, &[0.5]);
        assert_eq!(tile, weave(99, 143));
    }

    #[test]
    fn a_slope_and_a_vignette_are_divided_out() {
        let mut photo = weave(99, 143);
        for ((y, x, _), value) in photo.indexed_iter_mut() {
            *value *= 0.6 + x as f32 / 400.0 - (y as f32 / 99.0 - 0.5).powi(2);
        }
        even_lighting(&mut photo, &[0.5]);
        assert!(largest(photo - weave(99, 143)) < 0.03);
    }
}
