//! The command line's grammar.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, Subcommand, ValueEnum};

use super::WrongUsage;
use crate::size::parse_sides;
use crate::{InstructionSet, Kernels, Method, Options, Precision, Size, Window};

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
    /// Print a shell's completion script
    Completions(super::Completions),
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
    /// Make only this part of the canvas, which may then be up to a billion pixels a side
    #[arg(long, value_name = "X,Y,WxH", value_parser = parse_window)]
    window: Option<([usize; 2], Size)>,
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
    #[command(flatten)]
    pub start: Start,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Starting from a picture")]
pub(super) struct Start {
    /// A sketch of the layout; or with --mask or --make-tile, a photo of each of the model's maps
    #[arg(long, value_name = "PICTURE", num_args = 1.., conflicts_with = "window")]
    pub init: Vec<PathBuf>,
    /// Resample the photo where this picture is white
    #[arg(long, value_name = "PICTURE", requires = "init", conflicts_with = "size")]
    pub mask: Option<PathBuf>,
    /// Resample the photo's edges, so that it tiles
    #[arg(long, requires = "init", conflicts_with = "size")]
    pub make_tile: bool,
    /// How closely to follow the sketch, from 0 to 1 [default: 0.6]
    #[arg(long, value_name = "S", requires = "init", conflicts_with_all = ["mask", "make_tile"], value_parser = share)]
    pub strength: Option<f32>,
}

fn share(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..=1.0).contains(value))
        .ok_or("expected a number from 0 to 1")
}

#[derive(Debug, clap::Args)]
pub(super) struct Batch {
    /// Width and height in pixels [default: 512x512]
    #[arg(long, value_name = "WxH", value_parser = parse_sides)]
    size: Option<[usize; 2]>,
    /// The number of samples
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub count: usize,
}

impl Batch {
    pub fn size(&self) -> Result<Option<Size>, WrongUsage> {
        let size = self.size.map(|[width, height]| Size::new(width, height)).transpose();
        size.map_err(|error| WrongUsage(format!("invalid value for '--size': {error}")))
    }
}

impl Synthesize {
    pub fn window(&self) -> Result<Option<Window>, WrongUsage> {
        let canvas = self.batch.size.unwrap_or([Size::default().width(), Size::default().height()]);
        let window = self.window.map(|(corner, size)| Window::new(canvas, corner, size));
        window.transpose().map_err(|error| WrongUsage(error.to_string()))
    }
}

fn parse_window(text: &str) -> Result<([usize; 2], Size), String> {
    let expected =
        || "expected LEFT,TOP,WIDTHxHEIGHT in whole pixels, such as 1024,0,512x512".to_string();
    let [x, y, size] = text.split(',').collect::<Vec<_>>()[..] else { return Err(expected()) };
    let [x, y] = [x, y].map(|number| number.trim().parse().map_err(|_| expected()));
    Ok(([x?, y?], size.parse().map_err(|error: crate::Error| error.to_string())?))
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
    #[arg(long, global = true, value_enum, default_value_t = Precision::Auto)]
    precision: Precision,
    /// Our kernels for this CPU or for a named instruction set, or only tract's
    #[arg(long, global = true, value_enum, default_value_t = KernelChoice::Tuned)]
    kernels: KernelChoice,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum KernelChoice {
    Tuned,
    Stock,
    Avx512,
    Avx2,
    Neon,
    Portable,
}

impl Engine {
    pub fn options(&self) -> Options {
        Options {
            threads: self.threads.unwrap_or(0),
            precision: self.precision,
            kernels: match self.kernels {
                KernelChoice::Tuned => Kernels::tuned(),
                KernelChoice::Stock => Kernels::Stock,
                KernelChoice::Avx512 => Kernels::Tuned(InstructionSet::Avx512),
                KernelChoice::Avx2 => Kernels::Tuned(InstructionSet::Avx2),
                KernelChoice::Neon => Kernels::Tuned(InstructionSet::Neon),
                KernelChoice::Portable => Kernels::Tuned(InstructionSet::Portable),
            },
        }
    }
}
