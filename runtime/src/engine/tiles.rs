//! Cuts a periodic canvas into tiles. The cut depends only on the canvas, never on the threads.
//!
//! The graph treats each tile as a small periodic canvas of its own. That is wrong within a
//! halo of where the tile was cut out, so only the rest is kept.

use std::ops::Range;

use ndarray::{ArrayView3, ArrayViewMut3, s};

/// Halos cost about a tenth at this size, and a tile's maps still fit the last-level cache.
const TILE_SIDE: usize = 128;

/// One tile's extent along one axis.
#[derive(Clone, Debug)]
pub(super) struct Span {
    /// The canvas index of each of the tile's positions.
    sources: Vec<usize>,
    /// The tile's positions whose results are right, and which no other tile keeps.
    pub kept: Range<usize>,
}

impl Span {
    /// Each stretch of the tile that is contiguous on the canvas, and where it is there.
    fn runs(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.sources.chunk_by(|a, b| a + 1 == *b).scan(0, |position, run| {
            *position += run.len();
            Some((*position - run.len()..*position, run[0]..run[0] + run.len()))
        })
    }

    /// Where the kept positions are on the canvas.
    pub fn target(&self) -> Range<usize> {
        let start = self.sources[self.kept.start];
        start..start + self.kept.len()
    }

    /// The kept positions in a map with `length` of them, each covering `scale` pixels.
    pub fn kept_in(&self, length: usize, scale: usize) -> Range<usize> {
        let ends_tile = self.kept.end == self.sources.len();
        self.kept.start / scale..if ends_tile { length } else { self.kept.end / scale }
    }
}

/// Tiles of one shape that cover a canvas.
#[derive(Debug)]
pub(super) struct Tiling {
    pub rows: Vec<Span>,
    pub columns: Vec<Span>,
    /// Whether the stride divides both sides. Then each tile keeps its centre.
    pub is_aligned: bool,
}

impl Tiling {
    pub fn new(sides: [usize; 2], stride: usize, halo: usize) -> Self {
        let is_aligned = sides.iter().all(|side| side.is_multiple_of(stride));
        let [rows, columns] = sides.map(|side| {
            if is_aligned {
                Grid::new(side, stride, halo).spans()
            } else {
                ragged_spans(side, stride, halo)
            }
        });
        Self { rows, columns, is_aligned }
    }

    /// The height and width of every tile, halo included.
    pub fn tile_sides(&self) -> [usize; 2] {
        [self.rows[0].sources.len(), self.columns[0].sources.len()]
    }
}

/// Copies a tile out of a `[C, H, W]` canvas.
pub(super) fn gather(
    canvas: ArrayView3<'_, f32>,
    [rows, columns]: [&Span; 2],
    mut tile: ArrayViewMut3<'_, f32>,
) {
    for (tile_rows, canvas_rows) in rows.runs() {
        for (tile_columns, canvas_columns) in columns.runs() {
            let block = canvas.slice(s![.., canvas_rows.clone(), canvas_columns]);
            tile.slice_mut(s![.., tile_rows.clone(), tile_columns]).assign(&block);
        }
    }
}

/// Even shares of `side`, so that the last tile is not mostly waste.
fn pitch(side: usize, stride: usize, halo: usize) -> usize {
    let tiles = side.div_ceil(TILE_SIDE.max(8 * halo));
    side.div_ceil(tiles).next_multiple_of(stride)
}

/// The tiles along a side that the stride divides.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    pub side: usize,
    pub pitch: usize,
    pub halo: usize,
}

impl Grid {
    pub fn new(side: usize, stride: usize, halo: usize) -> Self {
        Self { side, pitch: pitch(side, stride, halo), halo }
    }

    /// What each tile keeps, of those that keep any of `positions`. These may lie outside the canvas.
    pub fn tiles_over(self, positions: Range<isize>) -> impl Iterator<Item = Range<isize>> {
        let (side, pitch) = (self.side as isize, self.pitch as isize);
        let holding = move |position: isize| {
            let (origin, inside) = (position.div_euclid(side) * side, position.rem_euclid(side));
            let start = inside / pitch * pitch;
            origin + start..origin + side.min(start + pitch)
        };
        let next = move |tile: &Range<isize>| (tile.end < positions.end).then(|| holding(tile.end));
        std::iter::successors(Some(holding(positions.start)), next)
    }

    /// The tile that keeps `kept`. `index` says where a position is held.
    pub fn span(self, kept: &Range<isize>, index: impl Fn(isize) -> usize) -> Span {
        let positions = (kept.start - self.halo as isize..).take(self.pitch + 2 * self.halo);
        Span { sources: positions.map(index).collect(), kept: self.halo..self.halo + kept.len() }
    }

    pub fn spans(self) -> Vec<Span> {
        let side = self.side as isize;
        self.tiles_over(0..side)
            .map(|kept| self.span(&kept, |at| at.rem_euclid(side) as usize))
            .collect()
    }
}

/// When the stride does not divide the side, the canvas's wrap is unlike any other place. A tile
/// near it holds both ends of the canvas, so that the tile's own wrap is that one.
fn ragged_spans(side: usize, stride: usize, halo: usize) -> Vec<Span> {
    // Strided maps drop the remainder, which stretches their reach across the wrap.
    let halo = halo + stride;
    let pitch = pitch(side, stride, halo);
    let length = pitch + 3 * halo + side % stride;
    if side <= length {
        return vec![Span { sources: (0..side).collect(), kept: 0..side }];
    }
    let both_ends = |head: usize| (0..head).chain(side - (length - head)..side).collect();
    let span = |start: usize| {
        let end = side.min(start + pitch);
        let (sources, origin) = if start == 0 {
            (both_ends(end + halo), 0)
        } else if end + halo > side {
            (both_ends(halo), side - length)
        } else {
            let origin = (start - halo).min(side - length);
            ((origin..origin + length).collect(), origin)
        };
        Span { sources, kept: start - origin..end - origin }
    };
    (0..side).step_by(pitch).map(span).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_keep_each_pixel_once_and_see_its_true_neighbours() {
        let (stride, halo) = (4, 8);
        for side in 4..700 {
            let tiling = Tiling::new([side, 64], stride, halo);
            let mut kept = Vec::new();
            for span in &tiling.rows {
                let length = span.sources.len();
                assert_eq!((length, length % stride), (tiling.tile_sides()[0], side % stride));
                for position in span.kept.clone() {
                    let pixel = span.sources[position];
                    assert_eq!(pixel % stride, position % stride, "side {side}");
                    assert_eq!(span.sources[(position + halo) % length], (pixel + halo) % side);
                    let back =
                        |index: usize, length: usize| (index + length * halo - halo) % length;
                    assert_eq!(span.sources[back(position, length)], back(pixel, side));
                    kept.push(pixel);
                }
            }
            assert_eq!(kept, (0..side).collect::<Vec<_>>());
        }
    }
}
