//! A convolution or its input gradient, seen as a stride-1 correlation over cells.
//!
//! Forward, a cell is `stride` inputs a side, and gives one output. For the gradient, a cell is
//! one input, and gives `stride` outputs a side. So no zeros are inserted, as they are in a
//! transposed convolution.

use std::ops::Range;

use super::ahead::Ahead;

/// How a forward convolution moves over its input. Both axes are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub stride: usize,
    pub pad: usize,
    /// Whether the padding wraps around. Otherwise it is zeros.
    pub periodic: bool,
}

impl Geometry {
    /// No stride and no padding.
    pub const PLAIN: Self = Self { stride: 1, pad: 0, periodic: false };
}

/// The cells of a filter. Positions are along either axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cells {
    pub geometry: Geometry,
    pub is_gradient: bool,
    pub kernel: [usize; 2],
    pub in_channels: usize,
    pub out_channels: usize,
}

impl Cells {
    /// The inputs from one cell to the next.
    pub fn in_step(&self) -> usize {
        if self.is_gradient { 1 } else { self.geometry.stride }
    }

    /// The outputs that a cell gives.
    pub fn out_step(&self) -> usize {
        if self.is_gradient { self.geometry.stride } else { 1 }
    }

    /// How far cell 0's outputs start before output 0.
    pub fn out_shift(&self) -> usize {
        if self.is_gradient { self.geometry.pad } else { 0 }
    }

    /// The values in a cell's inputs.
    pub fn depth(&self) -> usize {
        self.in_step().pow(2) * self.in_channels
    }

    /// The values in a cell's outputs.
    pub fn breadth(&self) -> usize {
        self.out_step().pow(2) * self.out_channels
    }

    /// The cells along the kernel's longer side.
    pub fn taps(&self) -> usize {
        self.kernel[0].max(self.kernel[1]).div_ceil(self.geometry.stride)
    }

    /// The cells that give any of `outputs`.
    pub fn giving(&self, outputs: &Range<usize>) -> Range<usize> {
        let (shift, step) = (self.out_shift(), self.out_step());
        (outputs.start + shift) / step..(outputs.end + shift).div_ceil(step)
    }

    /// The outputs of the first cell that come before `outputs`.
    pub fn missed(&self, outputs: &Range<usize>) -> usize {
        (outputs.start + self.out_shift()) % self.out_step()
    }

    /// The inputs that the outputs of `cells` read, padding included.
    pub fn reading(&self, axis: usize, cells: &Range<usize>) -> Range<isize> {
        let Geometry { stride, pad, .. } = self.geometry;
        let [first, end, stride, pad, side] =
            [cells.start, cells.end, stride, pad, self.kernel[axis]].map(|n| n as isize);
        if self.is_gradient {
            first - (side - 1) / stride..end
        } else {
            first * stride - pad..(end - 1) * stride - pad + side
        }
    }
}

/// Values from one image to the next, and from one row to the next.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pitch {
    pub image: usize,
    pub row: usize,
}

/// A rectangle of outputs in each of some images, and the input that they read. Both are channels-last.
pub(super) struct Band<'a> {
    /// Starts at the first input that the band's cells read.
    pub source: &'a [f32],
    pub source_pitch: Pitch,
    /// Starts at the first cell's first output, and has room for whole patches.
    pub sums: &'a mut [f32],
    pub sums_pitch: Pitch,
    pub images: usize,
    /// Rows and columns.
    pub outputs: [Range<usize>; 2],
    pub ahead: Ahead,
}
