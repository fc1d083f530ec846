//! A table on disk. One pass finds its columns and faults, and another reads the columns wanted.

use std::path::{Path, PathBuf};

use csv::StringRecord;
use ndarray::Array2;

use super::Table;
use super::column::{Column, Place, doubtful_mark, ends_in_totals, first_fault, value};
use super::layout::{Layout, name};
use super::records::{line, offset, rows};
use crate::io::output::Failure;
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 1 << 32;
const MAX_COLUMNS: usize = 16_384;
const CHANGED: &str = "it changed while it was being read";

/// Cells parted by commas, semicolons or tabs. Only the columns that are read must be sound.
#[derive(Debug)]
pub struct TableFile {
    pub(super) path: PathBuf,
    layout: Layout,
    pub(super) columns: Vec<Column>,
    /// The columns to read, and their names.
    pub(super) kept: Vec<(usize, String)>,
    /// What has been left out.
    pub(super) notes: Vec<(usize, String)>,
    count: usize,
    has_totals: bool,
}

impl TableFile {
    /// Looks through the file, and chooses every column of numbers.
    pub fn open(path: &Path) -> Result<Self> {
        Self::survey(path).map_err(|error| Error::read(path, error))
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The chosen columns. `notify` is told of all that is left out.
    pub fn read(&self, notify: &dyn Fn(&str)) -> Result<Table> {
        let rows = self.blocks(self.count, notify)?.next().expect("a table has rows")?;
        Ok(Table { names: self.names(), rows })
    }

    /// As [`read`](Self::read), `size` rows at a time.
    pub fn blocks<'a>(
        &'a self,
        size: usize,
        notify: &dyn Fn(&str),
    ) -> Result<impl Iterator<Item = Result<Array2<f32>>> + use<'a>> {
        let failed = |error| Error::read(&self.path, error);
        let mut records = self.check().and_then(|()| self.records()).map_err(failed)?;
        let title = (self.layout.titles > 0).then_some("the title above the header is left out");
        let totals = self.has_totals.then_some("the last row sums the others, and is left out");
        for note in
            title.into_iter().chain(totals).chain(self.notes.iter().map(|note| note.1.as_str()))
        {
            notify(&format!("note: {}: {note}", self.path.display()));
        }
        let mut block = move |count: usize| -> Result<Array2<f32>, Failure> {
            let mut block = Array2::zeros((count, self.kept.len()));
            for mut row in block.outer_iter_mut() {
                let record = records.next().ok_or(CHANGED)??;
                for (number, (index, _)) in row.iter_mut().zip(&self.kept) {
                    let cell =
                        record.get(*index).and_then(|cell| value(cell, self.layout.delimiter));
                    *number = cell.ok_or(CHANGED)?;
                }
            }
            Ok(block)
        };
        let starts = (0..self.count).step_by(size);
        Ok(starts.map(move |start| block(size.min(self.count - start)).map_err(failed)))
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.kept.iter().map(|(_, name)| name.clone()).collect()
    }

    pub(super) fn cells(&self, column: usize) -> Result<Vec<String>, Failure> {
        let cells =
            self.records()?.take(self.count).map(|row| Ok(row?.get(column).ok_or(CHANGED)?.into()));
        let cells: Vec<String> = cells.collect::<Result<_, Failure>>()?;
        if cells.len() == self.count { Ok(cells) } else { Err(CHANGED.into()) }
    }

    fn survey(path: &Path) -> Result<Self, Failure> {
        if path.metadata()?.len() > MAX_FILE_BYTES {
            return Err("a table may be at most 4 GiB".into());
        }
        let layout = Layout::of(path)?;
        let mut records = rows(path, layout.delimiter)?.skip(layout.titles);
        let header = if layout.has_header { records.next().transpose()? } else { None };
        let first = records.next().ok_or("it has no rows of numbers")??;
        let mut columns = columns_of(header.as_ref(), &first)?;
        let (width, mut count) = (columns.len(), 0);
        for row in [Ok(first)].into_iter().chain(records) {
            let row = row?;
            if row.iter().skip(width).any(|cell| !cell.is_empty()) || row.len() < width {
                let line = line(path, offset(&row))?;
                return Err(
                    format!("line {line}: expected {width} cells, found {}", row.len()).into()
                );
            }
            for (index, (cell, column)) in row.iter().zip(&mut columns).enumerate() {
                let place = || Place {
                    offset: offset(&row),
                    column: index,
                    cell: cell.chars().take(40).collect(),
                };
                column.note(cell, layout.delimiter, place);
            }
            count += 1;
        }
        let has_totals = ends_in_totals(&columns, count);
        count -= usize::from(has_totals);
        let mut file = Self {
            path: path.into(),
            layout,
            columns,
            kept: Vec::new(),
            notes: Vec::new(),
            count,
            has_totals,
        };
        file.keep_numbers();
        Ok(file)
    }

    fn keep_numbers(&mut self) {
        for (index, column) in self.columns.iter().enumerate() {
            if column.has_numbers {
                let name =
                    column.name.clone().unwrap_or_else(|| format!("x{}", self.kept.len() + 1));
                self.kept.push((index, name));
            } else if column.has_text || column.name.is_some() {
                let note =
                    format!("column {} holds no numbers, and is left out", self.called(index));
                self.notes.push((index, note));
            }
        }
        // pandas leaves the name of its index blank.
        if let ([(0, name), _, ..], true, None) =
            (&mut self.kept[..], self.layout.has_header, &self.columns[0].name)
        {
            *name = "index".into();
        }
    }

    fn records(
        &self,
    ) -> Result<impl Iterator<Item = Result<StringRecord, Failure>> + use<>, Failure> {
        let Layout { delimiter, titles, has_header } = self.layout;
        Ok(rows(&self.path, delimiter)?.skip(titles + usize::from(has_header)))
    }

    fn check(&self) -> Result<(), Failure> {
        let columns: Vec<&Column> =
            self.kept.iter().map(|(index, _)| &self.columns[*index]).collect();
        if let Some(fault) = first_fault(&columns) {
            return Err(
                format!("{}: expected a number, found {:?}", self.at(fault)?, fault.cell).into()
            );
        }
        if let Some(place) = doubtful_mark(&columns, self.layout.delimiter) {
            return Err(format!("{}: {:?} could mark decimals or thousands; save numbers without separators for thousands", self.at(place)?, place.cell).into());
        }
        for (index, name) in &self.kept {
            let mut others = self.columns.iter().enumerate().filter(|(other, _)| other != index);
            if others.any(|(_, other)| other.has_numbers && other.name.as_ref() == Some(name)) {
                return Err(format!("two columns are called {name:?}").into());
            }
        }
        if self.kept.is_empty() {
            return Err("it has no columns of numbers, parted by commas, semicolons or tabs".into());
        }
        Ok(())
    }

    fn called(&self, column: usize) -> String {
        self.columns[column]
            .name
            .as_ref()
            .map_or((column + 1).to_string(), |name| format!("{name:?}"))
    }

    fn at(&self, place: &Place) -> Result<String, Failure> {
        Ok(format!(
            "line {}, column {}",
            line(&self.path, place.offset)?,
            self.called(place.column)
        ))
    }
}

fn columns_of(header: Option<&StringRecord>, first: &StringRecord) -> Result<Vec<Column>, Failure> {
    // R leaves the column of row names out of the header.
    let unnamed = usize::from(
        header.is_some_and(|header| header.len() + 1 == first.len())
            && first[0].parse::<f32>().is_err(),
    );
    let width = header.unwrap_or(first).len() + unnamed;
    if width > MAX_COLUMNS {
        return Err(format!("{width} columns is past the limit of {MAX_COLUMNS}").into());
    }
    let named = |column: usize| {
        header?.get(column.checked_sub(unnamed)?).map(name).filter(|name| !name.is_empty())
    };
    Ok((0..width).map(|column| Column::named(named(column))).collect())
}
