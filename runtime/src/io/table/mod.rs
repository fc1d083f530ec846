//! Tables of numbers, in CSV and its relatives.

mod layout;
mod read;

use std::io::Write;
use std::path::Path;

use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use super::output::Failure;
use crate::{Error, Result};

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA_MARKS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];
/// Fewer rows than this could count up by chance.
const LEAST_COUNTED_ROWS: usize = 8;

/// The numeric columns of a file.
#[derive(Clone, Debug)]
pub struct Table {
    /// The header's names. Columns without one are `x1` and on.
    pub names: Vec<String>,
    /// `[N, D]`, all finite.
    pub rows: Array2<f32>,
}

impl Table {
    /// Reads cells parted by commas, semicolons or tabs. `notify` is told of all that is left out.
    pub fn read(path: &Path, notify: &dyn Fn(&str)) -> Result<Self> {
        let notify = |text: &str| notify(&format!("note: {}: {text}", path.display()));
        read::read(path, &notify).map_err(|error| Error::read(path, error))
    }

    /// Rows that came with no names.
    pub fn unnamed(rows: Array2<f32>) -> Self {
        Self { names: Self::default_names(rows.ncols()), rows }
    }

    /// `x1` and on.
    pub fn default_names(columns: usize) -> Vec<String> {
        (1..=columns).map(|column| format!("x{column}")).collect()
    }

    /// Leaves out the columns that only identify rows.
    pub fn without_ids(self, notify: &dyn Fn(&str)) -> Self {
        let (ids, kept): (Vec<usize>, Vec<usize>) = (0..self.names.len())
            .partition(|&index| is_id(&self.names[index], self.rows.column(index)));
        if ids.is_empty() || kept.is_empty() {
            return self;
        }
        for index in ids {
            notify(&format!(
                "note: column {:?} only numbers the rows, and is left out",
                self.names[index]
            ));
        }
        let names = if self.is_unnamed() {
            Self::default_names(kept.len())
        } else {
            kept.iter().map(|&index| self.names[index].clone()).collect()
        };
        Self { names, rows: self.rows.select(Axis(1), &kept) }
    }

    /// The columns called `names`, in any order and letter case. If either side has no names of
    /// its own, they are taken as they come.
    pub fn select(self, names: &[String], notify: &dyn Fn(&str)) -> Result<Array2<f32>> {
        let find = |name: &String| {
            let like = || {
                self.names.iter().position(|own| {
                    own.to_lowercase() == name.to_lowercase() && !names.contains(own)
                })
            };
            self.names.iter().position(|own| own == name).or_else(like)
        };
        let found: Result<Vec<usize>, &String> =
            names.iter().map(|name| find(name).ok_or(name)).collect();
        match found {
            Ok(columns) if !self.is_unnamed() => {
                for unused in (0..self.names.len()).filter(|index| !columns.contains(index)) {
                    notify(&format!(
                        "note: the model has no column {:?}, so it is left out",
                        self.names[unused]
                    ));
                }
                Ok(self.rows.select(Axis(1), &columns))
            }
            Err(name) if !self.is_unnamed() && names != Self::default_names(names.len()) => {
                Err(Error::Request(format!(
                    "expected a column of numbers called {name:?}, found {:?}",
                    self.names
                )))
            }
            _ if self.names.len() > names.len() => Ok(self.without_ids(notify).rows),
            _ => Ok(self.rows),
        }
    }

    fn is_unnamed(&self) -> bool {
        self.names == Self::default_names(self.names.len())
    }
}

fn is_id(name: &str, values: ArrayView1<'_, f32>) -> bool {
    let is_called_id = ["id", "index", "rownames"].contains(&name.to_lowercase().as_str())
        || name.to_lowercase().ends_with("_id");
    let counts_up = values.len() >= LEAST_COUNTED_ROWS
        && values.windows(2).into_iter().all(|pair| pair[1] == pair[0] + 1.0);
    values.iter().all(|value| value.fract() == 0.0) && (is_called_id || counts_up)
}

pub(super) fn write(
    writer: impl Write,
    delimiter: u8,
    names: &[String],
    rows: ArrayView2<'_, f32>,
) -> Result<(), Failure> {
    let mut csv = csv::WriterBuilder::new().delimiter(delimiter).from_writer(writer);
    // The apostrophe keeps a name text in a spreadsheet, and a number a name to our reader.
    let is_risky = |name: &str| name.starts_with(FORMULA_MARKS) || name.parse::<f64>().is_ok();
    csv.write_record(
        names.iter().map(|name| if is_risky(name) { format!("'{name}") } else { name.clone() }),
    )?;
    for row in rows.rows() {
        csv.write_record(row.iter().map(f32::to_string))?;
    }
    Ok(csv.flush()?)
}
