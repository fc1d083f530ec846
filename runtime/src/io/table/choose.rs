//! Chooses which of a table's columns to read.

use super::{Table, TableFile};
use crate::{Error, Result};

impl TableFile {
    /// Leaves out the columns that only identify rows.
    pub fn without_ids(mut self) -> Self {
        let is_id =
            |(index, name): &(usize, String)| self.columns[*index].is_id(name, self.count());
        let (ids, others): (Vec<_>, Vec<_>) = self.kept.iter().cloned().partition(is_id);
        if !others.is_empty() {
            for (index, name) in ids {
                self.notes.push((
                    index,
                    format!("column {name:?} only numbers the rows, and is left out"),
                ));
            }
            self.keep(others);
        }
        self
    }

    /// Keeps the columns called `names`, in any order and letter case. If either side has no names
    /// of its own, they are taken as they come.
    pub fn select(mut self, names: &[String]) -> Result<Self> {
        let find = |name: &String| {
            let like = |(_, own): &&(usize, String)| is_like(own, name) && !names.contains(own);
            self.kept
                .iter()
                .find(|(_, own)| own == name)
                .or_else(|| self.kept.iter().find(like))
                .cloned()
        };
        let found: Result<Vec<_>, &String> =
            names.iter().map(|name| find(name).ok_or(name)).collect();
        match found {
            Ok(found) if !self.is_unnamed() => {
                for (index, name) in self.kept.iter().filter(|column| !found.contains(column)) {
                    self.notes.push((
                        *index,
                        format!("the model has no column {name:?}, so it is left out"),
                    ));
                }
                self.kept = found;
                Ok(self)
            }
            Err(name) if !self.is_unnamed() && names != Table::default_names(names.len()) => {
                let reason = format!(
                    "expected a column of numbers called {name:?}, found {:?}",
                    self.names()
                );
                Err(Error::read(&self.path, reason))
            }
            _ if self.kept.len() > names.len() => Ok(self.without_ids()),
            _ => Ok(self),
        }
    }

    /// Takes a column out, and returns its cells as text. `column` is its name, in any letter
    /// case, or else its number from 1.
    pub fn take_text(&mut self, column: &str) -> Result<Vec<String>> {
        let names: Vec<&str> =
            self.columns.iter().map(|own| own.name.as_deref().unwrap_or_default()).collect();
        let index = (names.iter().position(|name| *name == column))
            .or_else(|| names.iter().position(|name| is_like(name, column)))
            .or_else(|| Table::numbered_column(column, names.len()));
        let Some(index) = index else {
            let reason = format!(
                "expected a column called {column:?}, or a number from 1 to {}; found {names:?}",
                names.len()
            );
            return Err(Error::read(&self.path, reason));
        };
        self.notes.retain(|note| note.0 != index);
        self.keep(self.kept.iter().filter(|kept| kept.0 != index).cloned().collect());
        self.cells(index).map_err(|error| Error::read(&self.path, error))
    }

    /// Columns that have no names of their own are numbered afresh.
    fn keep(&mut self, mut kept: Vec<(usize, String)>) {
        if self.is_unnamed() {
            let names = Table::default_names(kept.len());
            kept.iter_mut().zip(names).for_each(|(column, name)| column.1 = name);
        }
        self.kept = kept;
    }

    fn is_unnamed(&self) -> bool {
        self.kept.iter().all(|(index, _)| self.columns[*index].name.is_none())
    }
}

/// Upper case joins ß to ss, and lower case joins ẞ to ß.
fn is_like(name: &str, other: &str) -> bool {
    name.to_lowercase().to_uppercase() == other.to_lowercase().to_uppercase()
}
