//! Adam ascent with a moving average of the weights, as a graph.

use ndarray::ArrayD;

use crate::Result;
use crate::graph::{Graph, Onnx};
use crate::network::Parameter;
use crate::session::{Buffer, Program};

const MOMENTUM_DECAY: f32 = 0.5;
const SQUARE_DECAY: f32 = 0.99;
const AVERAGE_DECAY: f32 = 0.99;
const EPSILON: f32 = 1e-8;
const STATE: [&str; 4] = ["weights", "average", "momentum", "square"];

/// `(rate, shrinkage, averaging, state…, each shard's gradients…)` to the next state.
pub(super) fn update_graph(parameters: &[Parameter], shards: usize) -> Result<Onnx> {
    let graph = Graph::default();
    let [rate, shrinkage, averaging] =
        ["rate", "shrinkage", "averaging"].map(|name| graph.scalar_input(name));
    let inputs = |role: &str| parameters.iter().map(|p| p.input(&graph, role)).collect::<Vec<_>>();
    let [weights, average, momentum, square] = STATE.map(inputs);
    let gradients: Vec<_> = (0..shards).map(|shard| inputs(&format!("gradient{shard}"))).collect();
    let mut outputs = STATE.map(|_| Vec::new());
    for (i, parameter) in parameters.iter().enumerate() {
        let gradient = gradients[1..].iter().fold(gradients[0][i], |sum, shard| sum + shard[i])
            / shards as f32;
        let momentum = MOMENTUM_DECAY * momentum[i] + (1.0 - MOMENTUM_DECAY) * gradient;
        let square = SQUARE_DECAY * square[i] + (1.0 - SQUARE_DECAY) * gradient * gradient;
        let weights = (weights[i] + rate * momentum / (square.sqrt() + EPSILON)) * shrinkage;
        let average = average[i] + averaging * (weights - average[i]);
        for ((outputs, role), next) in
            outputs.iter_mut().zip(STATE).zip([weights, average, momentum, square])
        {
            outputs.push((parameter.named(&format!("next_{role}")), next));
        }
    }
    graph.to_onnx("update", &outputs.concat())
}

/// The weights of one level and Adam's state. After the first update they live on the device.
#[derive(Debug)]
pub(super) struct Optimiser {
    /// Every parameter's tensor for each role of `STATE` in turn.
    state: Vec<Buffer>,
    updates: i32,
}

impl Optimiser {
    pub fn new(weights: &[ArrayD<f32>]) -> Self {
        let zeros: Vec<ArrayD<f32>> = weights.iter().map(|w| ArrayD::zeros(w.shape())).collect();
        let state = [weights, weights, &zeros, &zeros].concat().into_iter().map(Buffer::from);
        Self { state: state.collect(), updates: 0 }
    }

    pub fn weights(&self) -> &[Buffer] {
        &self.state[..self.state.len() / STATE.len()]
    }

    /// The moving average, which samples better than the last weights do.
    pub fn into_average(mut self) -> Vec<Buffer> {
        let count = self.weights().len();
        self.state.drain(count..2 * count).collect()
    }

    /// Runs a compiled [`update_graph`].
    pub fn update<'a>(
        &mut self,
        program: &mut Program,
        gradients: impl Iterator<Item = &'a Buffer>,
        rate: f32,
        shrinkage: f32,
    ) -> Result<()> {
        self.updates = self.updates.saturating_add(1);
        // Both moments start at zero; this undoes the bias.
        let correction = (1.0 - SQUARE_DECAY.powi(self.updates)).sqrt()
            / (1.0 - MOMENTUM_DECAY.powi(self.updates));
        // The average spans at most a fifth of the updates so far, so a short fit forgets its start.
        let averaging = (1.0 - AVERAGE_DECAY).max(5.0 / (self.updates as f32 + 4.0));
        let settings = [rate * correction, shrinkage, averaging].map(Buffer::scalar);
        let mut inputs: Vec<&Buffer> = settings.iter().chain(&self.state).collect();
        gradients.for_each(|gradient| inputs.push(gradient));
        self.state = program.run(inputs)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::arr1;

    use super::*;
    use crate::network::Start;
    use crate::session::{Device, DeviceChoice};

    #[test]
    fn updates_follow_adam_on_the_mean_of_the_shards() {
        let parameter = Parameter { name: "w".into(), shape: vec![1], start: Start::Normal(1.0) };
        let device = Device::open(DeviceChoice::Cpu, &|_| ()).unwrap();
        let mut program = device.compile(&update_graph(&[parameter], 2).unwrap(), 1).unwrap();
        let mut optimiser = Optimiser::new(&[arr1(&[1.0]).into_dyn()]);
        let (mut w, mut average, mut m, mut v) = (1.0_f64, 1.0, 0.0, 0.0);
        for (t, shards) in (1..).zip([[0.5, 1.5], [-3.0, 1.0], [0.2, 0.0]]) {
            let gradients = shards.map(|g| Buffer::from(arr1(&[g]).into_dyn()));
            optimiser.update(&mut program, gradients.iter(), 0.1, 0.9).unwrap();
            let g = f64::from(shards[0] + shards[1]) / 2.0;
            (m, v) = (0.5 * m + 0.5 * g, 0.99 * v + 0.01 * g * g);
            w = 0.9
                * (w + 0.1 * m / (1.0 - 0.5_f64.powi(t)) / (v / (1.0 - 0.99_f64.powi(t))).sqrt());
            average += 5.0 / (f64::from(t) + 4.0) * (w - average);
            assert!((f64::from(optimiser.weights()[0].to_scalar().unwrap()) - w).abs() < 1e-5);
        }
        assert!(
            (f64::from(optimiser.into_average()[0].to_scalar().unwrap()) - average).abs() < 1e-5
        );
    }
}
