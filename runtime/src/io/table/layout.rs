//! Finds a table's delimiter and header from its first rows.

use std::path::Path;

use csv::StringRecord;

use super::FORMULA_MARKS;
use super::records::rows;
use crate::io::output::Failure;

const ROWS_INSPECTED: usize = 64;

/// Where the parts of a table are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub delimiter: u8,
    /// The rows before the header.
    pub titles: usize,
    pub has_header: bool,
}

impl Layout {
    pub fn of(path: &Path) -> Result<Self, Failure> {
        let head =
            |delimiter| rows(path, delimiter)?.take(ROWS_INSPECTED).collect::<Result<Vec<_>, _>>();
        // Commas come last, as they may be decimal marks.
        for delimiter in [b'\t', b';'] {
            let head = head(delimiter)?;
            if 2 * head.iter().filter(|row| row.len() > 1).count() > head.len() {
                return Ok(Self::of_head(&head, delimiter));
            }
        }
        Ok(Self::of_head(&head(b',')?, b','))
    }

    fn of_head(head: &[StringRecord], delimiter: u8) -> Self {
        let is_number = |cell: &str| number(&cell.replace(',', ".")).is_some();
        let first_data =
            head.iter().position(|row| row.iter().any(is_number)).unwrap_or(head.len());
        if first_data == 0 {
            return Self { delimiter, titles: 0, has_header: is_numbered_header(head) };
        }
        // A title fills fewer cells than the header beneath it.
        let filled = |index: &usize| head[*index].iter().filter(|cell| !cell.is_empty()).count();
        let titles = (0..first_data).rev().max_by_key(filled).unwrap_or(0);
        Self { delimiter, titles, has_header: true }
    }
}

/// pandas calls unnamed columns 0, 1 and on. Above fractions, that is no row of data.
fn is_numbered_header(head: &[StringRecord]) -> bool {
    let [first, second, ..] = head else { return false };
    let names: Vec<&str> = first.iter().skip_while(|cell| cell.is_empty()).collect();
    names.iter().enumerate().all(|(index, name)| *name == index.to_string())
        && second.iter().skip(first.len() - names.len()).all(|cell| cell.contains(['.', ',']))
}

pub(super) fn number(cell: &str) -> Option<f32> {
    let value: f32 = cell.parse().or_else(|_| cell.replace('−', "-").parse()).ok()?;
    value.is_finite().then_some(value)
}

/// A header's cell, without the apostrophe that keeps it text.
pub(super) fn name(cell: &str) -> &str {
    let is_guarded = |name: &&str| name.starts_with(FORMULA_MARKS) || name.parse::<f64>().is_ok();
    cell.strip_prefix('\'').filter(is_guarded).unwrap_or(cell)
}
