//! Images and arrays on disk, chosen by the file's content on reading and its extension on writing.

mod array;
mod image;
mod output;

use std::path::Path;

use ndarray::{ArrayD, ArrayViewD, Axis};

pub use self::image::{Image, read_image};
pub use output::OutputFile;

use crate::Result;
use crate::model::Domain;

/// A file that will hold samples: `.npy`, or an image format.
#[derive(Debug)]
pub struct DataFile {
    file: OutputFile,
    image_format: Option<::image::ImageFormat>,
}

impl DataFile {
    /// Checks that `path` can be written, in a format that can hold such samples.
    pub fn reserve(path: &Path, inputs: &[&Path], domain: Domain, channels: usize) -> Result<Self> {
        let file = OutputFile::reserve(path, inputs)?;
        if is_npy(path) {
            return Ok(Self { file, image_format: None });
        }
        let format = match (domain, channels) {
            (Domain::Image(_), 1 | 3) => image::format_of(path),
            _ => None,
        };
        match (format, domain, channels) {
            (Some(_), ..) => Ok(Self { file, image_format: format }),
            (None, Domain::Image(_), 1 | 3) => {
                Err(file.error("its extension must be png, jpg, tif, bmp, webp or npy"))
            }
            _ => Err(file.error("only a .npy file can hold this model's samples")),
        }
    }

    /// Writes a batch. An image file takes a batch of one, clipped to 0..1, in 8 bits.
    pub fn write(&self, data: ArrayViewD<'_, f32>) -> Result<()> {
        match self.image_format {
            None => self.file.write_with(|writer| Ok(array::write(writer, data)?)),
            Some(_) if data.shape().first() != Some(&1) => {
                Err(self.file.error("it holds only one image"))
            }
            Some(format) => {
                let pixels = data.index_axis(Axis(0), 0);
                self.file.write_with(|writer| {
                    image::write(writer, pixels.into_dimensionality()?, format)
                })
            }
        }
    }
}

/// Whether the extension is `.npy`, in any case.
pub fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

/// Reads an image or a `.npy` file as a batch for a model: `[N, H, W, C]` or `[N, D]`.
/// Grey images get as many equal channels as the model has.
pub fn read_data(path: &Path, domain: Domain, channels: usize) -> Result<ArrayD<f32>> {
    let mut data = if is_npy(path) {
        array::read(path)?
    } else {
        read_image(path)?.pixels.insert_axis(Axis(0)).into_dyn()
    };
    match (domain, data.ndim()) {
        (Domain::Row, 1) => data.insert_axis_inplace(Axis(0)),
        (Domain::Image(_), 3) if channels == 1 => data.insert_axis_inplace(Axis(3)),
        _ => (),
    }
    if let (&[batch, height, width, 1], 3) = (data.shape(), channels) {
        return Ok(ArrayD::from_shape_fn(vec![batch, height, width, 3], |at| {
            data[[at[0], at[1], at[2], 0]]
        }));
    }
    Ok(data)
}
