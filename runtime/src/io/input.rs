//! Reads any file as input for a model.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ndarray::{Array3, ArrayD, Axis};

use super::array::{GZIP_MAGIC, IDX_MAGIC, NPY_MAGIC};
use super::{StoredArray, TableFile, image, read_image, resized};
use crate::model::Domain;
use crate::{Error, Model, Result};

/// Which reader a file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// [`read_image`].
    Image,
    /// [`StoredArray::read`].
    Array,
    /// [`TableFile::open`].
    Table,
}

impl FileKind {
    /// Goes by the first bytes, and else by the extension.
    pub fn of(path: &Path) -> Result<Self> {
        // Looking at a pipe would take its first bytes from the reader that follows.
        if path.metadata().is_ok_and(|about| !about.is_file()) {
            return Err(Error::read(path, "expected a file, not a folder, pipe or device"));
        }
        let mut head = Vec::new();
        let read = File::open(path).and_then(|file| file.take(32).read_to_end(&mut head));
        read.map_err(|error| Error::read(path, error))?;
        // A header such as "BMI,age" begins as a BMP file does.
        let is_binary =
            head.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
        Ok(if [NPY_MAGIC, GZIP_MAGIC, IDX_MAGIC].iter().any(|magic| head.starts_with(magic)) {
            Self::Array
        } else if is_binary && ::image::guess_format(&head).is_ok()
            || image::format_of(path).is_some()
        {
            Self::Image
        } else if has_extension(path, "npy") {
            Self::Array
        } else {
            Self::Table
        })
    }
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// Reads a batch for a model: `[N, H, W, C]` or `[N, D]`. Grey images get as many equal channels
/// as the model has, and a table's columns are matched by name.
pub fn read_data(path: &Path, model: &Model, notify: &dyn Fn(&str)) -> Result<ArrayD<f32>> {
    let (names, domain) = (&model.card().channels, model.domain());
    let mut data = match (FileKind::of(path)?, domain) {
        (FileKind::Table, Domain::Row) => {
            TableFile::open(path)?.select(names)?.read(notify)?.rows.into_dyn()
        }
        (FileKind::Array, Domain::Row) => StoredArray::read(path)?.into_numbers(),
        (FileKind::Array, Domain::Image(_)) => StoredArray::read(path)?.pixels(..),
        _ => {
            let image = read_image(path)?;
            let in_channels =
                if let [map] = &model.card().maps[..] { image.as_map(map) } else { None };
            as_learned(in_channels.unwrap_or(image.pixels), model).insert_axis(Axis(0)).into_dyn()
        }
    };
    match (domain, data.shape(), names.len()) {
        (Domain::Row, [_], 1) => data.insert_axis_inplace(Axis(1)),
        (Domain::Row, [_], _) => data.insert_axis_inplace(Axis(0)),
        (Domain::Image(_), [_, _], _) => data = data.insert_axis(Axis(0)).insert_axis(Axis(3)),
        (Domain::Image(_), &[_, _, last], channels) if last == channels => {
            data.insert_axis_inplace(Axis(0))
        }
        (Domain::Image(_), [_, _, _], _) => data.insert_axis_inplace(Axis(3)),
        _ => (),
    }
    if let (&[batch, height, width, 1], 3, Domain::Image(_)) = (data.shape(), names.len(), domain) {
        return Ok(data
            .broadcast(vec![batch, height, width, 3])
            .expect("one channel broadcasts")
            .to_owned());
    }
    Ok(data)
}

/// Shrinks a photo as training shrank the photos of its size.
fn as_learned(pixels: Array3<f32>, model: &Model) -> Array3<f32> {
    let learned = model.card().training.as_ref().and_then(|training| training.data_shape.get(1..3));
    match model.domain() {
        Domain::Image(Some(size)) if learned == Some(&pixels.shape()[..2]) => resized(pixels, size),
        _ => pixels,
    }
}
