//! Resolves the arguments of a fit into its recipe and its network.

use anyhow::{Result, bail, ensure};
use deepframe_runtime::cli::WrongUsage;
use deepframe_runtime::model::Reference;
use deepframe_runtime::sample::Settings;
use deepframe_runtime::sample::noise::Stream;
use ndarray::Axis;

use super::args;
use super::source::Source;
use crate::data::{Data, Description, NoiseKind};
use crate::graph::Dim;
use crate::learn::{Family, Quality, Recipe, Rule, calibrated_gain};
use crate::network::{
    Adapted, Architecture, Frame, FrameObject, Imported, Mlp, Network, Object, Texture, batch_of,
};
use crate::session::Device;

/// FRAME's bins are set from a piece of the photo of at most this side.
const MEASURED_SIDE: usize = 512;
const MANY_IMAGES: usize = 1000;
const MOST_LAYERS: usize = 8;
const MOST_WEIGHTS: usize = 1 << 27;

/// Everything about a fit but the device.
pub(super) struct Plan {
    pub family: Family,
    pub recipe: Recipe,
    pub architecture: Option<Architecture>,
    network: Choice,
}

enum Choice {
    Texture(Texture),
    Frame(Frame),
    Adapted(Adapted),
    /// Its gain is still to be measured.
    Unscaled(Adapted),
}

impl Plan {
    pub fn new(args: &args::Fit, source: &Source, net: Option<Imported>) -> Result<Self> {
        let family = args.model.unwrap_or(source.default_family());
        let rule = args.rule.unwrap_or(family.default_rule());
        let channels = source.data().description().channels.len();
        let shape =
            if let Source::Images(stack) = source { stack.item_shape() } else { [channels, 1, 1] };
        let layers = family.architecture(rule, shape).filter(|_| net.is_none());
        refuse_what_does_not_apply(args, family, rule, layers.is_some())?;
        let layers = if args.texture.quality == Some(Quality::High) {
            layers.and(Some(Texture::DEEP))
        } else {
            layers
        };
        let architecture = layers.map(|default| args.network.architecture(default));
        let mut usual =
            family.recipe(rule, args.learning.optimiser.unwrap_or(family.default_ascent()));
        usual = args.texture.quality.into_iter().fold(usual, Recipe::of_quality);
        if family == Family::Object && rule != Rule::Cd && wants_walls(&args.network, source) {
            usual = usual.between_walls();
        }
        let recipe = recipe(args, usual, source);
        Settings::new(recipe.chain.into(), recipe.method)?;

        let suited = |adapted: Adapted| Adapted {
            centre: match source {
                Source::Images(stack) if !args.network.raw_units => {
                    Some(stack.mean_image().clone())
                }
                _ => None,
            },
            moves_reference: recipe.reference == Reference::Gaussian,
            is_normalised: rule == Rule::Nce,
            ..adapted
        };
        let network = match (family, net, architecture) {
            (_, Some(net), _) => {
                let (shape, gain) = (fitted_shape(args, &net, source)?, recipe.chain.sigma.powi(2));
                let adapted = suited(Adapted { shape, gain, ..Adapted::new(net) });
                let is_exact = family == Family::Mlp || args.network.sigma.is_some();
                if is_exact { Choice::Adapted(adapted) } else { Choice::Unscaled(adapted) }
            }
            (Family::Texture, _, Some(architecture)) => {
                Choice::Texture(Texture { channels, architecture })
            }
            (Family::Object, _, Some(architecture)) => {
                Choice::Unscaled(suited(Adapted::new(Object { shape, architecture })))
            }
            (Family::Mlp, _, Some(architecture)) => {
                Choice::Adapted(suited(Adapted::new(Mlp { columns: channels, architecture })))
            }
            (Family::FrameObject, ..) => {
                Choice::Adapted(suited(Adapted::new(FrameObject::new(shape))))
            }
            _ => Choice::Frame(frame_for(source.data())?),
        };
        let plan = Self { family, recipe, architecture, network };
        let weights: usize = plan
            .network()
            .parameters()
            .iter()
            .map(|parameter| parameter.shape.iter().product::<usize>())
            .sum();
        ensure!(
            weights <= MOST_WEIGHTS,
            "a network of {weights} weights is past the limit of 2^27"
        );
        Ok(plan)
    }

    /// Sets the gain of a network whose scale is not known beforehand.
    pub fn calibrate(&mut self, device: &Device) -> Result<()> {
        if let Choice::Unscaled(adapted) = &mut self.network {
            adapted.gain = calibrated_gain(&*adapted.inner, &adapted.shape, device)?;
        }
        Ok(())
    }

    pub fn network(&self) -> &dyn Network {
        match &self.network {
            Choice::Texture(texture) => texture,
            Choice::Frame(frame) => frame,
            Choice::Adapted(adapted) | Choice::Unscaled(adapted) => adapted,
        }
    }

    pub fn frame(&self) -> Option<&Frame> {
        if let Choice::Frame(frame) = &self.network { Some(frame) } else { None }
    }
}

/// A wall holds a plain background exactly. But without a Gaussian's pull the network alone must
/// remove the chain's first noise, which it learns only from many grey images.
fn wants_walls(flags: &args::Network, source: &Source) -> bool {
    let is_ours = flags.sigma.is_none() && flags.net.is_none();
    let suits = matches!(source, Source::Images(stack)
        if stack.description().shape[0] >= MANY_IMAGES && stack.is_cut_out());
    flags.reference.map_or(is_ours && suits, |reference| reference == Reference::Uniform)
}

fn frame_for(photo: &dyn Data) -> Result<Frame> {
    let Description { shape, units, .. } = photo.description();
    let piece = [1, shape[2], shape[0].min(MEASURED_SIDE), shape[1].min(MEASURED_SIDE)];
    let piece = photo.examples(&piece, Stream::new(0));
    Ok(Frame::new(piece.index_axis(Axis(0), 0).into_dimensionality()?, &units.to_data))
}

fn refuse_what_does_not_apply(
    args: &args::Fit,
    family: Family,
    rule: Rule,
    has_layers: bool,
) -> Result<()> {
    let (network, learning) = (&args.network, &args.learning);
    let sets_layers =
        network.depth.is_some() || network.width.is_some() || network.activation.is_some();
    refuse_misfits([
        (
            sets_layers && !has_layers,
            "--depth, --width and --activation apply only to the texture, object and mlp networks",
        ),
        (network.depth == Some(0) && family != Family::Mlp, "--depth 0 applies only to mlp"),
        (
            args.texture.quality.is_some() && family != Family::Texture,
            "--quality applies only to texture",
        ),
        (network.levels.is_some() && family != Family::Texture, "--levels applies only to texture"),
        (
            network.net.is_some() && matches!(family, Family::Frame | Family::FrameObject),
            "--net does not apply to FRAME, whose filters are fixed",
        ),
        (rule == Rule::Nce && family != Family::Mlp, "--rule nce applies only to mlp and ica"),
        (learning.noise == Some(NoiseKind::Own), "--noise self applies only to ica"),
        (network.depth > Some(MOST_LAYERS), "--depth is at most 8, but for ica"),
        (
            learning.sets_noise() && rule != Rule::Nce,
            "--noise and --noise-ratio apply only to --rule nce",
        ),
        (
            learning.steps.is_some() && rule == Rule::Nce,
            "--steps does not apply to --rule nce, which learns from no chain",
        ),
    ])
}

/// Refuses the first combination of flags that holds, with its reason.
pub(super) fn refuse_misfits<const N: usize>(misfits: [(bool, &str); N]) -> Result<()> {
    match misfits.into_iter().find(|(is_misfit, _)| *is_misfit) {
        Some((_, reason)) => bail!(WrongUsage(reason.into())),
        None => Ok(()),
    }
}

/// The family's recipe, suited to the data and then overridden by the flags.
fn recipe(args: &args::Fit, mut recipe: Recipe, source: &Source) -> Recipe {
    match source {
        Source::Images(stack) => {
            recipe = recipe.for_images_of(stack.item_shape()[1..].iter().product())
        }
        Source::Table(rows) => recipe.chain.step_size = rows.step_size(),
        Source::Photo(_) => (),
    }
    let (learning, own) = (&args.learning, recipe.chain);
    let sigma = args.network.sigma.unwrap_or(own.sigma);
    // A table's step follows its clusters. An image's keeps its share of the way to the reference.
    let scale = if matches!(source, Source::Table(_)) { sigma.min(1.0) } else { sigma / own.sigma };
    let steps = learning.steps.unwrap_or(own.steps);
    Recipe {
        seed: args.seed,
        reference: args.network.reference.unwrap_or(recipe.reference),
        updates: learning.updates.unwrap_or(recipe.updates),
        learning_rate: learning.learning_rate.unwrap_or(recipe.learning_rate),
        batch: learning.batch.unwrap_or(recipe.batch),
        noise: learning.noise.unwrap_or(recipe.noise),
        noise_ratio: learning.noise_ratio.unwrap_or(recipe.noise_ratio),
        sampling_steps: recipe.sampling_steps.max(steps),
        chain: Settings {
            sigma,
            step_size: learning.step_size.unwrap_or(own.step_size * scale),
            steps,
            ..own
        },
        ..recipe
    }
}

/// The shape of the states, which the user's network must take.
fn fitted_shape(args: &args::Fit, net: &Imported, source: &Source) -> Result<Vec<Dim>> {
    let (own, channels) = (net.state_shape(), source.data().description().channels.len());
    let shape = match source {
        Source::Photo(_) => vec![Dim::free("N"), channels.into(), Dim::free("H"), Dim::free("W")],
        Source::Images(stack) => batch_of(&stack.item_shape()),
        Source::Table(_) => batch_of(&[channels]),
    };
    let takes = own.len() == shape.len()
        && own.iter().zip(&shape).all(|(own, given)| own == given || own.fixed().is_none());
    ensure!(
        takes,
        "{} takes {own:?}, but {} needs a network that takes {shape:?}",
        net.files()[0].display(),
        args.data[0].display()
    );
    Ok(shape)
}
