//! Tests that need both the trainer and the runtime.

mod bad_input;
mod commands;
mod distributions;
mod engines;
mod families;
mod gradients;
mod hopfield;
mod ica;
mod import;
mod learning;
mod materials;
mod repair;
mod samplers;
mod stacks;
mod support;
mod tables;
mod windows;
