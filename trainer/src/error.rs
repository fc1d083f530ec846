//! The library's one error type.

/// What can go wrong. Each message is one line that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A graph was wired wrongly.
    #[error("bad graph: {0}")]
    Graph(String),
    /// A network made elsewhere cannot be differentiated.
    #[error("cannot import {}: {reason}", path.display())]
    Import {
        /// Its file.
        path: std::path::PathBuf,
        /// What is in the way.
        reason: String,
    },
    /// Nothing can be learned from the data with these settings.
    #[error("{0}")]
    Data(String),
    /// ONNX Runtime could not be found, fetched or loaded.
    #[error("{0}")]
    Library(String),
    /// The CUDA execution provider cannot be used.
    #[error("CUDA is not available: {0}")]
    Cuda(String),
    /// ONNX Runtime failed to run a graph.
    #[error("ONNX Runtime failed: {0}")]
    Session(String),
    /// Training left the finite numbers, or the range of the data.
    #[error("training diverged {0}; a lower --learning-rate may help")]
    Diverged(String),
    /// A checkpoint is damaged, or of another fit.
    #[error("{0}")]
    Checkpoint(String),
    /// A picture or chart could not be made.
    #[error("cannot draw the report: {0}")]
    Report(String),
    /// The runtime library refused a model or a file.
    #[error(transparent)]
    Runtime(#[from] deepframe_runtime::Error),
}

/// A result with the library's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
