//! The pictures that `runtime synthesize --init` starts from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ndarray::{Array2, Array3, ArrayD, ArrayView3, Axis, Ix3, Zip, concatenate, s};

use super::args;
use crate::io::{Image, read_image, resized};
use crate::model::{Card, Map};
use crate::{Sampler, Size, Synthesis};

const USUAL_STRENGTH: f32 = 0.6;

pub(super) enum Start {
    Sketch { picture: Array3<f32>, strength: f32 },
    Repair(Repair),
}

/// A photo, or a photo of each map, and what to do to it.
pub(super) struct Repair {
    /// In the model's channels.
    photo: Array3<f32>,
    /// Each map's channels in that, and any alpha that the photo has and the model lacks.
    parts: Vec<(usize, Option<Array2<f32>>)>,
    /// What the results hold, so that nothing of the photos is lost.
    pub maps: Vec<Map>,
    hole: Option<Array2<bool>>,
    makes_tile: bool,
}

impl Start {
    pub fn read(args: &args::Start, card: &Card, size: Option<Size>) -> Result<Option<Self>> {
        let (Some(first), maps) = (args.init.first(), card.image_maps()) else { return Ok(None) };
        ensure!(!maps.is_empty(), "--init needs a model of grey or colour images");
        if args.mask.is_some() || args.make_tile {
            return Ok(Some(Self::Repair(Repair::read(args, maps)?)));
        }
        ensure!(
            args.init.len() == 1,
            "a sketch is one picture, but --init names {}",
            args.init.len()
        );
        let picture = sketch(read_image(first)?, &maps[0], card);
        let picture = size.into_iter().fold(picture, resized);
        Ok(Some(Self::Sketch { picture, strength: args.strength.unwrap_or(USUAL_STRENGTH) }))
    }

    pub fn sample(&self, sampler: &Sampler, request: &Synthesis) -> Result<ArrayD<f32>> {
        match self {
            Self::Sketch { picture, strength } => {
                Ok(sampler.follow_sketch(request, picture.view(), *strength)?)
            }
            Self::Repair(repair) => repair.sample(sampler, request),
        }
    }
}

/// A picture in all the model's channels. What the sketch lacks follows what it has, as in the texture.
fn sketch(image: Image, map: &Map, card: &Card) -> Array3<f32> {
    let Image { mut pixels, alpha, .. } = image;
    let (height, width, colours) = pixels.dim();
    if colours > map.colours() {
        pixels = pixels.mean_axis(Axis(2)).expect("three colours").insert_axis(Axis(2));
    }
    let (units, given) = (&card.units, pixels.dim().2);
    Array3::from_shape_fn((height, width, card.channels.len()), |(y, x, channel)| {
        let opacity = alpha.as_ref().map_or(1.0, |alpha| alpha[[y, x]]);
        let whitened = |row: usize| -> f32 {
            (0..given)
                .map(|at| units.to_model[row][at] * (pixels[[y, x, at]] - units.offset[at]))
                .sum()
        };
        let deviation: f32 =
            (0..given).map(|row| units.to_data[channel][row] * whitened(row)).sum();
        units.offset[channel] + opacity * deviation
    })
}

impl Repair {
    fn read(args: &args::Start, mut maps: Vec<Map>) -> Result<Self> {
        let names: Vec<&str> = maps.iter().map(|map| map.name.as_str()).collect();
        ensure!(
            args.init.len() == maps.len(),
            "--init names {} photos, but this model needs {}: {}",
            args.init.len(),
            maps.len(),
            names.join(", ")
        );
        let (mut photos, mut parts) = (Vec::<Array3<f32>>::new(), Vec::new());
        for (path, map) in args.init.iter().zip(&mut maps) {
            let image = read_image(path)?;
            let photo = image.as_map(map).with_context(|| {
                format!("{} is in colour, but the model makes it grey", path.display())
            })?;
            photos.first().map_or(Ok(()), |first| {
                check_size(path, photo.view(), &args.init[0], first.view())
            })?;
            photos.push(photo);
            let further_alpha = image.alpha.filter(|_| !map.has_alpha());
            parts.push((map.channels, further_alpha.clone()));
            (map.channels, map.bits) =
                (map.channels + usize::from(further_alpha.is_some()), image.bits);
        }
        let photo = concatenate(Axis(2), &Vec::from_iter(photos.iter().map(|array| array.view())))?;
        let read_hole = |path: &PathBuf| -> Result<Array2<bool>> {
            let Image { pixels, alpha, .. } = read_image(path)?;
            check_size(path, pixels.view(), &args.init[0], photo.view())?;
            let brightest = pixels.fold_axis(Axis(2), 0.0_f32, |most, &value| most.max(value));
            Ok(alpha
                .into_iter()
                .fold(brightest, |light, alpha| light * alpha)
                .mapv(|light| light > 0.5))
        };
        let hole = args.mask.as_ref().map(read_hole).transpose()?;
        // A hole that was erased to transparency is filled, and so must show.
        for (alpha, hole) in
            parts.iter_mut().filter_map(|(_, alpha)| alpha.as_mut().zip(hole.as_ref()))
        {
            Zip::from(alpha)
                .and(hole)
                .for_each(|alpha, &is_hole| *alpha = alpha.max(f32::from(is_hole)));
        }
        Ok(Self { photo, parts, maps, hole, makes_tile: args.make_tile })
    }

    fn sample(&self, sampler: &Sampler, request: &Synthesis) -> Result<ArrayD<f32>> {
        let mut results = match &self.hole {
            Some(hole) => sampler.inpaint(request, self.photo.view(), hole.view())?,
            None => sampler.make_tile(request, self.photo.view())?,
        };
        if self.hole.is_some() && self.makes_tile {
            for (index, mut result) in (0..).zip(results.outer_iter_mut()) {
                let one =
                    Synthesis { count: 1, first_chain: request.first_chain + index, ..*request };
                let tile = sampler.make_tile(&one, result.view().into_dimensionality::<Ix3>()?)?;
                result.assign(&tile.index_axis(Axis(0), 0));
            }
        }
        let ((height, width, _), mut first, mut channels) = (self.photo.dim(), 0, Vec::new());
        for (count, alpha) in &self.parts {
            channels.push(results.slice(s![.., .., .., first..first + count]));
            let planes =
                alpha.iter().filter_map(|alpha| alpha.broadcast((1, request.count, height, width)));
            channels.extend(planes.map(|planes| planes.permuted_axes([1, 2, 3, 0])));
            first += count;
        }
        Ok(concatenate(Axis(3), &channels)?.into_dyn())
    }
}

fn check_size(
    path: &Path,
    pixels: ArrayView3<'_, f32>,
    other_path: &Path,
    other: ArrayView3<'_, f32>,
) -> Result<()> {
    let ((height, width, _), (other_height, other_width, _)) = (pixels.dim(), other.dim());
    ensure!(
        (height, width) == (other_height, other_width),
        "{} is {width}x{height}, but {} is {other_width}x{other_height}",
        path.display(),
        other_path.display()
    );
    Ok(())
}
