//! Turns a table's cells into numbers, or names the first place where that fails.

use std::path::Path;

use csv::StringRecord;
use ndarray::{Array2, Axis};

use super::Table;
use super::layout::{Layout, name, number, rows};
use crate::io::output::Failure;

const MAX_FILE_BYTES: u64 = 1 << 32;
const MAX_COLUMNS: usize = 16_384;

/// A cell, for a message.
struct Place {
    /// The offset at which the reader began its row.
    offset: usize,
    column: usize,
    cell: String,
}

#[derive(Default)]
struct Column {
    has_numbers: bool,
    has_text: bool,
    first_fault: Option<Place>,
}

/// The decimal marks seen so far. A file that has both uses one of them for thousands.
#[derive(Default)]
struct Marks {
    point: Option<Place>,
    comma: Option<Place>,
    has_plain_decimal_comma: bool,
}

pub(super) fn read(path: &Path, notify: &dyn Fn(&str)) -> Result<Table, Failure> {
    if path.metadata()?.len() > MAX_FILE_BYTES {
        return Err("a table may be at most 4 GiB".into());
    }
    let bytes = std::fs::read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err("expected a table in UTF-8, or in UTF-16 with a byte order mark".into());
    }
    let Layout { delimiter, titles, has_header } = Layout::of(&text);
    let mut records = rows(&text, delimiter).skip(titles).peekable();
    let header = records.next_if(|_| has_header);
    let first = records.peek().ok_or("it has no rows of numbers")?;
    // R leaves the column of row names out of the header.
    let unnamed = usize::from(
        header.as_ref().is_some_and(|header| header.len() + 1 == first.len())
            && first[0].parse::<f32>().is_err(),
    );
    let width = header.as_ref().unwrap_or(first).len() + unnamed;
    if width > MAX_COLUMNS {
        return Err(format!("{width} columns is past the limit of {MAX_COLUMNS}").into());
    }
    let named = |column: usize| {
        header.as_ref()?.get(column.checked_sub(unnamed)?).map(name).filter(|name| !name.is_empty())
    };
    let called =
        |column: usize| named(column).map_or((column + 1).to_string(), |name| format!("{name:?}"));
    let at = |Place { offset, column, .. }: &Place| {
        format!("line {}, column {}", line(&text, *offset), called(*column))
    };

    let mut columns: Vec<Column> = (0..width).map(|_| Column::default()).collect();
    let (mut values, mut marks) = (Vec::new(), Marks::default());
    for row in records {
        if row.iter().skip(width).any(|cell| !cell.is_empty()) || row.len() < width {
            let line = line(&text, offset(&row));
            return Err(format!("line {line}: expected {width} cells, found {}", row.len()).into());
        }
        for (index, (cell, column)) in row.iter().zip(&mut columns).enumerate() {
            let place = || Place {
                offset: offset(&row),
                column: index,
                cell: cell.chars().take(40).collect(),
            };
            let value = if delimiter == b',' { number(cell) } else { marks.number(cell, place) };
            column.note(cell, value, place);
            values.push(value.unwrap_or(f32::NAN));
        }
    }
    let numeric = columns.iter().filter(|column| column.has_numbers);
    if let Some(fault) =
        numeric.filter_map(|column| column.first_fault.as_ref()).min_by_key(|fault| fault.offset)
    {
        return Err(format!("{}: expected a number, found {:?}", at(fault), fault.cell).into());
    }
    if let Some(place) = marks.doubtful(delimiter) {
        return Err(format!("{}: {:?} could mark decimals or thousands; save numbers without separators for thousands", at(place), place.cell).into());
    }

    let kept: Vec<usize> = (0..width).filter(|&index| columns[index].has_numbers).collect();
    let names = kept
        .iter()
        .zip(Table::default_names(kept.len()))
        .map(|(&index, default)| named(index).map_or(default, String::from));
    let mut names: Vec<String> = names.collect();
    // pandas leaves the name of its index blank.
    if header.is_some() && named(0).is_none() && kept.first() == Some(&0) && kept.len() > 1 {
        names[0] = "index".into();
    }
    if let Some(twice) = (1..names.len()).find(|&index| names[..index].contains(&names[index])) {
        return Err(format!("two columns are called {:?}", names[twice]).into());
    }
    if kept.is_empty() {
        return Err("it has no columns of numbers, parted by commas, semicolons or tabs".into());
    }
    if titles > 0 {
        notify("the title above the header is left out");
    }
    for index in (0..width).filter(|&index| {
        !columns[index].has_numbers && (columns[index].has_text || named(index).is_some())
    }) {
        notify(&format!("column {} holds no numbers, and is left out", called(index)));
    }
    let all = Array2::from_shape_vec((values.len() / width, width), values)?;
    Ok(Table { names, rows: if kept.len() == width { all } else { all.select(Axis(1), &kept) } })
}

impl Column {
    fn note(&mut self, cell: &str, value: Option<f32>, place: impl FnOnce() -> Place) {
        if value.is_some() {
            self.has_numbers = true;
            return;
        }
        self.first_fault.get_or_insert_with(place);
        self.has_text |= !cell.is_empty();
        // A column of amounts such as $1,200 is refused, and not left out as text.
        self.has_numbers |=
            number(&cell.replace([',', '\'', '%', '$', '€', '£', ' ', '\u{A0}', '\u{202F}'], ""))
                .is_some();
    }
}

impl Marks {
    fn number(&mut self, cell: &str, place: impl FnOnce() -> Place) -> Option<f32> {
        let Some((_, decimals)) = cell.split_once(',') else {
            let value = number(cell)?;
            if cell.contains('.') {
                self.point.get_or_insert_with(place);
            }
            return Some(value);
        };
        let value = number(&cell.replacen(',', ".", 1))?;
        self.comma.get_or_insert_with(place);
        self.has_plain_decimal_comma |= decimals.len() != 3 || value.abs() < 1.0;
        Some(value)
    }

    /// Semicolons go with decimal commas, but tabs go with either.
    fn doubtful(&self, delimiter: u8) -> Option<&Place> {
        let comma = self.comma.as_ref()?;
        if self.has_plain_decimal_comma || delimiter == b';' {
            self.point.as_ref()
        } else {
            Some(comma)
        }
    }
}

fn offset(row: &StringRecord) -> usize {
    row.position().map_or(0, |position| position.byte() as usize)
}

/// The reader's own count is of where it began to look, which is before any blank lines.
fn line(text: &str, offset: usize) -> usize {
    let start = text.len() - text[offset..].trim_start_matches(['\r', '\n']).len();
    1 + text[..start].replace("\r\n", "\n").matches(['\r', '\n']).count()
}
