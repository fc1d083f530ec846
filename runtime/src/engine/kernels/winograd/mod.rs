//! Winograd's convolution over cells: a patch of m × m cells takes n × n matrix products, where
//! n = m + taps − 1, and the direct method m²·taps².
//!
//! Rounding is magnified, and more with more points. The error's root mean square, over the outputs',
//! is 2·10⁻⁷ at 4 points and 2·10⁻⁶ at 8 in f32. In i16 it is 1·10⁻⁴ and 9·10⁻⁴.
#![allow(unsafe_code)]

mod matrix;
mod points;

use std::array::from_fn;
use std::mem::MaybeUninit;

use matrix::{Rows, Short, Single, narrow_rows};
use ndarray::ArrayView4;
use points::{from_points, kernel_share, to_points};

use super::aligned::Aligned;
use super::cells::{Band, Cells};
use super::product::{grid, pack_wide, store_up_to};
use super::simd::{Narrow, Vector};

/// The points and the patch of each form that is compiled.
pub(super) const FORMS: [(usize, usize); 7] =
    [(4, 3), (5, 4), (6, 5), (6, 4), (8, 6), (8, 5), (8, 4)];
/// Keeps patches out of each other's cache sets, and takes the end of a last vector.
const STAGGER: usize = 32;

#[derive(Debug)]
enum Matrices {
    Single(Vec<Single>),
    Short(Narrow, Vec<Short>),
}

#[derive(Debug)]
pub(super) struct Winograd {
    points: usize,
    /// The cells along a patch's side.
    pub patch: usize,
    /// One for each pair of points.
    matrices: Matrices,
    bias: Vec<f32>,
    zeros: Vec<f32>,
}

/// Each patch's values at every point, before and after the products.
#[derive(Debug, Default)]
pub(super) struct Transformed {
    inputs: Aligned,
    short_inputs: Aligned<u16>,
    lengths: Aligned,
    outputs: Aligned,
}

impl Winograd {
    /// `weights` are `[out, in, rows, columns]`, and `cells.kernel` is whole cells that hold them.
    /// `narrow` must be what the instruction set that runs it multiplies.
    pub fn new(
        cells: &Cells,
        weights: ArrayView4<'_, f32>,
        bias: &[f32],
        points: usize,
        narrow: Option<Narrow>,
        lanes: usize,
    ) -> Self {
        let (taps, depth, breadth) = (cells.taps(), cells.depth(), cells.breadth());
        let stride = cells.geometry.stride;
        // Each of a cell's values: its channel, and its place down and across.
        let places = |step: usize, channels: usize| -> Vec<[usize; 3]> {
            grid(step * step, channels)
                .map(|(place, at)| [at, place / step, place % step])
                .collect()
        };
        let inputs = places(cells.in_step(), cells.in_channels);
        let outputs = places(cells.out_step(), cells.out_channels);
        let at_tap = |(i, j): (usize, usize)| -> Vec<f32> {
            let [i, j] =
                [i, j].map(|tap| stride * if cells.is_gradient { taps - 1 - tap } else { tap });
            let weight = |input: usize, output: usize| {
                let ([from, y, x], [to, down, across]) = (inputs[input], outputs[output]);
                weights.get([to, from, i + y + down, j + x + across]).copied().unwrap_or(0.0)
            };
            match narrow {
                None => pack_wide([depth, breadth], lanes, weight),
                Some(_) => {
                    grid(depth, breadth).map(|(input, output)| weight(input, output)).collect()
                }
            }
        };
        let at_taps: Vec<Vec<f32>> = grid(taps, taps).map(at_tap).collect();
        let at_points = grid(points, points).map(|(down, across)| {
            let mut matrix = vec![0.0; at_taps[0].len()];
            for ((i, j), weights) in grid(taps, taps).zip(&at_taps) {
                let share =
                    kernel_share(points, down, taps, i) * kernel_share(points, across, taps, j);
                matrix.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += share * weight);
            }
            matrix
        });
        let matrices = match narrow {
            None => Matrices::Single(at_points.map(|matrix| Single::new(&matrix, depth)).collect()),
            Some(narrow) => Matrices::Short(
                narrow,
                at_points.map(|matrix| Short::new(&matrix, breadth, narrow, lanes)).collect(),
            ),
        };
        let zeros = vec![0.0; padded_breadth(cells, narrow.is_some(), lanes)];
        let mut bias = bias.repeat(cells.out_step().pow(2));
        bias.resize(zeros.len(), 0.0);
        Self { points, patch: points + 1 - taps, matrices, bias, zeros }
    }

    #[inline(always)]
    pub fn compute<V: Vector, const PIXELS: usize>(
        &self,
        cells: &Cells,
        mut band: Band<'_>,
        scratch: &mut Transformed,
    ) {
        let counts = band.outputs.each_ref().map(|outputs| cells.giving(outputs).len());
        let [down, across] = counts.map(|count| count.div_ceil(self.patch));
        let count = band.images * down * across;
        let patches = grid(band.images, down).flat_map(|(image, row)| {
            (0..across)
                .map(move |column| Patch { image, corner: [row, column].map(|at| at * self.patch) })
        });
        let last_inputs = counts.map(|count| count + cells.taps() - 2);
        let points = self.points * self.points;
        let (depth, breadth) = (cells.depth().next_multiple_of(V::LANES), self.bias.len());
        let [in_pitch, out_pitch] = [depth, breadth].map(|values| points * values + STAGGER);
        let outputs = scratch.outputs.resized(count * out_pitch);
        // The product at (1, 1) is in every output once, so it carries the bias.
        let bias = |point: usize| if point == self.points + 1 { &self.bias } else { &self.zeros };

        let is_short = matches!(self.matrices, Matrices::Short(..));
        let room =
            if is_short { points.next_multiple_of(4) * depth + STAGGER } else { count * in_pitch };
        let inputs = scratch.inputs.resized(room);
        let short_inputs = scratch.short_inputs.resized(usize::from(is_short) * count * in_pitch);
        let lengths = scratch.lengths.resized(count * points);
        let mut slot = 0;
        for (image, row) in grid(band.images, down) {
            for column in 0..across {
                let patch = Patch { image, corner: [row * self.patch, column * self.patch] };
                let target = &mut inputs[if is_short { 0 } else { slot * in_pitch }..];
                match self.points {
                    4 => patch.spread::<V, 4>(cells, &band, last_inputs, target),
                    5 => patch.spread::<V, 5>(cells, &band, last_inputs, target),
                    6 => patch.spread::<V, 6>(cells, &band, last_inputs, target),
                    _ => patch.spread::<V, 8>(cells, &band, last_inputs, target),
                }
                if let Matrices::Short(narrow, _) = self.matrices {
                    let rows = Rows { values: &*inputs, pitch: depth };
                    let target = &mut short_inputs[slot * in_pitch..];
                    // SAFETY: `new` was given only a `Narrow` that the CPU has.
                    unsafe {
                        narrow_rows::<V>(
                            narrow,
                            rows,
                            target,
                            &mut lengths[slot * points..][..points],
                        )
                    };
                }
                slot += 1;
            }
        }
        band.ahead.pace(points * breadth.div_ceil(2 * V::LANES) * count.div_ceil(PIXELS));
        for point in 0..points {
            let sums = Rows { values: &mut outputs[point * breadth..], pitch: out_pitch };
            match &self.matrices {
                Matrices::Single(matrices) => {
                    let rows = Rows { values: &inputs[point * depth..], pitch: in_pitch };
                    matrices[point].multiply::<V, PIXELS>(
                        count,
                        rows,
                        bias(point),
                        sums,
                        &mut band.ahead,
                    );
                }
                Matrices::Short(_, matrices) => {
                    let rows = Rows { values: &short_inputs[point * depth..], pitch: in_pitch };
                    let lengths = Rows { values: &lengths[point..], pitch: points };
                    // SAFETY: as above.
                    unsafe {
                        matrices[point].multiply::<V, PIXELS>(
                            count,
                            rows,
                            lengths,
                            bias(point),
                            sums,
                            &mut band.ahead,
                        )
                    };
                }
            }
        }
        for (patch, products) in patches.zip(outputs.chunks_exact(out_pitch)) {
            let products = Rows { values: products, pitch: breadth };
            match (self.points, self.patch) {
                (4, 3) => patch.gather::<V, 4, 3>(cells, &mut band, products),
                (5, 4) => patch.gather::<V, 5, 4>(cells, &mut band, products),
                (6, 5) => patch.gather::<V, 6, 5>(cells, &mut band, products),
                (6, 4) => patch.gather::<V, 6, 4>(cells, &mut band, products),
                (8, 6) => patch.gather::<V, 8, 6>(cells, &mut band, products),
                (8, 5) => patch.gather::<V, 8, 5>(cells, &mut band, products),
                (8, 4) => patch.gather::<V, 8, 4>(cells, &mut band, products),
                form => unreachable!("{form:?} is not among the forms"),
            }
        }
    }
}

/// The columns that a product computes.
pub(super) fn padded_breadth(cells: &Cells, is_narrow: bool, lanes: usize) -> usize {
    cells.breadth().next_multiple_of(if is_narrow { 2 * lanes } else { lanes })
}

#[derive(Clone, Copy)]
struct Patch {
    image: usize,
    /// Its first cell in the band.
    corner: [usize; 2],
}

impl Patch {
    /// Transforms the patch's inputs into a row of whole vectors for each of N × N points.
    #[inline(always)]
    fn spread<V: Vector, const N: usize>(
        self,
        cells: &Cells,
        band: &Band<'_>,
        last_inputs: [usize; 2],
        target: &mut [f32],
    ) {
        let (step, channels) = (cells.in_step(), cells.in_channels);
        // A patch that overhangs the band repeats its last input, which feeds only unwanted outputs.
        let offsets = |axis: usize, pitch: usize| -> [usize; N] {
            from_fn(|i| (self.corner[axis] + i).min(last_inputs[axis]) * step * pitch)
        };
        let (rows, columns) = (offsets(0, band.source_pitch.row), offsets(1, channels));
        // One row of a cell is contiguous.
        let (run, depth) = (step * channels, cells.depth().next_multiple_of(V::LANES));
        if depth > cells.depth() {
            for row in target.chunks_exact_mut(depth).take(N * N) {
                // SAFETY: a row is at least one vector.
                unsafe { V::splat(0.0).store(row[depth - V::LANES..].as_mut_ptr()) };
            }
        }
        for down in 0..step {
            let start = self.image * band.source_pitch.image + down * band.source_pitch.row;
            let reach = rows[N - 1] + columns[N - 1] + run.next_multiple_of(V::LANES);
            let source = band.source[start..][..reach].as_ptr();
            let target = target[down * run..][..(N * N - 1) * depth + run].as_mut_ptr();
            for first in (0..run.div_ceil(V::LANES)).map(|vector| vector * V::LANES) {
                // SAFETY: both slices were just cut to hold a run at the largest offset, and
                // every line is written before any is read.
                unsafe {
                    let mut halfway = [MaybeUninit::uninit(); N];
                    for (line, row) in halfway.iter_mut().zip(rows) {
                        let mut values = [V::splat(0.0); N];
                        for (value, column) in values.iter_mut().zip(columns) {
                            *value = V::load(source.add(row + column + first));
                        }
                        line.write(to_points(values));
                    }
                    for j in 0..N {
                        let values = to_points(column_of(&halfway, j));
                        store_all(values, run - first, target.add(j * depth + first), N * depth);
                    }
                }
            }
        }
    }

    /// Transforms the products at N × N points back into the outputs of the patch's M × M cells.
    #[inline(always)]
    fn gather<V: Vector, const N: usize, const M: usize>(
        self,
        cells: &Cells,
        band: &mut Band<'_>,
        products: Rows<&[f32]>,
    ) {
        let (step, pitch) = (cells.out_step(), band.sums_pitch);
        let (run, cell_row) = (step * cells.out_channels, step * pitch.row);
        let start = self.image * pitch.image + self.corner[0] * cell_row + self.corner[1] * run;
        for down in 0..step {
            let reach = (N * N - 1) * products.pitch + run.next_multiple_of(V::LANES);
            let source = products.values[down * run..][..reach].as_ptr();
            let target =
                band.sums[start + down * pitch.row..][..(M - 1) * cell_row + M * run].as_mut_ptr();
            for first in (0..run.div_ceil(V::LANES)).map(|vector| vector * V::LANES) {
                // SAFETY: as in `spread`.
                unsafe {
                    let mut halfway = [MaybeUninit::<[V; M]>::uninit(); N];
                    for (i, line) in halfway.iter_mut().enumerate() {
                        let mut values = [V::splat(0.0); N];
                        for (j, value) in values.iter_mut().enumerate() {
                            *value = V::load(source.add((i * N + j) * products.pitch + first));
                        }
                        line.write(from_points(values));
                    }
                    for j in 0..M {
                        let values: [V; M] = from_points(column_of(&halfway, j));
                        store_all(values, run - first, target.add(j * run + first), cell_row);
                    }
                }
            }
        }
    }
}

/// Zeroing the lines first would cost a tenth of a transform.
///
/// # Safety
/// Every line has been written.
#[inline(always)]
unsafe fn column_of<V: Vector, const N: usize, const M: usize>(
    lines: &[MaybeUninit<[V; M]>; N],
    j: usize,
) -> [V; N] {
    let mut column = [V::splat(0.0); N];
    for (value, line) in column.iter_mut().zip(lines) {
        // SAFETY: the caller vouches for it.
        *value = unsafe { line.assume_init_ref() }[j];
    }
    column
}

/// # Safety
/// Each vector, or its first `count` lanes, can be written `pitch` after the last.
#[inline(always)]
unsafe fn store_all<V: Vector, const N: usize>(
    vectors: [V; N],
    count: usize,
    target: *mut f32,
    pitch: usize,
) {
    for (index, vector) in vectors.into_iter().enumerate() {
        // SAFETY: the caller vouches for it.
        unsafe { store_up_to(vector, count, target.add(index * pitch)) };
    }
}
