//! Runs graphs in ONNX Runtime. Nothing outside this module names ort.

mod device;
mod driver;
mod library;
mod program;
mod wheel;

pub use device::{Device, DeviceChoice};
pub(crate) use driver::gpus;
pub use program::{Buffer, Program};

use crate::Error;

/// ONNX Runtime's messages run to several lines, padded with spaces.
fn one_line(error: impl std::fmt::Display) -> String {
    error.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn failed<R>(error: ort::Error<R>) -> Error {
    Error::Session(one_line(error))
}
