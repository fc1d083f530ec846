//! Writes samples in the format that the file's extension names.

use std::path::Path;

use ::image::ImageFormat;
use ndarray::{ArrayViewD, Axis};

use super::input::has_extension;
use super::{OutputFile, array, image, table};
use crate::Result;
use crate::model::Domain;

#[derive(Debug)]
enum Format {
    Array,
    Image(ImageFormat),
    Table { delimiter: u8, names: Vec<String> },
}

/// A file that will hold samples.
#[derive(Debug)]
pub struct DataFile {
    file: OutputFile,
    format: Format,
}

impl DataFile {
    /// Checks that `path` can be written, in a format that can hold samples with these channels
    /// or columns.
    pub fn reserve(
        path: &Path,
        inputs: &[&Path],
        domain: Domain,
        names: &[String],
    ) -> Result<Self> {
        let file = OutputFile::reserve(path, inputs)?;
        let table = |delimiter| Ok(Format::Table { delimiter, names: names.to_vec() });
        let format = match (domain, names.len()) {
            _ if has_extension(path, "npy") => Ok(Format::Array),
            (Domain::Row, _) if has_extension(path, "csv") => table(b','),
            (Domain::Row, _) if has_extension(path, "tsv") => table(b'\t'),
            (Domain::Row, _) => {
                Err("this model makes rows, so its extension must be csv, tsv or npy")
            }
            (_, 1 | 3) => image::format_of(path)
                .map(Format::Image)
                .ok_or("its extension must be png, jpg, tif, bmp, webp or npy"),
            _ => Err("only a .npy file can hold this model's samples"),
        };
        Ok(Self { format: format.map_err(|reason| file.error(reason))?, file })
    }

    /// Whether it can hold more than one sample.
    pub fn holds_batches(&self) -> bool {
        !matches!(self.format, Format::Image(_))
    }

    /// Writes a batch. An image file takes a batch of one, clipped to 0..1, in 8 bits.
    pub fn write(&self, data: ArrayViewD<'_, f32>) -> Result<()> {
        self.file.write_with(|writer| match &self.format {
            Format::Array => Ok(array::write(writer, data)?),
            Format::Table { delimiter, names } => {
                table::write(writer, *delimiter, names, data.into_dimensionality()?)
            }
            Format::Image(_) if data.shape().first() != Some(&1) => {
                Err("it holds only one image".into())
            }
            Format::Image(format) => {
                image::write(writer, data.index_axis(Axis(0), 0).into_dimensionality()?, *format)
            }
        })
    }
}
