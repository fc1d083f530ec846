//! Tests that need both the trainer and the runtime.

mod bad_input;
mod commands;
mod distributions;
mod engines;
mod gradients;
mod hopfield;
mod import;
mod support;
