//! One photo of a texture, as a pyramid.

use deepframe_runtime::sample::noise::Stream;
use deepframe_runtime::sample::pyramid::{halve, implied_mean};
use ndarray::{ArrayD, ArrayView3, Axis};

use super::seamless::FADE;
use super::whitening::Moments;
use super::{Data, Description, Scaling, channel_names, periodic_cut, range_of};
use crate::{Error, Result};

/// A little more than the network sees at once.
const LEAST_SIDE: usize = 16;
/// Half of one 8-bit step: anything fainter is rounding.
const LEAST_DEVIATION: f64 = 0.5 / 255.0;
/// The coarsest level keeps this many pixels a side, or it would have too little to learn from.
const COARSEST_SIDE: usize = 32;
const USUAL_LEVELS: usize = 3;
/// Three halvings leave what is too large for the network, which sees 12 pixels.
const HALVINGS_PAST_REACH: usize = 3;
/// The share of the variance that may lie in features too large for the coarsest level.
const UNREACHED_SHARE: f32 = 0.05;

/// A photo in model units at each level. It is treated as periodic, as samples are: the
/// statistics of plain crops can be met by no periodic image, and training on them diverges.
#[derive(Debug)]
pub struct Exemplar {
    description: Description,
    /// `[1, C, H, W]`, coarsest first.
    levels: Vec<ArrayD<f32>>,
}

impl Exemplar {
    /// The most levels that a texture model has.
    pub const MAX_LEVELS: usize = 6;

    /// Prepares `[H, W, C]` pixels. Without `levels`, their number suits the size of its features.
    pub fn new(
        pixels: ArrayView3<'_, f32>,
        levels: Option<usize>,
        scaling: Scaling,
    ) -> Result<Self> {
        let (height, width, channels) = pixels.dim();
        let too_small = |what: &str, least: usize| {
            Error::Data(format!(
                "{width}x{height} is too small {what}: each side needs {least} pixels"
            ))
        };
        if height.min(width) < LEAST_SIDE {
            return Err(too_small("to learn from", LEAST_SIDE));
        }
        let moments = Moments::of(
            pixels.to_shape((height * width, channels)).expect("as many values").view(),
        );
        if moments.largest_variance().sqrt() < LEAST_DEVIATION {
            return Err(Error::Data(
                "the image is too flat to learn from: it is nearly all one colour".into(),
            ));
        }
        let units = moments.colour_units(scaling);
        let mut pyramid = vec![units.encode(pixels.insert_axis(Axis(0)).into_dyn())?];
        for finer in 0..Self::MAX_LEVELS + HALVINGS_PAST_REACH - 1 {
            pyramid.push(halve(&pyramid[finer])?);
        }
        let levels = match levels {
            None => choose_levels(&pyramid, height.min(width)),
            Some(levels) if !(1..=Self::MAX_LEVELS).contains(&levels) => {
                return Err(Error::Data(format!("a texture has 1 to {} levels", Self::MAX_LEVELS)));
            }
            Some(levels) if height.min(width) < LEAST_SIDE << (levels - 1) => {
                return Err(too_small(&format!("for {levels} levels"), LEAST_SIDE << (levels - 1)));
            }
            Some(levels) => levels,
        };
        let description = Description {
            channels: channel_names(channels),
            units,
            shape: vec![height, width, channels],
            range: range_of(pyramid[0].view()),
        };
        pyramid.truncate(levels);
        pyramid.reverse();
        Ok(Self { description, levels: pyramid })
    }
}

impl Data for Exemplar {
    fn description(&self) -> &Description {
        &self.description
    }

    fn levels(&self) -> usize {
        self.levels.len()
    }

    /// Crops come from anywhere, and wrap around the photo's edges.
    fn batch(&self, level: usize, shape: &[usize], stream: Stream) -> ArrayD<f32> {
        let image = &self.levels[level];
        let planes = image.index_axis(Axis(0), 0);
        let mut crops = ndarray::Array4::zeros([0, 1, 2, 3].map(|axis| shape[axis]));
        for (item, mut crop) in crops.outer_iter_mut().enumerate() {
            let [rows, columns] = [2, 3].map(|axis| {
                let length = image.shape()[axis];
                let start = stream.below((2 * item + axis) as u64, length);
                (start..start + shape[axis]).map(|index| index % length).collect::<Vec<_>>()
            });
            crop.indexed_iter_mut()
                .for_each(|((c, y, x), value)| *value = planes[[c, rows[y], columns[x]]]);
        }
        crops.into_dyn()
    }

    fn states(&self, level: usize, shape: &[usize], stream: Stream) -> Result<[ArrayD<f32>; 2]> {
        let side = shape[3];
        let states = periodic_cut(
            &self.batch(level, &[shape[0], shape[1], side + FADE, side + FADE], stream),
            side,
        );
        let mean = if level == 0 { ArrayD::zeros(shape) } else { implied_mean(&states)? };
        Ok([states, mean])
    }
}

/// Adds levels until the coarsest can see nearly all of the variance. `pyramid` is finest first.
fn choose_levels(pyramid: &[ArrayD<f32>], shorter_side: usize) -> usize {
    let variance = |image: &ArrayD<f32>| {
        image.fold(0.0, |sum, &v| sum + f64::from(v * v)) / image.len() as f64
    };
    let most =
        ((shorter_side / COARSEST_SIDE).max(1).ilog2() as usize + 1).min(Exemplar::MAX_LEVELS);
    let negligible = f64::from(UNREACHED_SHARE) * variance(&pyramid[0]);
    let reaches =
        |levels: &usize| variance(&pyramid[levels - 1 + HALVINGS_PAST_REACH]) <= negligible;
    (USUAL_LEVELS..most).find(reaches).unwrap_or(most)
}
