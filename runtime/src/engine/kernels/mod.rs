//! Direct, channels-last convolution and its input gradient, as tract ops.
//!
//! Sums are `f32` and run over taps in one fixed order, so a pixel's value does not depend on
//! where its tile lies. The error is that of a plain dot product: at most n·2⁻²⁴ of Σ|wx|.

mod filter;
mod layer;
mod map;
mod op;
mod product;
mod simd;
#[cfg(test)]
mod tests;

pub(super) use filter::{Filter, Geometry};
pub(super) use layer::{Finish, Layer};
pub(super) use map::Layout;
pub(super) use op::{TunedConvolution, round_to_half_op};
pub use simd::InstructionSet;
