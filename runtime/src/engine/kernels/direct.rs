//! Direct convolution. Its error is that of a plain dot product: at most n·2⁻²⁴ of Σ|wx|.

use ndarray::ArrayView4;

use super::aligned::Aligned;
use super::filter::{Band, Cells};
use super::product::{Pixel, Product, grid, pack};
use super::simd::Vector;

/// One of a cell's outputs. A forward convolution has just one.
#[derive(Debug)]
struct Phase {
    /// Its place in the cell, down and across.
    offset: [usize; 2],
    /// The inputs that other phases read before this one's first.
    skipped: [usize; 2],
    rows: usize,
    run: usize,
    weights: Aligned,
}

#[derive(Debug)]
pub(super) struct Direct {
    phases: Vec<Phase>,
    bias: Vec<f32>,
}

impl Direct {
    /// `weights` are `[out, in, rows, columns]`.
    pub fn new(cells: &Cells, weights: ArrayView4<'_, f32>, bias: &[f32], lanes: usize) -> Self {
        let (step, depth) = (cells.out_step(), cells.in_channels);
        // The kernel index of each input that a phase reads.
        let taps = |axis: usize, offset: usize| -> Vec<usize> {
            let indices = (offset..cells.kernel[axis]).step_by(step);
            if cells.is_gradient { indices.rev().collect() } else { indices.collect() }
        };
        let phases = grid(step, step).map(|(down, across)| {
            let (ys, xs) = (taps(0, down), taps(1, across));
            let (packed, run) = pack(
                [ys.len(), xs.len() * depth, cells.out_channels],
                lanes,
                |row, tap, channel| weights[[channel, tap % depth, ys[row], xs[tap / depth]]],
            );
            // A kernel narrower than the stride leaves some phases with only their bias.
            let is_idle = ys.is_empty() || xs.is_empty();
            Phase {
                offset: [down, across],
                skipped: if is_idle {
                    [0, 0]
                } else {
                    [taps(0, 0).len() - ys.len(), taps(1, 0).len() - xs.len()]
                },
                rows: if is_idle { 0 } else { ys.len() },
                run,
                weights: Aligned::copy_of(&packed),
            }
        });
        Self { phases: phases.collect(), bias: bias.to_vec() }
    }

    #[inline(always)]
    pub fn compute<V: Vector, const PIXELS: usize>(
        &self,
        cells: &Cells,
        band: Band<'_>,
        pixels: &mut Vec<Pixel>,
    ) {
        let (in_step, out_step) = (cells.in_step(), cells.out_step());
        for phase in &self.phases {
            // On one axis: the phase's first input, its first output, and its number of outputs.
            let [(source_y, sums_y, rows), (source_x, sums_x, columns)] = [0, 1].map(|axis| {
                let outputs = &band.outputs[axis];
                let missed = (outputs.start + cells.out_shift()) % out_step;
                let lacks_first_cell = usize::from(phase.offset[axis] < missed);
                let first = phase.offset[axis] + lacks_first_cell * out_step - missed;
                (
                    lacks_first_cell + phase.skipped[axis],
                    first,
                    outputs.len().saturating_sub(first).div_ceil(out_step),
                )
            });
            pixels.clear();
            for row in 0..rows {
                let source =
                    (source_y + row * in_step) * band.source_pitch + source_x * cells.in_channels;
                let target =
                    (sums_y + row * out_step) * band.sums_pitch + sums_x * cells.out_channels;
                pixels.extend((0..columns).map(|column| Pixel {
                    source: (source + column * in_step * cells.in_channels) as u32,
                    target: (target + column * out_step * cells.out_channels) as u32,
                }));
            }
            let product = Product {
                source: band.source,
                row_pitch: band.source_pitch,
                rows: phase.rows,
                run: phase.run,
                weights: phase.weights.values(),
                bias: &self.bias,
                pixels,
            };
            product.write::<V, PIXELS>(band.sums);
        }
    }
}
