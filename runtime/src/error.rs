//! The library's one error type.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// What can go wrong. Each message is one line that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or understood.
    #[error("cannot read {}: {reason}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// A file could not, or must not, be written.
    #[error("cannot write {}: {reason}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What is in the way.
        reason: String,
    },
    /// The bytes are not a model that this release can run.
    #[error("{0}")]
    Model(String),
    /// The request does not fit the model, or is past a limit.
    #[error("{0}")]
    Request(String),
    /// The graph could not be planned or run.
    #[error("cannot run the model's graph: {0}")]
    Engine(String),
    /// The chain left the finite numbers.
    #[error("the chain diverged at level {0}; a smaller step size may help")]
    Diverged(usize),
}

/// A result with the library's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn read(path: &Path, reason: impl Display) -> Self {
        Self::Read { path: path.into(), reason: reason.to_string() }
    }
}
