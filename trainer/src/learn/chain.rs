//! Chains in ONNX Runtime: the same process, on the same noise, as the runtime's.

use deepframe_runtime::model::Reference;
use deepframe_runtime::sample::noise::Noise;
use deepframe_runtime::sample::{Bounds, Mixture, Process};
use ndarray::{Array1, Array2, ArrayD, s};

use crate::graph::{Graph, Onnx, Value};
use crate::network::{Network, energy_and_gradient};
use crate::session::{Buffer, Program};
use crate::{Error, Result};

/// Taken from the log-ratio of a proposal outside the bounds. It is below any threshold.
const OUTSIDE: f32 = 1e30;

/// One Langevin step: `(x, mean, noise, last_gradient, weights…)` to `(next, gradient, drift, cosine)`.
pub fn step_graph(network: &dyn Network, process: Process<'_>) -> Result<Onnx> {
    let graph = Graph::default();
    let [x, mean, noise, last] = ["x", "mean", "noise", "last_gradient"]
        .map(|name| graph.input(name, network.state_shape()));
    let [_, gradient] = evaluator(&graph, network, mean, process)(x);
    let step_size = process.settings.step_size;
    let length = step_size.powi(2) / 2.0;
    let gradient = process.bounds.map_or(gradient, |bounds| {
        let [below, above] = excess(x - gradient * length, bounds);
        gradient + (above - below) / length
    });
    let next = x - gradient * length + noise * step_size;
    let next = process.bounds.map_or(next, |bounds| reflected(next, bounds));
    let [drift, cosine] = drift_and_cosine(gradient, last, step_size);
    graph.to_onnx(
        "step",
        &[("next", next), ("gradient", gradient), ("drift", drift), ("cosine", cosine)],
    )
}

/// `(mean, offset)` to where a chain starts.
pub(super) fn start_graph(network: &dyn Network, bounds: Option<&Bounds>) -> Result<Onnx> {
    let graph = Graph::default();
    let [mean, offset] = ["mean", "offset"].map(|name| graph.input(name, network.state_shape()));
    let start = bounds.into_iter().fold(mean + offset, reflected);
    graph.to_onnx("start", &[("start", start)])
}

/// One jump and one MALA step, for rows: `(x, mean, noise, jump, jump_threshold, step_threshold,
/// weights…)` to `(next, acceptance, drift, cosine)`. The acceptance is that of the jumps.
pub fn sweep_graph(network: &dyn Network, process: Process<'_>, jumps: &Mixture) -> Result<Onnx> {
    let graph = Graph::default();
    let shape = network.state_shape();
    let [x, mean, noise, jump] =
        ["x", "mean", "noise", "jump"].map(|name| graph.input(name, shape.clone()));
    let [for_jump, for_step] =
        ["jump_threshold", "step_threshold"].map(|name| graph.input(name, shape[..1].to_vec()));
    let evaluate = evaluator(&graph, network, mean, process);
    let margin =
        |log_ratio, proposal, threshold| passing(log_ratio, proposal, threshold, process.bounds);

    let ([energy, gradient], [jump_energy, jump_gradient]) = (evaluate(x), evaluate(jump));
    let jumped = margin(
        energy - jump_energy + log_density(x, jumps) - log_density(jump, jumps),
        jump,
        for_jump,
    );
    let energy = jumped.select(jump_energy, energy);
    let [x, gradient] = [(jump, x), (jump_gradient, gradient)]
        .map(|(new, old)| jumped.unsqueeze(&[1]).select(new, old));

    let step_size = process.settings.step_size;
    let proposal = x + (noise - gradient * (step_size / 2.0)) * step_size;
    let [new_energy, new_gradient] = evaluate(proposal);
    let s = (gradient + new_gradient) * (step_size / 2.0);
    let stepped =
        margin(energy - new_energy + (s * (noise - s * 0.5)).sum_items(), proposal, for_step);
    let next = stepped.unsqueeze(&[1]).select(proposal, x);
    let [drift, cosine] = drift_and_cosine(new_gradient, gradient, step_size);
    let acceptance = jumped.is_positive().sum_all() / count(jumped);
    graph.to_onnx(
        "step",
        &[("next", next), ("acceptance", acceptance), ("drift", drift), ("cosine", cosine)],
    )
}

/// Declares the weights, and returns the map from states to their energy and gradient.
fn evaluator<'g>(
    graph: &'g Graph,
    network: &'g dyn Network,
    mean: Value<'g>,
    process: Process<'_>,
) -> impl Fn(Value<'g>) -> [Value<'g>; 2] + use<'g> {
    let weights: Vec<_> = network.parameters().iter().map(|p| p.input(graph, "weights")).collect();
    let reference = if process.bounds.is_some() { Reference::Uniform } else { Reference::Gaussian };
    let sigma = process.settings.sigma;
    move |x| energy_and_gradient(network, [x, mean], &weights, sigma, reference)
}

fn count(values: Value<'_>) -> Value<'_> {
    values.graph().scalar(1.0).expand(values).sum_all()
}

fn drift_and_cosine<'g>(gradient: Value<'g>, last: Value<'g>, step_size: f32) -> [Value<'g>; 2] {
    let [length, last_length] = [gradient, last].map(|value| (value * value).sum_all().sqrt());
    let cosine = (gradient * last).sum_all() / (length * last_length + f32::MIN_POSITIVE);
    [length / count(gradient).sqrt() * (step_size.powi(2) / 2.0), cosine]
}

/// How far each value is below the bounds, and above them.
fn excess<'g>(x: Value<'g>, bounds: &Bounds) -> [Value<'g>; 2] {
    let mut shape = vec![1; x.shape().len()];
    shape[1] = bounds.low.len();
    let wall = |name, values: &[f32]| {
        x.graph().constant(name, ArrayD::from_shape_fn(&shape[..], |at| values[at[1]]))
    };
    [wall("low", &bounds.low) - x, x - wall("high", &bounds.high)].map(|gap| gap.leaky_relu(0.0))
}

/// Reflects twice, which is enough for any step under twice the width of the bounds.
fn reflected<'g>(x: Value<'g>, bounds: &Bounds) -> Value<'g> {
    (0..2).fold(x, |x, _| {
        let [below, above] = excess(x, bounds);
        x + (below - above) * 2.0
    })
}

/// Above zero where a proposal passes the Metropolis test.
fn passing<'g>(
    log_ratio: Value<'g>,
    proposal: Value<'g>,
    threshold: Value<'g>,
    bounds: Option<&Bounds>,
) -> Value<'g> {
    bounds.into_iter().fold(log_ratio - threshold, |margin, bounds| {
        let [below, above] = excess(proposal, bounds);
        margin - (below + above).sum_items().is_positive() * OUTSIDE
    })
}

/// Whitening is affine, so one product whitens the rows for every component.
fn log_density<'g>(rows: Value<'g>, mixture: &Mixture) -> Value<'g> {
    let (size, columns) = (mixture.0.len(), mixture.columns());
    let (mut matrix, mut shift) =
        (Array2::zeros((columns, size * columns)), Array2::zeros((1, size * columns)));
    for (index, component) in mixture.0.iter().enumerate() {
        let whitened = |column: usize| {
            let mut row = vec![0.0; columns];
            row.get_mut(column).into_iter().for_each(|value| *value = 1.0);
            component.whiten(&mut row);
            Array1::from(row)
        };
        let (origin, own) = (whitened(columns), index * columns..(index + 1) * columns);
        (0..columns).for_each(|column| {
            matrix.slice_mut(s![column, own.clone()]).assign(&(whitened(column) - &origin))
        });
        shift.slice_mut(s![0, own]).assign(&origin);
    }
    let peaks = Array2::from_shape_fn((1, size), |(_, index)| mixture.0[index].log_peak() as f32);
    let [matrix, shift, peaks] =
        [("whitening", matrix), ("whitening_shift", shift), ("peaks", peaks)]
            .map(|(name, values)| rows.graph().constant(name, values.into_dyn()));
    let normals = (rows.matmul(matrix) + shift).reshape(vec![
        rows.shape()[0].clone(),
        size.into(),
        columns.into(),
    ]);
    (peaks - (normals * normals).sum([2]) * 0.5).log_sum_exp(1)
}

/// Where a batch of chains ended.
#[derive(Debug)]
pub struct ChainEnd {
    /// The states, still on the device.
    pub states: Buffer,
    /// The root mean square of the last step's drift.
    pub drift: f32,
    /// The cosine between the last two drifts. It falls as the step begins to overshoot.
    pub cosine: f32,
    /// The share of the last jumps that were taken, if the chains jump.
    pub acceptance: Option<f32>,
    /// ∇E at the last two steps, if they do not.
    pub gradients: Vec<Buffer>,
}

/// Runs a compiled [`step_graph`], or for a process with jumps a [`sweep_graph`].
#[derive(Debug)]
pub struct ChainRunner(pub Program);

impl ChainRunner {
    /// Runs chains around `mean`, from `start` or else afresh, for at least one step.
    pub fn run(
        &mut self,
        weights: &[Buffer],
        start: Option<Buffer>,
        mean: &ArrayD<f32>,
        process: Process<'_>,
        noise: Noise,
    ) -> Result<ChainEnd> {
        let x = start.map_or_else(|| process.start(mean, noise).map(Buffer::from), Ok)?;
        self.run_from(weights, x, &mean.clone().into(), mean.shape(), process, noise)
    }

    /// As [`run`](Self::run), for states and means of `shape` that may be on the device.
    pub(super) fn run_from(
        &mut self,
        weights: &[Buffer],
        mut x: Buffer,
        mean: &Buffer,
        shape: &[usize],
        process: Process<'_>,
        noise: Noise,
    ) -> Result<ChainEnd> {
        let (blank, count) = (ArrayD::zeros(shape), shape[0]);
        let [mut second, mut drift, mut cosine] =
            [blank.clone().into(), Buffer::scalar(0.0), Buffer::scalar(1.0)];
        let mut drawn = Vec::new();
        for step in 1..=process.settings.steps {
            let mut normals = blank.clone();
            noise.add(step, 1.0, &mut normals);
            drawn = vec![Buffer::from(normals)];
            match process.jumps {
                None => drawn.push(second),
                Some(mixture) => {
                    drawn.push(mixture.draw(noise, step, count).into());
                    drawn.extend(
                        noise
                            .thresholds(step, count)
                            .map(|values| Array1::from(values).into_dyn().into()),
                    );
                }
            }
            let outputs = self.0.run([&x, mean].into_iter().chain(&drawn).chain(weights))?;
            [x, second, drift, cosine] =
                outputs.try_into().map_err(|_| Error::Session("not a step graph".into()))?;
        }
        let acceptance = process.jumps.map(|_| second.to_scalar()).transpose()?;
        let gradients =
            drawn.pop().filter(|_| acceptance.is_none()).map(|earlier| vec![earlier, second]);
        Ok(ChainEnd {
            gradients: gradients.unwrap_or_default(),
            states: x,
            drift: drift.to_scalar()?,
            cosine: cosine.to_scalar()?,
            acceptance,
        })
    }
}
