//! What several tests share.

pub mod interpreter;
pub mod net;
pub mod oracle;
pub mod workspace;

use deepframe_runtime::model::{Card, FORMAT, Reference, Units};
use deepframe_runtime::sample::Settings;
use deepframe_runtime::sample::noise::Stream;
use deepframe_runtime::{Method, Model, Options, Sampler};
use deepframe_trainer::graph::Onnx;
use deepframe_trainer::session::{Device, DeviceChoice, Program};
use ndarray::ArrayD;
use prost::Message;
use tract_onnx::pb::ModelProto;

/// Seeded random numbers, drawn one after another.
pub struct Random {
    stream: Stream,
    draws: u64,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { stream: Stream::new(seed), draws: 0 }
    }

    fn next(&mut self) -> Stream {
        self.draws += 1;
        self.stream.split(self.draws)
    }

    pub fn between(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.next().uniform(0)
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.next().below(0, options.len())]
    }

    pub fn normals(&mut self, shape: &[usize], deviation: f32) -> ArrayD<f32> {
        let mut values = ArrayD::zeros(shape);
        self.next().add_normals(deviation, values.as_slice_mut().unwrap());
        values
    }
}

pub fn card(channels: usize, levels: Vec<Settings>) -> Card {
    Card {
        format: FORMAT,
        maps: Vec::new(),
        family: "test".into(),
        rule: "none".into(),
        reference: Reference::Gaussian,
        bounds: None,
        sampler: Method::Langevin,
        jumps: None,
        ica: None,
        channels: (0..channels).map(|channel| format!("c{channel}")).collect(),
        units: Units::identity(channels),
        levels: levels.into_iter().map(Into::into).collect(),
        training: None,
    }
}

/// A chain of one small step, for tests that need only σ.
pub fn level(sigma: f32) -> Settings {
    Settings { sigma, step_size: sigma / 2.0, steps: 1, start: 1.0 }
}

pub fn sampler(file: &[u8], options: Options) -> Sampler {
    Sampler::new(&Model::from_bytes(file).unwrap(), options).unwrap()
}

pub fn onnx_runtime(onnx: &Onnx) -> Program {
    Device::open(DeviceChoice::Cpu, &|_| ()).unwrap().compile(onnx, 1).unwrap()
}

/// ‖actual − expected‖ / ‖expected‖.
pub fn relative_error(actual: &ArrayD<f32>, expected: &ArrayD<f32>) -> f32 {
    assert_eq!(actual.shape(), expected.shape());
    ((actual - expected).powi(2).sum() / expected.powi(2).sum()).sqrt()
}

pub fn largest(values: &ArrayD<f32>) -> f32 {
    assert!(values.iter().all(|value| value.is_finite()));
    values.fold(0.0, |most, value| most.max(value.abs()))
}

pub fn edited(file: &[u8], edit: impl FnOnce(&mut ModelProto)) -> Vec<u8> {
    let mut model = ModelProto::decode(file).unwrap();
    edit(&mut model);
    model.encode_to_vec()
}

/// Changes one node's type, operands or attributes.
pub fn damage(model: &mut ModelProto, random: &mut Random) {
    let nodes = &mut model.graph.as_mut().unwrap().node;
    let [index, other] = [(); 2].map(|()| random.between(0.0, nodes.len() as f32) as usize);
    let (other, node) = (nodes[other].clone(), &mut nodes[index]);
    let value = random.pick(&[-1, 0, 3, 200, 1 << 20, 1 << 40, i64::MAX]);
    match (random.pick(&[0, 1, 2, 3]), node.input.first_mut(), other.input.first()) {
        (0, ..) => node.op_type = other.op_type,
        (1, Some(input), Some(other)) => input.clone_from(other),
        (2, Some(_), _) => drop(node.input.pop()),
        _ => {
            for attribute in &mut node.attribute {
                attribute.i = value;
                attribute.ints.fill(value);
                let words =
                    attribute.t.iter_mut().flat_map(|tensor| tensor.raw_data.as_chunks_mut().0);
                words.for_each(|word| *word = value.to_le_bytes());
            }
        }
    }
}
