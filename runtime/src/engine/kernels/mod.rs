//! Channels-last convolution, its input gradient and pointwise work, as tract ops.
//!
//! A [`layer`] walks its maps in bands. It sums each by the [`direct`] method, by [`winograd`]'s,
//! or by [`shifts`] that cut a large kernel down to size, as [`choice`] decides, and then applies a
//! [`formula`]. Sums run in one fixed order, so results repeat exactly.

mod ahead;
mod aligned;
mod cells;
mod choice;
mod direct;
mod filter;
mod formula;
mod functions;
mod halves;
mod layer;
mod map;
mod op;
mod product;
mod shifts;
mod simd;
#[cfg(test)]
mod tests;
mod winograd;

pub(super) use cells::Geometry;
pub(super) use choice::Machine;
pub(super) use filter::Linear;
pub(super) use formula::{Formula, Operand, Operation};
pub(super) use layer::Layer;
pub(super) use map::{Layout, Shape};
pub(super) use op::{Tuned, Turn, round_to_half_op};
pub use simd::InstructionSet;
pub(crate) use simd::{Kernel, Narrow, Vector};
