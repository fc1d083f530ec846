//! The box of a uniform reference.

use ndarray::{ArrayD, ArrayViewD, Axis, Zip};
use serde::{Deserialize, Serialize};

/// A state this share of the width outside is still inside: the way through data units rounds.
const SLACK: f32 = 1e-4;

/// Each channel's range, in model units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// The least values.
    pub low: Vec<f32>,
    /// The greatest values.
    pub high: Vec<f32>,
}

impl Bounds {
    /// Mirrors a batch of states at the walls, as often as it takes.
    pub fn reflect(&self, states: &mut ArrayD<f32>) {
        for (mut plane, (low, high)) in states.axis_iter_mut(Axis(1)).zip(self.ranges()) {
            let width = high - low;
            for x in plane.iter_mut().filter(|x| !(low..=high).contains(x)) {
                *x = (high - ((*x - low).rem_euclid(2.0 * width) - width).abs()).clamp(low, high);
            }
        }
    }

    /// Moves a batch of states to the nearest points inside.
    pub fn clamp(&self, states: &mut ArrayD<f32>) {
        for (mut plane, (low, high)) in states.axis_iter_mut(Axis(1)).zip(self.ranges()) {
            plane.mapv_inplace(|x| x.clamp(low, high));
        }
    }

    /// Whether one state, `[C, H, W]` or `[D]`, is inside.
    pub fn holds(&self, state: ArrayViewD<'_, f32>) -> bool {
        state.outer_iter().zip(self.ranges()).all(|(plane, (low, high))| {
            let slack = SLACK * (high - low);
            plane.iter().all(|x| (low - slack..=high + slack).contains(x))
        })
    }

    /// Shortens `gradient` so that x − `length`·gradient stays inside.
    pub(super) fn shorten(&self, x: &ArrayD<f32>, gradient: &mut ArrayD<f32>, length: f32) {
        let planes = x.axis_iter(Axis(1)).zip(gradient.axis_iter_mut(Axis(1)));
        for ((x, gradient), (low, high)) in planes.zip(self.ranges()) {
            Zip::from(gradient)
                .and(x)
                .for_each(|g, x| *g = (x - (x - length * *g).clamp(low, high)) / length);
        }
    }

    pub(crate) fn check(&self, channels: usize) -> Result<(), String> {
        let is_range = |(low, high): (f32, f32)| low < high && (high - low).is_finite();
        if [self.low.len(), self.high.len()] == [channels; 2] && self.ranges().all(is_range) {
            Ok(())
        } else {
            Err(format!("its bounds are not {channels} finite ranges"))
        }
    }

    fn ranges(&self) -> impl Iterator<Item = (f32, f32)> {
        self.low.iter().copied().zip(self.high.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::arr2;

    use super::*;

    #[test]
    fn each_column_reflects_at_its_own_walls() {
        let bounds = Bounds { low: vec![0.0, -4.0], high: vec![1.0, 4.0] };
        let mut rows = arr2(&[[0.25, 5.0], [-0.25, 1.5], [2.25, -13.0]]).into_dyn();
        bounds.reflect(&mut rows);
        assert_eq!(rows, arr2(&[[0.25, 3.0], [0.25, 1.5], [0.25, 3.0]]).into_dyn());
    }
}
