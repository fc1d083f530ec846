//! The command line's grammar.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, value_parser};
use deepframe_runtime::Size;
use deepframe_runtime::cli::{Completions, thread_count};
use deepframe_runtime::model::{Base, Reference};

use crate::data::{Exemplar, Labels, NoiseKind};
use crate::learn::{Ascent, Family, Quality, Rule};
use crate::network::{Activation, Architecture};
use crate::session::DeviceChoice;

/// Learns deepframe's energy-based models with ONNX Runtime.
#[derive(Debug, Parser)]
#[command(name = "trainer", bin_name = "trainer", version)]
pub(super) enum Command {
    /// Learn a model from a photo, from aligned images or from a table
    Fit(Box<Fit>),
    /// Make a model of a network x -> f that was exported from PyTorch
    Import(Import),
    /// Write a model again with half-precision weights
    Export(Export),
    /// Say which library and devices were found, and compare a GPU with the CPU
    Doctor,
    /// Print a shell's completion script
    Completions(Completions),
}

#[derive(Debug, clap::Args)]
pub(super) struct Fit {
    /// A photo; several, or a folder of them; a .npy or IDX stack; or a CSV or .npy table
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// The model file. A fresh sample, a report and a log go beside it
    #[arg(short, long, default_value = "model.onnx")]
    pub output: PathBuf,
    /// The model family [default: to suit the data]
    #[arg(long, value_enum)]
    pub model: Option<Family>,
    /// The learning rule [default: the family's best]
    #[arg(long, value_enum)]
    pub rule: Option<Rule>,
    /// Where to train
    #[arg(long, value_enum, default_value_t = DeviceChoice::Auto)]
    pub device: DeviceChoice,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    pub threads: Option<usize>,
    /// The seed of all random numbers
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Also write the training graphs into this folder
    #[arg(long, value_name = "DIR")]
    pub save_graph: Option<PathBuf>,
    #[command(flatten)]
    pub resuming: Resuming,
    #[command(flatten)]
    pub texture: Texture,
    #[command(flatten)]
    pub network: Network,
    #[command(flatten)]
    pub learning: Learning,
    #[command(flatten)]
    pub ica: Ica,
}

impl Fit {
    /// Whether any flag asks for nonlinear ICA.
    pub fn is_for_ica(&self) -> bool {
        let Ica { clusters, labels, base, restarts } = &self.ica;
        self.model == Some(Family::Ica)
            || self.rule == Some(Rule::Exact)
            || clusters.or(*restarts).is_some()
            || labels.is_some()
            || base.is_some()
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Checkpoints")]
pub(super) struct Resuming {
    /// Go on from the checkpoint beside the model file. Give the same data and flags again
    #[arg(long)]
    pub resume: bool,
    /// Start afresh, and replace that checkpoint
    #[arg(long, conflicts_with = "resume")]
    pub start_over: bool,
    /// The least time between checkpoints [default: 5, or more if they are slow to write]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub checkpoint_every: Option<Duration>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Textures")]
pub(super) struct Texture {
    /// The images are aligned maps of one material, such as colour, normal and height
    #[arg(long)]
    pub maps: bool,
    /// Resize the photos by this factor first; 0.5 halves the size of their features
    #[arg(long, value_name = "FACTOR", value_parser = positive)]
    pub scale: Option<f32>,
    /// How long to learn [default: normal]
    #[arg(long, value_enum)]
    pub quality: Option<Quality>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Nonlinear ICA")]
pub(super) struct Ica {
    /// The number of clusters [default: by held-out likelihood]
    #[arg(long, value_name = "N", value_parser = between(1, Labels::MAX_CLUSTERS))]
    pub clusters: Option<usize>,
    /// The name or number of a column of known clusters; blank or NA where unknown
    #[arg(long, value_name = "COLUMN")]
    pub labels: Option<String>,
    /// The base measure [default: tied]
    #[arg(long, value_enum)]
    pub base: Option<Base>,
    /// Fits from different starts, of which the likeliest is kept [default: 4, or 2 if not tied]
    #[arg(long, value_name = "N", value_parser = between(1, 256))]
    pub restarts: Option<usize>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The model (defaults suit the family and the data)")]
pub(super) struct Network {
    /// Your own network x -> f, exported from PyTorch
    #[arg(long, value_name = "FILE")]
    pub net: Option<PathBuf>,
    /// Convolutions, a table's hidden layers, or ica's invertible blocks
    #[arg(long, value_name = "N", value_parser = between(0, 64))]
    pub depth: Option<usize>,
    /// The filters or units of the first layer
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    pub width: Option<usize>,
    /// What follows each layer
    #[arg(long, value_enum)]
    pub activation: Option<Activation>,
    /// What the network tilts [default: gaussian, or uniform for many grey objects on black or white]
    #[arg(long, value_enum)]
    pub reference: Option<Reference>,
    /// σ in the energy ‖x‖²/2σ² − f(x)
    #[arg(long, value_name = "S", value_parser = positive)]
    pub sigma: Option<f32>,
    /// Show the network the data as it is, not centred and scaled
    #[arg(long)]
    pub raw_units: bool,
    /// A texture's pyramid levels
    #[arg(long, value_name = "N", value_parser = between(1, Exemplar::MAX_LEVELS))]
    pub levels: Option<usize>,
    /// The size at which photos of objects are learned [default: at most 64 a side]
    #[arg(long, value_name = "WxH")]
    pub size: Option<Size>,
}

impl Network {
    /// The `default` layers, overridden by the flags.
    pub fn architecture(&self, default: Architecture) -> Architecture {
        Architecture {
            depth: self.depth.unwrap_or(default.depth),
            width: self.width.unwrap_or(default.width),
            activation: self.activation.unwrap_or(default.activation),
        }
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Learning (defaults suit the family and the rule)")]
pub(super) struct Learning {
    /// Updates, over all levels; for ica, of each restart
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub updates: Option<u32>,
    /// How a gradient becomes a step [default: muon for texture, else adam]
    #[arg(long, alias = "optimizer", value_enum)]
    pub optimiser: Option<Ascent>,
    /// The peak learning rate
    #[arg(long, value_name = "R", value_parser = positive)]
    pub learning_rate: Option<f32>,
    /// The examples, and the chains, of one update; rounded up to an even number
    #[arg(long, value_name = "N", value_parser = between(1, 4096))]
    pub batch: Option<usize>,
    /// The steps that chains take in one update
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub steps: Option<u32>,
    /// δ in x ← x − (δ²/2) ∇E + δz
    #[arg(long, value_name = "D", value_parser = positive)]
    pub step_size: Option<f32>,
    /// The noise of nce [default: self if ica is tied, else mixture]
    #[arg(long, value_enum)]
    pub noise: Option<NoiseKind>,
    /// Under nce, the rows of noise for each row of data [default: 1 if ica is tied, else 2]
    #[arg(long, value_name = "NU", value_parser = noise_ratio)]
    pub noise_ratio: Option<f32>,
}

impl Learning {
    pub fn sets_noise(&self) -> bool {
        self.noise.is_some() || self.noise_ratio.is_some()
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Import {
    /// An ONNX network that gives one score f for each input
    pub network: PathBuf,
    /// The model file
    #[arg(short, long, default_value = "model.onnx")]
    pub output: PathBuf,
    /// σ in the energy ‖x‖²/2σ² − f(x)
    #[arg(long, value_name = "S", default_value_t = 1.0, value_parser = positive)]
    pub sigma: f32,
    /// The Langevin steps that the model will take
    #[arg(long, value_name = "N")]
    pub steps: Option<u32>,
    /// δ in x ← x − (δ²/2) ∇E + δz
    #[arg(long, value_name = "D", value_parser = positive)]
    pub step_size: Option<f32>,
}

#[derive(Debug, clap::Args)]
pub(super) struct Export {
    /// A model made by `trainer fit`
    pub model: PathBuf,
    /// Store the weights as f16, which halves the file
    #[arg(long, required = true)]
    pub f16: bool,
    /// The new model file
    #[arg(short, long)]
    pub output: PathBuf,
}

fn between(least: usize, most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..=most as u64)
}

fn noise_ratio(text: &str) -> Result<f32, &'static str> {
    positive(text)
        .ok()
        .filter(|&ratio| ratio <= 100.0)
        .ok_or("expected a number above 0, up to 100")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("expected a number of seconds, from 0")
}

fn positive(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|&value: &f32| value.is_finite() && value > 0.0)
        .ok_or("expected a number above 0")
}
