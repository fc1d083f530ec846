//! Reference means for a level's training chains, made on the device by the trained coarser levels.

use deepframe_runtime::sample::noise::Noise;
use deepframe_runtime::sample::pyramid::double;
use ndarray::{ArrayD, s};

use super::Fit;
use super::chain::{ChainRunner, start_graph};
use crate::Result;
use crate::data::periodic_cut;
use crate::graph::{Dim, Graph, Onnx, Value};
use crate::session::{Buffer, Device, Program};

/// The batches of means that are made at once, and the updates they last.
pub(super) const POOL_SIZE: usize = 16;
const POOL_LIFE: u32 = 100;
const LEAST_SIDE: usize = 16;

/// Periodic means for the level above some coarser ones.
///
/// Halving the side for each level would leave the coarsest with a canvas smaller than the
/// network sees. Its samples would be unlike the runtime's, and the finer levels would learn to
/// correct a fault that is not there later. So no canvas is smaller than `LEAST_SIDE`.
pub(super) struct Pool {
    /// For each coarser level, the shape of its chains and what makes the next level's means of them.
    stages: Vec<(Vec<usize>, Program)>,
    start: Program,
    pick: Program,
    /// The update for which they were made, and the means.
    means: Option<(u32, Buffer)>,
}

impl Pool {
    pub fn new(fit: &Fit<'_>, coarser: usize, device: &Device) -> Result<Self> {
        let [count, channels, full] = [0, 1, 2].map(|axis| fit.shapes.chains[axis]);
        let sides = sides(full, coarser);
        let shape = |side: usize| vec![count * POOL_SIZE, channels, side, side];
        let stage = |pair: &[usize]| {
            Ok((shape(pair[0]), device.compile(&enlarging_graph(&shape(pair[0]), pair[1])?, 1)?))
        };
        let graph = Graph::default();
        let by_chain = graph.input("means", shape(full)).reshape(dims([
            count,
            POOL_SIZE,
            channels * full * full,
        ]));
        let picked = by_chain.permute(vec![1, 0, 2]).pick(graph.index_input("batch"));
        Ok(Self {
            stages: sides.windows(2).map(stage).collect::<Result<_>>()?,
            start: device.compile(&start_graph(fit.network, fit.bounds())?, 1)?,
            pick: device.compile(
                &graph.to_onnx(
                    "pick",
                    &[("mean", picked.reshape(dims([count, channels, full, full])))],
                )?,
                1,
            )?,
            means: None,
        })
    }

    pub fn levels(&self) -> usize {
        self.stages.len()
    }

    /// The means of `update`. `noise(made_at, level)` is that of a coarser level's chains.
    pub fn mean(
        &mut self,
        fit: &Fit<'_>,
        chain: &mut ChainRunner,
        coarser: &[Vec<Buffer>],
        update: u32,
        noise: impl Fn(u32, usize) -> Noise,
    ) -> Result<Buffer> {
        let made_at = update - update % POOL_LIFE;
        let means = match self.means.take() {
            Some((own, means)) if own == made_at => means,
            _ => {
                let mut mean = Buffer::from(ArrayD::zeros(&self.stages[0].0[..]));
                for (level, weights) in coarser.iter().enumerate() {
                    let (process, noise) =
                        (fit.process(fit.recipe.sampling_at(level)), noise(made_at, level));
                    let shape = self.stages[level].0.clone();
                    let start = self.start(&mean, &shape, process.settings.start, noise)?;
                    let end = chain.run_from(weights, start, &mean, &shape, process, noise)?;
                    mean = self.stages[level].1.run([&end.states])?.remove(0);
                }
                mean
            }
        };
        let (_, means) = self.means.insert((made_at, means));
        Ok(self.pick.run([&*means, &Buffer::index(update as usize % POOL_SIZE)])?.remove(0))
    }

    /// Where fresh chains of `shape` start, around a `mean` that is on the device.
    pub fn start(
        &mut self,
        mean: &Buffer,
        shape: &[usize],
        deviation: f32,
        noise: Noise,
    ) -> Result<Buffer> {
        let mut offsets = ArrayD::zeros(shape);
        noise.add(0, deviation, &mut offsets);
        Ok(self.start.run([mean, &offsets.into()])?.remove(0))
    }
}

/// Each level's side, up to the `full` one of the level above `coarser` ones.
fn sides(full: usize, coarser: usize) -> Vec<usize> {
    (0..=coarser).rev().map(|halvings| (full >> halvings).max(LEAST_SIDE)).collect()
}

fn dims<const N: usize>(sides: [usize; N]) -> Vec<Dim> {
    sides.map(Dim::from).into()
}

/// Doubles square states, and cuts them to `side` if that is less.
fn enlarged(states: &ArrayD<f32>, side: usize) -> Result<ArrayD<f32>> {
    let doubled = double(states)?;
    Ok(if side < doubled.shape()[3] { periodic_cut(&doubled, side) } else { doubled })
}

/// [`enlarged`] is one linear map along each axis, so its matrix is what it makes of single columns.
fn enlarging_graph(shape: &[usize], side: usize) -> Result<Onnx> {
    let (planes, own) = (shape[0] * shape[1], shape[3]);
    let columns = ArrayD::from_shape_fn(vec![own, 1, own, own], |at| f32::from(at[0] == at[3]));
    let graph = Graph::default();
    // The last row is clear of the cut's fade.
    let matrix = graph.constant(
        "enlarging",
        enlarged(&columns, side)?.slice(s![.., 0, -1, ..]).to_owned().into_dyn(),
    );
    let turned = |x, height: usize| {
        Value::reshape(x, dims([planes * height, own]))
            .matmul(matrix)
            .reshape(dims([planes, height, side]))
            .transpose()
    };
    let mean = turned(turned(graph.input("states", shape.to_vec()), own), side);
    graph.to_onnx("enlarge", &[("mean", mean.reshape(dims([shape[0], shape[1], side, side])))])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::DeviceChoice;

    #[test]
    fn no_level_runs_on_a_tiny_canvas() {
        assert_eq!(sides(64, 5), [16, 16, 16, 16, 32, 64]);
    }

    #[test]
    fn the_device_enlarges_as_the_host_does() {
        let device = Device::open(DeviceChoice::Cpu, &|_| ()).unwrap();
        let mut states = ArrayD::zeros(vec![2, 3, 16, 16]);
        Noise { seed: 0, first_chain: 0, level: 0 }.add(0, 1.0, &mut states);
        for side in [16, 32] {
            let mut program =
                device.compile(&enlarging_graph(states.shape(), side).unwrap(), 1).unwrap();
            let found = program.run([&states.clone().into()]).unwrap()[0].to_array().unwrap();
            assert!((found - enlarged(&states, side).unwrap()).iter().all(|gap| gap.abs() < 1e-5));
        }
    }
}
