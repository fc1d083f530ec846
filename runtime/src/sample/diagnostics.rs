//! How well MALA's chains mixed: acceptance, effective sample size and split R-hat.

use ndarray::{Array2, ArrayD, ArrayView2, Axis, concatenate, s};
use serde::Serialize;

use super::mala::Sweep;

/// These bound the memory of a trace, whatever is asked for.
const MOST_CHAINS: usize = 64;
const MOST_COORDINATES: usize = 16;
const MOST_DRAWS: u32 = 1000;

/// What one level's chains did after their step sizes were tuned.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Diagnostics {
    /// The level, 0 being the coarsest.
    pub level: usize,
    /// The median of the chains' tuned step sizes.
    pub step_size: f32,
    /// The mean probability of accepting a step.
    pub acceptance: Option<f64>,
    /// The same for jumps, if the model has them.
    pub jump_acceptance: Option<f64>,
    /// The states that were watched, over all watched chains.
    pub draws: usize,
    /// The independent draws that those are worth, for the worst of the energy and the watched
    /// coordinates. `None` with under four draws a chain, or if no chain moved.
    pub effective_size: Option<f64>,
    /// Split R-hat, likewise for the worst. It is near 1 once the chains have mixed.
    pub r_hat: Option<f64>,
}

#[derive(Debug, Default)]
pub(super) struct Trace {
    thinning: u32,
    sweeps: u32,
    /// Sums and counts of the acceptance of steps, and of jumps.
    accepted: [(f64, usize); 2],
    /// By draw, chain and watched value.
    draws: Vec<Vec<Vec<f64>>>,
}

impl Trace {
    pub fn new(sweeps: u32) -> Self {
        Self { thinning: sweeps.div_ceil(MOST_DRAWS), ..Self::default() }
    }

    pub fn record(&mut self, sweep: &Sweep, states: &ArrayD<f32>, energies: &[f64]) {
        for ((sum, count), chances) in self.accepted.iter_mut().zip([&sweep.step, &sweep.jump]) {
            *sum += chances.iter().sum::<f64>();
            *count += chances.len();
        }
        self.sweeps += 1;
        if self.sweeps.is_multiple_of(self.thinning) {
            let chains = states.outer_iter().zip(energies).take(MOST_CHAINS);
            let watched = chains.map(|(state, &energy)| {
                let values = state.as_slice().expect("states are in standard layout");
                let spread = values.iter().step_by(values.len().div_ceil(MOST_COORDINATES));
                spread.map(|&value| value.into()).chain([energy]).collect()
            });
            self.draws.push(watched.collect());
        }
    }

    pub fn summarise(self, level: usize, mut step_sizes: Vec<f32>) -> Diagnostics {
        step_sizes.sort_by(f32::total_cmp);
        let [acceptance, jump_acceptance] =
            self.accepted.map(|(sum, count)| (count > 0).then(|| sum / count as f64));
        let (chains, values) =
            self.draws.first().map_or((0, 0), |draw| (draw.len(), draw[0].len()));
        let series = |value: usize| {
            Array2::from_shape_fn((chains, self.draws.len()), |(chain, draw)| {
                self.draws[draw][chain][value]
            })
        };
        let measured: Vec<Mixing> =
            (0..values).filter_map(|value| Mixing::of(series(value).view())).collect();
        Diagnostics {
            level,
            step_size: step_sizes[step_sizes.len() / 2],
            acceptance,
            jump_acceptance,
            draws: chains * self.draws.len(),
            effective_size: measured.iter().map(|mixing| mixing.effective_size).reduce(f64::min),
            r_hat: measured.iter().map(|mixing| mixing.r_hat).reduce(f64::max),
        }
    }
}

struct Mixing {
    effective_size: f64,
    r_hat: f64,
}

impl Mixing {
    /// From one value's draws, a chain to a row. Each chain counts as two halves, so a trend shows.
    fn of(chains: ArrayView2<'_, f64>) -> Option<Self> {
        let length = Some(chains.ncols() / 2).filter(|&length| length >= 2)?;
        let ends =
            [chains.slice(s![.., ..length]), chains.slice(s![.., chains.ncols() - length..])];
        let halves = concatenate(Axis(0), &ends).ok()?;
        let means = halves.mean_axis(Axis(1))?;
        let within = halves.var_axis(Axis(1), 1.0).mean().filter(|&variance| variance > 0.0)?;
        let pooled = within * (1.0 - 1.0 / length as f64) + means.var(1.0);
        let centred = &halves - &means.insert_axis(Axis(1));
        let correlation = |lag: usize| {
            let products = &centred.slice(s![.., lag..]) * &centred.slice(s![.., ..length - lag]);
            1.0 - (within - products.sum() / (halves.nrows() * (length - 1)) as f64) / pooled
        };
        // Geyer's rule: sums of neighbouring correlations are positive until noise takes over.
        let pairs = (0..length / 2).map(|pair| correlation(2 * pair) + correlation(2 * pair + 1));
        let time = 2.0 * pairs.take_while(|&sum| sum > 0.0).sum::<f64>() - 1.0;
        Some(Self {
            effective_size: halves.len() as f64 / time.max(1.0),
            r_hat: (pooled / within).sqrt(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::noise::Stream;

    /// Stationary chains of unit variance, whose neighbouring draws have this correlation.
    fn autoregression(correlation: f64) -> Array2<f64> {
        let mut normals = Array2::zeros((40, 1000));
        Stream::new(1).add_normals(1.0, normals.as_slice_mut().unwrap());
        let mut chains = normals.mapv(f64::from);
        chains.accumulate_axis_inplace(Axis(1), |last, next| {
            *next = correlation * last + (1.0 - correlation * correlation).sqrt() * *next;
        });
        chains
    }

    #[test]
    fn the_effective_size_of_an_autoregression_is_known() {
        for correlation in [0.0, 0.5, 0.9] {
            let mixing = Mixing::of(autoregression(correlation).view()).unwrap();
            let expected = 40_000.0 * (1.0 - correlation) / (1.0 + correlation);
            assert!(
                (mixing.effective_size / expected - 1.0).abs() < 0.15,
                "{}",
                mixing.effective_size
            );
            assert!((mixing.r_hat - 1.0).abs() < 0.03, "{}", mixing.r_hat);
        }
    }

    #[test]
    fn r_hat_shows_chains_that_stay_apart_or_still_drift() {
        for shifted in [s![..20, ..], s![.., 500..]] {
            let mut chains = autoregression(0.0);
            chains.slice_mut(shifted).mapv_inplace(|value| value + 2.0);
            let mixing = Mixing::of(chains.view()).unwrap();
            assert!((mixing.r_hat - 2_f64.sqrt()).abs() < 0.02 && mixing.effective_size < 200.0);
        }
    }
}
