//! Runs a filter and a formula over a batch of maps, in bands that fit the cache.
//!
//! The inner loops see one layout and no borders: channels-last f32. A map that is already so is
//! used in place, and any other goes through a buffer, one band at a time. No output depends on
//! how the bands are cut or shared out.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;

use rayon::prelude::*;
use tract_onnx::prelude::TVec;

use super::ahead::Ahead;
use super::aligned::Aligned;
use super::cells::{Band, Cells, Geometry, Pitch};
use super::choice::PATCHES_AT_ONCE;
use super::filter::{Filter, Method};
use super::formula::Formula;
use super::map::{Map, Shape, Target};
use super::product::{Pixel, THIN_CHANNELS, grid};
use super::simd::{InstructionSet, Kernel, Vector};
use super::winograd::Transformed;

/// The inputs and sums of a band that is not Winograd's.
const BAND_VALUES: usize = 16 * 1024;
/// Fewer cells than this would not repay a pass over the weights.
const LEAST_CELLS: usize = 48;

#[derive(Debug)]
pub(crate) struct Layer {
    pub set: InstructionSet,
    /// It reads the first input, and its sums take that input's place in the formula.
    pub filter: Option<Filter>,
    pub formula: Formula,
    pub shape: Shape,
    /// The rows and columns that are computed. The rest are left as they are.
    pub used: [Range<usize>; 2],
}

/// Buffers that one band leaves for the next, of any layer.
#[derive(Debug, Default)]
struct Scratch {
    source: Aligned,
    sums: Aligned,
    transformed: Transformed,
    pixels: Vec<Pixel>,
    offsets: Vec<usize>,
    operands: Vec<Aligned>,
    steps: Aligned,
    results: Aligned,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Images, rows and columns.
type Extent = [Range<usize>; 3];

impl Layer {
    /// The layer that runs before one of `shape`, and whose map is `more` pixels longer.
    pub fn before(
        filter: Filter,
        more: usize,
        set: InstructionSet,
        shape: Shape,
        used: &[Range<usize>; 2],
    ) -> Self {
        let channels = filter.cells.out_channels;
        let shape = Shape { channels, sides: shape.sides.map(|side| side + more), ..shape };
        let used = used.clone().map(|used| used.start..used.end + more);
        Self { set, filter: Some(filter), formula: Formula::new(channels), shape, used }
    }

    /// Computes the first `images`, as far as column `width`. With `is_shared`, other threads help.
    pub(super) fn apply(
        &self,
        inputs: &[Map<'_>],
        output: &Target<'_>,
        [images, width]: [usize; 2],
        is_shared: bool,
    ) {
        self.apply_by(inputs, output, [images, width], is_shared, |job| self.set.dispatch(job));
    }

    pub(super) fn apply_by(
        &self,
        inputs: &[Map<'_>],
        output: &Target<'_>,
        [images, width]: [usize; 2],
        is_shared: bool,
        dispatch: impl Fn(Job<'_>) + Sync,
    ) {
        let (cells, patch) = (self.cells(), self.patch());
        let used = [self.used[0].clone(), self.used[1].start..self.used[1].end.min(width)];
        let [down, across] = used.each_ref().map(|used| cells.giving(used).len().div_ceil(patch));
        let wanted = match patch {
            1 => (BAND_VALUES / (cells.depth() + cells.breadth())).max(LEAST_CELLS),
            _ => PATCHES_AT_ONCE,
        };
        // Whole groups of rows for the products, unless that would leave a sliver.
        let columns = if across < 2 * wanted { across } else { wanted };
        let rows = wanted.div_ceil(columns).min(down);
        let together = if rows == down { wanted.div_ceil(down * across) } else { 1 };
        let counts = [images.div_ceil(together), down.div_ceil(rows), across.div_ceil(columns)];
        let extent = |index: usize| {
            let part = |used: &Range<usize>, index: usize, patches: usize| {
                let [start, end] = [index, index + 1].map(|index| {
                    let cell = cells.giving(used).start + index * patches * patch;
                    (cell * cells.out_step())
                        .saturating_sub(cells.out_shift())
                        .clamp(used.start, used.end)
                });
                start..end
            };
            let first = index / (counts[1] * counts[2]) * together;
            [
                first..images.min(first + together),
                part(&used[0], index / counts[2] % counts[1], rows),
                part(&used[1], index % counts[2], columns),
            ]
        };
        let run = |index: usize| {
            let (extent, next) = (extent(index), extent(index + 1));
            SCRATCH.with_borrow_mut(|scratch| {
                dispatch(Job { layer: self, inputs, output, extent, next, scratch })
            });
        };
        let jobs = 0..counts.iter().product();
        if is_shared { jobs.into_par_iter().for_each(run) } else { jobs.for_each(run) }
    }

    /// The filter's inputs on which even the rounding of `outputs` depends.
    pub(super) fn reads(&self, axis: usize, outputs: &Range<usize>) -> Range<isize> {
        let (cells, patch, used) = (self.cells(), self.patch(), &self.used[axis]);
        let [start, end] = [outputs.start, outputs.end].map(|at| at.clamp(used.start, used.end));
        let (all, own) = (cells.giving(used), cells.giving(&(start..end)));
        let [before, through] = [own.start, own.end].map(|cell| cell - all.start);
        let end = all.start + through.next_multiple_of(patch);
        cells.reading(axis, &(all.start + before / patch * patch..end.min(all.end)))
    }

    fn cells(&self) -> Cells {
        let channels = self.shape.channels;
        let pointwise = Cells {
            geometry: Geometry::PLAIN,
            is_gradient: false,
            kernel: [1, 1],
            in_channels: channels,
            out_channels: channels,
        };
        self.filter.as_ref().map_or(pointwise, |filter| filter.cells)
    }

    fn patch(&self) -> usize {
        self.filter.as_ref().map_or(1, Filter::patch)
    }
}

/// One band of a layer.
pub(super) struct Job<'a> {
    layer: &'a Layer,
    inputs: &'a [Map<'a>],
    output: &'a Target<'a>,
    extent: Extent,
    /// The band that this thread will most likely do after it.
    next: Extent,
    scratch: &'a mut Scratch,
}

impl Kernel for Job<'_> {
    #[inline(always)]
    fn run<V: Vector, const PIXELS: usize>(mut self) {
        let sums_pitch = match &self.layer.filter {
            Some(filter) => Some(self.sum::<V, PIXELS>(filter)),
            None => None,
        };
        let Self { layer, inputs, output, scratch, extent: [images, rows, columns], .. } = self;
        let (cells, length) = (layer.cells(), columns.len() * layer.shape.channels);
        let maps = &inputs[usize::from(sums_pitch.is_some())..];
        if scratch.operands.len() < maps.len() {
            scratch.operands.resize_with(maps.len(), Aligned::default);
        }
        let [top, left] = [cells.missed(&rows), cells.missed(&columns) * cells.out_channels];
        for (image, y) in grid(images.len(), rows.len()) {
            let at = [images.start + image, rows.start + y, columns.start];
            let mut operands = TVec::new();
            if let Some(pitch) = sums_pitch {
                let first = image * pitch.image + (top + y) * pitch.row + left;
                operands.push(&scratch.sums.values()[first..][..length]);
            }
            for (map, buffer) in maps.iter().zip(&mut scratch.operands) {
                // A constant has one image for the whole batch.
                operands.push(map.run([at[0] % map.shape.images, at[1], at[2]], length, buffer));
            }
            // SAFETY: bands do not overlap.
            unsafe {
                let results = output.begin(at, columns.len(), &mut scratch.results);
                layer.formula.evaluate::<V>(&operands, results, &mut scratch.steps);
                output.finish(at, columns.len(), &scratch.results);
            }
        }
    }
}

impl Job<'_> {
    /// The next band's input, and this one's other maps.
    fn ahead(&self, cells: &Cells) -> Ahead {
        let [images, rows, columns] = &self.next;
        let reads = [(0, rows), (1, columns)].map(|(axis, outputs)| {
            let reads = cells.reading(axis, &cells.giving(outputs));
            reads.start.max(0) as usize..reads.end.max(0) as usize
        });
        let [image, own @ ..] = &self.extent;
        let others = self.inputs[1..].iter().map(|map| map.area(image.start, own));
        let areas = [self.inputs[0].area(images.start, &reads), self.output.area(image.start, own)];
        Ahead::new(areas.into_iter().chain(others).flatten())
    }

    /// Leaves the filter's sums in the scratch buffer.
    #[inline(always)]
    fn sum<V: Vector, const PIXELS: usize>(&mut self, filter: &Filter) -> Pitch {
        let ahead = self.ahead(&filter.cells);
        let (cells, scratch, [images, rows, columns]) =
            (&filter.cells, &mut *self.scratch, self.extent.clone());
        let (outputs, count) = ([rows, columns], images.len());
        let giving = outputs.each_ref().map(|outputs| cells.giving(outputs));
        let reads = [0, 1].map(|axis| cells.reading(axis, &giving[axis]));
        let lanes = match filter.method {
            Method::Winograd(_) => V::LANES,
            Method::Direct(_) if cells.out_channels <= THIN_CHANNELS => V::LANES,
            _ => 1,
        };
        let (source, source_pitch) = self.inputs[0].window(
            images,
            reads,
            cells.geometry.periodic,
            lanes,
            &mut scratch.source,
        );
        let [height, width] =
            giving.map(|giving| giving.len().next_multiple_of(filter.patch()) * cells.out_step());
        let row = width * cells.out_channels;
        let sums_pitch = Pitch { image: height * row, row };
        let sums = scratch.sums.resized(count * sums_pitch.image);
        let band = Band { source, source_pitch, sums, sums_pitch, images: count, outputs, ahead };
        match &filter.method {
            Method::Direct(direct) => direct.compute::<V, PIXELS>(cells, band, &mut scratch.pixels),
            Method::Winograd(winograd) => {
                winograd.compute::<V, PIXELS>(cells, band, &mut scratch.transformed)
            }
            Method::Copy(blocks) => blocks.copy(cells, band, &mut scratch.offsets),
            Method::Sum(blocks, bias) => blocks.sum(cells, bias, band, &mut scratch.offsets),
        }
        sums_pitch
    }
}
