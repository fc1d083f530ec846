//! The noise that `nce` tells the data from.

use deepframe_runtime::sample::Mixture;
use deepframe_runtime::sample::noise::{Noise, Stream};
use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate};

use super::Fit;
use super::form::{Evaluated, Form, in_blocks};
use crate::data::{Data, NoiseKind};
use crate::graph::Graph;
use crate::learn::CERTAINLY_NOISE;
use crate::network::batch_of;
use crate::{Error, Result};

/// The rows of noise that are drawn at once.
const DRAWN: usize = 30_000;
/// The model's own noise has this share of the data's cover. Noise that has left the data is told
/// from it by any model, and teaches nothing.
const COVER_SHARE: f32 = 0.3;

/// Rows of noise `[M, D]`, and the noise's log-density at some rows of data and then at those.
pub(super) struct Contrast {
    pub rows: Array2<f32>,
    pub log_density: Array1<f32>,
}

impl Contrast {
    pub fn draw(
        fit: &Fit<'_>,
        form: &dyn Form,
        data: ArrayView2<'_, f32>,
        stream: Stream,
    ) -> Result<Self> {
        if fit.recipe.noise == NoiseKind::Own {
            return Self::of_model(fit, form, data, stream);
        }
        let cover = fit.data.rows.cover(fit.recipe.noise).expect("a table has covers");
        let rows = drawn(&cover, DRAWN, stream);
        let all = concatenate![Axis(0), data, rows].into_dyn();
        let logs = cover.log_density(&all).into_iter().zip(all.outer_iter()).map(|(log, row)| {
            if form.bounds().is_none_or(|bounds| bounds.holds(row)) {
                log as f32
            } else {
                CERTAINLY_NOISE
            }
        });
        Ok(Self { log_density: logs.collect(), rows })
    }

    fn of_model(
        fit: &Fit<'_>,
        form: &dyn Form,
        data: ArrayView2<'_, f32>,
        stream: Stream,
    ) -> Result<Self> {
        let (graph, columns) = (Graph::default(), data.ncols());
        let (sources, mixed) =
            form.inverse(graph.input("drawn", batch_of(&[columns])).transpose()).ok_or_else(
                || Error::Data("only a model with a tied base can be its own noise".into()),
            )?;
        let mut program =
            fit.device.compile(&graph.to_onnx("mix", &[("mixed", mixed.transpose())])?, 1)?;
        let cover = fit.data.rows.cover(NoiseKind::Mixture).expect("a table has covers");
        let strays = (COVER_SHARE * DRAWN as f32) as usize;
        let [own] =
            in_blocks(&mut program, drawn(&sources, DRAWN - strays, stream.split(0)).view())?;
        let rows = concatenate![Axis(0), own, drawn(&cover, strays, stream.split(1))];

        let all = concatenate![Axis(0), data, rows];
        let own = Evaluated::of(form, fit.device, all.view())?.log_density;
        let logs = own.into_iter().zip(cover.log_density(&all.into_dyn())).map(|(own, other)| {
            let (own, other) = (own + (1.0 - COVER_SHARE).ln(), other as f32 + COVER_SHARE.ln());
            own.max(other) + (-(own - other).abs()).exp().ln_1p()
        });
        Ok(Self { log_density: logs.collect(), rows })
    }
}

/// ln Z of a form that is not normalised, by importance sampling from the noise.
pub(super) fn log_partition(fit: &Fit<'_>, form: &dyn Form, stream: Stream) -> Result<f32> {
    const BATCHES: u64 = 8;
    let (none, mut total) = (Array2::zeros((0, fit.data.shape()[1])), 0.0);
    for batch in 0..BATCHES {
        let noise = Contrast::draw(fit, form, none.view(), stream.split(batch))?;
        let model = Evaluated::of(form, fit.device, noise.rows.view())?.log_density;
        total += (model - noise.log_density).mapv(f64::from).exp().sum();
    }
    Ok((total / (BATCHES as usize * DRAWN) as f64).ln() as f32)
}

fn drawn(mixture: &Mixture, count: usize, stream: Stream) -> Array2<f32> {
    let noise = Noise { seed: stream.word(0), first_chain: 0, level: 0 };
    mixture.draw(noise, 0, count).into_dimensionality().expect("rows")
}
