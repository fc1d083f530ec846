//! A stationary level's energy and gradient, tile by tile.

use std::ops::Range;
use std::sync::Mutex;

use ndarray::{ArrayView4, ArrayViewMut4, Axis, Ix4, s};
use rayon::prelude::*;
use tract_onnx::prelude::{TValue, TVec, TractResult};
use tract_onnx::tract_hir::internal::ensure;

use super::kernels::Turn;
use super::locality::Term;
use super::lock;
use super::plan::Runs;
use super::tiles::{Span, gather};

/// Some tiles of a batch of images.
pub(super) struct Tiled<'a> {
    pub runs: &'a Runs,
    /// `x` and `mean`.
    pub inputs: [ArrayView4<'a, f32>; 2],
    /// Their rows and their columns.
    pub spans: [&'a [Span]; 2],
}

impl Tiled<'_> {
    fn jobs(&self) -> Range<usize> {
        0..self.inputs[0].len_of(Axis(0)) * self.spans[0].len() * self.spans[1].len()
    }

    /// Passes `work` the image's index, the tile and the plan's outputs.
    fn run<R>(
        &self,
        job: usize,
        work: impl FnOnce(usize, [&Span; 2], TVec<TValue>) -> TractResult<R>,
    ) -> TractResult<R> {
        let [rows, columns] = self.spans;
        let (image, row) = (job / columns.len() / rows.len(), job / columns.len() % rows.len());
        let tile = [&rows[row], &columns[job % columns.len()]];
        let turn = Turn { items: 1, is_shared: self.jobs().len() < rayon::current_num_threads() };
        self.runs.with(|run| {
            let outputs = run.run(turn, |input, target| {
                let target = target.into_dimensionality::<Ix4>().expect("a tile has four axes");
                gather(
                    self.inputs[input].index_axis(Axis(0), image),
                    tile,
                    target.index_axis_move(Axis(0), 0),
                );
            })?;
            work(image, tile, outputs)
        })
    }

    /// The plan gives the map of each of `terms`.
    pub fn energies(&self, terms: &[Term]) -> TractResult<Vec<f64>> {
        let parts = self.jobs().into_par_iter().map(|job| {
            self.run(job, |_, [rows, columns], maps| {
                let mut part = 0.0;
                for (map, term) in maps.iter().zip(terms) {
                    let map = map.to_plain_array_view::<f32>()?.into_dimensionality::<Ix4>()?;
                    let (_, _, height, width) = map.dim();
                    let kept = s![
                        ..,
                        ..,
                        rows.kept_in(height, term.scale),
                        columns.kept_in(width, term.scale)
                    ];
                    part += term.weight
                        * map.slice(kept).fold(0.0, |sum, &value| sum + f64::from(value));
                }
                Ok(part)
            })
        });
        // Summed in canvas order, whichever thread finished first.
        let parts: Vec<f64> = parts.collect::<TractResult<_>>()?;
        Ok(parts
            .chunks(self.spans[0].len() * self.spans[1].len())
            .map(|image| image.iter().sum())
            .collect())
    }

    pub fn write_gradient(&self, out: ArrayViewMut4<'_, f32>) -> TractResult<()> {
        let out = Mutex::new(out);
        self.jobs().into_par_iter().with_max_len(1).try_for_each(|job| {
            self.run(job, |image, [rows, columns], outputs| {
                ensure!(
                    outputs[0].shape() == self.runs.plan.shape,
                    "`gradient` is not shaped like `x`"
                );
                let gradient =
                    outputs[0].to_plain_array_view::<f32>()?.into_dimensionality::<Ix4>()?;
                let kept = gradient.slice(s![0, .., rows.kept.clone(), columns.kept.clone()]);
                lock(&out).slice_mut(s![image, .., rows.target(), columns.target()]).assign(&kept);
                Ok(())
            })
        })
    }
}
