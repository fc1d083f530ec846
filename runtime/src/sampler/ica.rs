//! What only an `ica` model can do: unmix rows, and draw them with no chain.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2};

use super::{Sampler, Synthesis};
use crate::element::zeros;
use crate::model::Ica;
use crate::sample::noise::Noise;
use crate::{Element, Error, Result};

/// What [`Sampler::unmix`] found for each row. A row so far out that `f32` overflows gets NaN.
#[derive(Clone, Debug)]
pub struct Unmixed {
    /// The values of [`Ica::source_names`].
    pub sources: Array2<f32>,
    /// The probability of each of [`Ica::clusters`].
    pub posterior: Array2<f32>,
    /// ln p, in data units.
    pub log_density: Array1<f32>,
}

impl Unmixed {
    /// The index of each row's most probable cluster.
    pub fn clusters(&self) -> Vec<usize> {
        Self::most_probable(self.posterior.view())
    }

    /// The index of the largest value in each row of a posterior.
    pub fn most_probable(posterior: ArrayView2<'_, f32>) -> Vec<usize> {
        let best = |row: ArrayView1<'_, f32>| {
            (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0)
        };
        posterior.outer_iter().map(best).collect()
    }
}

impl Sampler {
    /// The model's clusters, or why it cannot [`unmix`](Self::unmix).
    pub fn unmixer(&self) -> Result<&Ica> {
        match &self.card.ica {
            Some(ica) if ica.can_unmix() => Ok(ica),
            Some(_) => Err(Error::Request(
                "this model is only a density: without labels, a learned or unit base fits equally well with any \
                 features, so they are not sources and its posterior is not clusters; fit with --base tied, or with --labels"
                    .into(),
            )),
            None => Err(Error::Request(format!(
                "this {} model has no sources; `trainer fit --model ica` makes one that has",
                self.card.family
            ))),
        }
    }

    /// The sources, cluster probabilities and log-density of each row, `[N, D]`.
    pub fn unmix<T: Element>(&self, rows: ArrayView2<'_, T>) -> Result<Unmixed> {
        let (ica, states) = (self.unmixer()?, self.encode(rows.into_dyn())?);
        let (count, columns) = rows.dim();
        let mut energy = zeros(&[count])?;
        let mut sources = zeros(&[count, ica.source_names(columns).len()])?;
        let mut posterior = zeros(&[count, ica.clusters.len()])?;
        let outputs = [&mut energy, &mut sources, &mut posterior];
        self.engine.install(|| self.engine.level(0).unmix(&states, outputs))?;

        let log_density = energy.into_iter().zip(states.outer_iter()).map(|(energy, state)| {
            if self.card.bounds.as_ref().is_none_or(|bounds| bounds.holds(state)) {
                -energy
            } else {
                f32::NEG_INFINITY
            }
        });
        let [sources, posterior] = [sources, posterior]
            .map(|values| values.into_dimensionality().expect("made as a matrix"));
        Ok(Unmixed { sources, posterior, log_density: log_density.collect() })
    }

    pub(super) fn draw_exactly(&self, request: &Synthesis, shape: &[usize]) -> Result<ArrayD<f32>> {
        let Some(sources) = self.card.sources() else {
            return Err(Error::Request(
                "only an ica model with a tied base can be sampled exactly".into(),
            ));
        };
        if request.steps.is_some() || request.step_size.is_some() {
            return Err(Error::Request("this model is sampled exactly, with no steps".into()));
        }
        let noise = Noise { seed: request.seed, first_chain: request.first_chain, level: 0 };
        let mut states = zeros(shape)?;
        self.engine
            .install(|| self.engine.level(0).mix(&sources.draw(noise, 0, shape[0]), &mut states))?;
        if !states.iter().all(|value| value.is_finite()) {
            return Err(Error::Engine("its inverse left the finite numbers".into()));
        }
        Ok(states)
    }
}
