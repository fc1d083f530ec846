//! A table made ready for ICA: checked, shuffled, and parted into training and held-out rows.

use deepframe_runtime::io::Table;
use deepframe_runtime::sample::noise::Stream;
use ndarray::{Array1, Array2, ArrayView1, Axis};

use crate::data::{Data, Labels, Moments, Rows, Scaling, refuse_constant_columns};
use crate::{Error, Result};

const MOST_COLUMNS: usize = 64;
const MOST_HELD_OUT: usize = 20_000;
/// Below this many rows, a fifth is held out and not a tenth.
const FEW_ROWS: usize = 5000;
/// This many rows of each label are never held out.
const KEPT_OF_EACH_LABEL: usize = 5;

/// Rows in model units, `[N, D]`, and their clusters where known.
#[derive(Debug)]
pub(super) struct Part {
    pub rows: Array2<f32>,
    /// Empty for a table without labels.
    pub labels: Vec<Option<usize>>,
}

/// What an ICA model learns from and is judged on.
#[derive(Debug)]
pub struct Observations {
    /// The training rows, as other families see a table.
    pub rows: Rows,
    pub(super) held_out: Part,
    pub(super) cluster_names: Vec<String>,
    training: Part,
    /// For each column, one step of the grid that its values lie on, in model units.
    grain: Array2<f32>,
}

impl Observations {
    /// Checks that the table has a density, and enough rows for `clusters`.
    pub fn new(table: Table, labels: Labels, clusters: Option<usize>) -> Result<Self> {
        check(&table, &labels, clusters)?;
        let (count, stream) = (table.rows.nrows(), Stream::new(0));
        let (order, unheld) = shuffled(count, &labels, stream);
        let held =
            (count / if count < FEW_ROWS { 5 } else { 10 }).min(MOST_HELD_OUT).min(count - unheld);
        let (training, held_out) = order.split_at(count - held);

        let steps: Array1<f32> = table.rows.columns().into_iter().map(grid_step).collect();
        let spread = |indices: &[usize], stream| {
            table.rows.select(Axis(0), indices)
                + jitter(indices.len(), steps.len(), stream) * &steps
        };
        let rows = Table { names: table.names.clone(), rows: spread(training, stream.split(1)) };
        let rows = Rows::new(rows, Scaling::Whitened)?;
        let units = &rows.description().units;
        let part = |values: Array2<f32>, indices: &[usize]| -> Result<Part> {
            let rows = units
                .encode(values.view().into_dyn())?
                .into_dimensionality()
                .expect("units keep the rank");
            Ok(Part { rows, labels: picked(&labels.of_rows, indices) })
        };
        Ok(Self {
            held_out: part(spread(held_out, stream.split(2)), held_out)?,
            training: part(table.rows.select(Axis(0), training), training)?,
            grain: Array2::from_shape_fn([steps.len(); 2], |(from, to)| {
                steps[from] * units.to_model[to][from]
            }),
            cluster_names: labels.names,
            rows,
        })
    }

    /// The rows and columns of the whole table.
    pub fn shape(&self) -> [usize; 2] {
        [self.count() + self.held_out.rows.nrows(), self.grain.nrows()]
    }

    /// The number of training rows.
    pub(super) fn count(&self) -> usize {
        self.training.rows.nrows()
    }

    /// Whether some row could be in a cluster that no label names.
    pub(super) fn has_unlabelled_rows(&self) -> bool {
        self.training.labels.is_empty() || self.training.labels.contains(&None)
    }

    /// The first `count` training rows at most, among which is every label.
    pub(super) fn first(&self, count: usize, stream: Stream) -> Part {
        self.pick(&Vec::from_iter(0..count.min(self.count())), stream)
    }

    /// Training rows, each moved at random within its cell of the grid. Rounded values have no
    /// density, and a flexible model would raise spikes on them.
    pub(super) fn pick(&self, indices: &[usize], stream: Stream) -> Part {
        let moves = jitter(indices.len(), self.grain.nrows(), stream).dot(&self.grain);
        Part {
            rows: self.training.rows.select(Axis(0), indices) + moves,
            labels: picked(&self.training.labels, indices),
        }
    }

    /// ln|det| of the map to model units, whose matrix is triangular.
    pub(super) fn log_scale(&self) -> f32 {
        let lines = self.rows.description().units.to_model.iter().enumerate();
        lines.map(|(index, line)| line[index].ln()).sum()
    }
}

fn check(table: &Table, labels: &Labels, clusters: Option<usize>) -> Result<()> {
    let ((count, columns), named) = (table.rows.dim(), labels.names.len());
    let refuse = |reason: String| Err(Error::Data(reason));
    if columns > MOST_COLUMNS {
        return refuse(format!("{columns} columns is past ica's limit of {MOST_COLUMNS}"));
    }
    let clusters = clusters.unwrap_or(named.max(1));
    if clusters < named {
        return refuse(format!(
            "its labels name {named} clusters, which is more than the {clusters} asked for"
        ));
    }
    let least = (10 * columns).max(2 * clusters * (columns + 4)).max(50);
    if count < least {
        return refuse(format!(
            "expected at least {least} rows for {columns} columns and {clusters} clusters, found {count}"
        ));
    }
    refuse_constant_columns(table)?;
    let name = |column: usize| &table.names[column];
    match Moments::of(table.rows.view()).first_dependent_column() {
        None => Ok(()),
        Some((column, Some(twin))) => refuse(format!(
            "column {:?} duplicates column {:?}, up to its units; leave one of them out",
            name(column),
            name(twin)
        )),
        Some((column, None)) => refuse(format!(
            "column {:?} is a weighted sum of the columns before it, so it holds no source of its own; leave it out",
            name(column)
        )),
    }
}

/// Every row's index in random order, but with some of each label first; and how many those are.
fn shuffled(count: usize, labels: &Labels, stream: Stream) -> (Vec<usize>, usize) {
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_cached_key(|&row| stream.word(row as u64));
    let mut seen = vec![0; labels.names.len()];
    let (first, rest): (Vec<usize>, Vec<usize>) = order.into_iter().partition(|&row| {
        labels.of_rows.get(row).copied().flatten().is_some_and(|label| {
            seen[label] += 1;
            seen[label] <= KEPT_OF_EACH_LABEL
        })
    });
    ([&first[..], &rest].concat(), first.len())
}

fn picked(labels: &[Option<usize>], indices: &[usize]) -> Vec<Option<usize>> {
    indices.iter().filter_map(|&row| labels.get(row).copied()).collect()
}

/// The median gap between neighbouring values.
fn grid_step(column: ArrayView1<'_, f32>) -> f32 {
    let mut values = column.to_vec();
    values.sort_unstable_by(f32::total_cmp);
    values.dedup();
    let mut gaps: Vec<f32> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let middle = (gaps.len() - 1) / 2;
    *gaps.select_nth_unstable_by(middle, f32::total_cmp).1
}

fn jitter(count: usize, columns: usize, stream: Stream) -> Array2<f32> {
    Array2::from_shape_fn((count, columns), |(row, column)| {
        stream.uniform((row * columns + column) as u64) - 0.5
    })
}
