//! Tables of numbers, in CSV and its relatives.

mod choose;
mod column;
mod file;
mod layout;
mod records;

use std::io::Write;

use ndarray::Array2;

pub use file::TableFile;

use super::output::Failure;
use crate::Result;

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA_MARKS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Columns of numbers.
#[derive(Clone, Debug)]
pub struct Table {
    /// The header's names. Columns without one are `x1` and on.
    pub names: Vec<String>,
    /// `[N, D]`, all finite.
    pub rows: Array2<f32>,
}

impl Table {
    /// Rows that came with no names.
    pub fn unnamed(rows: Array2<f32>) -> Self {
        Self { names: Self::default_names(rows.ncols()), rows }
    }

    /// `x1` and on.
    pub fn default_names(columns: usize) -> Vec<String> {
        (1..=columns).map(|column| format!("x{column}")).collect()
    }

    /// The index of the column that `text` numbers from 1, if it is one of `columns`.
    pub fn numbered_column(text: &str, columns: usize) -> Option<usize> {
        text.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < columns)
    }
}

/// A column whose numbers stand for words.
#[derive(Clone, Copy, Debug)]
pub struct Spelled<'a> {
    /// Its index.
    pub column: usize,
    /// The word for each number from 0.
    pub words: &'a [String],
}

pub(super) fn write(
    writer: impl Write,
    delimiter: u8,
    names: &[String],
    spelled: Option<Spelled<'_>>,
    blocks: impl Iterator<Item = Result<Array2<f32>>>,
) -> Result<(), Failure> {
    let mut csv = csv::WriterBuilder::new().delimiter(delimiter).from_writer(writer);
    // The apostrophe keeps a cell text in a spreadsheet, and a number a name to our reader.
    let guarded =
        |text: &str, is_risky: bool| if is_risky { format!("'{text}") } else { text.into() };
    let is_number = |text: &str| text.parse::<f64>().is_ok();
    csv.write_record(
        names.iter().map(|name| guarded(name, name.starts_with(FORMULA_MARKS) || is_number(name))),
    )?;
    let cell = |(index, &value): (usize, &f32)| match spelled {
        Some(Spelled { column, words }) if column == index => {
            let word = &words[value as usize];
            guarded(word, word.starts_with(FORMULA_MARKS) && layout::number(word).is_none())
        }
        _ => value.to_string(),
    };
    for block in blocks {
        for row in block?.rows() {
            csv.write_record(row.iter().enumerate().map(cell))?;
        }
    }
    Ok(csv.flush()?)
}
