//! The JSON card: everything about a model that its graph does not say.

use serde::{Deserialize, Serialize};

use super::{Ica, Map, Units, map};
use crate::sample::{Bounds, Method, Mixture};
use crate::{Error, Result};

/// The ONNX metadata key that holds the card.
pub const CARD_KEY: &str = "deepframe";
/// The version of the file format that this release reads and writes.
pub const FORMAT: u32 = 1;

const MAX_LEVELS: usize = 12;

/// A model's units, sampler settings and history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// The file format's version.
    pub format: u32,
    /// The model family, such as `texture`.
    pub family: String,
    /// The learning rule, such as `short-run`.
    pub rule: String,
    /// The distribution that the network tilts.
    pub reference: Reference,
    /// The box of a uniform reference.
    pub bounds: Option<Bounds>,
    /// A name for each channel or column.
    pub channels: Vec<String>,
    /// The image files that the channels came from, and go to. Without any, they are one of 8 bits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub maps: Vec<Map>,
    /// The map between data and model units.
    pub units: Units,
    /// How the model's chains move.
    #[serde(default)]
    pub sampler: Method,
    /// Where a table's chains start, and where MALA proposes to jump.
    pub jumps: Option<Mixture>,
    /// The clusters and sources of an `ica` model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ica: Option<Ica>,
    /// The sampler's settings for each level, coarsest first.
    pub levels: Vec<Level>,
    /// How the model was trained, if it was.
    pub training: Option<Training>,
}

/// The distribution that the network tilts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Reference {
    /// N(mean, σ²I)
    Gaussian,
    /// Uniform on the range of the data
    Uniform,
    /// The network gives the whole energy
    #[cfg_attr(feature = "cli", value(skip))]
    None,
}

/// The Langevin chain of one level, as it was trained.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    /// The reference's standard deviation σ. With any but a Gaussian, only the scale of a descent's steps.
    pub sigma: f32,
    /// δ in x ← x − (δ²/2) ∇E + δz.
    pub step_size: Option<f32>,
    /// The number of steps. An imported model may have neither this nor a step size.
    pub steps: Option<u32>,
    /// The chain starts at the reference's mean plus noise of this standard deviation.
    pub start: f32,
}

/// How a model was trained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Training {
    /// The trainer's version.
    pub version: String,
    /// The seed of all its random numbers.
    pub seed: u64,
    /// Updates, over all levels.
    pub updates: u32,
    /// The optimiser's peak learning rate.
    pub learning_rate: f32,
    /// `cpu` or `cuda`.
    pub device: String,
    /// The shape of the data, channels last.
    pub data_shape: Vec<usize>,
}

impl Card {
    /// The distribution that exact samples start from, if the model has an inverse.
    pub fn sources(&self) -> Option<&Mixture> {
        self.ica.as_ref()?.sources.as_ref()
    }

    /// Its `maps`, or else the one image that grey or colour channels make.
    pub fn image_maps(&self) -> Vec<Map> {
        match (&self.maps[..], self.channels.len()) {
            ([], channels @ (1 | 3)) => vec![Map { name: "image".into(), channels, bits: 8 }],
            (maps, _) => maps.to_vec(),
        }
    }

    pub(super) fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let damaged = |reason: String| Error::Model(format!("damaged card: {reason}"));
        // The version comes first, as another format's card may have any other fields.
        let Version { format } = serde_json::from_str(json).map_err(|e| damaged(e.to_string()))?;
        if format != u64::from(FORMAT) {
            return Err(Error::Model(format!(
                "model format {format} is unknown; this release reads format {FORMAT}"
            )));
        }
        let card: Self = serde_json::from_str(json).map_err(|e| damaged(e.to_string()))?;
        card.check().map_err(damaged)?;
        Ok(card)
    }

    fn check(&self) -> Result<(), String> {
        if !(1..=MAX_LEVELS).contains(&self.levels.len()) {
            return Err(format!("{} levels, expected 1 to {MAX_LEVELS}", self.levels.len()));
        }
        for (index, level) in self.levels.iter().enumerate() {
            level.check(self.sampler).map_err(|reason| format!("level {index}: {reason}"))?;
        }
        if self.bounds.is_some() != (self.reference == Reference::Uniform) {
            return Err("a uniform reference needs bounds, and no other has them".into());
        }
        if self.sources().is_some() != (self.sampler == Method::Exact) {
            return Err("the exact sampler needs sources, and no other has them".into());
        }
        let channels = self.channels.len();
        self.ica.iter().try_for_each(|ica| ica.check(channels))?;
        self.units.check(channels)?;
        map::check(&self.maps, channels)?;
        self.bounds.iter().try_for_each(|bounds| bounds.check(channels))?;
        self.jumps.iter().try_for_each(|mixture| mixture.check(channels))
    }
}

impl Level {
    /// The most steps that one level may take.
    pub const MAX_STEPS: u32 = 1_000_000;

    /// Says what is out of range for `method`, if anything is.
    pub fn check(&self, method: Method) -> Result<(), String> {
        let Self { sigma, step_size, steps, start } = *self;
        if !((1e-9..=1e9).contains(&sigma) && start.is_finite() && start >= 0.0) {
            Err(format!("sigma {sigma} must be from 1e-9 to 1e9, and start {start} not negative"))
        } else if let Some(size) = step_size.filter(|&size| !(size > 0.0 && size.is_finite())) {
            Err(format!("step size {size} must be above 0 and finite"))
        } else if let Some(step_size) =
            step_size.filter(|&size| method == Method::Langevin && size >= 2.0 * sigma)
        {
            Err(format!(
                "step size {step_size} must be below {}, where the chain turns unstable",
                2.0 * sigma
            ))
        } else if let Some(steps) = steps.filter(|&steps| steps > Self::MAX_STEPS) {
            Err(format!("{steps} steps is past the limit of {}", Self::MAX_STEPS))
        } else {
            Ok(())
        }
    }
}
