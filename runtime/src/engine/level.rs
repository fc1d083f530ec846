//! One level's energy and gradient: by tiles where the graph allows, else in one piece.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ndarray::{ArrayD, ArrayView4, ArrayViewD, Axis, Ix4, s};
use rayon::prelude::*;
use tract_onnx::prelude::{TValue, TVec, Tensor, TractResult, TypedSimplePlan, TypedSimpleState};
use tract_onnx::tract_hir::internal::ensure;

use super::blocks::by_blocks;
use super::graph::Graph;
use super::locality::Locality;
use super::plan::plan;
use super::rewrite::rewrite;
use super::tiles::{Span, Tiling, gather};
use crate::model::Domain;
use crate::sample::Energy;
use crate::{Error, Model, Options, Precision, Result};

/// Past this many plans, a level starts afresh, so that ever new sizes do not pile up.
const KEPT_PLANS: usize = 16;
const ROWS_AT_ONCE: usize = 64;
/// An invertible network is hundreds of narrow ops, so each needs more rows to be worth its call.
const ICA_ROWS_AT_ONCE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Output {
    Energy,
    Gradient,
    Unmixed,
    Mixed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct PlanKey {
    output: Output,
    shape: Vec<usize>,
    is_aligned_tile: bool,
}

/// A level's graph and the plans made from it so far.
#[derive(Debug)]
pub(super) struct LevelGraph {
    graph: Graph,
    locality: Option<Locality>,
    options: Options,
    plans: Mutex<HashMap<PlanKey, Arc<TypedSimplePlan>>>,
}

impl LevelGraph {
    pub fn new(model: &Model, level: usize, options: Options) -> Result<Self> {
        let graph = Graph::new(model, level, options.precision);
        let weights = graph.constants.values().filter_map(|constant| constant.weights());
        if options.precision == Precision::F16
            && weights.flatten().any(|weight| weight.is_infinite())
        {
            return Err(Error::Request("this model's weights are too large for f16".into()));
        }
        let locality = Locality::of(&graph).filter(|_| model.domain() == Domain::Image(None));
        Ok(Self { graph, locality, options, plans: Mutex::default() })
    }

    pub fn stride(&self) -> Option<usize> {
        self.locality.as_ref().map(|locality| locality.stride)
    }

    fn plan(&self, key: &PlanKey) -> TractResult<Arc<TypedSimplePlan>> {
        let mut plans = lock(&self.plans);
        if let Some(plan) = plans.get(key) {
            return Ok(plan.clone());
        }
        let outputs = match (key.output, &self.locality) {
            (Output::Gradient, _) => vec!["gradient".into()],
            (Output::Unmixed, _) => ["energy", "sources", "posterior"].map(String::from).into(),
            (Output::Mixed, _) => vec!["mixed".into()],
            (Output::Energy, None) => vec!["energy".into()],
            (Output::Energy, Some(locality)) => {
                locality.energy_terms.iter().map(|term| term.map.clone()).collect()
            }
        };
        let inputs: &[&str] = match key.output {
            Output::Unmixed => &["x"],
            Output::Mixed => &["drawn"],
            Output::Energy | Output::Gradient => &["x", "mean"],
        };
        let aligned_tile = self.locality.as_ref().filter(|_| key.is_aligned_tile);
        let rewritten = rewrite(&self.graph, &outputs, self.options, aligned_tile);
        let plan = plan(&self.graph, rewritten, inputs, &outputs, &key.shape)?;
        if plans.len() == KEPT_PLANS {
            plans.clear();
        }
        plans.insert(key.clone(), plan.clone());
        Ok(plan)
    }
}

/// A level in use. It holds the buffers of each plan's runs, one set for each busy thread.
#[derive(Debug)]
pub(crate) struct LevelEnergy<'a> {
    level: &'a LevelGraph,
    idle: Mutex<HashMap<PlanKey, Vec<TypedSimpleState>>>,
}

/// A batch of images, cut into tiles.
struct Tiled<'a> {
    x: ArrayView4<'a, f32>,
    mean: ArrayView4<'a, f32>,
    tiling: Tiling,
    key: PlanKey,
}

impl<'a> Tiled<'a> {
    fn new(
        output: Output,
        locality: &Locality,
        x: &'a ArrayD<f32>,
        mean: &'a ArrayD<f32>,
    ) -> TractResult<Self> {
        let (x, mean) =
            (x.view().into_dimensionality::<Ix4>()?, mean.view().into_dimensionality()?);
        let (_, channels, height, width) = x.dim();
        let tiling = Tiling::new([height, width], locality.stride, locality.halo);
        let shape = [[1, channels], tiling.tile_sides()].concat();
        let key = PlanKey { output, shape, is_aligned_tile: tiling.is_aligned };
        Ok(Self { x, mean, tiling, key })
    }

    /// Each image's index with each of its tiles.
    fn jobs(&self) -> Vec<(usize, [&Span; 2])> {
        let images = 0..self.x.len_of(Axis(0));
        images.flat_map(|image| self.tiling.tiles().map(move |tile| (image, tile))).collect()
    }

    fn inputs(&self, image: usize, tile: [&Span; 2]) -> TractResult<TVec<TValue>> {
        let cut = |canvas: ArrayView4<'_, f32>| {
            let mut tensor = Tensor::zero::<f32>(&self.key.shape)?;
            let view = tensor.to_plain_array_view_mut::<f32>()?.index_axis_move(Axis(0), 0);
            gather(canvas.index_axis(Axis(0), image), tile, view.into_dimensionality()?);
            Ok(tensor.into())
        };
        [self.x.view(), self.mean.view()].into_iter().map(cut).collect()
    }
}

impl<'a> LevelEnergy<'a> {
    pub(super) fn new(level: &'a LevelGraph) -> Self {
        Self { level, idle: Mutex::default() }
    }

    fn run(&self, key: &PlanKey, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        let idle = lock(&self.idle).get_mut(key).and_then(Vec::pop);
        let mut state = match idle {
            Some(state) => state,
            None => self.level.plan(key)?.spawn()?,
        };
        let outputs = state.run(inputs)?;
        lock(&self.idle).entry(key.clone()).or_default().push(state);
        Ok(outputs)
    }

    /// Writes an `ica` model's energy, sources and posterior for each row of `x`.
    pub fn unmix(&self, x: &ArrayD<f32>, mut outputs: [&mut ArrayD<f32>; 3]) -> Result<()> {
        self.run_whole(Output::Unmixed, &[x], &mut outputs).map_err(engine_error)
    }

    /// Writes the row that an `ica` model's inverse makes of each row of sources.
    pub fn mix(&self, drawn: &ArrayD<f32>, out: &mut ArrayD<f32>) -> Result<()> {
        self.run_whole(Output::Mixed, &[drawn], &mut [out]).map_err(engine_error)
    }

    fn run_whole(
        &self,
        output: Output,
        inputs: &[&ArrayD<f32>],
        outputs: &mut [&mut ArrayD<f32>],
    ) -> TractResult<()> {
        let block = match output {
            Output::Unmixed | Output::Mixed => ICA_ROWS_AT_ONCE,
            _ if inputs[0].ndim() == 2 => ROWS_AT_ONCE,
            _ => 1,
        };
        let shape = [&[block], &inputs[0].shape()[1..]].concat();
        let key = PlanKey { output, shape, is_aligned_tile: false };
        by_blocks(&key.shape, inputs, outputs, |block| self.run(&key, block))
    }

    fn energies(&self, x: &ArrayD<f32>, mean: &ArrayD<f32>) -> TractResult<Vec<f64>> {
        let Some(locality) = &self.level.locality else {
            let mut energies = ArrayD::zeros(&x.shape()[..1]);
            self.run_whole(Output::Energy, &[x, mean], &mut [&mut energies])?;
            return Ok(energies.into_iter().map(f64::from).collect());
        };
        let tiled = Tiled::new(Output::Energy, locality, x, mean)?;
        let parts = tiled.jobs().into_par_iter().map(|(image, [rows, columns])| {
            let maps = self.run(&tiled.key, tiled.inputs(image, [rows, columns])?)?;
            let mut part = 0.0;
            for (map, term) in maps.iter().zip(&locality.energy_terms) {
                let map = map.to_plain_array_view::<f32>()?.into_dimensionality::<Ix4>()?;
                let (_, _, height, width) = map.dim();
                let kept = s![
                    ..,
                    ..,
                    rows.kept_in(height, term.scale),
                    columns.kept_in(width, term.scale)
                ];
                part +=
                    term.weight * map.slice(kept).fold(0.0, |sum, &value| sum + f64::from(value));
            }
            Ok(part)
        });
        // Summed in canvas order, whichever thread finished first.
        let parts: Vec<f64> = parts.collect::<TractResult<_>>()?;
        Ok(parts.chunks(tiled.tiling.tiles().count()).map(|image| image.iter().sum()).collect())
    }

    fn write_gradient(
        &self,
        x: &ArrayD<f32>,
        mean: &ArrayD<f32>,
        out: &mut ArrayD<f32>,
    ) -> TractResult<()> {
        let Some(locality) = &self.level.locality else {
            return self.run_whole(Output::Gradient, &[x, mean], &mut [out]);
        };
        let tiled = Tiled::new(Output::Gradient, locality, x, mean)?;
        let [down, across] = tiled.tiling.pitch;
        let targets: Vec<_> = out
            .outer_iter_mut()
            .flat_map(|image| image.into_axis_chunks_iter_mut(Axis(1), down))
            .flat_map(|strip| strip.into_axis_chunks_iter_mut(Axis(2), across))
            .collect();
        let jobs = tiled.jobs().into_par_iter().zip(targets).with_max_len(1);
        jobs.try_for_each(|((image, [rows, columns]), mut target)| {
            let gradient = self.run(&tiled.key, tiled.inputs(image, [rows, columns])?)?.remove(0);
            ensure!(gradient.shape() == tiled.key.shape, "`gradient` is not shaped like `x`");
            let gradient = gradient.to_plain_array_view::<f32>()?;
            target.assign(&gradient.slice(s![0, .., rows.kept.clone(), columns.kept.clone()]));
            Ok(())
        })
    }
}

impl Energy for LevelEnergy<'_> {
    fn energy(&self, x: &ArrayD<f32>, mean: &ArrayD<f32>) -> Result<Vec<f64>> {
        check_shapes(x.view(), mean.view())?;
        self.energies(x, mean).map_err(engine_error)
    }

    fn gradient(&self, x: &ArrayD<f32>, mean: &ArrayD<f32>, out: &mut ArrayD<f32>) -> Result<()> {
        check_shapes(x.view(), mean.view())?;
        check_shapes(x.view(), out.view())?;
        self.write_gradient(x, mean, out).map_err(engine_error)
    }

    fn resolution(&self) -> f64 {
        match self.level.options.precision {
            Precision::F32 => 4e-6,
            Precision::F16 => 1e-3,
        }
    }
}

fn check_shapes(x: ArrayViewD<'_, f32>, other: ArrayViewD<'_, f32>) -> Result<()> {
    if x.shape() == other.shape() && x.ndim() >= 2 && !x.is_empty() {
        return Ok(());
    }
    Err(Error::Request(format!(
        "expected batches of one shape, found {:?} and {:?}",
        x.shape(),
        other.shape()
    )))
}

/// tract's causes can run to many lines; the outermost names the node, and the innermost the fault.
fn engine_error(error: tract_onnx::prelude::TractError) -> Error {
    let (outer, inner) = (error.to_string(), error.root_cause().to_string());
    let both = if outer == inner { outer } else { format!("{outer}: {inner}") };
    Error::Engine(both.lines().next().unwrap_or_default().into())
}

/// These maps are only caches, so a panic on another thread leaves nothing in them to distrust.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gradient_ops(precision: Precision) -> Vec<String> {
        let model = Model::load("../models/bricks.onnx").unwrap();
        let level =
            LevelGraph::new(&model, 1, Options { precision, ..Options::default() }).unwrap();
        assert_eq!(
            level.locality.as_ref().map(|locality| (locality.stride, locality.halo)),
            Some((4, 8))
        );
        let key =
            PlanKey { output: Output::Gradient, shape: vec![1, 3, 48, 32], is_aligned_tile: true };
        let plan = level.plan(&key).unwrap();
        let nodes = plan.order_without_consts().iter().map(|&id| plan.model().node(id));
        nodes
            .map(|node| format!("{} {:?}", node.op.name(), node.outputs[0].fact.datum_type))
            .collect()
    }

    #[test]
    fn a_stored_texture_model_runs_on_six_tuned_ops() {
        for (precision, halves) in [(Precision::F32, 0), (Precision::F16, 5)] {
            let ops = gradient_ops(precision);
            let count = |part: &str| ops.iter().filter(|op| op.contains(part)).count();
            // Only our ops touch f16, so tract's emulation of it never runs.
            assert_eq!(
                (count("TunedConvolution"), count("TunedConvolution F16"), count("F16")),
                (6, halves, halves),
                "{ops:?}"
            );
            assert!(
                ops.len() <= 12,
                "only the inputs and the reference's term are left to tract: {ops:?}"
            );
        }
    }
}
