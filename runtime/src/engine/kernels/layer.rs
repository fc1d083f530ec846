//! Runs a filter over a map in bands of rows that fit the cache.
//!
//! Each band's input is first staged as padded, channels-last f32, so that the inner loops see
//! one layout and no borders.

use std::ops::Range;

use super::filter::{Aligned, Filter, Reach};
use super::map::{MapMut, MapRef};
use super::product::{Pixel, Product};
use super::simd::{Kernel, Vector};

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
        let filter = &self.layer.filter;
        let [before, after] = self.layer.unused_border;
        let [rows, columns] = self.output.sides.map(|side| before..side - after);
        let source_columns = filter.source_range(1, &columns);
        let source_pitch = source_columns.len() * filter.in_channels;
        let sums_pitch = columns.len() * filter.bias.len();
        let per_step = filter.in_step * source_pitch + filter.out_step * sums_pitch;
        let band_height = (BAND_VALUES / per_step).max(1) * filter.out_step;
        for top in rows.clone().step_by(band_height) {
            let band = top..rows.end.min(top + band_height);
            let source_rows = filter.source_range(0, &band);
            // A thin product's last vector reads past the last tap, and weights it by zero.
            let source = self.scratch.source.resized(source_rows.len() * source_pitch + V::LANES);
            let (staged, slack) = source.split_at_mut(source_rows.len() * source_pitch);
            slack.fill(0.0);
            for (y, row) in source_rows.clone().zip(staged.chunks_exact_mut(source_pitch)) {
                self.input.read_padded(y, source_columns.start, filter.geometry.periodic, row);
            }
            let sums = self.scratch.sums.resized(band.len() * sums_pitch);
            for phase in &filter.phases {
                let [down, across] = phase.reach;
                let pixels = &mut self.scratch.pixels;
                pixels.clear();
                for (y, source_y) in filter.positions(down, &band) {
                    let source = (source_y - source_rows.start) as usize * source_pitch;
                    let target = (y - top) * sums_pitch;
                    pixels.extend(filter.positions(across, &columns).map(|(x, source_x)| Pixel {
                        source: (source
                            + (source_x - source_columns.start) as usize * filter.in_channels)
                            as u32,
                        target: (target + (x - columns.start) * filter.bias.len()) as u32,
                    }));
                }
                let product = Product {
                    source,
                    row_pitch: source_pitch,
                    rows: down.taps,
                    run: phase.run,
                    weights: phase.weights.values(),
                    bias: &filter.bias,
                    pixels,
                };
                product.write::<V, PIXELS>(sums);
            }
            let gate_row = self.scratch.gate.resized(sums_pitch);
            for (y, row) in band.zip(sums.chunks_exact_mut(sums_pitch)) {
                if let Some(gate) = &self.gate {
                    gate.read(y, columns.start, gate_row);
                }
                self.layer.finish.apply(row, gate_row);
                self.output.write(y, columns.start, row);
            }
        }
    }
}

impl Filter {
    /// The `outputs` of one phase on one axis, each with the first input that it reads.
    #[inline(always)]
    fn positions(
        &self,
        reach: Reach,
        outputs: &Range<usize>,
    ) -> impl Iterator<Item = (usize, isize)> {
        let step = |output: usize| output.saturating_sub(reach.offset).div_ceil(self.out_step);
        (step(outputs.start)..step(outputs.end)).map(move |q| {
            (q * self.out_step + reach.offset, (q * self.in_step) as isize + reach.origin)
        })
    }

    /// The inputs that `outputs` read on one axis. It is never empty.
    fn source_range(&self, axis: usize, outputs: &Range<usize>) -> Range<isize> {
        let mut range = isize::MAX..isize::MIN;
        for reach in self.phases.iter().map(|phase| phase.reach[axis]) {
            for (_, first) in self.positions(reach, outputs) {
                range = range.start.min(first)..range.end.max(first + reach.taps.max(1) as isize);
            }
        }
        range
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
