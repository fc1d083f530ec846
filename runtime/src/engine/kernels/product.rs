//! The inner loops: a few pixels' sums, held in registers while their taps stream past.
//!
//! In a channels-last map the taps of one kernel row are one contiguous run, so a convolution
//! is a matrix product that needs no im2col.
#![allow(unsafe_code)]

use super::simd::Vector;

/// With at most this many output channels, vectors run along the taps, not across channels.
pub(super) const THIN_CHANNELS: usize = 3;
const THIN_PIXELS: usize = 4;

/// One output pixel: where its first tap is in the source, and where its sums go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pixel {
    pub source: u32,
    pub target: u32,
}

/// A matrix product over some pixels of a band.
pub(super) struct Product<'a> {
    pub source: &'a [f32],
    /// Values from one source row to the next.
    pub row_pitch: usize,
    /// Kernel rows.
    pub rows: usize,
    /// Values in one kernel row. For a thin product, whole vectors of them.
    pub run: usize,
    /// As [`pack`] lays them out.
    pub weights: &'a [f32],
    /// One for each output channel.
    pub bias: &'a [f32],
    pub pixels: &'a [Pixel],
}

/// Lays out `weight(row, tap, channel)` in the order in which it is read, and gives the run.
pub(super) fn pack(
    [rows, taps, channels]: [usize; 3],
    lanes: usize,
    weight: impl Fn(usize, usize, usize) -> f32,
) -> (Vec<f32>, usize) {
    let or_zero = |row, tap, channel| {
        if tap < taps && channel < channels { weight(row, tap, channel) } else { 0.0 }
    };
    let mut packed = Vec::new();
    if channels <= THIN_CHANNELS {
        for (row, first) in grid(rows, taps.div_ceil(lanes)) {
            packed.extend(
                grid(channels, lanes)
                    .map(|(channel, lane)| or_zero(row, first * lanes + lane, channel)),
            );
        }
        return (packed, taps.next_multiple_of(lanes));
    }
    let width = 2 * lanes;
    for (panel, row) in grid(channels.div_ceil(width), rows) {
        packed.extend(grid(taps, width).map(|(tap, lane)| or_zero(row, tap, panel * width + lane)));
    }
    (packed, taps)
}

pub(super) fn grid(outer: usize, inner: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..outer).flat_map(move |i| (0..inner).map(move |j| (i, j)))
}

impl Product<'_> {
    #[inline(always)]
    pub fn write<V: Vector, const PIXELS: usize>(&self, sums: &mut [f32]) {
        match self.bias.len() {
            1 => self.thin::<V, 1>(sums),
            2 => self.thin::<V, 2>(sums),
            THIN_CHANNELS => self.thin::<V, THIN_CHANNELS>(sums),
            _ => self.wide::<V, PIXELS>(sums),
        }
    }

    /// Where a group's pixels start. A short group repeats its last pixel.
    /// Slicing proves that all of their taps are inside the source.
    #[inline(always)]
    fn starts<const N: usize>(&self, group: &[Pixel]) -> [*const f32; N] {
        let reach = self.rows.checked_sub(1).map_or(0, |last| last * self.row_pitch + self.run);
        let mut starts = [self.source.as_ptr(); N];
        for (index, start) in starts.iter_mut().enumerate() {
            let first = group[index.min(group.len() - 1)].source as usize;
            *start = self.source[first..first + reach].as_ptr();
        }
        starts
    }

    /// Two vectors of output channels at a time, each tap broadcast across them.
    #[inline(always)]
    fn wide<V: Vector, const PIXELS: usize>(&self, sums: &mut [f32]) {
        let width = 2 * V::LANES;
        let panel_length = self.rows * self.run * width;
        for (index, bias) in self.bias.chunks(width).enumerate() {
            let panel = &self.weights[index * panel_length..][..panel_length];
            let mut spill = [0.0; 32];
            spill[..bias.len()].copy_from_slice(bias);
            let start: [V; 2] = load_pair(&spill);
            for group in self.pixels.chunks(PIXELS) {
                let starts = self.starts::<PIXELS>(group);
                let mut totals = [start; PIXELS];
                for row in 0..self.rows {
                    let weights = &panel[row * self.run * width..][..self.run * width];
                    // SAFETY: `starts` checked every row's taps.
                    unsafe { accumulate(&mut totals, starts, row * self.row_pitch, weights) };
                }
                for (pixel, total) in totals.into_iter().enumerate() {
                    let target = group[pixel.min(group.len() - 1)].target as usize + index * width;
                    if bias.len() == width {
                        store_pair(total, &mut sums[target..]);
                    } else {
                        store_pair(total, &mut spill);
                        sums[target..][..bias.len()].copy_from_slice(&spill[..bias.len()]);
                    }
                }
            }
        }
    }

    /// Dot products along the run, so that no lane idles when there are few output channels.
    #[inline(always)]
    fn thin<V: Vector, const CHANNELS: usize>(&self, sums: &mut [f32]) {
        assert!(
            self.run.is_multiple_of(V::LANES)
                && self.weights.len() == self.rows * self.run * CHANNELS
        );
        for group in self.pixels.chunks(THIN_PIXELS) {
            let starts = self.starts::<THIN_PIXELS>(group);
            let mut totals = [[V::splat(0.0); CHANNELS]; THIN_PIXELS];
            let mut weights = self.weights.as_ptr();
            for row in 0..self.rows {
                for vector in 0..self.run / V::LANES {
                    let tap = row * self.row_pitch + vector * V::LANES;
                    // SAFETY: the assertion covers the weights, and `starts` checked the taps.
                    unsafe {
                        for (total, start) in totals.iter_mut().zip(starts) {
                            let values = V::load(start.add(tap));
                            for (channel, total) in total.iter_mut().enumerate() {
                                *total = total
                                    .add_product(values, V::load(weights.add(channel * V::LANES)));
                            }
                        }
                        weights = weights.add(CHANNELS * V::LANES);
                    }
                }
            }
            for (pixel, total) in totals.into_iter().enumerate() {
                let target =
                    &mut sums[group[pixel.min(group.len() - 1)].target as usize..][..CHANNELS];
                for channel in 0..CHANNELS {
                    target[channel] = self.bias[channel] + total[channel].sum();
                }
            }
        }
    }
}

/// `sums` = `matrix` · `weights` + `bias`, for whole groups of rows and whole panels of columns.
#[inline(always)]
pub(super) fn multiply<V: Vector, const PIXELS: usize>(
    matrix: &[f32],
    weights: &[f32],
    bias: &[f32],
    sums: &mut [f32],
) {
    let (width, breadth) = (2 * V::LANES, bias.len());
    let depth = weights.len() / breadth;
    let groups = matrix.len() / (PIXELS * depth);
    assert!(breadth.is_multiple_of(width) && sums.len() >= groups * PIXELS * breadth);
    for first in (0..breadth).step_by(width) {
        let (panel, start) =
            (&weights[first * depth..][..width * depth], load_pair::<V>(&bias[first..]));
        for group in 0..groups {
            // SAFETY: the matrix has these rows of `depth` values, and the assertion covers the sums.
            unsafe {
                let mut starts = [matrix.as_ptr(); PIXELS];
                for (row, start) in starts.iter_mut().enumerate() {
                    *start = start.add((group * PIXELS + row) * depth);
                }
                let mut totals = [start; PIXELS];
                accumulate(&mut totals, starts, 0, panel);
                for (row, [low, high]) in totals.into_iter().enumerate() {
                    let target = sums.as_mut_ptr().add((group * PIXELS + row) * breadth + first);
                    low.store(target);
                    high.store(target.add(V::LANES));
                }
            }
        }
    }
}

/// Adds one run of taps to each pixel's two vectors of sums.
///
/// # Safety
/// From `offset` past each of `starts`, one value can be read for each two vectors of `weights`.
#[inline(always)]
unsafe fn accumulate<V: Vector, const PIXELS: usize>(
    totals: &mut [[V; 2]; PIXELS],
    starts: [*const f32; PIXELS],
    offset: usize,
    weights: &[f32],
) {
    for (tap, pair) in weights.chunks_exact(2 * V::LANES).enumerate() {
        let [low, high] = load_pair::<V>(pair);
        for ([first, second], start) in totals.iter_mut().zip(starts) {
            // SAFETY: the caller vouches for it.
            let value = V::splat(unsafe { *start.add(offset + tap) });
            (*first, *second) = (first.add_product(value, low), second.add_product(value, high));
        }
    }
}

#[inline(always)]
fn load_pair<V: Vector>(source: &[f32]) -> [V; 2] {
    let source = source[..2 * V::LANES].as_ptr();
    // SAFETY: the slice holds two vectors.
    unsafe { [V::load(source), V::load(source.add(V::LANES))] }
}

#[inline(always)]
fn store_pair<V: Vector>([low, high]: [V; 2], target: &mut [f32]) {
    let target = target[..2 * V::LANES].as_mut_ptr();
    // SAFETY: the slice holds two vectors.
    unsafe {
        low.store(target);
        high.store(target.add(V::LANES));
    }
}
