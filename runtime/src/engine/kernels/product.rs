//! The inner loops: a few pixels' sums, held in registers while their taps stream past.
//!
//! In a channels-last map the taps of one kernel row are one contiguous run, so a convolution
//! is a matrix product that needs no im2col.
#![allow(unsafe_code)]

use super::ahead::Ahead;
use super::simd::Vector;

/// With at most this many output channels, vectors run along the taps, not across channels.
pub(super) const THIN_CHANNELS: usize = 3;
const THIN_PIXELS: usize = 4;

/// One output pixel: where its first tap is in the source, and where its sums go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pixel {
    pub source: usize,
    pub target: usize,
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
    /// As [`pack_wide`] or [`pack_thin`] lays them out.
    pub weights: &'a [f32],
    /// One for each output channel, and zeros up to a whole vector.
    pub bias: &'a [f32],
    pub channels: usize,
    pub pixels: &'a [Pixel],
}

/// Lays out `weight(tap, channel)` in panels of two vectors of channels. The last may have one.
pub(super) fn pack_wide(
    [taps, channels]: [usize; 2],
    lanes: usize,
    weight: impl Fn(usize, usize) -> f32,
) -> Vec<f32> {
    let breadth = channels.next_multiple_of(lanes);
    let mut packed = Vec::with_capacity(taps * breadth);
    for first in (0..breadth).step_by(2 * lanes) {
        for tap in 0..taps {
            let panel = first..breadth.min(first + 2 * lanes);
            packed.extend(panel.map(|at| if at < channels { weight(tap, at) } else { 0.0 }));
        }
    }
    packed
}

/// Lays out `weight(row, tap, channel)` as a vector of taps for each channel in turn.
pub(super) fn pack_thin(
    [rows, taps, channels]: [usize; 3],
    lanes: usize,
    weight: impl Fn(usize, usize, usize) -> f32,
) -> Vec<f32> {
    let mut packed = Vec::new();
    for (row, vector) in grid(rows, taps.div_ceil(lanes)) {
        packed.extend(grid(channels, lanes).map(|(channel, lane)| {
            let tap = vector * lanes + lane;
            if tap < taps { weight(row, tap, channel) } else { 0.0 }
        }));
    }
    packed
}

pub(super) fn grid(outer: usize, inner: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..outer).flat_map(move |i| (0..inner).map(move |j| (i, j)))
}

/// Calls `$work::<…, N>(…, first)` on groups of `N` that cover `0..$count`, each as large as fits.
macro_rules! in_groups {
    ($count:expr, $most:ident, |$size:ident, $first:ident| $work:expr) => {{
        let (count, mut $first) = ($count, 0);
        while $first + $most <= count {
            macro_rules! $size {
                () => {
                    $most
                };
            }
            $work;
            $first += $most;
        }
        if $first + 4 <= count {
            macro_rules! $size {
                () => {
                    4
                };
            }
            $work;
            $first += 4;
        }
        if $first + 2 <= count {
            macro_rules! $size {
                () => {
                    2
                };
            }
            $work;
            $first += 2;
        }
        if $first < count {
            macro_rules! $size {
                () => {
                    1
                };
            }
            $work;
        }
    }};
}
pub(super) use in_groups;

impl Product<'_> {
    #[inline(always)]
    pub fn write<V: Vector, const PIXELS: usize>(&self, sums: &mut [f32], ahead: &mut Ahead) {
        let reach = self.rows.checked_sub(1).map_or(0, |last| last * self.row_pitch + self.run);
        let fits = |pixel: &Pixel| {
            pixel.source + reach <= self.source.len() && pixel.target + self.channels <= sums.len()
        };
        assert!(self.pixels.iter().fold(true, |all, pixel| all & fits(pixel)));
        let sums = sums.as_mut_ptr();
        let panels = self.channels.div_ceil(2 * V::LANES);
        ahead.pace(
            self.pixels.len() * panels
                / if self.channels > THIN_CHANNELS { PIXELS } else { THIN_PIXELS },
        );
        // SAFETY: every pixel's taps and sums were just checked.
        unsafe {
            match self.channels {
                1 => self.thin::<V, 1>(sums, ahead),
                2 => self.thin::<V, 2>(sums, ahead),
                THIN_CHANNELS => self.thin::<V, THIN_CHANNELS>(sums, ahead),
                _ => {
                    for first in (0..self.channels).step_by(2 * V::LANES) {
                        let count = self.pixels.len();
                        if first + V::LANES < self.channels {
                            in_groups!(count, PIXELS, |size, at| self
                                .wide::<V, { size!() }, 2>(first, at, sums, ahead));
                        } else {
                            in_groups!(count, PIXELS, |size, at| self
                                .wide::<V, { size!() }, 1>(first, at, sums, ahead));
                        }
                    }
                }
            }
        }
    }

    /// `WIDTH` vectors of channels from `first`, for the pixels from `at`. Each tap is broadcast.
    ///
    /// # Safety
    /// Every pixel's taps are inside the source, and its sums can be written.
    #[inline(always)]
    unsafe fn wide<V: Vector, const PIXELS: usize, const WIDTH: usize>(
        &self,
        first: usize,
        at: usize,
        sums: *mut f32,
        ahead: &mut Ahead,
    ) {
        ahead.tick();
        let (group, width) = (&self.pixels[at..][..PIXELS], WIDTH * V::LANES);
        let panel = &self.weights[first * self.rows * self.run..];
        let mut starts = [self.source.as_ptr(); PIXELS];
        let mut totals = [load_vectors::<V, WIDTH>(&self.bias[first..]); PIXELS];
        // SAFETY: the caller vouches for it.
        unsafe {
            for (start, pixel) in starts.iter_mut().zip(group) {
                *start = start.add(pixel.source);
            }
            for row in 0..self.rows {
                let weights = &panel[row * self.run * width..][..self.run * width];
                V::accumulate(&mut totals, starts, row * self.row_pitch, weights);
            }
            for (total, pixel) in totals.into_iter().zip(group) {
                for (vector, total) in total.into_iter().enumerate() {
                    let channel = first + vector * V::LANES;
                    store_up_to(total, self.channels - channel, sums.add(pixel.target + channel));
                }
            }
        }
    }

    /// Dot products along the run, so that no lane idles when there are few output channels.
    ///
    /// # Safety
    /// As for [`wide`](Self::wide).
    #[inline(always)]
    unsafe fn thin<V: Vector, const CHANNELS: usize>(&self, sums: *mut f32, ahead: &mut Ahead) {
        assert!(
            self.run.is_multiple_of(V::LANES)
                && self.weights.len() == self.rows * self.run * CHANNELS
        );
        for group in self.pixels.chunks(THIN_PIXELS) {
            ahead.tick();
            // A short group repeats its last pixel.
            let pixels: [Pixel; THIN_PIXELS] =
                std::array::from_fn(|i| group[i.min(group.len() - 1)]);
            let mut totals = [[V::splat(0.0); THIN_PIXELS]; CHANNELS];
            let mut weights = self.weights.as_ptr();
            // SAFETY: the assertion covers the weights, and the caller vouches for the rest.
            unsafe {
                for row in 0..self.rows {
                    for vector in 0..self.run / V::LANES {
                        let taps =
                            self.source.as_ptr().add(row * self.row_pitch + vector * V::LANES);
                        for (index, pixel) in pixels.iter().enumerate() {
                            let values = V::load(taps.add(pixel.source));
                            for (channel, total) in totals.iter_mut().enumerate() {
                                let weights = V::load(weights.add(channel * V::LANES));
                                total[index] = total[index].add_product(values, weights);
                            }
                        }
                        weights = weights.add(CHANNELS * V::LANES);
                    }
                }
                for (channel, total) in totals.into_iter().enumerate() {
                    for (sum, pixel) in V::sums(total).into_iter().zip(pixels) {
                        *sums.add(pixel.target + channel) = self.bias[channel] + sum;
                    }
                }
            }
        }
    }
}

#[inline(always)]
pub(super) fn load_vectors<V: Vector, const WIDTH: usize>(source: &[f32]) -> [V; WIDTH] {
    let (source, mut vectors) = (source[..WIDTH * V::LANES].as_ptr(), [V::splat(0.0); WIDTH]);
    for (index, vector) in vectors.iter_mut().enumerate() {
        // SAFETY: the slice holds `WIDTH` vectors.
        *vector = unsafe { V::load(source.add(index * V::LANES)) };
    }
    vectors
}

/// As [`Vector::store_first`], which some CPUs do slowly, but only where it has to be.
///
/// # Safety
/// The same.
#[inline(always)]
pub(super) unsafe fn store_up_to<V: Vector>(vector: V, count: usize, target: *mut f32) {
    // SAFETY: the caller vouches for it.
    unsafe {
        if count >= V::LANES { vector.store(target) } else { vector.store_first(count, target) }
    }
}
