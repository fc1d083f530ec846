//! Samples deepframe's energy-based models on any CPU.
//!
//! A [`Model`] is a checked ONNX file. A [`Sampler`] runs it: it draws samples, scores inputs,
//! descends from them to the nearest energy minimum and unmixes rows.
//! Arrays are [`ndarray`] arrays of `f32`
//! or [`half::f16`] in data units: `[N, H, W, C]` in 0..1 for images, `[N, D]` for rows.
//!
//! ```
//! use deepframe_runtime::{Model, Options, Sampler, Size, Synthesis, half::f16};
//!
//! let model = Model::load("../models/bricks.onnx")?;
//! let sampler = Sampler::new(&model, Options::default())?;
//! let request = Synthesis { size: Some(Size::new(96, 64)?), seed: 7, ..Synthesis::default() };
//! let images = sampler.synthesize::<f16>(&request)?;
//! assert_eq!(images.shape(), [1, 64, 96, 3]);
//! # Ok::<(), deepframe_runtime::Error>(())
//! ```

#[cfg(feature = "cli")]
pub mod cli;
mod contain;
mod element;
mod engine;
mod error;
#[cfg(feature = "io")]
pub mod io;
pub mod model;
pub mod sample;
mod sampler;
mod size;
mod window;

pub use element::Element;
pub use engine::{InstructionSet, Kernels, Options, Precision};
pub use error::{Error, Result};
pub use model::Model;
pub use sample::hopfield::{Score, Status};
pub use sample::{Diagnostics, Method};
pub use sampler::{Recalled, Sampler, Samples, Synthesis, Unmixed};
pub use size::Size;
pub use window::Window;
pub use {half, ndarray};
