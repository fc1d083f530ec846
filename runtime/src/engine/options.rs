//! How a model is run.

use std::fmt;

use super::InstructionSet;
use super::kernels::{Machine, Narrow};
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
            _ if self.precision == Precision::I16 && !self.kernels.multiplies_integers() => {
                Err(Error::Request(format!(
                    "the {} kernels of this CPU have no i16 products",
                    self.kernels
                )))
            }
            _ if self.threads > Self::MAX_THREADS => {
                Err(Error::Request(format!("at most {} threads can be used", Self::MAX_THREADS)))
            }
            _ => Ok(()),
        }
    }

    /// These options as Langevin steps use them, with `Auto` settled.
    pub fn for_langevin(self) -> Self {
        match self.precision {
            Precision::Auto
                if self.kernels.multiplies_integers()
                    && self.kernels != Kernels::Tuned(InstructionSet::Portable) =>
            {
                Self { precision: Precision::I16, ..self }
            }
            _ => self.for_energies(),
        }
    }

    /// These options as scores, descents and MALA use them, with `Auto` settled.
    pub fn for_energies(self) -> Self {
        if self.precision == Precision::Auto {
            Self { precision: Precision::F32, ..self }
        } else {
            self
        }
    }

    pub(super) fn machine(self, set: InstructionSet) -> Machine {
        let wanted = match self.precision {
            Precision::Auto | Precision::F32 => None,
            Precision::F16 => Some(Narrow::Halves),
            Precision::I16 => Some(Narrow::Integers),
        };
        Machine { lanes: set.lanes(), narrow: wanted.filter(|_| wanted == set.narrow()) }
    }
}

/// The precision of weights and activations. Sums, energies and chain states are never below `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Precision {
    /// i16 for Langevin steps where that is faster, and f32 for all else
    Auto,
    /// Single precision
    F32,
    /// Half precision
    F16,
    /// f32, but the large products are of 16-bit integers, scaled to fit
    I16,
}

impl Precision {
    /// The fastest precision that suits each job.
    pub fn auto() -> Self {
        Self::Auto
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::I16 => "i16",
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
        Self::Tuned(InstructionSet::best())
    }

    /// Whether they can run in [`Precision::I16`] on this CPU.
    fn multiplies_integers(self) -> bool {
        matches!(self, Self::Tuned(set) if set.narrow() == Some(Narrow::Integers))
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
