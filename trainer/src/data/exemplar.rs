//! The photos of one texture, as pyramids.

use deepframe_runtime::sample::Bounds;
use deepframe_runtime::sample::noise::Stream;
use deepframe_runtime::sample::pyramid::{halve, implied_mean};
use ndarray::{Array3, ArrayD, ArrayView3, Axis, s};

use super::mend::{even_lighting, wrapped};
use super::seamless::{FADE, periodic_cut};
use super::whitening::Moments;
use super::{Data, Description, Scaling, Surface, range_of};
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
    /// Each photo's levels: `[1, C, H, W]`, coarsest first.
    photos: Vec<Vec<ArrayD<f32>>>,
}

impl Exemplar {
    /// The most levels that a texture model has.
    pub const MAX_LEVELS: usize = 6;

    /// Without `levels`, their number suits the size of the features. If it `mends`, uneven
    /// lighting and the seam of a photo that does not tile are taken out first.
    pub fn new(
        mut surface: Surface,
        levels: Option<usize>,
        scaling: Scaling,
        mends: bool,
    ) -> Result<Self> {
        let sizes = surface.photos.iter().map(Array3::dim);
        let (height, width, channels) =
            sizes.min_by_key(|&(height, width, _)| height.min(width)).expect("a photo");
        let too_small = |what: &str, least: usize| {
            Error::Data(format!(
                "{width}x{height} is too small {what}: each side needs {least} pixels"
            ))
        };
        if height.min(width) < LEAST_SIDE {
            return Err(too_small("to learn from", LEAST_SIDE));
        }
        if mends {
            // A material's maps were never lit.
            if let [map] = &surface.maps[..] {
                let means = moments_of(&surface.photos).mean();
                surface
                    .photos
                    .iter_mut()
                    .for_each(|photo| even_lighting(photo, &means[..map.colours()]));
            }
            surface.photos = surface.photos.into_iter().map(wrapped).collect();
        }
        let moments = moments_of(&surface.photos);
        if moments.largest_variance().sqrt() < LEAST_DEVIATION {
            return Err(Error::Data(
                "the image is too flat to learn from: it is nearly all one colour".into(),
            ));
        }
        let (units, names) = (moments.map_units(scaling, &surface.maps), surface.channel_names());
        let pyramid = |photo: Array3<f32>| {
            let states = units.encode(photo.insert_axis(Axis(0)).into_dyn().view())?;
            pyramid_of(states, Self::MAX_LEVELS + HALVINGS_PAST_REACH)
        };
        let mut photos: Vec<_> = surface.photos.into_iter().map(pyramid).collect::<Result<_>>()?;
        let levels = match levels {
            None => photos
                .iter()
                .map(|pyramid| choose_levels(pyramid, height.min(width)))
                .max()
                .unwrap_or(1),
            Some(levels) if !(1..=Self::MAX_LEVELS).contains(&levels) => {
                return Err(Error::Data(format!("a texture has 1 to {} levels", Self::MAX_LEVELS)));
            }
            Some(levels) if height.min(width) < LEAST_SIDE << (levels - 1) => {
                return Err(too_small(&format!("for {levels} levels"), LEAST_SIDE << (levels - 1)));
            }
            Some(levels) => levels,
        };
        let widened = |all: Bounds, one: Bounds| Bounds {
            low: all.low.iter().zip(one.low).map(|(a, b)| a.min(b)).collect(),
            high: all.high.iter().zip(one.high).map(|(a, b)| a.max(b)).collect(),
        };
        let is_plain = matches!(&surface.maps[..], [map] if map.bits == 8 && !map.has_alpha());
        let description = Description {
            channels: names,
            maps: if is_plain { Vec::new() } else { surface.maps },
            units,
            shape: vec![height, width, channels],
            range: photos
                .iter()
                .map(|pyramid| range_of(pyramid[0].view()))
                .reduce(widened)
                .expect("a photo"),
        };
        for pyramid in &mut photos {
            pyramid.truncate(levels);
            pyramid.reverse();
        }
        Ok(Self { description, photos })
    }

    /// The number of photos.
    pub fn count(&self) -> usize {
        self.photos.len()
    }

    /// A photo's `level`. Each is as likely as it is large.
    fn pick(&self, level: usize, word: impl Fn(usize) -> usize) -> &ArrayD<f32> {
        let mut rest = word(self.photos.iter().map(|photo| photo[level].len()).sum());
        let holds = |image: &&ArrayD<f32>| {
            rest.checked_sub(image.len()).map(|later| rest = later).is_none()
        };
        self.photos
            .iter()
            .map(|photo| &photo[level])
            .find(holds)
            .expect("the word is below the total")
    }
}

impl Data for Exemplar {
    fn description(&self) -> &Description {
        &self.description
    }

    fn levels(&self) -> usize {
        self.photos[0].len()
    }

    /// Crops come from anywhere, and wrap around the photo's edges.
    fn batch(&self, level: usize, shape: &[usize], stream: Stream) -> ArrayD<f32> {
        let mut crops = ndarray::Array4::zeros([0, 1, 2, 3].map(|axis| shape[axis]));
        for (item, mut crop) in crops.outer_iter_mut().enumerate() {
            let image = self.pick(level, |bound| stream.split(0).below(item as u64, bound));
            let planes: ArrayView3<'_, f32> = image.slice(s![0, .., .., ..]);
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

/// Finest first.
fn pyramid_of(states: ArrayD<f32>, levels: usize) -> Result<Vec<ArrayD<f32>>> {
    let mut pyramid = vec![states];
    for finer in 0..levels - 1 {
        pyramid.push(halve(&pyramid[finer])?);
    }
    Ok(pyramid)
}

fn moments_of(photos: &[Array3<f32>]) -> Moments {
    let rows = photos.iter().map(|photo| {
        photo.to_shape((photo.len() / photo.dim().2, photo.dim().2)).expect("as many values")
    });
    let rows: Vec<_> = rows.collect();
    Moments::of_parts(&Vec::from_iter(rows.iter().map(|rows| rows.view())))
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
