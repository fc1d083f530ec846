//! Computes a model's graph with tract. Nothing outside this module runs tract.
//!
//! A level's [`graph`] has its constants folded. [`patterns`] finds the convolutions in it,
//! [`locality`] says how far they reach, [`rewrite`] puts the tuned [`kernels`] in their place,
//! and a [`plan`] runs the result on each of the canvas's [`tiles`], or of the batch's [`blocks`].

mod blocks;
mod graph;
mod kernels;
mod level;
mod locality;
mod options;
mod patterns;
mod plan;
mod rewrite;
mod tiles;

use rayon::{ThreadPool, ThreadPoolBuilder};

pub use kernels::InstructionSet;
pub(crate) use level::LevelEnergy;
use level::LevelGraph;
pub use options::{Kernels, Options, Precision};

use crate::{Error, Model, Result};

/// Every level of one model, and the threads that run them.
#[derive(Debug)]
pub(crate) struct Engine {
    levels: Vec<LevelGraph>,
    pool: ThreadPool,
}

impl Engine {
    pub fn new(model: &Model, options: Options) -> Result<Self> {
        options.check()?;
        let levels =
            (0..model.card().levels.len()).map(|level| LevelGraph::new(model, level, options));
        let pool = ThreadPoolBuilder::new().num_threads(options.threads).build();
        Ok(Self {
            levels: levels.collect::<Result<_>>()?,
            pool: pool.map_err(|error| Error::Request(format!("cannot start threads: {error}")))?,
        })
    }

    /// A level's energy. Its working memory is freed when it is dropped.
    pub fn level(&self, level: usize) -> LevelEnergy<'_> {
        LevelEnergy::new(&self.levels[level])
    }

    /// The shift in pixels under which a level is the same again, if it is stationary and periodic.
    pub fn stride(&self, level: usize) -> Option<usize> {
        self.levels[level].stride()
    }

    pub fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.pool.install(work)
    }
}
