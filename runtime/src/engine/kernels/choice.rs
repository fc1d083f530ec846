//! Picks a convolution's method by counting vector instructions. Nothing is timed, so one CPU
//! always picks alike and results repeat.

use super::cells::Cells;
use super::product::THIN_CHANNELS;
use super::shifts::Blocks;
use super::simd::Narrow;
use super::winograd::{FORMS, padded_breadth};

/// Patches that share one pass over the weights. Their transforms fit the second-level cache.
pub(super) const PATCHES_AT_ONCE: usize = 16;
/// Weights beyond this many values come from a slower cache on every pass.
const CACHED_WEIGHTS: usize = 1 << 17;
/// The cost of fetching a vector of those, in multiply-adds.
const FETCH: f32 = 4.0;
/// Transformed weights are larger than the kernel, and stop at this many values.
const MOST_WEIGHTS: usize = 1 << 24;

impl Narrow {
    /// More points would magnify its rounding too much.
    pub(super) fn most_points(self) -> usize {
        match self {
            Self::Integers => 8,
            Self::Halves => 4,
        }
    }
}

/// What the kernels run on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub lanes: usize,
    /// The 16-bit products to use, if any.
    pub narrow: Option<Narrow>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    Direct,
    Winograd {
        points: usize,
        narrow: Option<Narrow>,
    },
    /// Winograd's method on the kernel's blocks.
    Cut {
        blocks: Blocks,
        points: usize,
        narrow: Option<Narrow>,
    },
}

/// Every method that can compute `counts` cells of each of `images`, and its cost.
pub(super) fn choices(
    cells: &Cells,
    images: usize,
    counts: [usize; 2],
    machine: Machine,
) -> Vec<(Choice, f32)> {
    let mut choices =
        vec![(Choice::Direct, direct(cells, images * counts[0] * counts[1], machine.lanes))];
    let longer = cells.kernel[0].max(cells.kernel[1]);
    for narrow in [None].into_iter().chain(machine.narrow.map(Some)) {
        let machine = Machine { narrow, ..machine };
        for (points, patch) in FORMS {
            if narrow.is_some_and(|narrow| points > narrow.most_points()) {
                continue;
            }
            let taps = points + 1 - patch;
            let cost = |cells: &Cells, more: usize| {
                let patches = counts.iter().map(|count| (count + more).div_ceil(patch));
                winograd(cells, images * patches.product::<usize>(), points, machine)
            };
            if cells.taps() == taps {
                choices
                    .extend(cost(cells, 0).map(|cost| (Choice::Winograd { points, narrow }, cost)));
            } else if longer > taps && cells.can_be_cut() {
                let blocks = Blocks { count: longer.div_ceil(taps), side: taps };
                let inner = cells.cut(blocks);
                let copies =
                    if cells.copies_input() { inner.in_channels } else { inner.out_channels };
                let shifting = (2 * copies * images * counts[0] * counts[1]) as f32;
                let more = if cells.copies_input() { 0 } else { blocks.span() };
                let choice = Choice::Cut { blocks, points, narrow };
                choices.extend(cost(&inner, more).map(|cost| (choice, cost + shifting)));
            }
        }
    }
    choices
}

fn direct(cells: &Cells, count: usize, lanes: usize) -> f32 {
    let Cells { kernel: [rows, columns], in_channels, out_channels, .. } = *cells;
    let (step, count) = (cells.out_step(), count as f32);
    let outputs = (step * step) as f32 * count;
    if out_channels <= THIN_CHANNELS {
        let run = (columns.div_ceil(step) * in_channels).div_ceil(lanes);
        out_channels as f32 * (count * (rows * step * run) as f32 + 5.0 * outputs)
    } else {
        out_channels.div_ceil(lanes) as f32
            * (count * (rows * columns * in_channels) as f32 + 3.0 * outputs)
    }
}

fn winograd(
    cells: &Cells,
    patches: usize,
    points: usize,
    Machine { lanes, narrow }: Machine,
) -> Option<f32> {
    let breadth = padded_breadth(cells, narrow.is_some(), lanes);
    let weights = points * points * cells.depth() * breadth / if narrow.is_some() { 2 } else { 1 };
    let vectors = |step: usize, channels: usize| (step * (step * channels).div_ceil(lanes)) as f32;
    let inputs = vectors(cells.in_step(), cells.in_channels);
    let outputs = vectors(cells.out_step(), cells.out_channels);
    let transforms = (points + 3) as f32 * (inputs + outputs);
    let narrowing = if narrow.is_some() { 8.0 + 4.0 * inputs + 2.0 * outputs } else { 0.0 };
    let passes = if weights > CACHED_WEIGHTS { patches.div_ceil(PATCHES_AT_ONCE) } else { 0 };
    let products = (weights / lanes) as f32 * (patches as f32 + FETCH * passes as f32);
    (weights <= MOST_WEIGHTS)
        .then_some(products + (patches * points * points) as f32 * (transforms + narrowing))
}

impl Cells {
    /// A gradient is first turned into a forward convolution, whose padding cannot be negative.
    fn can_be_cut(&self) -> bool {
        let [rows, columns] = self.kernel;
        self.geometry.stride == 1
            && (!self.is_gradient || rows == columns && self.geometry.pad < rows)
    }

    /// Whether it is the input that gets shifted copies, as it has the fewer channels.
    pub(super) fn copies_input(&self) -> bool {
        self.in_channels <= self.out_channels
    }

    /// The forward convolution that is left when the kernel is cut, but for its padding.
    pub(super) fn cut(&self, blocks: Blocks) -> Self {
        let copies = blocks.count.pow(2);
        let [ins, outs] = if self.copies_input() { [copies, 1] } else { [1, copies] };
        Self {
            is_gradient: false,
            kernel: [blocks.side; 2],
            in_channels: ins * self.in_channels,
            out_channels: outs * self.out_channels,
            ..*self
        }
    }
}
