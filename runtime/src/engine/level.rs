//! One level's energy and gradient: by tiles where the graph allows, else in blocks.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use ndarray::{ArrayD, ArrayViewD};
use tract_onnx::prelude::TractResult;

use super::blocks::by_blocks;
use super::graph::Graph;
use super::locality::Locality;
use super::part::{Part, Stretch};
use super::plan::{Plan, Request, Runs};
use super::tiled::Tiled;
use super::tiles::{Grid, Tiling};
use super::{engine_error, guarded, lock};
use crate::model::Domain;
use crate::sample::Energy;
use crate::{Error, Kernels, Model, Options, Precision, Result};

/// Past this many plans, a level starts afresh, so that ever new sizes do not pile up.
const KEPT_PLANS: usize = 16;
const ROWS_AT_ONCE: usize = 128;
/// Small images go together, so that one pass over the weights serves them all.
const PIXELS_AT_ONCE: usize = 128 * 128;
const IMAGES_AT_ONCE: usize = 16;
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
    /// The shape of one item of the batch.
    item: Vec<usize>,
    is_aligned_tile: bool,
    precision: Precision,
}

/// A level's graph and the plans made from it so far.
#[derive(Debug)]
pub(super) struct LevelGraph {
    graph: Graph,
    locality: Option<Locality>,
    plans: Mutex<HashMap<PlanKey, Arc<Plan>>>,
}

impl LevelGraph {
    pub fn new(model: &Model, level: usize, precision: Precision) -> Result<Self> {
        let graph = Graph::new(model, level, precision);
        let weights = graph.constants.values().filter_map(|constant| constant.weights());
        if precision == Precision::F16 && weights.flatten().any(|weight| weight.is_infinite()) {
            return Err(Error::Request("this model's weights are too large for f16".into()));
        }
        let locality = Locality::of(&graph).filter(|_| model.domain() == Domain::Image(None));
        Ok(Self { graph, locality, plans: Mutex::default() })
    }

    pub fn stride(&self) -> Option<usize> {
        self.locality.as_ref().map(|locality| locality.stride)
    }

    fn plan(&self, key: &PlanKey, options: Options) -> TractResult<Arc<Plan>> {
        // No lock is held while planning: its tasks let this thread take up others, which may plan too.
        if let Some(plan) = lock(&self.plans).get(key) {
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
        let [batch, tuned_batch] = match (key.output, &key.item[..]) {
            (Output::Unmixed | Output::Mixed, _) => [ICA_ROWS_AT_ONCE; 2],
            (Output::Gradient, [_, height, width]) if self.locality.is_none() => {
                [1, (PIXELS_AT_ONCE / (height * width)).clamp(1, IMAGES_AT_ONCE)]
            }
            (_, [_]) => [ROWS_AT_ONCE; 2],
            _ => [1; 2],
        };
        let request =
            Request { graph: &self.graph, options, inputs, outputs: &outputs, aligned_tile };
        let plan =
            Arc::new(guarded(|| request.plan([&[batch], &key.item[..]].concat(), tuned_batch))?);
        let mut plans = lock(&self.plans);
        if plans.len() == KEPT_PLANS {
            plans.clear();
        }
        plans.insert(key.clone(), plan.clone());
        Ok(plan)
    }
}

/// All that one output needs for states of one shape.
#[derive(Debug)]
struct Prepared {
    output: Output,
    item: Vec<usize>,
    runs: Runs,
    tiling: Option<Tiling>,
}

impl Prepared {
    fn tiled<'a>(
        &'a self,
        x: &'a ArrayD<f32>,
        mean: &'a ArrayD<f32>,
    ) -> TractResult<Option<Tiled<'a>>> {
        let Some(tiling) = &self.tiling else { return Ok(None) };
        let inputs = [x.view().into_dimensionality()?, mean.view().into_dimensionality()?];
        Ok(Some(Tiled { runs: &self.runs, inputs, spans: [&tiling.rows, &tiling.columns] }))
    }
}

/// A level in use. Once it has seen a shape, the gradient of an all-tuned graph allocates nothing.
#[derive(Debug)]
pub(crate) struct LevelEnergy<'a> {
    level: &'a LevelGraph,
    options: Options,
    prepared: Mutex<Vec<Arc<Prepared>>>,
}

impl<'a> LevelEnergy<'a> {
    pub(super) fn new(level: &'a LevelGraph, options: Options) -> Self {
        Self { level, options, prepared: Mutex::default() }
    }

    fn prepare(&self, output: Output, shape: &[usize]) -> TractResult<Arc<Prepared>> {
        let item = &shape[1..];
        let is_wanted = |known: &&Arc<Prepared>| known.output == output && known.item == item;
        if let Some(known) = lock(&self.prepared).iter().find(is_wanted) {
            return Ok(known.clone());
        }
        let tiling = match (&self.level.locality, item) {
            (Some(locality), &[_, height, width]) => {
                Some(Tiling::new([height, width], locality.stride, locality.halo))
            }
            _ => None,
        };
        let runs = match &tiling {
            Some(tiling) => {
                self.runs(output, [&item[..1], &tiling.tile_sides()].concat(), tiling.is_aligned)?
            }
            None => self.runs(output, item.into(), false)?,
        };
        let prepared = Arc::new(Prepared { output, item: item.into(), runs, tiling });
        lock(&self.prepared).push(prepared.clone());
        Ok(prepared)
    }

    fn runs(&self, output: Output, item: Vec<usize>, is_aligned_tile: bool) -> TractResult<Runs> {
        let key = PlanKey { output, item, is_aligned_tile, precision: self.options.precision };
        Ok(Runs::new(self.level.plan(&key, self.options)?))
    }

    /// What `steps` need of a canvas whose `sides` the stride divides, for `wanted` to come out as
    /// on the whole. `None` if the level is not local, or that is longer than `limit`.
    pub fn part(
        &self,
        channels: usize,
        sides: [usize; 2],
        wanted: [Range<isize>; 2],
        steps: u32,
        limit: usize,
    ) -> Result<Option<Part>> {
        let Some(&Locality { stride, halo, .. }) = self.level.locality.as_ref() else {
            return Ok(None);
        };
        let grids = sides.map(|side| Grid::new(side, stride, halo));
        let item = vec![channels, grids[0].pitch + 2 * halo, grids[1].pitch + 2 * halo];
        let runs = self.runs(Output::Gradient, item, true).map_err(engine_error)?;
        let [rows, columns] = [0, 1].map(|axis| {
            Stretch::new(grids[axis], wanted[axis].clone(), steps, limit, |kept| {
                match self.options.kernels {
                    Kernels::Stock => kept.start - halo..kept.end + halo,
                    Kernels::Tuned(_) => runs.plan.reads(axis, kept),
                }
            })
        });
        Ok(rows.zip(columns).map(|(rows, columns)| Part { stretches: [rows, columns], runs }))
    }

    /// Writes an `ica` model's energy, sources and posterior for each row of `x`.
    pub fn unmix(&self, x: &ArrayD<f32>, mut outputs: [&mut ArrayD<f32>; 3]) -> Result<()> {
        let prepared = self.prepare(Output::Unmixed, x.shape());
        prepared
            .and_then(|prepared| by_blocks(&prepared.runs, &[x], &mut outputs))
            .map_err(engine_error)
    }

    /// Writes the row that an `ica` model's inverse makes of each row of sources.
    pub fn mix(&self, drawn: &ArrayD<f32>, out: &mut ArrayD<f32>) -> Result<()> {
        let prepared = self.prepare(Output::Mixed, drawn.shape());
        prepared
            .and_then(|prepared| by_blocks(&prepared.runs, &[drawn], &mut [out]))
            .map_err(engine_error)
    }

    fn energies(&self, x: &ArrayD<f32>, mean: &ArrayD<f32>) -> TractResult<Vec<f64>> {
        let prepared = self.prepare(Output::Energy, x.shape())?;
        if let Some((tiled, locality)) = prepared.tiled(x, mean)?.zip(self.level.locality.as_ref())
        {
            return tiled.energies(&locality.energy_terms);
        }
        let mut energies = ArrayD::zeros(&x.shape()[..1]);
        by_blocks(&prepared.runs, &[x, mean], &mut [&mut energies])?;
        Ok(energies.into_iter().map(f64::from).collect())
    }

    fn write_gradient(
        &self,
        x: &ArrayD<f32>,
        mean: &ArrayD<f32>,
        out: &mut ArrayD<f32>,
    ) -> TractResult<()> {
        let prepared = self.prepare(Output::Gradient, x.shape())?;
        match prepared.tiled(x, mean)? {
            Some(tiled) => tiled.write_gradient(out.view_mut().into_dimensionality()?),
            None => by_blocks(&prepared.runs, &[x, mean], &mut [out]),
        }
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
        match self.options.precision {
            Precision::Auto | Precision::F32 => 4e-6,
            Precision::F16 | Precision::I16 => 1e-3,
        }
    }
}

fn check_shapes(x: ArrayViewD<'_, f32>, other: ArrayViewD<'_, f32>) -> Result<()> {
    if x.shape() == other.shape() && matches!(x.ndim(), 2 | 4) && !x.is_empty() {
        return Ok(());
    }
    Err(Error::Request(format!(
        "expected batches of one shape, found {:?} and {:?}",
        x.shape(),
        other.shape()
    )))
}
