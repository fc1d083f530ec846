//! Analysis by synthesis: raise the score of the data, and lower that of the model's own samples.

mod chain;
mod contrast;
mod course;
mod crew;
mod defaults;
mod fit;
mod gain;
mod guard;
mod optimiser;
mod pool;
mod recipe;
mod shard;
mod share;
mod trial;

pub use chain::{ChainEnd, ChainRunner, step_graph, sweep_graph};
pub use crew::Progress;
pub use defaults::{Family, Quality};
pub use fit::{Fit, GRAPH_NAMES, Trained};
pub use gain::calibrated_gain;
pub use optimiser::Ascent;
pub(crate) use optimiser::{Decays, Optimiser, update_graph};
pub(crate) use recipe::even_share;
pub use recipe::{Recipe, Rule};
pub(crate) use shard::CERTAINLY_NOISE;
pub use trial::Trial;
