//! One random network, in the runtime and in the oracle.

use deepframe_runtime::sample::Energy;
use deepframe_runtime::sample::hopfield::AutoEncoder;
use deepframe_runtime::{Options, Precision, Sampler, Status};
use deepframe_trainer::export::with_half_weights;
use deepframe_trainer::graph::{Convolution, Padding};
use half::f16;
use ndarray::ArrayD;
use prost::Message;
use tract_onnx::pb::ModelProto;

use crate::support::net::{Activation, Layer, Net};
use crate::support::oracle::{Oracle, Point, norm, point};
use crate::support::{Random, level, sampler};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Rectifiers, and no negative weight above the first layer.
    Convex,
    /// Rectifiers, and weights of any sign.
    Signed,
    Smooth,
    /// One layer of a few rectifiers, in two or three dimensions.
    Small,
}

/// A mistake put into the exported file on purpose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Sigma,
    Gradient,
}

pub struct Case {
    pub kind: Kind,
    pub oracle: Oracle,
    pub random: Random,
    sampler: Sampler,
    precision: Precision,
    mean: ArrayD<f32>,
    sigma: f32,
}

impl Case {
    pub fn new(kind: Kind, seed: u64, precision: Precision, fault: Option<Fault>) -> Self {
        let mut random = Random::new(seed);
        let (net, shape) = random_net(kind, &mut random);
        let mut weights = net.random_weights(&mut random);
        let is_convex =
            kind == Kind::Convex || (kind == Kind::Small && random.pick(&[false, true]));
        for (index, [filters, _, head]) in weights.as_chunks_mut().0.iter_mut().enumerate() {
            // Keeps σ²∇f near 1, and for smooth nets large enough to make saddles.
            let strength = if kind == Kind::Smooth { 3.0 } else { 1.0 };
            *head *= strength / net.sigma.powi(2) / if shape.len() == 4 { 2.0 } else { 1.0 };
            if is_convex {
                *head = head.abs();
            }
            if is_convex && index > 0 {
                *filters = filters.abs() / 2.0;
            }
        }
        let sigma = if fault == Some(Fault::Sigma) { 1.1 * net.sigma } else { net.sigma };
        let mut file = Net { sigma, ..net.clone() }.export(&weights, level(sigma));
        if precision == Precision::F16 {
            file = with_half_weights(&file).unwrap();
            weights
                .iter_mut()
                .for_each(|tensor| tensor.mapv_inplace(|w| f16::from_f32(w).to_f32()));
        }
        if fault == Some(Fault::Gradient) {
            file = with_wrong_slopes(&file);
        }
        let mean = random.normals(&shape, 0.7);
        let oracle = Oracle::new(&net, &weights, &shape, point(&mean));
        let sampler = sampler(&file, Options { precision, threads: 1, ..Options::default() });
        Self { kind, oracle, random, sampler, precision, mean, sigma }
    }

    pub fn random_point(&mut self) -> Point {
        &self.oracle.mean + point(&self.random.normals(self.mean.shape(), 1.5))
    }

    /// The distance from x within which the precision cannot tell points apart.
    pub fn tolerance(&self, x: &Point) -> f64 {
        let share = if self.precision == Precision::F16 { 4e-3 } else { 4e-5 };
        share * (norm(&(x - &self.oracle.mean)) + f64::from(self.sigma) * (x.len() as f64).sqrt())
    }

    /// The runtime's auto-encoder, applied once.
    pub fn output(&self, x: &Point) -> Point {
        let (state, mut gradient) = (self.state(x), self.mean.clone());
        self.sampler.energy(0).unwrap().gradient(&state, &self.mean, &mut gradient).unwrap();
        point(&(state - gradient * self.sigma.powi(2)))
    }

    /// Whether the runtime's score calls x a fixed point.
    pub fn is_fixed_point(&self, x: &Point) -> bool {
        let energy = self.sampler.energy(0).unwrap();
        let score =
            AutoEncoder { energy: &energy, mean: &self.mean, sigma: self.sigma, bounds: None }
                .scores(&self.state(x));
        score.unwrap()[0].residual.unwrap() * (x.len() as f64).sqrt() < self.tolerance(x)
    }

    /// The runtime's recall.
    pub fn recall(&self, start: &Point) -> (Point, Status) {
        let (energy, mut state) = (self.sampler.energy(0).unwrap(), self.state(start));
        let descent =
            AutoEncoder { energy: &energy, mean: &self.mean, sigma: self.sigma, bounds: None }
                .descend(&mut state, 200);
        (point(&state), descent.unwrap().status)
    }

    fn state(&self, x: &Point) -> ArrayD<f32> {
        x.mapv(|value| value as f32).into_shape_with_order(self.mean.shape()).unwrap()
    }
}

/// A net and the shape of one state. A third of them are convolutional, and so run in tiles on
/// the tuned kernels.
fn random_net(kind: Kind, random: &mut Random) -> (Net, Vec<usize>) {
    let sigma = random.between(0.3, 0.8) * random.pick(&[1.0, 4.0]);
    let activation = if kind == Kind::Smooth {
        Activation::Tanh
    } else {
        Activation::Leaky(random.pick(&[0.0, 0.1]))
    };
    if kind == Kind::Small {
        let channels = random.pick(&[2, 3]);
        return (
            Net::dense(channels, &[random.pick(&[3, 4, 5, 6])], activation, sigma),
            vec![1, channels],
        );
    }
    if random.pick(&[false, false, true]) {
        let layer = |units, side, stride| Layer {
            units,
            conv: Some(([side; 2], Convolution { stride, padding: Padding::Periodic(1) })),
        };
        let layers = vec![layer(2, 3, 1), layer(random.pick(&[2, 5]), 4, 2)];
        return (Net { channels: 1, sides: None, layers, activation, sigma }, vec![1, 1, 2, 4]);
    }
    let channels = random.pick(&[2, 3, 4, 6]);
    let widths: Vec<usize> =
        (0..random.pick(&[1, 2, 3])).map(|_| random.pick(&[3, 5, 8])).collect();
    (Net::dense(channels, &widths, activation, sigma), vec![1, channels])
}

/// Swaps the two slopes of each rectifier, and turns tanh's 1 − y² into 1 + y². The energy stays right.
fn with_wrong_slopes(file: &[u8]) -> Vec<u8> {
    let mut model = ModelProto::decode(file).unwrap();
    let graph = model.graph.as_mut().unwrap();
    for node in &mut graph.node {
        match node.op_type.as_str() {
            "Where" => node.input.swap(1, 2),
            "Sub" if graph.initializer.iter().any(|scalar| scalar.name == node.input[0]) => {
                node.op_type = "Add".into()
            }
            _ => (),
        }
    }
    model.encode_to_vec()
}
