//! The command line's grammar.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, Subcommand, ValueEnum};

use crate::{Kernels, Method, Options, Precision, Size};

/// Samples deepframe's energy-based models on any CPU.
#[derive(Debug, Parser)]
#[command(name = "runtime", bin_name = "runtime", version)]
pub(super) struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Draw fresh samples
    Synthesize(Synthesize),
    /// Descend from an input to the nearest energy minimum
    Recall(Recall),
    /// Print each input's energy and Hopfield residual
    Score(Score),
    /// Write each row's sources, cluster and log-density under an ica model
    Unmix(Unmix),
    /// Describe a model
    Info(Info),
    /// Time one whole Langevin step at the finest level
    Bench(Bench),
}

#[derive(Debug, clap::Args)]
pub(super) struct Synthesize {
    /// A model made by `trainer fit`
    pub model: PathBuf,
    /// Where to write; the extension picks the format [default: out.png, or out.csv for rows]
    #[arg(short, long)]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub batch: Batch,
    /// The seed of the noise
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Steps at each level [default: the model's]
    #[arg(long, value_name = "N")]
    pub steps: Option<u32>,
    /// δ in x ← x − (δ²/2) ∇E + δz; MALA tunes it from there [default: the model's]
    #[arg(long, value_name = "D")]
    pub step_size: Option<f32>,
    /// How samples are drawn [default: the model's]
    #[arg(long, value_enum)]
    pub sampler: Option<Method>,
    /// Print MALA's diagnostics as one JSON object a level
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct Batch {
    /// Width and height in pixels [default: 512x512]
    #[arg(long, value_name = "WxH")]
    pub size: Option<Size>,
    /// The number of samples
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub count: usize,
}

#[derive(Debug, clap::Args)]
pub(super) struct Recall {
    /// A model made by `trainer fit`
    pub model: PathBuf,
    /// An image, a table, or a batch in a .npy or IDX file
    pub input: PathBuf,
    /// Where to write what is recalled [default: nowhere]
    #[arg(short, long)]
    pub output: Option<PathBuf>,
    /// The most steps to take
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub steps: u32,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct Score {
    /// A model made by `trainer fit`
    pub model: PathBuf,
    /// Images, tables, or batches in .npy or IDX files
    #[arg(required = true)]
    pub inputs: Vec<PathBuf>,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct Unmix {
    /// A model made by `trainer fit --model ica`
    pub model: PathBuf,
    /// A table, or rows in a .npy file
    pub input: PathBuf,
    /// Where to write: a .csv, .tsv or .npy file
    #[arg(short, long, default_value = "sources.csv")]
    pub output: PathBuf,
}

#[derive(Debug, clap::Args)]
pub(super) struct Info {
    /// A model made by `trainer fit`
    pub model: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct Bench {
    /// A model made by `trainer fit`
    pub model: PathBuf,
    #[command(flatten)]
    pub batch: Batch,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Engine")]
pub(super) struct Engine {
    /// Worker threads; results do not depend on it [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = super::thread_count())]
    threads: Option<usize>,
    /// The precision of weights and activations
    #[arg(long, global = true, value_enum, default_value_t = PrecisionChoice::Auto)]
    precision: PrecisionChoice,
    /// Our convolution kernels, or only tract's
    #[arg(long, global = true, value_enum, default_value_t = KernelChoice::Tuned)]
    kernels: KernelChoice,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum PrecisionChoice {
    Auto,
    F32,
    F16,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum KernelChoice {
    Tuned,
    Stock,
}

impl Engine {
    pub fn options(&self) -> Options {
        Options {
            threads: self.threads.unwrap_or(0),
            precision: match self.precision {
                PrecisionChoice::Auto => Precision::auto(),
                PrecisionChoice::F32 => Precision::F32,
                PrecisionChoice::F16 => Precision::F16,
            },
            kernels: match self.kernels {
                KernelChoice::Tuned => Kernels::tuned(),
                KernelChoice::Stock => Kernels::Stock,
            },
        }
    }
}
