//! The factor on a network's output with which its first chains drift gently, whatever its size.

use deepframe_runtime::sample::noise::Stream;
use ndarray::ArrayD;

use crate::graph::{Dim, Graph};
use crate::network::{Network, Parameter};
use crate::session::{Buffer, Device};
use crate::{Error, Result};

/// The root mean square of ∇F at the start, beside states of about 1.
const STARTING_PULL: f32 = 0.1;
/// For a network whose last layer starts at zero.
const USUAL_GAIN: f32 = 100.0;

/// Measures the untrained network's gradient on noise, in batches of `shape`.
pub fn calibrated_gain(network: &dyn Network, shape: &[Dim], device: &Device) -> Result<f32> {
    let (graph, parameters) = (Graph::default(), network.parameters());
    let x = graph.input("x", shape.to_vec());
    let weights: Vec<_> = parameters.iter().map(|p| p.input(&graph, "weights")).collect();
    let pull = network.score(x, &weights).gradients(&[x])[0];
    let mut program = device.compile(&graph.to_onnx("gain", &[("pull", pull)])?, 1)?;
    let draw = |(index, parameter): (u64, &Parameter)| parameter.draw(Stream::new(index)).into();
    let weights: Vec<Buffer> = (0..).zip(&parameters).map(draw).collect();
    let mut pull_at = |side: usize| -> Result<f32> {
        let sides = shape[1..].iter().map(|dim| dim.fixed().unwrap_or(side));
        let mut noise = ArrayD::zeros([4].into_iter().chain(sides).collect::<Vec<_>>());
        Stream::new(u64::MAX).add_normals(1.0, noise.as_slice_mut().expect("just allocated"));
        let pull = program.run([&noise.into()].into_iter().chain(&weights))?[0].to_array()?;
        Ok(pull.powi(2).mean().unwrap_or(0.0).sqrt())
    };
    let (small, large) = (pull_at(64)?, pull_at(128)?);
    if large < small / 2.0 {
        return Err(Error::Data(
            "the network's score must grow with the image, or other sizes would sample wrongly: sum over positions, and do not average".into(),
        ));
    }
    Ok(if small > 0.0 { STARTING_PULL / small } else { USUAL_GAIN })
}
