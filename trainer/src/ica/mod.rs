//! Nonlinear ICA: the mixture of exponential families p(x) = b(x) Σ a·exp(η·T(x)).
//!
//! A form is that density as a graph: tied to an invertible flow, which identifies sources, or free.
//! A fit trains several restarts in rounds, and searches for better clusters between rounds.
//! Inside, rows lie along the last axis, `[D, N]`, where ops on so few columns run fastest.

mod affines;
mod assessment;
mod contrast;
mod course;
mod diagonal;
mod export;
mod fit;
mod flow;
mod form;
mod free;
mod observations;
mod recipe;
mod refit;
mod round;
mod search;
mod tied;

pub use assessment::{Agreement, Assessment};
pub use fit::{Fit, Trained};
pub use observations::Observations;
pub use recipe::Recipe;
pub use round::{GRAPH_NAMES, Progress};
