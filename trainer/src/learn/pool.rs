//! Reference means for a level's training chains, made on the device by the trained coarser levels.

use deepframe_runtime::sample::noise::Noise;
use deepframe_runtime::sample::pyramid::double;
use ndarray::{ArrayD, s};

use super::Fit;
use super::chain::{ChainRunner, start_graph};
use crate::Result;
use crate::graph::{Dim, Graph, Onnx, Value};
use crate::session::{Buffer, Device, Program};

/// The least number of means that are made at once for each chain, and the updates they last.
const POOL_SIZE: usize = 16;
const POOL_LIFE: u32 = 100;
/// The networks see up to this many pixels.
const LEAST_SIDE: usize = 16;

/// Periodic means for the level above some coarser ones.
///
/// The coarser samples must be like the runtime's, or this level learns to correct a contrast that
/// is not wrong later. A canvas that is smaller than the network sees, or was cut from another, loses
/// contrast. So a deep pyramid runs whole on larger canvases, and only its last sample is cut into tiles.
pub(super) struct Pool {
    /// For each coarser level, the shape of its chains and what makes the next level's means of them.
    stages: Vec<(Vec<usize>, Program)>,
    /// The canvases, and the means that they give, for each chain.
    canvases: usize,
    size: usize,
    start: Program,
    pick: Program,
    /// The update for which they were made, and the means.
    means: Option<(u32, Buffer)>,
}

impl Pool {
    pub fn new(fit: &Fit<'_>, coarser: usize, device: &Device) -> Result<Self> {
        let [count, channels, side] = [0, 1, 2].map(|axis| fit.shapes.chains[axis]);
        let across = (LEAST_SIDE << coarser).div_ceil(side);
        let canvases = POOL_SIZE.div_ceil(across * across);
        let stage = |level: usize| {
            let own = (across * side) >> (coarser - level);
            let shape = vec![count * canvases, channels, own, own];
            let graph = doubling_graph(&shape, if level + 1 == coarser { across } else { 1 })?;
            Ok((shape, device.compile(&graph, 1)?))
        };
        let (graph, size) = (Graph::default(), canvases * across * across);
        let means = graph.input("means", [count * size, channels, side, side]);
        let by_batch =
            reshaped(means, [count, size, channels * side * side]).permute(vec![1, 0, 2]);
        let picked =
            reshaped(by_batch.pick(graph.index_input("batch")), [count, channels, side, side]);
        Ok(Self {
            stages: (0..coarser).map(stage).collect::<Result<_>>()?,
            canvases,
            size,
            start: device.compile(&start_graph(fit.network, fit.bounds())?, 1)?,
            pick: device.compile(&graph.to_onnx("pick", &[("mean", picked)])?, 1)?,
            means: None,
        })
    }

    pub fn levels(&self) -> usize {
        self.stages.len()
    }

    /// The means of `update`. `noise(made_at, level)` is a coarser level's, numbered as this level's chains are.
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
                    let (process, mut noise) =
                        (fit.process(fit.recipe.sampling_at(level)), noise(made_at, level));
                    noise.first_chain *= self.canvases as u64;
                    let shape = self.stages[level].0.clone();
                    let start = self.start(&mean, &shape, process.settings.start, noise)?;
                    let end = chain.run_from(weights, start, &mean, &shape, process, noise)?;
                    mean = self.stages[level].1.run([&end.states])?.remove(0);
                }
                mean
            }
        };
        let (_, means) = self.means.insert((made_at, means));
        Ok(self.pick.run([&*means, &Buffer::index(update as usize % self.size)])?.remove(0))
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

fn reshaped<const N: usize>(value: Value<'_>, sides: [usize; N]) -> Value<'_> {
    value.reshape(sides.map(Dim::from).into())
}

/// Cuts each square state into `across` tiles a side, and doubles each as if it were periodic.
fn doubling_graph(shape: &[usize], across: usize) -> Result<Onnx> {
    let (graph, [count, channels, side]) =
        (Graph::default(), [shape[0], shape[1], shape[3] / across]);
    let states = reshaped(
        graph.input("states", shape.to_vec()),
        [count, channels, across, side, across, side],
    );
    let (tiles, count) = (states.permute(vec![0, 2, 4, 1, 3, 5]), count * across * across);
    // Doubling is one linear map along each axis, so its matrix is what it makes of single points.
    let points = ArrayD::from_shape_fn(vec![side, 1, 1, side], |at| f32::from(at[0] == at[3]));
    let matrix =
        graph.constant("doubling", double(&points)?.slice(s![.., 0, 0, ..]).to_owned().into_dyn());
    let turned = |x, height: usize| {
        let wider = reshaped(x, [count * channels * height, side]).matmul(matrix);
        reshaped(wider, [count * channels, height, 2 * side]).transpose()
    };
    let mean =
        reshaped(turned(turned(tiles, side), 2 * side), [count, channels, 2 * side, 2 * side]);
    graph.to_onnx("double", &[("mean", mean)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::DeviceChoice;

    #[test]
    fn the_device_doubles_each_tile_as_the_host_does() {
        let device = Device::open(DeviceChoice::Cpu, &|_| ()).unwrap();
        let mut states = ArrayD::zeros(vec![2, 3, 16, 16]);
        Noise { seed: 0, first_chain: 0, level: 0 }.add(0, 1.0, &mut states);
        for (across, index, tile) in [(1, 1, s![1..2, .., .., ..]), (2, 6, s![1..2, .., 8.., ..8])]
        {
            let mut program =
                device.compile(&doubling_graph(states.shape(), across).unwrap(), 1).unwrap();
            let found = program.run([&states.clone().into()]).unwrap()[0].to_array().unwrap();
            let expected = double(&states.slice(tile).to_owned().into_dyn()).unwrap();
            assert!(
                (expected - found.slice(s![index, .., .., ..])).iter().all(|gap| gap.abs() < 1e-5)
            );
        }
    }
}
