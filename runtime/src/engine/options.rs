//! How a model is run.

use std::fmt;

use super::InstructionSet;
use crate::{Error, Result};

/// How a model is run. The default is the fastest choice for this CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Worker threads, or 0 for one for each core. Results do not depend on it.
    pub threads: usize,
    /// The precision of weights and activations.
    pub precision: Precision,
    /// Whose convolutions run.
    pub kernels: Kernels,
}

impl Default for Options {
    fn default() -> Self {
        Self { threads: 0, precision: Precision::auto(), kernels: Kernels::tuned() }
    }
}

impl Options {
    /// The most threads that may be asked for.
    pub const MAX_THREADS: usize = 1024;

    pub(super) fn check(self) -> Result<()> {
        match self.kernels {
            Kernels::Tuned(set) if !set.is_available() => {
                Err(Error::Request(format!("this CPU cannot run the {set} kernels")))
            }
            _ if self.threads > Self::MAX_THREADS => {
                Err(Error::Request(format!("at most {} threads can be used", Self::MAX_THREADS)))
            }
            _ => Ok(()),
        }
    }
}

/// The precision of weights and activations. Sums, energies and chain states are never below `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// Single precision.
    F32,
    /// Half precision.
    F16,
}

impl Precision {
    /// The faster precision. Every kernel path multiplies in `f32`, so `f16` only adds conversions.
    pub fn auto() -> Self {
        Self::F32
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
        })
    }
}

/// Whose convolutions run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernels {
    /// deepframe's, wherever they recognise the graph, and tract's elsewhere.
    Tuned(InstructionSet),
    /// Only tract's: slower, and the oracle for the tuned ones.
    Stock,
}

impl Kernels {
    /// The tuned kernels for the widest instruction set that this CPU has.
    pub fn tuned() -> Self {
        Self::Tuned(InstructionSet::available().next().unwrap_or(InstructionSet::Portable))
    }
}

impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tuned(set) => set.fmt(f),
            Self::Stock => f.write_str("stock"),
        }
    }
}
