//! One round of Adam. It learns one flat vector of changes to a form's weights, from zero.

use std::f32::consts::PI;

use deepframe_runtime::sample::noise::Stream;
use ndarray::{Array2, ArrayD, Axis};
use serde::{Deserialize, Serialize};

use super::Fit;
use super::contrast::Contrast;
use super::form::{Form, constants};
use super::observations::Part;
use super::refit::Stage;
use crate::graph::{Graph, Onnx, Value, Window};
use crate::job::Record;
use crate::learn::{Ascent, Decays, Optimiser, Rule, update_graph};
use crate::network::{Parameter, Start};
use crate::session::{Buffer, Program};
use crate::{Error, Result};

/// The graphs that a round runs: the objective's gradient, and the optimiser's update.
pub const GRAPH_NAMES: [&str; 2] = ["gradient", "update"];
const DECAYS: Decays = Decays { momentum: 0.9, square: 0.999, average: 0.0 };
const WARM_UP: f32 = 100.0;
const LONGEST_GRADIENT: f32 = 5.0;
/// Rows are picked and noise is drawn afresh this many times a round.
const STRETCHES: u32 = 8;
const POOL_ROWS: usize = 65_536;
/// Added to ln p(x, c) where a row's label rules the cluster out.
const RULED_OUT: f32 = -1e6;

/// The state of one restart after some more updates.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The restart, from 0.
    pub restart: usize,
    /// Its round, from 0.
    pub round: usize,
    /// Its updates so far. A rollback lowers it.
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

/// A round, and what it starts from.
pub(super) struct Round<'a> {
    pub fit: &'a Fit<'a>,
    pub stage: Stage,
    pub form: Box<dyn Form>,
    /// What `nce` has learned to add to ln p.
    pub normaliser: f32,
}

impl Round<'_> {
    /// Its [`GRAPH_NAMES`].
    pub fn graphs(&self) -> Result<[Onnx; 2]> {
        let changes = Parameter::new("changes", 0, &[self.length()], Start::Normal(0.0));
        Ok([self.gradient_graph()?, update_graph(&[changes], Ascent::Adam, DECAYS, 1)?])
    }

    pub fn fresh_optimiser(&self) -> Optimiser {
        let shape = vec![self.length()];
        Optimiser::new(vec![ArrayD::zeros(&shape[..]).into()], &[shape], Ascent::Adam, DECAYS)
    }

    pub fn stored_optimiser(&self, name: &str, record: &Record) -> Result<Optimiser> {
        Optimiser::load(name, record, &[vec![self.length()]], Ascent::Adam, DECAYS)
    }

    /// Runs the stretch of updates from `start`, with noise from the `current` form. `each` is told
    /// every update's objective and learning rate.
    pub fn stretch(
        &self,
        [gradient, update]: &mut [Program; 2],
        optimiser: &mut Optimiser,
        current: &dyn Form,
        start: u32,
        mut each: impl FnMut(f32, f32) -> Result<()>,
    ) -> Result<()> {
        let (fit, Stage { updates, rate, stream, .. }) = (self.fit, self.stage);
        let pool = Pool::draw(fit, current, stream.split(0).split(start.into()))?;
        for step in start..updates.min(start.saturating_add(updates.div_ceil(STRETCHES))) {
            let batch = pool.batch(fit, current.clusters(), stream.split(1).split(step.into()));
            let outputs = gradient.run(optimiser.weights().iter().chain(&batch))?;
            let fall = (1.0 + (PI * step as f32 / updates as f32).cos()) / 2.0;
            let rate = rate * ((step + 1) as f32 / WARM_UP).min(1.0) * fall;
            optimiser.update(update, outputs[1..].iter(), rate, 1.0)?;
            each(outputs[0].to_scalar()?, rate)?;
        }
        Ok(())
    }

    /// The form's weights and the normaliser, with the changes that `optimiser` has learned.
    pub fn settled(&self, optimiser: &Optimiser) -> Result<(Vec<ArrayD<f32>>, f32)> {
        let graph = Graph::default();
        let (weights, normaliser) = self.moved(graph.input("changes", [self.length()]));
        let outputs = weights.into_iter().chain([normaliser]).enumerate();
        let named: Vec<_> =
            outputs.map(|(index, value)| (format!("moved{index}"), value)).collect();
        let moved = self
            .fit
            .device
            .compile(&graph.to_onnx("settle", &named)?, 1)?
            .run(optimiser.weights())?;
        let mut moved = moved.iter().map(Buffer::to_array).collect::<Result<Vec<_>>>()?;
        if !moved.iter().flatten().all(|weight| weight.is_finite()) {
            return Err(Error::Diverged("so that its weights are not finite".into()));
        }
        let normaliser = moved.pop().expect("it is the last").sum();
        Ok((moved, normaliser))
    }

    fn length(&self) -> usize {
        self.form.weights().iter().map(ArrayD::len).sum::<usize>() + 1
    }

    /// The weights and the normaliser after `changes`.
    fn moved<'g>(&self, changes: Value<'g>) -> (Vec<Value<'g>>, Value<'g>) {
        let (form, mut start) = (&self.form, 0);
        let mut take = |shape: &[usize]| {
            let window = Window::run(0, start, shape.iter().product());
            start = window.end();
            changes.window(window).reshape(shape.iter().map(|&side| side.into()).collect())
        };
        let parts: Vec<_> = form.weights().iter().map(|weights| take(weights.shape())).collect();

        (
            form.moved(&constants(changes.graph(), form.weights()), &parts),
            take(&[1]) * f32::from(self.stage.learns_normaliser) + self.normaliser,
        )
    }

    /// `(changes, x, [noise_log_density], [ruled_out])` to `(objective, gradient)`.
    fn gradient_graph(&self) -> Result<Onnx> {
        let (fit, form) = (self.fit, &self.form);
        let (graph, rows, noise_rows) =
            (Graph::default(), fit.recipe.batch, fit.recipe.noise_rows());
        let changes = graph.input("changes", [self.length()]);
        let (weights, normaliser) = self.moved(changes);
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
