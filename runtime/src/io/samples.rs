//! Writes samples in the format that the file's extension names.

use std::path::Path;

use ::image::ImageFormat;
use ndarray::{Array2, ArrayViewD, Axis};

use super::input::has_extension;
use super::{OutputFile, Spelled, array, image, table};
use crate::Result;
use crate::model::Domain;

#[derive(Debug)]
enum Format {
    Array,
    Image(ImageFormat),
    Table { delimiter: u8 },
}

/// A file that will hold samples.
#[derive(Debug)]
pub struct DataFile {
    file: OutputFile,
    format: Format,
    names: Vec<String>,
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
        let table = |delimiter| Ok(Format::Table { delimiter });
        let format = match (domain, names.len()) {
            _ if has_extension(path, "npy") => Ok(Format::Array),
            (Domain::Row, _) if has_extension(path, "csv") => table(b','),
            (Domain::Row, _) if has_extension(path, "tsv") => table(b'\t'),
            (Domain::Row, _) => {
                Err("this model makes rows, so its extension must be csv, tsv or npy")
            }
            (_, 1 | 3) => image::format_of(path).map(Format::Image).ok_or(image::EXTENSIONS),
            _ => Err("only a .npy file can hold this model's samples"),
        };
        Ok(Self {
            format: format.map_err(|reason| file.error(reason))?,
            file,
            names: names.to_vec(),
        })
    }

    /// Whether it can hold more than one sample.
    pub fn holds_batches(&self) -> bool {
        !matches!(self.format, Format::Image(_))
    }

    /// Writes `count` rows as their `blocks` come. A `.npy` file keeps a `spelled` column's numbers.
    pub fn write_rows(
        &self,
        count: usize,
        spelled: Option<Spelled<'_>>,
        blocks: impl Iterator<Item = Result<Array2<f32>>>,
    ) -> Result<()> {
        self.file.write_with(|writer| match self.format {
            Format::Array => array::write(writer, &[count, self.names.len()], blocks),
            Format::Table { delimiter } => {
                table::write(writer, delimiter, &self.names, spelled, blocks)
            }
            Format::Image(_) => Err("an image cannot hold rows".into()),
        })
    }

    /// Writes a batch. An image file takes a batch of one, clipped to 0..1, in 8 bits.
    pub fn write(&self, data: ArrayViewD<'_, f32>) -> Result<()> {
        self.file.write_with(|writer| match &self.format {
            Format::Array => array::write(writer, data.shape(), [Ok(data.view())].into_iter()),
            Format::Table { delimiter } => {
                let rows = data.into_dimensionality()?.to_owned();
                table::write(writer, *delimiter, &self.names, None, [Ok(rows)].into_iter())
            }
            Format::Image(_) if data.shape().first() != Some(&1) => {
                Err("it holds only one image".into())
            }
            Format::Image(format) => {
                image::write(writer, data.index_axis(Axis(0), 0).into_dimensionality()?, *format, 8)
            }
        })
    }
}
