//! A convolution or its input gradient, seen as a stride-1 correlation over cells.
//!
//! Forward, a cell is `stride` inputs a side, and gives one output. For the gradient, a cell is
//! one input, and gives `stride` outputs a side. So no zeros are inserted, as they are in a
//! transposed convolution.

use std::ops::Range;

use ndarray::ArrayView4;

use super::InstructionSet;
use super::direct::Direct;
use super::winograd::Winograd;

/// How a forward convolution moves over its input. Both axes are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub stride: usize,
    pub pad: usize,
    /// Whether the padding wraps around. Otherwise it is zeros.
    pub periodic: bool,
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

    /// The cells that give any of `outputs`.
    pub fn giving(&self, outputs: &Range<usize>) -> Range<usize> {
        let (shift, step) = (self.out_shift(), self.out_step());
        (outputs.start + shift) / step..(outputs.end + shift).div_ceil(step)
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

    /// The forward convolution's output sides, unless the input is too small for it.
    pub fn forward_sides(&self, input: [usize; 2]) -> Option<[usize; 2]> {
        let Geometry { stride, pad, periodic } = self.geometry;
        let side = |axis: usize| {
            (!periodic || pad <= input[axis]).then_some(())?;
            Some((input[axis] + 2 * pad).checked_sub(self.kernel[axis])? / stride + 1)
        };
        Some([side(0)?, side(1)?])
    }
}

/// Some rows of a layer's output, and the input that they read. Both are channels-last.
pub(super) struct Band<'a> {
    /// Starts at the first input that the band's cells read.
    pub source: &'a [f32],
    pub source_pitch: usize,
    /// Starts at the first of `outputs`.
    pub sums: &'a mut [f32],
    pub sums_pitch: usize,
    /// Rows and columns.
    pub outputs: [Range<usize>; 2],
}

#[derive(Debug)]
pub(super) enum Method {
    Direct(Direct),
    Winograd(Winograd),
}

/// Weights, packed for one instruction set.
#[derive(Debug)]
pub(crate) struct Filter {
    pub(super) set: InstructionSet,
    pub(super) cells: Cells,
    pub(super) method: Method,
}

impl Filter {
    /// `weights` are the forward convolution's, and `bias` has one value for each output channel.
    pub fn new(
        weights: ArrayView4<'_, f32>,
        geometry: Geometry,
        is_gradient: bool,
        bias: &[f32],
        set: InstructionSet,
    ) -> Self {
        Self::with_lanes(weights, geometry, is_gradient, bias, set, set.lanes())
    }

    pub(super) fn with_lanes(
        mut weights: ArrayView4<'_, f32>,
        geometry: Geometry,
        is_gradient: bool,
        bias: &[f32],
        set: InstructionSet,
        lanes: usize,
    ) -> Self {
        if is_gradient {
            weights.swap_axes(0, 1);
        }
        let (out_channels, in_channels, rows, columns) = weights.dim();
        let cells =
            Cells { geometry, is_gradient, kernel: [rows, columns], in_channels, out_channels };
        let method = match Winograd::new(&cells, weights, bias, lanes) {
            Some(winograd) => Method::Winograd(winograd),
            None => Method::Direct(Direct::new(&cells, weights, bias, lanes)),
        };
        Self { set, cells, method }
    }
}
