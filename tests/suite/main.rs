//! Tests that need both the trainer and the runtime.

mod bad_input;
mod commands;
mod damaged;
mod devices;
mod distributions;
mod divergence;
mod engines;
mod families;
mod formats;
mod gradients;
mod hopfield;
mod ica;
mod import;
mod learning;
#[cfg(target_os = "linux")]
mod limits;
mod materials;
#[cfg(feature = "mpi")]
mod ranks;
mod repair;
#[cfg(target_os = "linux")]
mod resume;
mod samplers;
mod stacks;
mod support;
mod tables;
mod windows;
