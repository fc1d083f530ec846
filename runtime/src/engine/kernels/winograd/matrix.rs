//! The matrix that multiplies every patch's values at one point, in f32 or in 16 bits.
//!
//! In 16 bits, each row of values is scaled to one length, and the matrix so that its longest
//! column has that length. By Cauchy–Schwarz no partial sum then exceeds the length's square,
//! so none can overflow, whatever the inputs.
#![allow(unsafe_code)]

use half::f16;

use super::points::MOST_POINTS;
use crate::engine::kernels::ahead::Ahead;
use crate::engine::kernels::aligned::Aligned;
use crate::engine::kernels::product::{grid, in_groups, load_vectors};
use crate::engine::kernels::simd::{Narrow, Vector};

impl Narrow {
    /// It leaves room for rounding below 2¹⁵, and its square below 2³¹ or f16's 65,504.
    fn length(self) -> f32 {
        match self {
            Self::Integers => 32_000.0,
            Self::Halves => 128.0,
        }
    }

    /// Panels of two vectors of columns. Integers come in pairs of rows, which one instruction sums.
    fn pack(
        self,
        [depth, breadth]: [usize; 2],
        lanes: usize,
        weight: impl Fn(usize, usize) -> f32,
    ) -> Vec<u16> {
        let (together, width) = (if self == Self::Integers { 2 } else { 1 }, 2 * lanes);
        let mut packed = Vec::with_capacity(depth * breadth);
        for (panel, rows) in grid(breadth / width, depth / together) {
            packed.extend(grid(width, together).map(|(column, row)| {
                let value = weight(rows * together + row, panel * width + column);
                match self {
                    Self::Integers => (value + 0.5_f32.copysign(value)) as i16 as u16,
                    Self::Halves => f16::from_f32(value).to_bits(),
                }
            }));
        }
        packed
    }
}

/// Rows of values, each `pitch` after the last.
#[derive(Clone, Copy)]
pub(super) struct Rows<S> {
    pub values: S,
    pub pitch: usize,
}

#[derive(Debug)]
pub(super) struct Single {
    weights: Aligned,
    depth: usize,
}

impl Single {
    /// `weights` are as [`pack_wide`](crate::engine::kernels::product::pack_wide) lays them out.
    pub fn new(weights: &[f32], depth: usize) -> Self {
        Self { weights: Aligned::copy_of(weights), depth }
    }

    /// `sums` = `rows` · self + `bias`, which is whole vectors.
    #[inline(always)]
    pub fn multiply<V: Vector, const PIXELS: usize>(
        &self,
        count: usize,
        rows: Rows<&[f32]>,
        bias: &[f32],
        sums: Rows<&mut [f32]>,
        ahead: &mut Ahead,
    ) {
        assert!(
            (count - 1) * rows.pitch + self.depth <= rows.values.len()
                && (count - 1) * sums.pitch + bias.len() <= sums.values.len()
        );
        for first in (0..bias.len()).step_by(2 * V::LANES) {
            let panel = &self.weights.values()[first * self.depth..];
            let sums = Rows { values: sums.values[first..].as_mut_ptr(), pitch: sums.pitch };
            // SAFETY: the assertion covers every row, and `load_vectors` checks the panel's width.
            unsafe {
                if first + V::LANES < bias.len() {
                    let (panel, bias) =
                        (&panel[..2 * V::LANES * self.depth], load_vectors(&bias[first..]));
                    in_groups!(count, PIXELS, |size, at| group::<V, { size!() }, 2>(
                        rows, at, panel, bias, sums, ahead
                    ));
                } else {
                    let (panel, bias) =
                        (&panel[..V::LANES * self.depth], load_vectors(&bias[first..]));
                    in_groups!(count, PIXELS, |size, at| group::<V, { size!() }, 1>(
                        rows, at, panel, bias, sums, ahead
                    ));
                }
            }
        }
    }
}

/// # Safety
/// The `PIXELS` rows from `at` are as long as the panel is deep, and as many rows of sums can be written.
#[inline(always)]
unsafe fn group<V: Vector, const PIXELS: usize, const WIDTH: usize>(
    rows: Rows<&[f32]>,
    at: usize,
    panel: &[f32],
    bias: [V; WIDTH],
    sums: Rows<*mut f32>,
    ahead: &mut Ahead,
) {
    ahead.tick();
    let mut totals = [bias; PIXELS];
    // SAFETY: the caller vouches for it.
    unsafe {
        V::accumulate(&mut totals, starts(rows, at), 0, panel);
        for (row, total) in totals.into_iter().enumerate() {
            for (vector, total) in total.into_iter().enumerate() {
                total.store(sums.values.add((at + row) * sums.pitch + vector * V::LANES));
            }
        }
    }
}

#[inline(always)]
fn starts<T, const PIXELS: usize>(rows: Rows<&[T]>, at: usize) -> [*const T; PIXELS] {
    std::array::from_fn(|row| rows.values.as_ptr().wrapping_add((at + row) * rows.pitch))
}

#[derive(Debug)]
pub(super) struct Short {
    weights: Aligned<u16>,
    depth: usize,
    /// What a product stands for when the row's own length was 1.
    unit: f32,
}

impl Short {
    /// `weights` are `breadth` columns, by rows. `narrow` is what the instruction set multiplies.
    pub fn new(weights: &[f32], breadth: usize, narrow: Narrow, lanes: usize) -> Self {
        let mut squares = vec![0.0; breadth];
        for row in weights.chunks_exact(breadth) {
            squares.iter_mut().zip(row).for_each(|(sum, &w)| *sum += f64::from(w).powi(2));
        }
        let longest = squares.into_iter().fold(1e-60, f64::max).sqrt() as f32;
        let (scale, rows) = (narrow.length() / longest, weights.len() / breadth);
        let shape = [rows.next_multiple_of(4), breadth.next_multiple_of(2 * lanes)];
        let packed = narrow.pack(shape, lanes, |row, column| {
            if row < rows && column < breadth {
                scale * weights[row * breadth + column]
            } else {
                0.0
            }
        });
        Self {
            weights: Aligned::copy_of(&packed),
            depth: shape[0],
            unit: longest / narrow.length().powi(2),
        }
    }

    /// As [`Single::multiply`], for rows from [`narrow_rows`] and a bias of whole pairs of vectors.
    ///
    /// # Safety
    /// The CPU has `V`'s narrow products.
    #[inline(always)]
    pub unsafe fn multiply<V: Vector, const PIXELS: usize>(
        &self,
        count: usize,
        rows: Rows<&[u16]>,
        lengths: Rows<&[f32]>,
        bias: &[f32],
        sums: Rows<&mut [f32]>,
        ahead: &mut Ahead,
    ) {
        assert!(
            (count - 1) * rows.pitch + self.depth <= rows.values.len()
                && (count - 1) * sums.pitch + bias.len() <= sums.values.len()
        );
        for first in (0..bias.len()).step_by(2 * V::LANES) {
            let panel = &self.weights.values()[first * self.depth..][..2 * V::LANES * self.depth];
            let [low_bias, high_bias] = load_vectors::<V, 2>(&bias[first..]);
            // SAFETY: the assertion covers every row, and the caller vouches for the CPU.
            unsafe {
                in_groups!(count, PIXELS, |size, at| {
                    ahead.tick();
                    let totals = V::narrow_product::<{ size!() }>(starts(rows, at), panel);
                    for (row, [low, high]) in (at..).zip(totals) {
                        let unit = V::splat(self.unit * lengths.values[row * lengths.pitch]);
                        let target = sums.values.as_mut_ptr().add(row * sums.pitch + first);
                        low_bias.add_product(low, unit).store(target);
                        high_bias.add_product(high, unit).store(target.add(V::LANES));
                    }
                });
            }
        }
    }
}

/// Scales each row of `pitch` values, which is whole vectors, to the narrow length, and gives the
/// length that each had. `rows` has room for a multiple of four of them.
///
/// # Safety
/// The CPU has `V`'s narrow products.
#[inline(always)]
pub(super) unsafe fn narrow_rows<V: Vector>(
    narrow: Narrow,
    rows: Rows<&[f32]>,
    target: &mut [u16],
    lengths: &mut [f32],
) {
    let (pitch, mut found) = (rows.pitch, [0.0; MOST_POINTS * MOST_POINTS]);
    for (four, found) in rows.values.chunks_exact(4 * pitch).zip(found.as_chunks_mut().0) {
        let mut squares = [V::splat(0.0); 4];
        for first in (0..pitch / V::LANES).map(|vector| vector * V::LANES) {
            for (row, sum) in squares.iter_mut().enumerate() {
                // SAFETY: the chunk holds four rows.
                let values = unsafe { V::load(four.as_ptr().add(row * pitch + first)) };
                *sum = sum.add_product(values, values);
            }
        }
        *found = V::sums(squares);
    }
    let mut scales = [0.0; MOST_POINTS * MOST_POINTS];
    for ((length, scale), square) in lengths.iter_mut().zip(&mut scales).zip(found) {
        // The floor covers squares that underflowed.
        *length = (square + 1e-32).sqrt();
        *scale = narrow.length() / *length;
    }
    let pairs = rows.values.chunks_exact(pitch).zip(target.chunks_exact_mut(pitch));
    for ((row, target), scale) in pairs.zip(&scales[..lengths.len()]) {
        // SAFETY: the chunks are as long as each other, and the caller vouches for the CPU.
        unsafe { V::narrow(row, *scale, target.as_mut_ptr()) };
    }
}
