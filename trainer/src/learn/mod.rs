//! Analysis by synthesis: raise the score of the data, and lower that of the model's own samples.

mod chain;
mod contrast;
mod guard;
mod optimiser;
mod pool;
mod recipe;
mod texture;

pub use chain::{ChainEnd, ChainRunner, step_graph};
pub use recipe::Recipe;
pub use texture::{Progress, TextureFit};
