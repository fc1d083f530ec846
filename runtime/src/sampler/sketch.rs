//! Samples whose coarse layout follows a sketch.

use ndarray::{Array4, ArrayD, ArrayView3, Axis, s};

use super::steer::Steering;
use super::{Sampler, Synthesis};
use crate::sample::pyramid::{double_to, halve};
use crate::{Error, Result};

/// The root mean square, in model units, past which a sketch is toned down. The texture's own is 1,
/// and a chain that is pulled far outside that stops making texture.
const MOST_CONTRAST: f32 = 0.8;
/// The same for each further channel. Whitening magnifies hues that the texture hardly has.
const MOST_HUE: f32 = 0.4;
/// The sketch says nothing about what is finer than this many halvings of the coarsest level.
const FREE_HALVINGS: usize = 2;

impl Sampler {
    /// Draws `[N, H, W, C]` samples of an `[H, W, C]` sketch's size, which are light and dark where
    /// it is. `strength` goes from 0, for plain samples, to 1. The request's size is not used.
    pub fn follow_sketch(
        &self,
        request: &Synthesis,
        sketch: ArrayView3<'_, f32>,
        strength: f32,
    ) -> Result<ArrayD<f32>> {
        let (steering, (height, width, channels)) =
            (Steering::new(self, request, sketch, 1)?, sketch.dim());
        if !(0.0..=1.0).contains(&strength) {
            return Err(Error::Request(format!("strength {strength} must be from 0 to 1")));
        }
        let sides = [height, width].map(|side| self.canvas_side(side));
        let padded =
            Array4::from_shape_fn((1, sides[0], sides[1], channels), |(_, y, x, channel)| {
                sketch[[y.min(height - 1), x.min(width - 1), channel]]
            });
        let mut layout = self.card.units.encode(padded.into_dyn().view())?;
        for _ in 1..steering.levels.len() {
            layout = halve(&layout)?;
        }
        for (channel, mut plane) in layout.axis_iter_mut(Axis(1)).enumerate() {
            plane -= plane.mean().unwrap_or_default();
            let most = if channel == 0 { MOST_CONTRAST } else { MOST_HUE };
            plane *=
                strength.sqrt() * (most / plane.pow2().mean().unwrap_or_default().sqrt()).min(1.0);
        }
        steering.batch(|index| {
            let states = steering.run([index, 0], sides, |level, _, x| {
                if level == 0 {
                    // A pull at every step adds up, so the square spreads its effect over the range.
                    let gap = blurred(&(&layout - &*x), FREE_HALVINGS)?;
                    x.scaled_add(strength * strength, &gap);
                }
                Ok(())
            })?;
            self.card.units.decode(states.slice(s![.., .., ..height, ..width]).into_dyn())
        })
    }
}

fn blurred(states: &ArrayD<f32>, halvings: usize) -> Result<ArrayD<f32>> {
    match halvings {
        0 => Ok(states.clone()),
        _ => double_to(&blurred(&halve(states)?, halvings - 1)?, states.shape()),
    }
}
