//! Learns deepframe's energy-based models with ONNX Runtime, and writes them as ONNX files.
//!
//! A [`network`] is a forward pass on a [`graph`]. Reverse-mode autodiff turns it into the graphs
//! that [`learn`] runs in a [`session`], and into the file that [`export`] writes.
//! [`ica`] learns sources and clusters on the same graph and sessions, with no chains.
//! A [`job`] gives either kind of fit its checkpoints, and the processes that share it.

pub mod cli;
pub mod data;
mod error;
pub mod export;
pub mod graph;
pub mod ica;
pub mod job;
pub mod learn;
pub mod network;
pub mod report;
pub mod session;

pub use error::{Error, Result};
