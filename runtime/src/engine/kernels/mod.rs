//! Channels-last convolution and its input gradient, as tract ops.
//!
//! A [`layer`] walks a map in bands, and computes each by the [`direct`] method or by
//! [`winograd`]'s. Sums are `f32` and run in one fixed order, so results repeat exactly.

mod aligned;
mod direct;
mod filter;
mod layer;
mod map;
mod op;
mod product;
mod simd;
#[cfg(test)]
mod tests;
mod winograd;

pub(super) use filter::{Filter, Geometry};
pub(super) use layer::{Finish, Layer};
pub(super) use map::Layout;
pub(super) use op::{TunedConvolution, round_to_half_op};
pub use simd::InstructionSet;
