//! The pictures that a texture is learned from: photos of one surface, or the maps of one material.

use std::path::{Path, PathBuf};

use deepframe_runtime::Size;
use deepframe_runtime::io::{Image, read_image, resized};
use deepframe_runtime::model::Map;
use ndarray::{Array3, Axis, concatenate};

use super::channel_names;
use crate::{Error, Result};

const MOST_CHANNELS: usize = 32;
/// In all photos together: one colour photo of the largest size.
const MOST_VALUES: usize = 4 * Size::MAX_SIDE * Size::MAX_SIDE;

/// Pictures with the same channels.
#[derive(Debug)]
pub struct Surface {
    /// `[H, W, C]` in 0..1, of any sizes.
    pub photos: Vec<Array3<f32>>,
    /// How the channels are parted into files.
    pub maps: Vec<Map>,
}

impl Surface {
    /// If any photo has colour, alpha or 16 bits, all do. Each is resized by `scale`.
    pub fn of_photos(paths: &[PathBuf], scale: f32) -> Result<Self> {
        let images: Vec<Image> =
            read_all(paths, scale).map(|read| Ok(read?.0)).collect::<Result<_>>()?;
        let any = |has: fn(&Image) -> bool| usize::from(images.iter().any(has));
        let map = Map {
            name: "image".into(),
            channels: 1
                + 2 * any(|image| image.pixels.dim().2 == 3)
                + any(|image| image.alpha.is_some()),
            bits: images.iter().map(|image| image.bits).max().unwrap_or(8),
        };
        let photos =
            images.into_iter().map(|image| image.as_map(&map).expect("the map has every channel"));
        Ok(Self { photos: photos.collect(), maps: vec![map] })
    }

    /// Each file is a map, named after it.
    pub fn of_maps(paths: &[PathBuf], scale: f32) -> Result<Self> {
        let (mut maps, mut parts, mut first) = (Vec::new(), Vec::new(), None);
        for (path, read) in paths.iter().zip(read_all(paths, scale)) {
            let (image, own) = read?;
            let first = *first.get_or_insert(own);
            if own != first {
                return Err(Error::Data(format!(
                    "{} is {own}, but {} is {first}: maps must be aligned",
                    path.display(),
                    paths[0].display()
                )));
            }
            let channels = image.pixels.dim().2 + usize::from(image.alpha.is_some());
            let map = Map { name: name_of(path, &maps), channels, bits: image.bits };
            parts.push(image.as_map(&map).expect("the map is its own"));
            maps.push(map);
        }
        let photo = concatenate(Axis(2), &Vec::from_iter(parts.iter().map(|array| array.view())))
            .expect("the sizes agree");
        match photo.dim().2 {
            ..=MOST_CHANNELS => Ok(Self { photos: vec![photo], maps }),
            channels => Err(Error::Data(format!(
                "the maps have {channels} channels, past the limit of {MOST_CHANNELS}"
            ))),
        }
    }

    /// Drops a photo's alpha, and says whether it had any.
    pub fn drop_alpha(&mut self) -> bool {
        let [map] = &mut self.maps[..] else { return false };
        let had_alpha = map.has_alpha();
        map.channels = map.colours();
        self.photos
            .iter_mut()
            .for_each(|photo| photo.slice_axis_inplace(Axis(2), (..map.channels).into()));
        had_alpha
    }

    pub(super) fn channel_names(&self) -> Vec<String> {
        let names = self.maps.iter().flat_map(|map| {
            let own = channel_names(map.colours())
                .into_iter()
                .chain(map.has_alpha().then(|| "alpha".into()));
            own.map(|own| if self.maps.len() == 1 { own } else { format!("{} {own}", map.name) })
        });
        names.collect()
    }
}

/// Each picture resized by `scale`, and its size before that.
fn read_all(paths: &[PathBuf], scale: f32) -> impl Iterator<Item = Result<(Image, Size)>> {
    let mut values = 0;
    paths.iter().map(move |path| {
        let Image { pixels, alpha, bits } = read_image(path)?;
        let own = Size::new(pixels.dim().1, pixels.dim().0)?;
        let alpha = alpha.map(|alpha| scaled(alpha.insert_axis(Axis(2)), scale)).transpose()?;
        let pixels = scaled(pixels, scale)?;
        values += pixels.len();
        if values > MOST_VALUES {
            return Err(Error::Data(
                "the pictures hold more than 2^30 values: give fewer, or a smaller --scale".into(),
            ));
        }
        Ok((Image { pixels, alpha: alpha.map(|alpha| alpha.remove_axis(Axis(2))), bits }, own))
    })
}

fn scaled(pixels: Array3<f32>, scale: f32) -> Result<Array3<f32>> {
    let [height, width] =
        [0, 1].map(|axis| ((pixels.shape()[axis] as f32 * scale).round() as usize).max(1));
    Ok(resized(pixels, Size::new(width, height)?))
}

/// The file's stem, made fit for any file system, and numbered if `earlier` maps have it.
fn name_of(path: &Path, earlier: &[Map]) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let mut stem = stem.replace(|character| !Map::is_name_character(character), "_");
    stem.truncate(stem.floor_char_boundary(Map::MAX_NAME_BYTES - 10));
    let is_free =
        |name: &String| earlier.iter().all(|map| map.name.to_lowercase() != name.to_lowercase());
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    std::iter::once(stem.clone()).chain(numbered).find(is_free).expect("some number is free")
}
