//! What one pass over a column's cells shows: whether it holds numbers, and where it fails to.

use super::layout::number;

/// Fewer rows than this could count up by chance.
const LEAST_COUNTED_ROWS: usize = 8;
const AMOUNT_MARKS: [char; 9] = [',', '\'', '%', '$', '€', '£', ' ', '\u{A0}', '\u{202F}'];

/// A cell, for a message.
#[derive(Debug)]
pub(super) struct Place {
    /// The offset at which the reader began its row.
    pub offset: usize,
    pub column: usize,
    pub cell: String,
}

#[derive(Debug, Default)]
pub(super) struct Column {
    /// From the header.
    pub name: Option<String>,
    pub has_numbers: bool,
    pub has_text: bool,
    pub first_fault: Option<Place>,
    first_point: Option<Place>,
    first_comma: Option<Place>,
    has_plain_decimal_comma: bool,
    has_fractions: bool,
    /// The last number, and the length of the count that it ends.
    count: (f32, usize),
    /// The number in the last row, if it has one, and the sum and the largest size of those above.
    last: Option<f32>,
    above: (f64, f32),
}

/// A comma is a decimal mark unless it parts the cells.
pub(super) fn value(cell: &str, delimiter: u8) -> Option<f32> {
    if delimiter != b',' && cell.contains(',') {
        number(&cell.replacen(',', ".", 1))
    } else {
        number(cell)
    }
}

impl Column {
    pub fn named(name: Option<&str>) -> Self {
        Self { name: name.map(String::from), ..Self::default() }
    }

    pub fn note(&mut self, cell: &str, delimiter: u8, place: impl FnOnce() -> Place) {
        if let Some(last) = std::mem::replace(&mut self.last, value(cell, delimiter)) {
            self.above = (self.above.0 + f64::from(last), self.above.1.max(last.abs()));
        }
        let Some(value) = self.last else {
            self.first_fault.get_or_insert_with(place);
            self.has_text |= !cell.is_empty();
            // A column of amounts such as $1,200 is refused, and not left out as text.
            self.has_numbers |= number(&cell.replace(AMOUNT_MARKS, "")).is_some();
            return;
        };
        self.has_numbers = true;
        self.has_fractions |= value.fract() != 0.0;
        self.count = (value, if value == self.count.0 + 1.0 { self.count.1 + 1 } else { 1 });
        if let Some((_, decimals)) = cell.split_once(',') {
            self.first_comma.get_or_insert_with(place);
            self.has_plain_decimal_comma |= decimals.len() != 3 || value.abs() < 1.0;
        } else if cell.contains('.') {
            self.first_point.get_or_insert_with(place);
        }
    }

    /// Whether it only identifies a table's `rows`, when called `name`.
    pub fn is_id(&self, name: &str, rows: usize) -> bool {
        let name = name.to_lowercase();
        let is_called_id =
            ["id", "index", "rownames"].contains(&name.as_str()) || name.ends_with("_id");
        !self.has_fractions && (is_called_id || rows >= LEAST_COUNTED_ROWS && self.count.1 == rows)
    }
}

/// Whether the last of a table's `rows` sums those above. Some sum must stand out, or chance could do it.
pub(super) fn ends_in_totals(columns: &[Column], rows: usize) -> bool {
    let mut ends = columns.iter().filter_map(|column| Some((column.last?, column.above)));
    rows >= LEAST_COUNTED_ROWS
        && ends.clone().all(|(last, (sum, _))| (last - sum as f32).abs() <= 1e-3 * last.abs())
        && ends.any(|(last, (_, largest))| last.abs() > 2.0 * largest)
}

/// The first of these cells that is not a number.
pub(super) fn first_fault<'a>(columns: &[&'a Column]) -> Option<&'a Place> {
    earliest(columns, |column| &column.first_fault)
}

/// A file that has both marks uses one of them for thousands. Semicolons go with decimal commas,
/// but tabs go with either.
pub(super) fn doubtful_mark<'a>(columns: &[&'a Column], delimiter: u8) -> Option<&'a Place> {
    let comma = earliest(columns, |column| &column.first_comma)?;
    if delimiter == b';' || columns.iter().any(|column| column.has_plain_decimal_comma) {
        earliest(columns, |column| &column.first_point)
    } else {
        Some(comma)
    }
}

fn earliest<'a>(columns: &[&'a Column], of: fn(&Column) -> &Option<Place>) -> Option<&'a Place> {
    columns.iter().filter_map(|column| of(column).as_ref()).min_by_key(|place| place.offset)
}
