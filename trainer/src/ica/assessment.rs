//! What can be said of a fit without the true sources.

use deepframe_runtime::model::Ica;
use deepframe_runtime::sample::Mixture;
use deepframe_runtime::sample::noise::Stream;
use deepframe_runtime::{Model, Sampler, Unmixed};
use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::diagonal::eigenvalues;
use super::fit::Restart;
use super::form::Evaluated;
use super::search::Search;
use super::{Fit, Observations};
use crate::Result;
use crate::data::{Data, Points, mixture_of};

const SHOWN_ROWS: usize = 3000;
const BASELINE_ROWS: usize = 30_000;
/// A restart within this many held-out nats a row of the kept one explains the data as well.
const AS_LIKELY: f64 = 0.05;
const LEAST_CORRELATION: f32 = 0.9;
/// The least that ln σ must vary between clusters, along every combination of the sources.
const LEAST_VARIETY: f64 = 0.05;

/// One restart beside the kept one.
#[derive(Clone, Copy, Debug)]
pub struct Agreement {
    /// Its number, from 0.
    pub restart: usize,
    /// Its clusters.
    pub clusters: usize,
    /// The mean log-likelihood of the held-out rows and any labels, in data units.
    pub held_out: f64,
    /// The mean absolute correlation of their sources, paired best first. A free form has none.
    pub correlation: Option<f32>,
    /// The adjusted Rand index of their clusters.
    pub rand_index: f64,
}

impl Agreement {
    pub(super) fn new(fit: &Fit<'_>, restart: &Restart, both: [&Evaluated; 2]) -> Self {
        Self {
            restart: restart.index,
            clusters: restart.form.clusters(),
            held_out: restart.held_out + f64::from(fit.data.log_scale()),
            correlation: fit
                .is_tied()
                .then(|| paired_correlation(both.map(|found| found.sources.view()))),
            rand_index: rand_index(both.map(|found| found.posterior.view())),
        }
    }
}

/// The exported model on the held-out rows.
#[derive(Debug)]
pub struct Assessment {
    /// The number of held-out rows.
    pub rows: usize,
    /// Their mean log-density in data units.
    pub held_out: f64,
    /// The clusters and the same figure of two Gaussian mixtures: one of as many, one sized by BIC.
    pub mixtures: [(usize, f64); 2],
    /// Some training rows, unmixed, if the model can.
    pub unmixed: Option<Unmixed>,
    /// Each reason to doubt the sources.
    pub warnings: Vec<String>,
}

impl Assessment {
    /// Judges `model`, which `restarts` came from.
    pub fn new(
        model: &Model,
        sampler: &Sampler,
        data: &Observations,
        restarts: &[Agreement],
    ) -> Result<Self> {
        let (card, held_out) = (model.card(), data.held_out.rows.view());
        let ica = card.ica.as_ref().expect("an ica model");
        let in_data_units = |rows: ArrayView2<'_, f32>| card.units.decode::<f32>(rows.into_dyn());
        let scores = sampler.score(in_data_units(held_out)?.view())?;
        let shown = in_data_units(data.first(SHOWN_ROWS, Stream::new(0)).rows.view())?;
        let unmixed = ica
            .can_unmix()
            .then(|| sampler.unmix(shown.view().into_dimensionality().expect("rows")));

        let points = |rows: ArrayView2<'_, f32>| Points::new(rows.t(), &[], 1e-6);
        let search = Search {
            points: points(data.first(BASELINE_ROWS, Stream::new(0)).rows.view()),
            held_out: points(held_out),
            named: 0,
            stream: Stream::new(0),
        };
        let judged = |mixture: &Mixture| {
            let total: f64 = mixture.log_density(&held_out.to_owned().into_dyn()).iter().sum();
            (mixture.0.len(), total / held_out.nrows() as f64 + f64::from(data.log_scale()))
        };
        Ok(Self {
            rows: scores.len(),
            held_out: -scores.iter().map(|score| score.energy).sum::<f64>() / scores.len() as f64,
            mixtures: [&mixture_of(&search.of_size(ica.clusters.len(), None)), data.rows.mixture()]
                .map(judged),
            unmixed: unmixed.transpose()?,
            warnings: warnings(ica, data.rows.description().shape[0], restarts),
        })
    }
}

fn warnings(ica: &Ica, rows: usize, restarts: &[Agreement]) -> Vec<String> {
    let Some(sources) = &ica.sources else {
        let warning = "This model is only a density. Without labels, its features are not sources and its posterior is not clusters.";
        return Vec::from_iter((!ica.is_labelled).then(|| warning.into()));
    };
    let (clusters, columns, mut warnings) = (sources.0.len(), sources.columns(), Vec::new());
    // Chance alone gives each cluster's ln σ an error of about this.
    let chance = (clusters as f64 / (2 * rows) as f64).sqrt();
    if clusters < 2 * columns + 1 {
        warnings.push(format!(
            "The sources may not be identifiable: {columns} of them need at least {} clusters, and the model has {clusters}.",
            2 * columns + 1
        ));
    } else if variety(sources) < LEAST_VARIETY.max(2.0 * chance) {
        warnings.push("The sources may not be identifiable: some of them change their spread too little from cluster to cluster, or change it together.".into());
    }
    if columns == 2 && !ica.is_labelled {
        warnings.push("Two sources without labels are often recovered wrongly, even when the density fits well.".into());
    }
    let rivals = restarts.iter().filter(|other| other.held_out > restarts[0].held_out - AS_LIKELY);
    let least = rivals.filter_map(|other| other.correlation).fold(1.0, f32::min);
    if least < LEAST_CORRELATION {
        warnings.push(format!(
            "The sources are in doubt: another restart fits about as well, and its sources correlate only {least:.2} with these."
        ));
    }
    warnings
}

/// The deviation of ln σ between clusters, along the combination of sources where it is least.
fn variety(sources: &Mixture) -> f64 {
    let weights: Array1<f64> = sources.0.iter().map(|part| f64::from(part.weight)).collect();
    let logs = Array2::from_shape_fn((weights.len(), sources.columns()), |(cluster, axis)| {
        f64::from(sources.0[cluster].factor[axis][axis]).ln()
    });
    let centred = &logs - weights.dot(&logs);
    eigenvalues((&centred.t() * &weights).dot(&centred))
        .fold(f64::MAX, |least, &value| least.min(value))
        .max(0.0)
        .sqrt()
}

fn paired_correlation(sources: [ArrayView2<'_, f32>; 2]) -> f32 {
    let (count, columns) = sources[0].dim();
    let [a, b] = sources.map(|values| {
        (&values - values.sum_axis(Axis(0)) / count as f32) / values.std_axis(Axis(0), 0.0)
    });
    let mut correlations = a.t().dot(&b).abs() / count as f32;
    let mut take_best = |_| {
        let ((row, column), &best) =
            correlations.indexed_iter().max_by(|a, b| a.1.total_cmp(b.1)).expect("a source");
        correlations.row_mut(row).fill(-1.0);
        correlations.column_mut(column).fill(-1.0);
        best
    };
    (0..columns).map(&mut take_best).sum::<f32>() / columns as f32
}

fn rand_index(posteriors: [ArrayView2<'_, f32>; 2]) -> f64 {
    let mut counts = Array2::<f64>::zeros(posteriors.map(|posterior| posterior.ncols()));
    let [first, second] = posteriors.map(Unmixed::most_probable);
    first.into_iter().zip(second).for_each(|pair| counts[pair] += 1.0);
    let pairs = |count: &f64| count * (count - 1.0) / 2.0;
    let [a, b] = [1, 0].map(|axis| counts.sum_axis(Axis(axis)).map(pairs).sum());
    let (chance, most) = (a * b / pairs(&counts.sum()), (a + b) / 2.0);
    if most > chance { (counts.map(pairs).sum() - chance) / (most - chance) } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use ndarray::arr2;

    use super::*;

    #[test]
    fn agreement_ignores_order_sign_and_scale() {
        let sources = arr2(&[[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]]);
        let [swapped, turned] = [[[0.0, -3.0], [2.0, 0.0]], [[1.0, 1.0], [1.0, -1.0]]]
            .map(|matrix| sources.dot(&arr2(&matrix)));
        assert!((paired_correlation([sources.view(), swapped.view()]) - 1.0).abs() < 1e-6);
        assert!(
            (paired_correlation([sources.view(), turned.view()]) - 0.5_f32.sqrt()).abs() < 1e-6
        );
        let [a, b] = [[0, 0, 1, 1], [2, 2, 1, 0]]
            .map(|clusters| Array2::<f32>::eye(3).select(Axis(0), &clusters));
        assert!((rand_index([a.view(), b.view()]) - 4.0 / 7.0).abs() < 1e-12);
    }
}
