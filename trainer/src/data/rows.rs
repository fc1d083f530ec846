//! The rows of a table.

use deepframe_runtime::io::Table;
use deepframe_runtime::sample::noise::Stream;
use deepframe_runtime::sample::{Component, Mixture};
use ndarray::{Array2, ArrayD, Axis, Ix2};

use super::whitening::Moments;
use super::{Data, Description, Scaling, clustering, range_of};
use crate::{Error, Result};

const LEAST_ROWS: usize = 10;
const MOST_COLUMNS: usize = 256;
/// The mixture only guides chains and noise, so this many rows are enough for it.
const MOST_CLUSTERED: usize = 10_000;
const MOST_COMPONENTS: usize = 32;
/// The weights in a cover of the fitted mixture, of its widened copy, and of one broad Gaussian.
const COVER_WEIGHTS: [f32; 3] = [0.6, 0.3, 0.1];

/// The density that `nce` tells the data from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum NoiseKind {
    /// The data's Gaussian, with wider tails
    Gaussian,
    /// A Gaussian mixture of the data, with wider tails
    Mixture,
    /// The model's own latest estimate, with wider tails. For ica with a tied base
    #[value(name = "self")]
    Own,
}

/// A table in model units, with a Gaussian mixture that roughly fits it.
#[derive(Debug)]
pub struct Rows {
    rows: Array2<f32>,
    description: Description,
    gaussian: Mixture,
    mixture: Mixture,
}

impl Rows {
    /// Checks that there is a density to learn, and fits the mixture.
    pub fn new(table: Table, scaling: Scaling) -> Result<Self> {
        let (count, columns) = table.rows.dim();
        if columns > MOST_COLUMNS {
            return Err(Error::Data(format!(
                "{columns} columns is past the limit of {MOST_COLUMNS}"
            )));
        }
        let least = LEAST_ROWS.max(columns + 1);
        if count < least {
            return Err(Error::Data(format!("expected at least {least} rows, found {count}")));
        }
        refuse_constant_columns(&table)?;
        let units = Moments::of(table.rows.view()).column_units(scaling);
        let states = units.encode(table.rows.view().into_dyn())?;
        let description = Description {
            maps: Vec::new(),
            channels: table.names,
            units,
            shape: vec![count, columns],
            range: range_of(states.view()),
        };
        let rows = states.into_dimensionality::<Ix2>().expect("units keep the rank");
        let some = at_most(MOST_CLUSTERED, &rows, Stream::new(0));
        let [gaussian, mixture] =
            [1, MOST_COMPONENTS].map(|most| clustering::by_bic(some.view(), most));
        Ok(Self { rows, description, gaussian, mixture })
    }

    /// The Gaussian mixture of the rows, in model units.
    pub fn mixture(&self) -> &Mixture {
        &self.mixture
    }

    /// A step size that the narrowest clusters can bear.
    pub fn step_size(&self) -> f32 {
        let narrowest =
            |part: &Component| part.weight * part.widths().fold(f32::MAX, f32::min).ln();
        self.mixture.0.iter().map(narrowest).sum::<f32>().exp()
            / (self.rows.ncols() as f32).powf(1.0 / 6.0)
            * 0.7
    }
}

pub(crate) fn refuse_constant_columns(table: &Table) -> Result<()> {
    let mut named = table.names.iter().zip(table.rows.columns());
    if let Some((name, values)) =
        named.find(|(_, values)| values.iter().all(|&value| value == values[0]))
    {
        return Err(Error::Data(format!(
            "column {name:?} is {} in every row, to seven digits; expected values that vary",
            values[0]
        )));
    }
    Ok(())
}

/// Picked at random, as a fixed stride could fall in step with the order of the rows.
fn at_most(count: usize, rows: &Array2<f32>, stream: Stream) -> Array2<f32> {
    if rows.nrows() <= count {
        return rows.clone();
    }
    rows.select(
        Axis(0),
        &Vec::from_iter((0..count as u64).map(|index| stream.below(index, rows.nrows()))),
    )
}

impl Data for Rows {
    fn description(&self) -> &Description {
        &self.description
    }

    /// A network would learn a few rows as spikes. So each is blended with a fresh draw from its
    /// own cluster, more the fewer there are. That keeps each cluster's mean and covariance.
    fn batch(&self, _: usize, shape: &[usize], stream: Stream) -> ArrayD<f32> {
        let (count, columns) = self.rows.dim();
        let fresh = (4.0 * columns as f32 / count as f32).powf(0.25).min(0.9);
        let mut values = Vec::with_capacity(shape[0] * columns);
        for item in 0..shape[0] as u64 {
            let mut row = self.rows.row(stream.below(item, count)).to_vec();
            let shares = self.mixture.0.iter().map(|part| (part.log_share(&row), part));
            let (_, cluster) =
                shares.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a cluster");
            cluster.whiten(&mut row);
            row.iter_mut().for_each(|value| *value *= (1.0 - fresh * fresh).sqrt());
            stream.split(item).add_normals(fresh, &mut row);
            cluster.colour(&mut row);
            values.extend(row);
        }
        ArrayD::from_shape_vec(shape, values).expect("made with that many values")
    }

    fn examples(&self, shape: &[usize], stream: Stream) -> ArrayD<f32> {
        at_most(shape[0], &self.rows, stream).into_dyn()
    }

    /// A model is pushed down only where its noise or jumps reach, so they reach past the data.
    fn cover(&self, kind: NoiseKind) -> Option<Mixture> {
        let fitted = match kind {
            NoiseKind::Gaussian => &self.gaussian,
            NoiseKind::Mixture => &self.mixture,
            NoiseKind::Own => return None,
        };
        let wider = 1.0 + 1.5 / (self.rows.ncols() as f32).sqrt();
        let layers = [(fitted, 1.0), (fitted, wider), (&self.gaussian, wider)]
            .into_iter()
            .zip(COVER_WEIGHTS);
        let components = layers.flat_map(|((mixture, scale), weight)| {
            mixture.0.iter().map(move |part| Component {
                weight: weight * part.weight,
                mean: part.mean.clone(),
                factor: part
                    .factor
                    .iter()
                    .map(|line| line.iter().map(|value| scale * value).collect())
                    .collect(),
            })
        });
        Some(Mixture(components.collect()))
    }
}
