//! Langevin chains in ONNX Runtime: the same process, on the same noise, as the runtime's.

use deepframe_runtime::sample::langevin::Settings;
use deepframe_runtime::sample::noise::Noise;
use ndarray::ArrayD;

use crate::graph::{Graph, Onnx};
use crate::network::{Network, energy_and_gradient};
use crate::session::{Buffer, Program};
use crate::{Error, Result};

/// One step: `(x, mean, noise, last_gradient, weights…)` to `(next, gradient, cosine)`.
pub fn step_graph(network: &impl Network, level: Settings) -> Result<Onnx> {
    let graph = Graph::default();
    let [x, mean, noise, last] = ["x", "mean", "noise", "last_gradient"]
        .map(|name| graph.input(name, network.state_shape()));
    let weights: Vec<_> = network.parameters().iter().map(|p| p.input(&graph, "weights")).collect();
    let [_, gradient] = energy_and_gradient(network, [x, mean], &weights, level.sigma);
    let next = x - gradient * (level.step_size.powi(2) / 2.0) + noise * level.step_size;
    let [length, last_length] = [gradient, last].map(|value| (value * value).sum_all().sqrt());
    let cosine = (gradient * last).sum_all() / (length * last_length + f32::MIN_POSITIVE);
    graph.to_onnx("step", &[("next", next), ("gradient", gradient), ("cosine", cosine)])
}

/// Where a batch of chains ended.
#[derive(Debug)]
pub struct ChainEnd {
    /// The states, still on the device.
    pub states: Buffer,
    /// The cosine between the last two drifts. It falls as the step begins to overshoot.
    pub cosine: f32,
}

/// Runs a compiled [`step_graph`].
#[derive(Debug)]
pub struct ChainRunner(pub Program);

impl ChainRunner {
    /// Runs fresh chains around `mean`, for the steps and from the start that `level` gives.
    pub fn run(
        &mut self,
        weights: &[Buffer],
        mean: ArrayD<f32>,
        level: Settings,
        noise: Noise,
    ) -> Result<ChainEnd> {
        let blank = ArrayD::zeros(mean.shape());
        let with_noise = |mut values: ArrayD<f32>, step: u32, scale: f32| {
            noise.add(step, scale, &mut values);
            Buffer::from(values)
        };
        let mut x = with_noise(&blank + &mean, 0, level.start);
        let (mean, mut gradient) = (Buffer::from(mean), Buffer::from(blank.clone()));
        let mut cosine = Buffer::scalar(1.0);
        for step in 1..=level.steps {
            let noise = with_noise(blank.clone(), step, 1.0);
            let outputs = self.0.run([&x, &mean, &noise, &gradient].into_iter().chain(weights))?;
            [x, gradient, cosine] =
                outputs.try_into().map_err(|_| Error::Session("not a step graph".into()))?;
        }
        Ok(ChainEnd { states: x, cosine: cosine.to_scalar()? })
    }
}
