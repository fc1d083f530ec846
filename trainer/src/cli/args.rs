//! The command line's grammar.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum, value_parser};
use deepframe_runtime::cli::thread_count;

use crate::data::Exemplar;
use crate::learn::Recipe;
use crate::session::DeviceChoice;

/// Learns deepframe's energy-based models with ONNX Runtime.
#[derive(Debug, Parser)]
#[command(name = "trainer", bin_name = "trainer", version)]
pub(super) enum Command {
    /// Learn a texture from one photo
    Fit(Fit),
    /// Make a model of a network x -> f that was exported from PyTorch
    Import(Import),
    /// Write a model again with half-precision weights
    Export(Export),
}

#[derive(Debug, clap::Args)]
pub(super) struct Fit {
    /// A PNG, JPEG, TIFF, BMP or WebP photo, grey or colour
    pub data: PathBuf,
    /// The model file; a fresh sample goes beside it as STEM.sample.png
    #[arg(short, long, default_value = "model.onnx")]
    pub output: PathBuf,
    /// The model family
    #[arg(long, value_enum, default_value_t = Family::Texture)]
    pub model: Family,
    /// The learning rule
    #[arg(long, value_enum, default_value_t = Rule::ShortRun)]
    pub rule: Rule,
    /// Updates, over all levels
    #[arg(long, value_name = "N", default_value_t = Recipe::default().updates, value_parser = value_parser!(u32).range(1..))]
    pub updates: u32,
    /// Adam's peak learning rate
    #[arg(long, value_name = "R", default_value_t = Recipe::default().learning_rate, value_parser = positive)]
    pub learning_rate: f32,
    /// Pyramid levels [default: to suit the size of the photo's features]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=Exemplar::MAX_LEVELS as u64))]
    pub levels: Option<usize>,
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
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Family {
    /// Coarse-to-fine DeepFRAME
    Texture,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Rule {
    /// A few Langevin steps from noise, as the runtime will take them
    ShortRun,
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

fn positive(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|&value: &f32| value.is_finite() && value > 0.0)
        .ok_or("expected a number above 0")
}
