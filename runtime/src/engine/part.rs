//! The part of a canvas that a chain must run on, so that some pixels end just as on the whole.
//!
//! The part is made of the canvas's own tiles. Each step needs fewer of them than the last, as
//! there is less time left for their edges to reach the pixels that are wanted.
//! Positions are not wrapped, so they may lie before the canvas or past it.

use std::ops::Range;

use ndarray::ArrayD;
use tract_onnx::prelude::TractResult;

use super::engine_error;
use super::plan::Runs;
use super::tiled::Tiled;
use super::tiles::{Grid, Span};

#[derive(Debug)]
pub(crate) struct Part {
    /// Down and across.
    pub stretches: [Stretch; 2],
    pub(super) runs: Runs,
}

impl Part {
    /// Writes as much of the gradient as matters when `later` steps follow.
    pub fn gradient(
        &self,
        later: u32,
        x: &ArrayD<f32>,
        mean: &ArrayD<f32>,
        out: &mut ArrayD<f32>,
    ) -> crate::Result<()> {
        let mut write = || -> TractResult<()> {
            let inputs = [x.view().into_dimensionality()?, mean.view().into_dimensionality()?];
            let spans = self.stretches.each_ref().map(|stretch| stretch.spans(later));
            Tiled { runs: &self.runs, inputs, spans }
                .write_gradient(out.view_mut().into_dimensionality()?)
        };
        write().map_err(engine_error)
    }
}

/// A part, along one axis.
#[derive(Debug)]
pub(crate) struct Stretch {
    /// The canvas's side.
    pub side: usize,
    /// The positions that the states hold: `0..side` if it is all of them.
    pub held: Range<isize>,
    /// The positions whose start and mean matter.
    pub needed: Range<isize>,
    spans: Vec<Span>,
    /// The spans that matter in the last step, in the one before, and so on. Earlier steps need all.
    active: Vec<Range<usize>>,
}

impl Stretch {
    /// `reads` gives the positions in a tile on which the gradient at some of them depends.
    /// `None` if the part would be longer than `limit`.
    pub(super) fn new(
        grid: Grid,
        wanted: Range<isize>,
        steps: u32,
        limit: usize,
        reads: impl Fn(Range<usize>) -> Range<usize>,
    ) -> Option<Self> {
        let (mut needed, mut history) = (wanted.clone(), Vec::new());
        let (side, halo) = (grid.side, grid.halo as isize);
        while history.len() < steps as usize && needed.len() < side.min(limit) {
            history.push(needed.clone());
            // A tile in the middle may reach as far as its neighbour, so every one is asked.
            for tile in grid.tiles_over(needed.clone()) {
                let (origin, own) = (tile.start - halo, &history[history.len() - 1]);
                let kept = [own.start.max(tile.start), own.end.min(tile.end)];
                let read = reads((kept[0] - origin) as usize..(kept[1] - origin) as usize);
                needed.start = needed.start.min(origin + read.start as isize);
                needed.end = needed.end.max(origin + read.end as isize);
            }
            if history.last() == Some(&needed) {
                break;
            }
        }
        let tiles: Vec<_> = grid.tiles_over(history.last().unwrap_or(&wanted).clone()).collect();
        let held = tiles[0].start - halo..tiles[tiles.len() - 1].start + grid.pitch as isize + halo;
        if held.len().max(needed.len()) >= side {
            let (held, spans) = (0..side as isize, grid.spans());
            return (side <= limit).then_some(Self {
                side,
                needed: held.clone(),
                held,
                spans,
                active: Vec::new(),
            });
        }
        let within = |needed: &Range<isize>| {
            let first = tiles.partition_point(|tile| tile.end <= needed.start);
            first..tiles.partition_point(|tile| tile.start < needed.end)
        };
        let spans =
            tiles.iter().map(|tile| grid.span(tile, |at| (at - held.start) as usize)).collect();
        (held.len().max(needed.len()) < limit).then(|| Self {
            side,
            held,
            needed,
            spans,
            active: history.iter().map(within).collect(),
        })
    }

    /// The tiles that matter when `later` steps follow.
    fn spans(&self, later: u32) -> &[Span] {
        self.active.get(later as usize).map_or(&self.spans, |active| &self.spans[active.clone()])
    }
}
