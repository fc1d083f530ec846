//! Winograd's F(3×3, 2×2), for kernels of twice the stride: two cells a side.
//!
//! A patch of 3×3 cells takes 16 products where the direct method takes 36. With the points 0, 1,
//! −1 and ∞ the transforms only add, subtract and halve, and the error is a few times the direct one.
#![allow(unsafe_code)]

use std::array::from_fn;

use ndarray::ArrayView4;

use super::aligned::Aligned;
use super::filter::{Band, Cells};
use super::product::{grid, multiply, pack};
use super::simd::Vector;

/// The cells along a patch's side.
pub(super) const PATCH: usize = 3;
const POINTS: usize = 4;
/// The share of each of a kernel's two taps in its value at each point.
const KERNEL_AT: [[f32; 2]; POINTS] = [[1.0, 0.0], [0.5, 0.5], [0.5, -0.5], [0.0, 1.0]];
/// The product at (1, 1) is in every output once, so it carries the bias.
const BIASED: usize = POINTS + 1;
/// Keeps the 16 transformed planes out of each other's cache sets.
const STAGGER: usize = 16;

#[derive(Debug)]
pub(super) struct Winograd {
    /// A `depth` × `breadth` matrix for each pair of points.
    weights: Vec<Aligned>,
    bias: Vec<f32>,
    zeros: Vec<f32>,
    /// The values in a cell's inputs, and in its outputs.
    depth: usize,
    breadth: usize,
}

impl Winograd {
    /// `weights` are `[out, in, rows, columns]`. `None` if the kernel or the channels do not suit.
    pub fn new(
        cells: &Cells,
        weights: ArrayView4<'_, f32>,
        bias: &[f32],
        lanes: usize,
    ) -> Option<Self> {
        let Cells { in_channels, out_channels, .. } = *cells;
        let (stride, in_step, out_step) =
            (cells.geometry.stride, cells.in_step(), cells.out_step());
        let (depth, breadth) =
            (in_step * in_step * in_channels, out_step * out_step * out_channels);
        let suits = cells.kernel == [2 * stride; 2]
            && in_channels.is_multiple_of(lanes)
            && out_channels.is_multiple_of(lanes)
            && breadth.is_multiple_of(2 * lanes);
        let matrix = |(down, across): (usize, usize)| {
            let (packed, _) = pack([1, depth, breadth], lanes, |_, input, output| {
                // Only one of the two has more than one place in a cell.
                let place = input / in_channels + output / out_channels;
                let index = |tap: usize, place: usize| {
                    place + stride * if cells.is_gradient { 1 - tap } else { tap }
                };
                let term = |(i, j): (usize, usize)| {
                    let at = [
                        output % out_channels,
                        input % in_channels,
                        index(i, place / stride),
                        index(j, place % stride),
                    ];
                    KERNEL_AT[down][i] * KERNEL_AT[across][j] * weights[at]
                };
                [(0, 0), (0, 1), (1, 0), (1, 1)].map(term).iter().sum()
            });
            Aligned::copy_of(&packed)
        };
        suits.then(|| Self {
            weights: grid(POINTS, POINTS).map(matrix).collect(),
            bias: bias.repeat(out_step * out_step),
            zeros: vec![0.0; breadth],
            depth,
            breadth,
        })
    }

    #[inline(always)]
    pub fn compute<V: Vector, const PIXELS: usize>(
        &self,
        cells: &Cells,
        mut band: Band<'_>,
        scratch: &mut Aligned,
    ) {
        // Enough patches to reuse each weight, and few enough to stay in the second-level cache.
        let block = 2 * PIXELS;
        let [input_plane, output_plane] =
            [self.depth, self.breadth].map(|values| block * values + STAGGER);
        let planes = scratch.resized(POINTS * POINTS * (input_plane + output_plane));
        let (inputs, outputs) = planes.split_at_mut(POINTS * POINTS * input_plane);
        let counts = band.outputs.each_ref().map(|outputs| cells.giving(outputs).len());
        let [down, across] = counts.map(|count| count.div_ceil(PATCH));
        let corner = |patch: usize| [patch / across * PATCH, patch % across * PATCH];
        for first in (0..down * across).step_by(block) {
            let patches = block.min(down * across - first);
            for slot in 0..patches {
                spread::<V>(
                    cells,
                    &band,
                    corner(first + slot),
                    counts,
                    &mut inputs[slot * self.depth..],
                    input_plane,
                );
            }
            let planes =
                inputs.chunks_exact(input_plane).zip(outputs.chunks_exact_mut(output_plane));
            for (point, (input, output)) in planes.enumerate() {
                let bias = if point == BIASED { &self.bias } else { &self.zeros };
                let rows = patches.next_multiple_of(PIXELS);
                multiply::<V, PIXELS>(
                    &input[..rows * self.depth],
                    self.weights[point].values(),
                    bias,
                    output,
                );
            }
            for slot in 0..patches {
                gather::<V>(
                    cells,
                    &mut band,
                    corner(first + slot),
                    &outputs[slot * self.breadth..],
                    output_plane,
                );
            }
        }
    }
}

/// Transforms the inputs of the patch at `corner` into one row of each of 16 planes.
#[inline(always)]
fn spread<V: Vector>(
    cells: &Cells,
    band: &Band<'_>,
    corner: [usize; 2],
    counts: [usize; 2],
    planes: &mut [f32],
    plane: usize,
) {
    #[inline(always)]
    fn at_points<V: Vector>([a, b, c, d]: [V; POINTS]) -> [V; POINTS] {
        [a.sub(c), b.add(c), c.sub(b), d.sub(b)]
    }
    let (step, channels) = (cells.in_step(), cells.in_channels);
    // A patch that overhangs the band repeats its last input, which feeds only unwanted outputs.
    let offsets = |axis: usize, pitch: usize| -> [usize; POINTS] {
        from_fn(|i| (corner[axis] + i).min(counts[axis]) * step * pitch)
    };
    let (rows, columns) = (offsets(0, band.source_pitch), offsets(1, channels));
    // One row of a cell is contiguous.
    let run = step * channels;
    assert!(run.is_multiple_of(V::LANES));
    for down in 0..step {
        let source = band.source[down * band.source_pitch..][..rows[3] + columns[3] + run].as_ptr();
        let target = planes[down * run..][..(POINTS * POINTS - 1) * plane + run].as_mut_ptr();
        for first in (0..run).step_by(V::LANES) {
            // SAFETY: both slices were just cut to hold a run at the largest offset.
            unsafe {
                let mut halfway = [[V::splat(0.0); POINTS]; POINTS];
                for (line, row) in halfway.iter_mut().zip(rows) {
                    let row = source.add(row + first);
                    let [a, b, c, d] = columns;
                    *line = at_points([
                        V::load(row.add(a)),
                        V::load(row.add(b)),
                        V::load(row.add(c)),
                        V::load(row.add(d)),
                    ]);
                }
                let [a, b, c, d] = halfway;
                for j in 0..POINTS {
                    for (i, value) in at_points([a[j], b[j], c[j], d[j]]).into_iter().enumerate() {
                        value.store(target.add((i * POINTS + j) * plane + first));
                    }
                }
            }
        }
    }
}

/// Transforms one row of each of 16 planes back into the outputs of the patch at `corner`.
#[inline(always)]
fn gather<V: Vector>(
    cells: &Cells,
    band: &mut Band<'_>,
    corner: [usize; 2],
    planes: &[f32],
    plane: usize,
) {
    #[inline(always)]
    fn from_points<V: Vector>([a, b, c, d]: [V; POINTS]) -> [V; PATCH] {
        let sum = b.add(c);
        [a.add(sum), b.sub(c), sum.add(d)]
    }
    let (step, channels) = (cells.out_step(), cells.out_channels);
    let [height, width] = band.outputs.each_ref().map(|outputs| outputs.len());
    let missed = band.outputs.each_ref().map(|outputs| (outputs.start + cells.out_shift()) % step);
    let sums = band.sums[..(height - 1) * band.sums_pitch + width * channels].as_mut_ptr();
    assert!(channels.is_multiple_of(V::LANES));
    for (down, across) in grid(step, step) {
        // An output before the band wraps around to a huge index, and is skipped like one after it.
        let indices = |axis: usize, place: usize| -> [usize; PATCH] {
            from_fn(|i| ((corner[axis] + i) * step + place).wrapping_sub(missed[axis]))
        };
        let (ys, xs) = (indices(0, down), indices(1, across));
        let source = planes[(down * step + across) * channels..]
            [..(POINTS * POINTS - 1) * plane + channels]
            .as_ptr();
        for first in (0..channels).step_by(V::LANES) {
            // SAFETY: `source` was cut to hold every plane's channels, and `sums` every pixel
            // within `height` and `width`.
            unsafe {
                let mut halfway = [[V::splat(0.0); PATCH]; POINTS];
                for (i, line) in halfway.iter_mut().enumerate() {
                    let row = source.add(i * POINTS * plane + first);
                    *line = from_points([
                        V::load(row),
                        V::load(row.add(plane)),
                        V::load(row.add(2 * plane)),
                        V::load(row.add(3 * plane)),
                    ]);
                }
                let [a, b, c, d] = halfway;
                for (j, x) in xs.into_iter().enumerate() {
                    for (value, y) in from_points([a[j], b[j], c[j], d[j]]).into_iter().zip(ys) {
                        if y < height && x < width {
                            value.store(sums.add(y * band.sums_pitch + x * channels + first));
                        }
                    }
                }
            }
        }
    }
}
