//! Training data, in model units.

mod exemplar;
mod whitening;

pub use exemplar::Exemplar;
