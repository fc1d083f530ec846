//! Samplers over any [`Energy`]. States are in model units: `[N, C, H, W]` or `[N, D]`.

mod bounds;
mod diagnostics;
pub mod hopfield;
pub mod langevin;
pub mod mala;
mod mixture;
pub mod noise;
mod process;
pub mod pyramid;

use ndarray::ArrayD;

pub use bounds::Bounds;
pub use diagnostics::Diagnostics;
pub use mixture::{Component, Mixture};
pub use process::{Method, Process, Settings};

use crate::Result;

/// One level's energy E(x) = ‖x − mean‖² / 2σ² − f(x), over a batch of states.
/// Under a uniform reference it is −f(x).
pub trait Energy {
    /// The energy of each state.
    fn energy(&self, x: &ArrayD<f32>, mean: &ArrayD<f32>) -> Result<Vec<f64>>;

    /// Writes ∂E/∂x into the caller's buffer, which is shaped like `x`.
    fn gradient(&self, x: &ArrayD<f32>, mean: &ArrayD<f32>, out: &mut ArrayD<f32>) -> Result<()>;

    /// The relative size of rounding errors in both.
    fn resolution(&self) -> f64;
}
