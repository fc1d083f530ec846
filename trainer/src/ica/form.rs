//! What every form of the model gives, and its evaluation between updates.

use deepframe_runtime::sample::{Bounds, Mixture};
use ndarray::{Array1, Array2, ArrayD, ArrayView2, Axis, Ix2, concatenate};

use super::observations::Part;
use crate::Result;
use crate::graph::{Graph, Value};
use crate::network::batch_of;
use crate::session::{Device, Program};

const ROWS_AT_ONCE: usize = 2048;

/// A mixture of exponential families, with its weights.
pub(super) trait Form: Send {
    fn weights(&self) -> &[ArrayD<f32>];

    fn set_weights(&mut self, weights: Vec<ArrayD<f32>>);

    fn clusters(&self) -> usize;

    /// The weights after `changes` of the same shapes. Zeros change nothing.
    fn moved<'g>(&self, weights: &[Value<'g>], changes: &[Value<'g>]) -> Vec<Value<'g>> {
        weights.iter().zip(changes).map(|(&weights, &change)| weights + change).collect()
    }

    /// From rows `[D, N]`, their sources `[S, N]` and ln p(x, c) `[K, N]`.
    fn apply<'g>(&self, weights: &[Value<'g>], x: Value<'g>) -> [Value<'g>; 2];

    /// What is taken from the objective of one row, out of `rows`, given a batch's `joint`.
    fn penalty<'g>(&self, _weights: &[Value<'g>], joint: Value<'g>, _rows: usize) -> Value<'g> {
        joint.graph().scalar(0.0)
    }

    /// The box outside which its density is zero.
    fn bounds(&self) -> Option<&Bounds> {
        None
    }

    /// The distribution of its sources, and the rows `[D, N]` that `drawn` ones become.
    /// A form that has these is normalised.
    fn inverse<'g>(&self, _drawn: Value<'g>) -> Option<(Mixture, Value<'g>)> {
        None
    }
}

pub(super) fn constants<'g>(graph: &'g Graph, weights: &[ArrayD<f32>]) -> Vec<Value<'g>> {
    let constant = |(index, values): (usize, &ArrayD<f32>)| {
        graph.constant(&format!("weights{index}"), values.clone())
    };
    weights.iter().enumerate().map(constant).collect()
}

/// From rows `[N, D]`: their log-density `[N]`, sources `[N, S]` and posterior `[N, K]`.
pub(super) fn outputs<'g>(form: &dyn Form, x: Value<'g>) -> [Value<'g>; 3] {
    let [sources, joint] = form.apply(&constants(x.graph(), form.weights()), x.transpose());
    let log_density = joint.log_sum_exp(0);
    [log_density, sources.transpose(), (joint - log_density.unsqueeze(&[0])).exp().transpose()]
}

/// [`outputs`] on the host.
pub(super) struct Evaluated {
    pub log_density: Array1<f32>,
    pub sources: Array2<f32>,
    pub posterior: Array2<f32>,
}

impl Evaluated {
    pub fn of(form: &dyn Form, device: &Device, rows: ArrayView2<'_, f32>) -> Result<Self> {
        let graph = Graph::default();
        let [log_density, sources, posterior] =
            outputs(form, graph.input("x", batch_of(&[rows.ncols()])));
        let named = [
            ("log_density", log_density.unsqueeze(&[1])),
            ("sources", sources),
            ("posterior", posterior),
        ];
        let mut program = device.compile(&graph.to_onnx("evaluate", &named)?, 1)?;
        let [log_density, sources, posterior] = in_blocks(&mut program, rows)?;
        Ok(Self { log_density: log_density.remove_axis(Axis(1)), sources, posterior })
    }

    /// The mean log-likelihood of the rows of `part` together with their labels.
    pub fn likelihood(&self, part: &Part) -> f64 {
        let of_labels = (part.labels.iter().zip(self.posterior.outer_iter())).filter_map(
            |(label, posterior)| Some(f64::from(posterior[(*label)?].max(f32::MIN_POSITIVE).ln())),
        );
        (self.log_density.mapv(f64::from).sum() + of_labels.sum::<f64>()) / part.rows.nrows() as f64
    }
}

/// Runs a program from rows to matrices of as many rows, in bounded memory.
pub(super) fn in_blocks<const N: usize>(
    program: &mut Program,
    rows: ArrayView2<'_, f32>,
) -> Result<[Array2<f32>; N]> {
    let mut blocks: [Vec<Array2<f32>>; N] = std::array::from_fn(|_| Vec::new());
    for block in rows.axis_chunks_iter(Axis(0), ROWS_AT_ONCE) {
        for (blocks, output) in
            blocks.iter_mut().zip(program.run([&block.to_owned().into_dyn().into()])?)
        {
            blocks.push(output.to_array()?.into_dimensionality::<Ix2>().expect("a matrix"));
        }
    }
    Ok(blocks.map(|blocks| {
        concatenate(Axis(0), &Vec::from_iter(blocks.iter().map(|block| block.view())))
            .expect("blocks of one width")
    }))
}
