//! Turns a convolution or its input gradient into the one or two filters that compute it.

use std::ops::Range;

use ndarray::{Array4, ArrayView4, Axis};

use super::cells::{Cells, Geometry};
use super::choice::{Choice, Machine, choices};
use super::direct::Direct;
use super::shifts::Blocks;
use super::winograd::Winograd;

#[derive(Debug)]
pub(super) enum Method {
    Direct(Direct),
    Winograd(Winograd),
    Copy(Blocks),
    Sum(Blocks, Vec<f32>),
}

/// Weights, packed for one instruction set.
#[derive(Debug)]
pub(crate) struct Filter {
    pub(super) cells: Cells,
    pub(super) method: Method,
}

impl Filter {
    /// The cells along a side that are computed together, and whose rounding is shared.
    pub(super) fn patch(&self) -> usize {
        match &self.method {
            Method::Winograd(winograd) => winograd.patch,
            _ => 1,
        }
    }
}

/// What to compute.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Linear<'a> {
    /// The forward convolution's: `[filters, channels, rows, columns]`.
    pub weights: ArrayView4<'a, f32>,
    /// One value for each output channel.
    pub bias: &'a [f32],
    pub geometry: Geometry,
    pub is_gradient: bool,
}

/// A filter, and any that must run before it, with the pixels by which that one's map is longer.
pub(crate) type Filters = (Option<(Filter, usize)>, Filter);

impl Linear<'_> {
    /// The cheapest way to make the `used` outputs of each of `images`.
    pub fn filters(self, images: usize, used: &[Range<usize>; 2], machine: Machine) -> Filters {
        let cheapest =
            self.choices(images, used, machine).into_iter().min_by(|a, b| a.1.total_cmp(&b.1));
        self.by(cheapest.map_or(Choice::Direct, |(choice, _)| choice), machine.lanes)
    }

    pub(super) fn choices(
        self,
        images: usize,
        used: &[Range<usize>; 2],
        machine: Machine,
    ) -> Vec<(Choice, f32)> {
        let cells = self.cells();
        choices(&cells, images, used.each_ref().map(|used| cells.giving(used).len()), machine)
    }

    fn cells(self) -> Cells {
        let (filters, channels, rows, columns) = self.weights.dim();
        let Self { geometry, is_gradient, .. } = self;
        let (in_channels, out_channels) =
            if is_gradient { (filters, channels) } else { (channels, filters) };
        Cells { geometry, is_gradient, kernel: [rows, columns], in_channels, out_channels }
    }

    pub(super) fn by(self, choice: Choice, lanes: usize) -> Filters {
        let (mut cells, mut weights) = (self.cells(), self.weights);
        if self.is_gradient {
            weights.swap_axes(0, 1);
        }
        let method = match choice {
            Choice::Direct => Method::Direct(Direct::new(&cells, weights, self.bias, lanes)),
            Choice::Winograd { points, narrow } => {
                cells.kernel = [cells.taps() * cells.geometry.stride; 2];
                Method::Winograd(Winograd::new(&cells, weights, self.bias, points, narrow, lanes))
            }
            Choice::Cut { blocks, points, narrow } => {
                if self.is_gradient {
                    weights.invert_axis(Axis(2));
                    weights.invert_axis(Axis(3));
                    cells.geometry.pad = cells.kernel[0] - 1 - cells.geometry.pad;
                    cells.is_gradient = false;
                }
                return cut(cells, weights, self.bias, blocks, |cells, weights, bias| {
                    Method::Winograd(Winograd::new(cells, weights, bias, points, narrow, lanes))
                });
            }
        };
        (None, Filter { cells, method })
    }
}

/// A forward convolution as shifts and a smaller convolution. The first of them does the padding.
fn cut(
    cells: Cells,
    weights: ArrayView4<'_, f32>,
    bias: &[f32],
    blocks: Blocks,
    method: impl Fn(&Cells, ArrayView4<'_, f32>, &[f32]) -> Method,
) -> Filters {
    let mut inner = cells.cut(blocks);
    let shape = (inner.out_channels, inner.in_channels, blocks.side, blocks.side);
    let cut = Array4::from_shape_fn(shape, |(to, from, y, x)| {
        // Only one of the two has more than one copy.
        let block = to / cells.out_channels + from / cells.in_channels;
        let [down, across] =
            [block / blocks.count, block % blocks.count].map(|at| at * blocks.side);
        let at = [to % cells.out_channels, from % cells.in_channels, down + y, across + x];
        weights.get(at).copied().unwrap_or(0.0)
    });
    let mut shifts = Cells { kernel: [blocks.span() + 1; 2], ..cells };
    if cells.copies_input() {
        (shifts.out_channels, inner.geometry) = (inner.in_channels, Geometry::PLAIN);
        let copy = Filter { cells: shifts, method: Method::Copy(blocks) };
        (
            Some((copy, blocks.side - 1)),
            Filter { cells: inner, method: method(&inner, cut.view(), bias) },
        )
    } else {
        (shifts.in_channels, shifts.geometry) = (inner.out_channels, Geometry::PLAIN);
        let parts = Filter {
            cells: inner,
            method: method(&inner, cut.view(), &vec![0.0; inner.out_channels]),
        };
        (
            Some((parts, blocks.span())),
            Filter { cells: shifts, method: Method::Sum(blocks, bias.to_vec()) },
        )
    }
}
