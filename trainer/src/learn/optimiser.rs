//! Gradient ascent with a moving average of the weights, as a graph.

use ndarray::ArrayD;

use crate::Result;
use crate::graph::{Graph, Onnx, Value};
use crate::job::Record;
use crate::network::Parameter;
use crate::session::{Buffer, Program};

const EPSILON: f32 = 1e-8;
/// Muon's quintic, which lifts small singular values fast and leaves all within about 0.3 of 1.
const NEWTON_SCHULZ: [f32; 3] = [3.4445, -4.775, 2.0315];
/// The root mean square of Muon's direction: that of Adam's on a noisy gradient, so one rate suits both.
const MUON_SIZE: f32 = 0.5;

/// The share that each moving average keeps at an update.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decays {
    /// Adam's β₁.
    pub momentum: f32,
    /// Adam's β₂.
    pub square: f32,
    /// Of the weights themselves.
    pub average: f32,
}

/// How a gradient becomes a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Ascent {
    /// Adam
    Adam,
    /// Muon for matrices and filters, and Adam for the rest
    Muon,
    /// Plain gradient ascent: the rate times the gradient
    Sgd,
}

impl Ascent {
    /// The tensors that it keeps for each parameter.
    fn roles(self) -> &'static [&'static str] {
        match self {
            Self::Adam | Self::Muon => &["weights", "average", "momentum", "square"],
            Self::Sgd => &["weights", "average"],
        }
    }
}

/// `(rate, shrinkage, averaging, state…, each shard's gradients…)` to the next state.
pub(crate) fn update_graph(
    parameters: &[Parameter],
    ascent: Ascent,
    decays: Decays,
    shards: usize,
) -> Result<Onnx> {
    let graph = Graph::default();
    let [rate, shrinkage, averaging] =
        ["rate", "shrinkage", "averaging"].map(|name| graph.scalar_input(name));
    let inputs = |role: &str| parameters.iter().map(|p| p.input(&graph, role)).collect::<Vec<_>>();
    let state: Vec<_> = ascent.roles().iter().map(|role| inputs(role)).collect();
    let gradients: Vec<_> = (0..shards).map(|shard| inputs(&format!("gradient{shard}"))).collect();
    let mut outputs = vec![Vec::new(); state.len()];
    for (i, parameter) in parameters.iter().enumerate() {
        let gradient = gradients[1..].iter().fold(gradients[0][i], |sum, shard| sum + shard[i])
            / shards as f32;
        let (step, moments) = match ascent {
            Ascent::Sgd => (rate * gradient, vec![]),
            Ascent::Adam | Ascent::Muon => {
                let momentum = decays.momentum * state[2][i] + (1.0 - decays.momentum) * gradient;
                let square =
                    decays.square * state[3][i] + (1.0 - decays.square) * gradient * gradient;
                let direction =
                    (ascent == Ascent::Muon).then(|| orthogonal(momentum, &parameter.shape));
                let direction =
                    direction.flatten().unwrap_or_else(|| momentum / (square.sqrt() + EPSILON));
                (rate * direction, vec![momentum, square])
            }
        };
        let weights = (state[0][i] + step) * shrinkage;
        let average = state[1][i] + averaging * (weights - state[1][i]);
        let next = [weights, average].into_iter().chain(moments);
        for ((outputs, role), next) in outputs.iter_mut().zip(ascent.roles()).zip(next) {
            outputs.push((parameter.named(&format!("next_{role}")), next));
        }
    }
    graph.to_onnx("update", &outputs.concat())
}

/// Muon's step: the momentum as a matrix, with each singular value brought near 1. A photo's
/// gradient is nearly all in a few directions, and Adam hardly moves along the faint ones.
/// `None` for a tensor that is no matrix.
fn orthogonal<'g>(momentum: Value<'g>, shape: &[usize]) -> Option<Value<'g>> {
    let (rows, columns) = (*shape.first()?, shape[1..].iter().product::<usize>());
    (rows.min(columns) > 1).then(|| {
        let turned = |matrix: Value<'g>| if rows > columns { matrix.transpose() } else { matrix };
        let matrix = turned(momentum.reshape(vec![rows.into(), columns.into()]));
        let start = matrix / ((matrix * matrix).sum_all().sqrt() + EPSILON);
        let [a, b, c] = NEWTON_SCHULZ;
        let end = (0..5).fold(start, |x, _| {
            let gram = x.matmul(x.transpose());
            x * a + (gram * b + gram.matmul(gram) * c).matmul(x)
        });
        turned(end).reshape(momentum.shape()) * (MUON_SIZE * (rows.max(columns) as f32).sqrt())
    })
}

/// The weights of one level and the optimiser's state. After the first update they live on the device.
#[derive(Clone, Debug)]
pub(crate) struct Optimiser {
    ascent: Ascent,
    decays: Decays,
    /// Every parameter's tensor for each role in turn.
    state: Vec<Buffer>,
    updates: i32,
}

impl Optimiser {
    pub fn new(
        weights: Vec<Buffer>,
        shapes: &[Vec<usize>],
        ascent: Ascent,
        decays: Decays,
    ) -> Self {
        let zeros = Vec::from_iter(shapes.iter().map(|shape| ArrayD::zeros(&shape[..]).into()));
        let state = [&weights[..], &weights, &zeros, &zeros][..ascent.roles().len()].concat();
        Self { ascent, decays, state, updates: 0 }
    }

    /// The optimiser that [`save`](Self::save) put under `name`.
    pub fn load(
        name: &str,
        record: &Record,
        shapes: &[Vec<usize>],
        ascent: Ascent,
        decays: Decays,
    ) -> Result<Self> {
        let roles =
            ascent.roles().iter().map(|role| record.buffers(&format!("{name}/{role}"), shapes));
        let state = roles.collect::<Result<Vec<_>>>()?.concat();
        Ok(Self { ascent, decays, state, updates: record.get(&format!("{name}/updates"))? })
    }

    pub fn save(&self, name: &str, record: &mut Record) -> Result<()> {
        record.put(&format!("{name}/updates"), &self.updates);
        let mut roles = self.ascent.roles().iter().zip(self.state.chunks(self.weights().len()));
        roles.try_for_each(|(role, tensors)| record.put_buffers(&format!("{name}/{role}"), tensors))
    }

    pub fn weights(&self) -> &[Buffer] {
        &self.state[..self.state.len() / self.ascent.roles().len()]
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
        let correction = match self.ascent {
            // Both moments start at zero; this undoes the bias.
            Ascent::Adam | Ascent::Muon => {
                (1.0 - self.decays.square.powi(self.updates)).sqrt()
                    / (1.0 - self.decays.momentum.powi(self.updates))
            }
            Ascent::Sgd => 1.0,
        };
        // The average spans at most a fifth of the updates so far, so a short fit forgets its start.
        let averaging = (1.0 - self.decays.average).max(5.0 / (self.updates as f32 + 4.0));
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

    fn start(ascent: Ascent) -> (Program, Optimiser) {
        let parameter = Parameter::new("w", 0, &[1], Start::Normal(1.0));
        let decays = Decays { momentum: 0.5, square: 0.99, average: 0.99 };
        let device = Device::open(DeviceChoice::Cpu, &|_| ()).unwrap();
        let program =
            device.compile(&update_graph(&[parameter], ascent, decays, 2).unwrap(), 1).unwrap();
        (program, Optimiser::new(vec![arr1(&[1.0]).into_dyn().into()], &[vec![1]], ascent, decays))
    }

    #[test]
    fn plain_ascent_adds_the_rate_times_the_gradient() {
        let (mut program, mut optimiser) = start(Ascent::Sgd);
        for expected in [1.75, 2.5] {
            let gradients = [2.0, 4.0].map(|g| Buffer::from(arr1(&[g]).into_dyn()));
            optimiser.update(&mut program, gradients.iter(), 0.25, 1.0).unwrap();
            assert_eq!(optimiser.weights()[0].to_scalar().unwrap(), expected);
        }
    }

    #[test]
    fn muon_keeps_a_gradients_directions_and_evens_their_sizes() {
        let (graph, device) = (Graph::default(), Device::open(DeviceChoice::Cpu, &|_| ()).unwrap());
        let step = orthogonal(graph.input("momentum", [3, 1, 2]), &[3, 1, 2]).unwrap();
        let mut program =
            device.compile(&graph.to_onnx("muon", &[("step", step)]).unwrap(), 1).unwrap();
        let momentum =
            ArrayD::from_shape_vec(vec![3, 1, 2], vec![0.0, 100.0, -1.0, 0.0, 0.0, 0.0]).unwrap();
        let step = program.run([&momentum.into()]).unwrap()[0].to_array().unwrap()
            / (MUON_SIZE * 3_f32.sqrt());
        let expected = [0.0, 1.0, -1.0, 0.0, 0.0, 0.0];
        assert!(
            step.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 0.35 * f32::abs(b)),
            "{step}"
        );
    }

    #[test]
    fn updates_follow_adam_on_the_mean_of_the_shards() {
        let (mut program, mut optimiser) = start(Ascent::Adam);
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
