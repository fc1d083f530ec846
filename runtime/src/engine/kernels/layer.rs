//! Runs a filter over a map in bands of rows that fit the cache.
//!
//! The inner loops see one layout and no borders: channels-last f32. A map that is already so is
//! used in place, and any other goes through a buffer, one band at a time.

use std::ops::Range;

use super::aligned::Aligned;
use super::filter::{Band, Filter, Method};
use super::map::{MapMut, MapRef, Values};
use super::product::Pixel;
use super::simd::{Kernel, Vector};
use super::winograd::PATCH;

/// A band's input and sums together: half of a small second-level cache.
const BAND_VALUES: usize = 56 * 1024;

/// The pointwise work on each sum z, done while it is in cache.
#[derive(Clone, Debug)]
pub(crate) enum Finish {
    Nothing,
    /// z above zero, and `leak`·z below.
    Rectify {
        leak: f32,
    },
    /// The channel's `scale` above zero, and `leak` times that below.
    ScaledSlope {
        scale: Vec<f32>,
        leak: f32,
    },
    /// z where the gate map is above zero, and `leak`·z elsewhere.
    Gate {
        leak: f32,
    },
}

#[derive(Debug)]
pub(crate) struct Layer {
    pub filter: Filter,
    pub finish: Finish,
    /// Output pixels at the start and the end of each axis that are left as they are.
    pub unused_border: [usize; 2],
}

/// Buffers that one run leaves for the next.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    source: Aligned,
    sums: Aligned,
    gate: Aligned,
    transformed: Aligned,
    pixels: Vec<Pixel>,
}

/// A layer applied to one image.
pub(super) struct Application<'a> {
    pub layer: &'a Layer,
    pub input: MapRef<'a>,
    pub gate: Option<MapRef<'a>>,
    pub output: MapMut<'a>,
    pub scratch: &'a mut Scratch,
}

impl Kernel for Application<'_> {
    #[inline(always)]
    fn run<V: Vector, const PIXELS: usize>(mut self) {
        let cells = &self.layer.filter.cells;
        let [before, after] = self.layer.unused_border;
        let [rows, columns] = self.output.sides.map(|side| before..side - after);
        let (in_step, out_step) = (cells.in_step(), cells.out_step());
        let cell_values =
            in_step * in_step * cells.in_channels + out_step * out_step * cells.out_channels;
        let row_values = cells.giving(&columns).len() * cell_values;
        let band_cells = (BAND_VALUES / row_values / PATCH).max(1) * PATCH;
        for first in cells.giving(&rows).step_by(band_cells) {
            let [top, bottom] = [first, first + band_cells].map(|cell| {
                (cell * out_step).saturating_sub(cells.out_shift()).clamp(rows.start, rows.end)
            });
            self.band::<V, PIXELS>([top..bottom, columns.clone()]);
        }
    }
}

impl Application<'_> {
    #[inline(always)]
    fn band<V: Vector, const PIXELS: usize>(&mut self, outputs: [Range<usize>; 2]) {
        let (Layer { filter, finish, .. }, scratch) = (self.layer, &mut *self.scratch);
        let cells = &filter.cells;
        let reads = [0, 1].map(|axis| cells.reading(axis, &cells.giving(&outputs[axis])));
        let (source, source_pitch) =
            self.input.window(reads, cells.geometry.periodic, V::LANES, &mut scratch.source);
        let [rows, columns] = outputs.clone();
        let (row_length, width) = (columns.len() * cells.out_channels, self.output.sides[1]);
        let (sums, sums_pitch) = match &mut self.output.values {
            Values::Pixels(values) => (
                &mut values[(rows.start * width + columns.start) * cells.out_channels..],
                width * cells.out_channels,
            ),
            _ => (scratch.sums.resized(rows.len() * row_length), row_length),
        };
        let band = Band { source, source_pitch, sums, sums_pitch, outputs };
        match &filter.method {
            Method::Direct(direct) => direct.compute::<V, PIXELS>(cells, band, &mut scratch.pixels),
            Method::Winograd(winograd) => {
                winograd.compute::<V, PIXELS>(cells, band, &mut scratch.transformed)
            }
        }
        for (y, row) in rows.clone().zip(sums.chunks_mut(sums_pitch)) {
            let at = [y as isize..y as isize + 1, columns.start as isize..columns.end as isize];
            let gate = match &self.gate {
                Some(gate) => gate.window(at, false, 1, &mut scratch.gate).0,
                None => &[],
            };
            finish.apply(&mut row[..row_length], gate);
        }
        if !matches!(self.output.values, Values::Pixels(_)) {
            for (y, row) in rows.zip(scratch.sums.values().chunks_exact(row_length)) {
                self.output.write(y, columns.start, row);
            }
        }
    }
}

impl Finish {
    #[inline(always)]
    fn apply(&self, sums: &mut [f32], gate: &[f32]) {
        let slope = |of: f32, leak: f32| if of > 0.0 { 1.0 } else { leak };
        match *self {
            Self::Nothing => (),
            Self::Rectify { leak } => sums.iter_mut().for_each(|z| *z *= slope(*z, leak)),
            Self::Gate { leak } => {
                sums.iter_mut().zip(gate).for_each(|(z, &y)| *z *= slope(y, leak))
            }
            Self::ScaledSlope { ref scale, leak } => {
                for pixel in sums.chunks_exact_mut(scale.len()) {
                    pixel.iter_mut().zip(scale).for_each(|(z, scale)| *z = scale * slope(*z, leak));
                }
            }
        }
    }
}
