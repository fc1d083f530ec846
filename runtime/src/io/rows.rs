//! Rows for a model, a block at a time, from a table or a `.npy` file.

use std::path::{Path, PathBuf};

use ndarray::Array2;

use super::{FileKind, StoredArray, TableFile, array};
use crate::{Error, Result};

type Blocks<'a> = Box<dyn Iterator<Item = Result<Array2<f32>>> + 'a>;

/// A file of rows, of which only one block is ever in memory.
#[derive(Debug)]
pub struct RowFile(Kind);

#[derive(Debug)]
enum Kind {
    Table(TableFile),
    Array { path: PathBuf, count: usize },
}

impl RowFile {
    /// Opens the rows of the columns called `names`.
    pub fn open(path: &Path, names: &[String]) -> Result<Self> {
        match FileKind::of(path)? {
            FileKind::Table => Ok(Self(Kind::Table(TableFile::open(path)?.select(names)?))),
            FileKind::Array => match (&array::npy_shape(path)?[..], names.len()) {
                (&[count @ (1..)], 1) => Ok(Self(Kind::Array { path: path.into(), count })),
                (&[count @ (1..), columns], wanted) if columns == wanted => {
                    Ok(Self(Kind::Array { path: path.into(), count }))
                }
                (shape, wanted) => {
                    Err(Error::read(path, format!("expected shape [N, {wanted}], found {shape:?}")))
                }
            },
            FileKind::Image => {
                Err(Error::read(path, "expected a table or a .npy file, found an image"))
            }
        }
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        match &self.0 {
            Kind::Table(file) => file.count(),
            Kind::Array { count, .. } => *count,
        }
    }

    /// The rows in order, `size` at a time. `notify` is told of all that is left out.
    pub fn blocks(&self, size: usize, notify: &dyn Fn(&str)) -> Result<Blocks<'_>> {
        Ok(match &self.0 {
            Kind::Table(file) => Box::new(file.blocks(size, notify)?),
            Kind::Array { path, count } => Box::new((0..*count).step_by(size).map(move |start| {
                Ok(StoredArray::read_items(path, start..start + size)?.into_rows())
            })),
        })
    }
}
