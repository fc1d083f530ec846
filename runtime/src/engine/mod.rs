//! Computes a model's graph with tract. Nothing outside this module runs tract.
//!
//! A level's [`graph`] has its constants folded. [`patterns`] finds the convolutions in it, and
//! [`locality`] says how far they reach. Given the [`facts`] for one shape, each value that is a
//! [`primitive`] joins a [`fusion`], [`rewrite`] puts the tuned [`kernels`] in their place, and a
//! [`plan`] runs the result on each of the canvas's [`tiles`], or of the batch's [`blocks`].

mod blocks;
mod facts;
mod fusion;
mod graph;
mod kernels;
mod level;
mod limits;
mod locality;
mod options;
mod part;
mod patterns;
mod plan;
mod primitive;
mod rewrite;
mod tiled;
mod tiles;

use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};
use tract_onnx::prelude::{TractError, TractResult};

pub use kernels::InstructionSet;
pub(crate) use kernels::{Kernel, Vector};
pub(crate) use level::LevelEnergy;
use level::LevelGraph;
pub use options::{Kernels, Options, Precision};
pub(crate) use part::Stretch;

use crate::contain::contained;
use crate::{Error, Model, Result};

/// Every level of one model, and the threads that run them.
#[derive(Debug)]
pub(crate) struct Engine {
    levels: Vec<LevelGraph>,
    options: Options,
    pool: ThreadPool,
}

impl Engine {
    pub fn new(model: &Model, options: Options) -> Result<Self> {
        options.check()?;
        let levels = (0..model.card().levels.len())
            .map(|level| LevelGraph::new(model, level, options.precision));
        let pool = ThreadPoolBuilder::new().num_threads(options.threads).build();
        Ok(Self {
            levels: levels.collect::<Result<_>>()?,
            options,
            pool: pool.map_err(|error| Error::Request(format!("cannot start threads: {error}")))?,
        })
    }

    /// A level's energy. Its working memory is freed when it is dropped.
    pub fn level(&self, level: usize) -> LevelEnergy<'_> {
        LevelEnergy::new(&self.levels[level], self.options.for_energies())
    }

    /// The same for Langevin steps, whose noise is far above any rounding.
    pub fn drift(&self, level: usize) -> LevelEnergy<'_> {
        LevelEnergy::new(&self.levels[level], self.options.for_langevin())
    }

    /// The shift in pixels under which a level is the same again, if it is stationary and periodic.
    pub fn stride(&self, level: usize) -> Option<usize> {
        self.levels[level].stride()
    }

    pub fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.pool.install(work)
    }
}

/// tract's causes can run to many lines; the outermost names the node, and the innermost the fault.
fn engine_error(error: TractError) -> Error {
    let (outer, inner) = (error.to_string(), error.root_cause().to_string());
    let both = if outer == inner { outer } else { format!("{outer}: {inner}") };
    Error::Engine(both.lines().next().unwrap_or_default().into())
}

/// Runs tract on a graph that may be damaged.
fn guarded<T>(work: impl FnOnce() -> TractResult<T>) -> TractResult<T> {
    contained(work).map_err(|reason| TractError::msg(format!("it is malformed ({reason})")))?
}

/// These maps are only caches, so a panic on another thread leaves nothing in them to distrust.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
