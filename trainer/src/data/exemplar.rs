//! One photo of a texture, as a pyramid.

use deepframe_runtime::model::Units;
use deepframe_runtime::sample::noise::Stream;
use deepframe_runtime::sample::pyramid::halve;
use ndarray::{ArrayD, ArrayView3, Axis};

use super::whitening::Moments;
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
    units: Units,
    /// `[1, C, H, W]`, coarsest first.
    levels: Vec<ArrayD<f32>>,
}

impl Exemplar {
    /// The most levels that a texture model has.
    pub const MAX_LEVELS: usize = 6;

    /// Prepares `[H, W, C]` pixels. Without `levels`, their number suits the size of its features.
    pub fn new(pixels: ArrayView3<'_, f32>, levels: Option<usize>) -> Result<Self> {
        let (height, width, _) = pixels.dim();
        let too_small = |what: &str, least: usize| {
            Error::Data(format!(
                "{width}x{height} is too small {what}: each side needs {least} pixels"
            ))
        };
        if height.min(width) < LEAST_SIDE {
            return Err(too_small("to learn from", LEAST_SIDE));
        }
        let moments = Moments::of(pixels);
        if moments.largest_variance().sqrt() < LEAST_DEVIATION {
            return Err(Error::Data(
                "the image is too flat to learn from: it is nearly all one colour".into(),
            ));
        }
        let units = moments.units();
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
        pyramid.truncate(levels);
        pyramid.reverse();
        Ok(Self { units, levels: pyramid })
    }

    /// The map between the photo's colours and model units.
    pub fn units(&self) -> &Units {
        &self.units
    }

    /// The number of levels.
    pub fn levels(&self) -> usize {
        self.levels.len()
    }

    /// The photo's height, width and channels.
    pub fn shape(&self) -> [usize; 3] {
        let shape = self.levels[self.levels() - 1].shape();
        [shape[2], shape[3], shape[1]]
    }

    /// A `[1, C, side, side]` crop of a level from anywhere in it, wrapping around its edges.
    pub fn crop(&self, level: usize, side: usize, stream: Stream) -> ArrayD<f32> {
        let image = &self.levels[level];
        let indices = |axis: usize| {
            let length = image.shape()[axis];
            let start = stream.below(axis as u64, length);
            (start..start + side).map(|index| index % length).collect::<Vec<_>>()
        };
        let (rows, columns) = (indices(2), indices(3));
        let planes = image.index_axis(Axis(0), 0);
        let shape = (1, planes.len_of(Axis(0)), side, side);
        ndarray::Array4::from_shape_fn(shape, |(_, c, y, x)| planes[[c, rows[y], columns[x]]])
            .into_dyn()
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
