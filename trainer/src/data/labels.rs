//! The known clusters of a table's rows.

use std::collections::{BTreeMap, BTreeSet};

use unicode_normalization::UnicodeNormalization;

use crate::{Error, Result};

const UNKNOWN: [&str; 8] = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"];

/// A cluster for each row, where it is known.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    /// The clusters that occur. Numbers come first, in their order.
    pub names: Vec<String>,
    /// For each row an index into the names. It is empty for a table without labels.
    pub of_rows: Vec<Option<usize>>,
}

impl Labels {
    /// The most clusters that a model may have.
    pub const MAX_CLUSTERS: usize = 256;

    /// Reads the cells of the column called `column`.
    pub fn new(column: &str, cells: &[String]) -> Result<Self> {
        let distinct: BTreeSet<&str> = cells.iter().filter_map(|cell| name(cell)).collect();
        if !(1..=Self::MAX_CLUSTERS).contains(&distinct.len()) {
            return Err(Error::Data(format!(
                "column {column:?} has {} different labels; expected 1 to {}",
                distinct.len(),
                Self::MAX_CLUSTERS
            )));
        }
        let mut names: Vec<String> = distinct.into_iter().map(String::from).collect();
        let mut spellings = BTreeMap::new();
        for name in &names {
            if let Some(twin) = spellings.insert(plainly(name), name) {
                return Err(Error::Data(format!(
                    "column {column:?} has the labels {twin:?} and {name:?}, which could be one cluster or two; spell them the same, or further apart"
                )));
            }
        }
        let rank = |name: &String| name.parse().unwrap_or(f64::INFINITY);
        names.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        let index =
            |cell: &String| name(cell).and_then(|name| names.iter().position(|own| own == name));
        Ok(Self { of_rows: cells.iter().map(index).collect(), names })
    }
}

/// A label without what typing varies by accident.
fn plainly(name: &str) -> String {
    name.nfkc().collect::<String>().to_lowercase().trim_end_matches('.').into()
}

/// pandas writes whole numbers as 3.0 once any of them is missing.
fn name(cell: &str) -> Option<&str> {
    let whole = cell
        .strip_suffix(".0")
        .or(cell.strip_suffix(",0"))
        .filter(|rest| rest.parse::<i64>().is_ok());
    (!UNKNOWN.iter().any(|mark| cell.eq_ignore_ascii_case(mark))).then(|| whole.unwrap_or(cell))
}
