//! The settings that work, for each family under each rule.

use deepframe_runtime::Method;
use deepframe_runtime::model::Reference;
use deepframe_runtime::sample::Settings;

use super::{Ascent, Recipe, Rule};
use crate::data::NoiseKind;
use crate::network::{Activation, Architecture, Mlp, Object, Texture};

/// The pixels of the images that the recipes for objects were measured on.
const USUAL_PIXELS: usize = 28 * 28;
const LEAST_BATCH: usize = 8;

/// A kind of model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Family {
    /// Coarse-to-fine DeepFRAME, from one photo
    Texture,
    /// DeepFRAME for aligned images
    Object,
    /// Fixed filters with learned potentials, from one photo
    Frame,
    /// Fixed filters with a weight for each position, for aligned images
    FrameObject,
    /// A dense network, for the rows of a table
    Mlp,
    /// Nonlinear ICA: the sources and clusters behind the rows of a table
    Ica,
}

/// How long a texture is learned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Quality {
    /// A first look, in half a minute
    Draft,
    /// A few minutes
    Normal,
    /// A larger network, in four times as long
    High,
}

/// A chain whose every step goes `share` = δ²/2σ² of the way to the auto-encoder's output.
fn chain(steps: u32, step_size: f32, share: f32) -> Settings {
    Settings { sigma: step_size / (2.0 * share).sqrt(), step_size, steps, start: 1.0 }
}

impl Family {
    /// The rule whose fresh samples measure best.
    pub fn default_rule(self) -> Rule {
        match self {
            Self::Mlp => Rule::Nce,
            Self::Ica => Rule::Exact,
            _ => Rule::ShortRun,
        }
    }

    /// The optimiser whose fresh samples measure best.
    pub fn default_ascent(self) -> Ascent {
        if self == Self::Texture { Ascent::Muon } else { Ascent::Adam }
    }

    /// The layers of its network, if they can be chosen, for states of `shape`.
    pub fn architecture(self, rule: Rule, shape: [usize; 3]) -> Option<Architecture> {
        let object = |side, width| Architecture {
            depth: Object::depth_to_reach(shape, side),
            width,
            activation: Activation::Silu,
        };
        match (self, rule) {
            (Self::Texture, _) => Some(Texture::DEFAULT),
            (Self::Mlp | Self::Ica, _) => Some(Mlp::DEFAULT),
            (Self::Object, Rule::Cd) => Some(object(8, 16)),
            (Self::Object, _) => Some(object(4, 24)),
            (Self::Frame | Self::FrameObject, _) => None,
        }
    }

    /// Its settings under `rule` and `ascent`. `ica` takes only its chain from these.
    pub fn recipe(self, rule: Rule, ascent: Ascent) -> Recipe {
        let texture = Recipe {
            seed: 0,
            rule,
            reference: Reference::Gaussian,
            ascent,
            updates: 4500,
            learning_rate: 2e-3,
            usual_rate: 2e-3,
            average_decay: 0.99,
            healthy_cosine: 0.6,
            shrink_rate: 0.1,
            calming: 0.0,
            method: Method::Langevin,
            chain: Settings { start: 0.5, ..chain(10, 0.02, 0.1) },
            sampling_steps: 10,
            batch: 2,
            chain_side: 64,
            crop_side: 96,

            data_noise: 0.04,
            start_noise: 0.5,
            turns: 4,
            life: 5,
            noise: NoiseKind::Mixture,
            noise_ratio: 2.0,
        };
        let frame = Recipe {
            updates: 500,
            learning_rate: 0.02,
            healthy_cosine: 0.0,
            chain: Settings { sigma: 1.0, step_size: 0.13, steps: 150, start: 1.0 },
            sampling_steps: 150,
            chain_side: 48,
            crop_side: 128,
            data_noise: 0.15,
            ..texture
        };
        let object = Recipe {
            updates: 2200,
            learning_rate: 1e-3,
            average_decay: 0.997,
            healthy_cosine: 0.3,
            shrink_rate: 0.01,
            calming: 0.5,
            chain: chain(10, 0.02, 0.3),
            sampling_steps: 30,
            batch: 32,
            data_noise: 0.05,
            start_noise: 0.3,
            ..texture
        };
        let table = Recipe {
            updates: 6000,
            learning_rate: 5e-3,
            average_decay: 0.995,
            healthy_cosine: -1.0,
            method: Method::Mala,
            chain: Settings { sigma: 1.0, step_size: 0.1, steps: 1, start: 1.0 },
            sampling_steps: 60,
            batch: 256,
            data_noise: 0.0,
            start_noise: 0.0,
            turns: 1,
            life: u32::MAX,
            ..texture
        };
        let steps = |steps: u32, recipe: Recipe| Recipe {
            chain: Settings { steps, ..recipe.chain },
            ..recipe
        };
        let recipe = match (self, rule) {
            (Self::Texture, Rule::Persistent) => Recipe { sampling_steps: 30, ..texture },
            (Self::Texture, _) => texture,
            (Self::Frame, Rule::ShortRun) => frame,
            (Self::Frame, _) => steps(50, Recipe { updates: 1500, learning_rate: 0.01, ..frame }),
            (Self::Object, Rule::Cd) => Recipe {
                updates: 600,
                learning_rate: 2e-3,
                average_decay: 0.98,
                healthy_cosine: 0.6,
                chain: chain(30, 0.25, 0.1),
                batch: 20,
                data_noise: 0.0,
                ..object
            },
            (Self::Object, _) => object,
            (Self::FrameObject, _) => Recipe {
                updates: 600,
                learning_rate: 5e-3,
                calming: 0.0,
                chain: chain(30, 0.1, 0.1),
                data_noise: 0.2,
                ..object
            },
            (Self::Mlp, Rule::ShortRun) => {
                steps(30, Recipe { method: Method::Langevin, healthy_cosine: 0.0, ..table })
            }
            (Self::Mlp, Rule::Cd) => steps(3, table),
            (Self::Mlp | Self::Ica, _) => table,
        };
        match ascent {
            Ascent::Adam | Ascent::Muon => recipe.at_rate(recipe.learning_rate),
            Ascent::Sgd => recipe.at_rate(self.plain_rate()),
        }
    }

    /// Gradients are of the gap for one pixel or row, so a plain step depends on the family.
    fn plain_rate(self) -> f32 {
        match self {
            Self::Texture => 0.013,
            Self::Frame => 0.5,
            Self::Object => 0.1,
            Self::FrameObject => 10.0,
            Self::Mlp | Self::Ica => 0.05,
        }
    }
}

impl Recipe {
    /// A `texture` recipe that takes another time.
    pub fn of_quality(self, quality: Quality) -> Self {
        match quality {
            Quality::Draft => Self { updates: 400, ..self },
            Quality::Normal => self,
            Quality::High => Self { updates: 6500, average_decay: 0.995, ..self },
        }
    }

    /// An `object` recipe under the uniform reference. At the usual rate the weights would start
    /// to circle, and their average then samples badly.
    pub fn between_walls(self) -> Self {
        Self {
            reference: Reference::Uniform,
            batch: 2 * self.batch,
            ..self.at_rate(0.3 * self.learning_rate)
        }
    }

    fn at_rate(self, rate: f32) -> Self {
        Self { learning_rate: rate, usual_rate: rate, ..self }
    }

    /// Larger images get smaller batches and then fewer updates, so that a fit takes as long.
    pub fn for_images_of(self, pixels: usize) -> Self {
        let budget = self.batch * USUAL_PIXELS;
        let batch = (budget / pixels).clamp(LEAST_BATCH, self.batch) / 2 * 2;
        let share = (budget as f32 / (batch * pixels) as f32).min(1.0);
        Self { batch, updates: (self.updates as f32 * share) as u32, ..self }
    }
}
