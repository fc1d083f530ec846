//! Cuts a large kernel into blocks, so that what is left to convolve suits Winograd's method.
//!
//! A kernel of `count` × `count` blocks of `side` is a kernel of `side` over that many shifted
//! copies of the input. It is also the sum of that many shifted outputs of kernels of `side`.
#![allow(unsafe_code)]

use super::cells::{Band, Cells};
use super::product::grid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Blocks {
    pub count: usize,
    pub side: usize,
}

impl Blocks {
    /// From the first block's start to the last's.
    pub fn span(self) -> usize {
        (self.count - 1) * self.side
    }

    /// Makes each shifted copy of the input a further set of channels.
    pub fn copy(self, cells: &Cells, band: Band<'_>, offsets: &mut Vec<usize>) {
        let channels = cells.in_channels;
        offsets.clear();
        for (down, across) in grid(self.count, self.count) {
            let first = (down * band.source_pitch.row + across * channels) * self.side;
            offsets.extend(first..first + channels);
        }
        for_each_pixel(cells, band, offsets[offsets.len() - 1] + 1, |source, sums| {
            for (sum, &offset) in sums.iter_mut().zip(offsets.iter()) {
                // SAFETY: the offsets rise, and `source` holds the last.
                *sum = unsafe { *source.get_unchecked(offset) };
            }
        });
    }

    /// Adds up each set of channels, shifted, and the bias.
    pub fn sum(self, cells: &Cells, bias: &[f32], band: Band<'_>, offsets: &mut Vec<usize>) {
        let (copies, channels) = (cells.in_channels, cells.out_channels);
        offsets.clear();
        offsets.extend(grid(self.count, self.count).map(|(down, across)| {
            (down * band.source_pitch.row + across * copies) * self.side
                + (down * self.count + across) * channels
        }));
        for_each_pixel(cells, band, offsets[offsets.len() - 1] + channels, |source, sums| {
            for (channel, (sum, &bias)) in sums[..channels].iter_mut().zip(bias).enumerate() {
                // SAFETY: the offsets rise, and `source` holds every channel at the last.
                let terms =
                    offsets.iter().map(|offset| unsafe { source.get_unchecked(offset + channel) });
                *sum = terms.fold(bias, |sum, term| sum + term);
            }
        });
    }
}

/// Passes `work` the `reach` values from a pixel's first input, and its sums.
#[inline(always)]
fn for_each_pixel(cells: &Cells, band: Band<'_>, reach: usize, work: impl Fn(&[f32], &mut [f32])) {
    let [height, width] = band.outputs.map(|outputs| outputs.len());
    for (image, y) in grid(band.images, height) {
        let source = &band.source[image * band.source_pitch.image + y * band.source_pitch.row..];
        let sums = &mut band.sums[image * band.sums_pitch.image + y * band.sums_pitch.row..];
        for (x, sums) in sums.chunks_exact_mut(cells.out_channels).take(width).enumerate() {
            work(&source[x * cells.in_channels..][..reach], sums);
        }
    }
}
