//! Packs a convolution, or its input gradient, as plain correlations.
//!
//! The input gradient of a stride-s convolution is s² stride-1 correlations, one for each phase
//! of the output, so it multiplies by none of the zeros that a transposed convolution inserts.

use ndarray::ArrayView4;

use super::InstructionSet;
use super::product::{grid, pack};

/// How a forward convolution moves over its input. Both axes are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub stride: usize,
    pub pad: usize,
    /// Whether the padding wraps around. Otherwise it is zeros.
    pub periodic: bool,
}

/// Along one axis, output `q·out_step + offset` reads `taps` inputs from `q·in_step + origin`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reach {
    pub offset: usize,
    pub origin: isize,
    pub taps: usize,
}

/// One correlation.
#[derive(Debug)]
pub(super) struct Phase {
    /// Down, and across.
    pub reach: [Reach; 2],
    pub run: usize,
    pub weights: Aligned,
}

#[derive(Debug)]
pub(crate) struct Filter {
    pub(super) set: InstructionSet,
    pub(super) geometry: Geometry,
    pub(super) kernel: [usize; 2],
    pub(super) in_channels: usize,
    pub(super) in_step: usize,
    pub(super) out_step: usize,
    pub(super) bias: Vec<f32>,
    pub(super) phases: Vec<Phase>,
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
        let Geometry { stride, pad, .. } = geometry;
        if is_gradient {
            weights.swap_axes(0, 1);
        }
        let (out_channels, in_channels, rows, columns) = weights.dim();
        let (in_step, out_step) = if is_gradient { (1, stride) } else { (stride, 1) };
        // One axis of one phase: its reach, and the kernel index of each of its taps.
        let axis = |side: usize, offset: usize| {
            let (indices, origin): (Vec<usize>, isize) = if is_gradient {
                let indices: Vec<usize> =
                    ((offset + pad) % stride..side).step_by(stride).rev().collect();
                let origin = ((offset + pad) / stride + 1) as isize - indices.len() as isize;
                (indices, origin)
            } else {
                ((0..side).collect(), -(pad as isize))
            };
            (Reach { offset, origin, taps: indices.len() }, indices)
        };
        let phases = grid(out_step, out_step).map(|(down, across)| {
            let ((down, ys), (across, xs)) = (axis(rows, down), axis(columns, across));
            let shape = [ys.len(), xs.len() * in_channels, out_channels];
            let (packed, run) = pack(shape, lanes, |row, tap, channel| {
                weights[[channel, tap % in_channels, ys[row], xs[tap / in_channels]]]
            });
            let mut aligned = Aligned::default();
            aligned.resized(packed.len()).copy_from_slice(&packed);
            Phase { reach: [down, across], run, weights: aligned }
        });
        let (phases, bias) = (phases.collect(), bias.to_vec());
        Self {
            set,
            geometry,
            kernel: [rows, columns],
            in_channels,
            in_step,
            out_step,
            bias,
            phases,
        }
    }

    /// The forward convolution's output sides, unless the input is too small for it.
    pub(super) fn forward_sides(&self, input: [usize; 2]) -> Option<[usize; 2]> {
        let Geometry { stride, pad, periodic } = self.geometry;
        let side = |axis: usize| {
            (!periodic || pad <= input[axis]).then_some(())?;
            Some((input[axis] + 2 * pad).checked_sub(self.kernel[axis])? / stride + 1)
        };
        Some([side(0)?, side(1)?])
    }
}

/// A buffer that starts on a cache line, so that no vector load straddles two.
#[derive(Debug, Default)]
pub(super) struct Aligned {
    values: Vec<f32>,
    start: usize,
    length: usize,
}

impl Aligned {
    const SLACK: usize = 15;

    /// The buffer with `length` values, whose contents are unspecified.
    pub fn resized(&mut self, length: usize) -> &mut [f32] {
        if self.values.len() < length + Self::SLACK {
            self.values.resize(length + Self::SLACK, 0.0);
        }
        self.start = self.values.as_ptr().align_offset(64).min(Self::SLACK);
        self.length = length;
        &mut self.values[self.start..][..length]
    }

    pub fn values(&self) -> &[f32] {
        &self.values[self.start..][..self.length]
    }
}
