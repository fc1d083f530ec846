//! One round of Adam. It learns one flat vector of changes to a form's weights, from zero.

use std::f32::consts::PI;

use deepframe_runtime::sample::noise::Stream;
use ndarray::{Array2, ArrayD, Axis};
use serde::Serialize;

use super::Fit;
use super::contrast::Contrast;
use super::form::{Form, constants};
use super::observations::Part;
use crate::graph::{Graph, Onnx, Value, Window};
use crate::learn::{Ascent, Decays, Optimiser, Rule, update_graph};
use crate::network::{Parameter, Start};
use crate::session::Buffer;
use crate::{Error, Result};

/// The graphs that a round runs: the objective's gradient, and the optimiser's update.
pub const GRAPH_NAMES: [&str; 2] = ["gradient", "update"];
const DECAYS: Decays = Decays { momentum: 0.9, square: 0.999, average: 0.0 };
const WARM_UP: f32 = 100.0;
const LONGEST_GRADIENT: f32 = 5.0;
/// Rows are picked and noise is drawn afresh this many times a round.
const STRETCHES: u32 = 8;
const POOL_ROWS: usize = 65_536;
const UPDATES_A_REPORT: u32 = 50;
/// Added to ln p(x, c) where a row's label rules the cluster out.
const RULED_OUT: f32 = -1e6;

/// The state of one restart after some more updates.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Progress {
    /// The restart, from 0.
    pub restart: usize,
    /// Its round, from 0.
    pub round: usize,
    /// Its updates so far.
    pub update: u32,
    /// The updates since the last report.
    #[serde(skip)]
    pub advance: u32,
    /// The clusters in this round.
    pub clusters: usize,
    /// The mean over those updates of the log-likelihood in model units, or of what `nce` raises.
    pub objective: f32,
    /// The learning rate.
    pub rate: f32,
}

/// What a restart carries from round to round, besides its form.
pub(super) struct Course {
    pub progress: Progress,
    /// What `nce` has learned to add to ln p.
    pub normaliser: f32,
    /// Whether that moves in the next round.
    pub learns_normaliser: bool,
    /// The next round's peak learning rate.
    pub rate: f32,
    /// The latest round's [`GRAPH_NAMES`].
    pub graphs: Vec<Onnx>,
}

impl Course {
    /// Trains `form` for one more round of `updates`.
    pub fn train(
        &mut self,
        fit: &Fit<'_>,
        form: &mut dyn Form,
        updates: u32,
        stream: Stream,
    ) -> Result<()> {
        let length = form.weights().iter().map(ArrayD::len).sum::<usize>() + 1;
        let changes = Parameter::new("changes", 0, &[length], Start::Normal(0.0));
        self.graphs = vec![
            self.gradient_graph(fit, form, length)?,
            update_graph(&[changes], Ascent::Adam, DECAYS, 1)?,
        ];
        let (mut gradient, mut update) =
            (fit.device.compile(&self.graphs[0], 1)?, fit.device.compile(&self.graphs[1], 1)?);
        let mut optimiser = Optimiser::new(&[ArrayD::zeros(vec![length])], Ascent::Adam, DECAYS);
        let (anchor, stretch) = (form.weights().to_vec(), updates.div_ceil(STRETCHES).max(1));
        let (mut normaliser, mut objectives) = (self.normaliser, Vec::new());
        self.progress.clusters = form.clusters();
        for start in (0..updates).step_by(stretch as usize) {
            let pool = Pool::draw(fit, form, stream.split(0).split(start.into()))?;
            for step in start..updates.min(start + stretch) {
                let batch = pool.batch(fit, form.clusters(), stream.split(1).split(step.into()));
                let outputs = gradient.run(optimiser.weights().iter().chain(&batch))?;
                let fall = (1.0 + (PI * step as f32 / updates as f32).cos()) / 2.0;
                let rate = self.rate * ((step + 1) as f32 / WARM_UP).min(1.0) * fall;
                optimiser.update(&mut update, outputs[1..].iter(), rate, 1.0)?;
                objectives.push(outputs[0].to_scalar()?);
                if (step + 1).is_multiple_of(UPDATES_A_REPORT) || step + 1 == updates {
                    self.report(fit, &std::mem::take(&mut objectives), rate)?;
                }
            }
            form.set_weights(anchor.clone());
            normaliser = self.settle(fit, form, length, &optimiser.weights()[0])?;
        }
        self.normaliser = normaliser;
        self.progress.round += 1;
        Ok(())
    }

    fn report(&mut self, fit: &Fit<'_>, objectives: &[f32], rate: f32) -> Result<()> {
        let (advance, objective) =
            (objectives.len() as u32, objectives.iter().sum::<f32>() / objectives.len() as f32);
        self.progress = Progress {
            update: self.progress.update + advance,
            advance,
            objective,
            rate,
            ..self.progress
        };
        if !objective.is_finite() {
            return Err(Error::Diverged(format!("at update {}", self.progress.update)));
        }
        (fit.report)(self.progress);
        Ok(())
    }

    /// Makes `changes` part of the form, and returns the normaliser that goes with them.
    fn settle(
        &self,
        fit: &Fit<'_>,
        form: &mut dyn Form,
        length: usize,
        changes: &Buffer,
    ) -> Result<f32> {
        let graph = Graph::default();
        let (weights, normaliser) = self.moved(form, graph.input("changes", [length]));
        let outputs = weights.into_iter().chain([normaliser]).enumerate();
        let named: Vec<_> =
            outputs.map(|(index, value)| (format!("moved{index}"), value)).collect();
        let moved = fit.device.compile(&graph.to_onnx("settle", &named)?, 1)?.run([changes])?;
        let mut moved = moved.iter().map(Buffer::to_array).collect::<Result<Vec<_>>>()?;
        if !moved.iter().flatten().all(|weight| weight.is_finite()) {
            return Err(Error::Diverged(format!("at update {}", self.progress.update)));
        }
        let normaliser = moved.pop().expect("it is the last").sum();
        form.set_weights(moved);
        Ok(normaliser)
    }

    /// The weights and the normaliser after `changes`.
    fn moved<'g>(&self, form: &dyn Form, changes: Value<'g>) -> (Vec<Value<'g>>, Value<'g>) {
        let mut start = 0;
        let mut take = |shape: &[usize]| {
            let window = Window::run(0, start, shape.iter().product());
            start = window.end();
            changes.window(window).reshape(shape.iter().map(|&side| side.into()).collect())
        };
        let parts: Vec<_> = form.weights().iter().map(|weights| take(weights.shape())).collect();

        (
            form.moved(&constants(changes.graph(), form.weights()), &parts),
            take(&[1]) * f32::from(self.learns_normaliser) + self.normaliser,
        )
    }

    /// `(changes, x, [noise_log_density], [ruled_out])` to `(objective, gradient)`.
    fn gradient_graph(&self, fit: &Fit<'_>, form: &dyn Form, length: usize) -> Result<Onnx> {
        let (graph, rows, noise_rows) =
            (Graph::default(), fit.recipe.batch, fit.recipe.noise_rows());
        let changes = graph.input("changes", [length]);
        let (weights, normaliser) = self.moved(form, changes);
        let [_, joint] =
            form.apply(&weights, graph.input("x", [fit.data.shape()[1], rows + noise_rows]));
        let (of_data, log_density) = (Window::run(0, 0, rows), joint.log_sum_exp(0));
        let (mut objective, mut scale) = (log_density.mean_all(), 1.0);
        let (mut data_joint, mut data_density) = (joint, log_density);
        if fit.recipe.rule == Rule::Nce {
            let ratio = noise_rows as f32 / rows as f32;
            let logits = log_density + normaliser
                - graph.input("noise_log_density", [rows + noise_rows])
                - ratio.ln();
            let of_noise = logits.window(Window::run(0, rows, noise_rows)).softplus().mean_all();
            objective =
                ((logits.window(of_data) * -1.0).softplus().mean_all() + of_noise * ratio) * -1.0;
            // Against noise like the data, this gives its gradient the size of the likelihood's.
            scale = (1.0 + ratio) / ratio;
            (data_joint, data_density) =
                (joint.window(Window { axis: 1, ..of_data }), log_density.window(of_data));
        }
        let mut total = objective * scale - form.penalty(&weights, data_joint, fit.data.count());
        if fit.is_labelled() {
            let allowed = data_joint + graph.input("ruled_out", [form.clusters(), rows]);
            total = total + (allowed.log_sum_exp(0) - data_density).mean_all();
        }
        let gradient = total.gradients(&[changes])[0];
        let excess =
            ((gradient * gradient).sum_all().sqrt() / LONGEST_GRADIENT - 1.0).leaky_relu(0.0);
        graph.to_onnx(
            "gradient",
            &[("objective", objective), ("gradient", gradient / (excess + 1.0))],
        )
    }
}

/// The rows that a stretch of updates picks its batches from.
struct Pool {
    data: Part,
    noise: Option<Contrast>,
}

impl Pool {
    fn draw(fit: &Fit<'_>, form: &dyn Form, stream: Stream) -> Result<Self> {
        let count = fit.data.count();
        let indices: Vec<usize> = match POOL_ROWS / count {
            0 => picks(POOL_ROWS, count, stream.split(0)),
            copies => (0..count * (copies / 4).max(1)).map(|index| index % count).collect(),
        };
        let data = fit.data.pick(&indices, stream.split(1));
        let noise = (fit.recipe.rule == Rule::Nce)
            .then(|| Contrast::draw(fit, form, data.rows.view(), stream.split(2)));
        Ok(Self { noise: noise.transpose()?, data })
    }

    /// The gradient graph's inputs after the changes.
    fn batch(&self, fit: &Fit<'_>, clusters: usize, stream: Stream) -> Vec<Buffer> {
        let (count, columns) = self.data.rows.dim();
        let of_data = picks(fit.recipe.batch, count, stream.split(0));
        let mut all = of_data.clone();
        if let Some(noise) = &self.noise {
            all.extend(
                picks(fit.recipe.noise_rows(), noise.rows.nrows(), stream.split(1))
                    .iter()
                    .map(|row| count + row),
            );
        }
        let x = Array2::from_shape_fn((columns, all.len()), |(column, item)| {
            match (all[item].checked_sub(count), &self.noise) {
                (Some(row), Some(noise)) => noise.rows[[row, column]],
                _ => self.data.rows[[all[item], column]],
            }
        });
        let mut inputs = vec![x.into_dyn()];
        inputs.extend(
            self.noise.iter().map(|noise| noise.log_density.select(Axis(0), &all).into_dyn()),
        );
        if fit.is_labelled() {
            let ruled_out = Array2::from_shape_fn((clusters, of_data.len()), |(cluster, item)| {
                RULED_OUT
                    * f32::from(
                        self.data.labels[of_data[item]].is_some_and(|label| label != cluster),
                    )
            });
            inputs.push(ruled_out.into_dyn());
        }
        inputs.into_iter().map(Buffer::from).collect()
    }
}

fn picks(count: usize, bound: usize, stream: Stream) -> Vec<usize> {
    (0..count as u64).map(|index| stream.below(index, bound)).collect()
}
