//! Direct convolution. Its error is that of a plain dot product: at most n·2⁻²⁴ of Σ|wx|.

use ndarray::ArrayView4;

use super::aligned::Aligned;
use super::cells::{Band, Cells};
use super::product::{Pixel, Product, THIN_CHANNELS, grid, pack_thin, pack_wide};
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
        let (step, depth, channels) = (cells.out_step(), cells.in_channels, cells.out_channels);
        // The kernel index of each input that a phase reads.
        let taps = |axis: usize, offset: usize| -> Vec<usize> {
            let indices = (offset..cells.kernel[axis]).step_by(step);
            if cells.is_gradient { indices.rev().collect() } else { indices.collect() }
        };
        let phases = grid(step, step).map(|(down, across)| {
            let (ys, xs) = (taps(0, down), taps(1, across));
            let run = xs.len() * depth;
            let weight = |row: usize, tap: usize, channel: usize| {
                weights[[channel, tap % depth, ys[row], xs[tap / depth]]]
            };
            let (packed, run) = if channels <= THIN_CHANNELS {
                (pack_thin([ys.len(), run, channels], lanes, weight), run.next_multiple_of(lanes))
            } else {
                let weight = |tap, channel| weight(tap / run, tap % run, channel);
                (pack_wide([ys.len() * run, channels], lanes, weight), run)
            };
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
        let mut bias = bias.to_vec();
        bias.resize(channels.next_multiple_of(lanes), 0.0);
        Self { phases: phases.collect(), bias }
    }

    #[inline(always)]
    pub fn compute<V: Vector, const PIXELS: usize>(
        &self,
        cells: &Cells,
        mut band: Band<'_>,
        pixels: &mut Vec<Pixel>,
    ) {
        let (in_step, out_step) = (cells.in_step(), cells.out_step());
        for phase in &self.phases {
            // On one axis: the phase's first input, its first output, and its number of outputs.
            let [(source_y, sums_y, rows), (source_x, sums_x, columns)] = [0, 1].map(|axis| {
                let (outputs, missed) = (&band.outputs[axis], cells.missed(&band.outputs[axis]));
                let lacks_first_cell = usize::from(phase.offset[axis] < missed);
                let first = phase.offset[axis] + lacks_first_cell * out_step;
                let count = (missed + outputs.len()).saturating_sub(first).div_ceil(out_step);
                (lacks_first_cell + phase.skipped[axis], first, count)
            });
            pixels.clear();
            for (image, row) in grid(band.images, rows) {
                let source = image * band.source_pitch.image
                    + (source_y + row * in_step) * band.source_pitch.row
                    + source_x * cells.in_channels;
                let target = image * band.sums_pitch.image
                    + (sums_y + row * out_step) * band.sums_pitch.row
                    + sums_x * cells.out_channels;
                pixels.extend((0..columns).map(|column| Pixel {
                    source: source + column * in_step * cells.in_channels,
                    target: target + column * out_step * cells.out_channels,
                }));
            }
            let product = Product {
                source: band.source,
                row_pitch: band.source_pitch.row,
                rows: phase.rows,
                run: phase.run,
                weights: phase.weights.values(),
                bias: &self.bias,
                channels: cells.out_channels,
                pixels,
            };
            product.write::<V, PIXELS>(band.sums, &mut band.ahead);
        }
    }
}
