//! Numbers that describe a batch of states, and distances between their distributions.

use deepframe_runtime::sample::noise::Stream;
use deepframe_runtime::sample::pyramid::halve;
use ndarray::{ArrayD, ArrayView1, Axis, Slice};

use crate::Result;

const DIRECTIONS: u64 = 32;
const SCALES: usize = 3;
const BINS: usize = 30;
/// In model units. Without it a plain background that is off by one grey level is a large gap.
const DITHER: f32 = 0.1;

/// A statistic's name, and its values over a batch.
pub(super) type Statistic = (String, Vec<f32>);

/// Each channel's values, and its steps across and down at several scales.
pub(super) fn local(states: &ArrayD<f32>) -> Result<Vec<Statistic>> {
    let (mut statistics, mut states) = (Vec::new(), states.clone());
    let mut add = |name: String, values: &ArrayD<f32>| {
        statistics.extend(
            values.axis_iter(Axis(1)).map(|plane| (name.clone(), plane.iter().copied().collect())),
        );
    };
    let mut dithered = states.as_standard_layout().into_owned();
    Stream::new(0).add_normals(DITHER, dithered.as_slice_mut().expect("in standard layout"));
    add("pixel values".into(), &dithered);
    for scale in 0..SCALES {
        for axis in [Axis(2), Axis(3)].into_iter().filter(|&axis| states.len_of(axis) > 1) {
            let steps = &states.slice_axis(axis, Slice::from(1..))
                - &states.slice_axis(axis, Slice::from(..-1));
            add(format!("contrast at a distance of {}", 1 << scale), &steps);
        }
        states = halve(&states)?;
    }
    Ok(statistics)
}

/// Each state's place along lines that join two of `data`, which is where data varies most.
pub(super) fn projections(states: &ArrayD<f32>, data: &ArrayD<f32>) -> Vec<Statistic> {
    let along = |line: u64| {
        let end = |which| data.index_axis(Axis(0), Stream::new(line).below(which, data.shape()[0]));
        let direction = &end(0) - &end(1);
        (
            "overall shape".into(),
            states.outer_iter().map(|state| (&state * &direction).sum()).collect(),
        )
    };
    (0..DIRECTIONS).map(along).collect()
}

/// The Kolmogorov–Smirnov distance: the largest gap between two distribution functions.
pub(super) fn largest_gap(mut samples: [Vec<f32>; 2]) -> f32 {
    samples.iter_mut().for_each(|values| values.sort_unstable_by(f32::total_cmp));
    let share = |values: &[f32], limit: f32| {
        values.partition_point(|&value| value <= limit) as f32 / values.len() as f32
    };
    // A thousand quantiles of each place the gap well enough.
    let limits =
        samples.iter().flat_map(|values| values.iter().step_by(values.len().div_ceil(1000)));
    limits
        .map(|&limit| (share(&samples[0], limit) - share(&samples[1], limit)).abs())
        .fold(0.0, f32::max)
}

pub(super) fn total_variation([a, b]: &[Vec<f32>; 2]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f32>() / 2.0
}

/// Each bin's centre and share.
pub(super) fn histogram(values: ArrayView1<'_, f32>, [low, high]: [f32; 2]) -> Vec<(f32, f32)> {
    let width = (high - low) / BINS as f32;
    let mut bins: Vec<(f32, f32)> =
        (0..BINS).map(|bin| (low + width * (bin as f32 + 0.5), 0.0)).collect();
    values.for_each(|value| {
        bins[(((value - low) / width) as usize).min(BINS - 1)].1 += 1.0 / values.len() as f32
    });
    bins
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_background_differs_only_by_a_shift_that_shows() {
        let pixels =
            |value| local(&ArrayD::from_elem(vec![1, 1, 64, 64], value)).unwrap().remove(0).1;
        assert!(largest_gap([pixels(0.0), pixels(0.01)]) < 0.05);
        assert!(largest_gap([pixels(0.0), pixels(0.2)]) > 0.6);
    }
}
