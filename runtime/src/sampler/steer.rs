//! Chains that are corrected after every step: what inpainting and sketches share.

use ndarray::{ArrayD, ArrayView3, ArrayViewD, Axis};

use super::progress::Meter;
use super::{Sampler, Synthesis};
use crate::model::Domain;
use crate::sample::langevin::Chains;
use crate::sample::noise::Noise;
use crate::sample::{Method, Settings, pyramid};
use crate::{Error, Result, Size};

/// The chains of one request.
pub(super) struct Steering<'a> {
    pub sampler: &'a Sampler,
    pub levels: Vec<Settings>,
    request: &'a Synthesis,
    meter: Meter<'a>,
}

impl<'a> Steering<'a> {
    /// `picture` is what the request starts from, and each of its samples takes `passes`.
    pub fn new(
        sampler: &'a Sampler,
        request: &'a Synthesis,
        picture: ArrayView3<'_, f32>,
        passes: usize,
    ) -> Result<Self> {
        let refuse = |reason: String| Err(Error::Request(reason));
        let ((height, width, found), channels) = (picture.dim(), sampler.card.channels.len());
        if sampler.domain != Domain::Image(None) {
            return refuse(
                "only a model that makes any size, such as a texture, can start from a picture"
                    .into(),
            );
        }
        if request.method.unwrap_or(sampler.card.sampler) != Method::Langevin {
            return refuse("starting from a picture needs the langevin sampler".into());
        }
        if found != channels {
            return refuse(format!("expected a picture of {channels} channels, found {found}"));
        }
        if !picture.iter().all(|value| value.is_finite()) {
            return refuse("the picture holds values that are not finite".into());
        }
        sampler.shapes(&Synthesis { size: Some(Size::new(width, height)?), ..*request })?;
        let levels = sampler.settings(request, Method::Langevin)?;
        let meter = Meter::new(&sampler.watcher, &levels, request.count * passes);
        Ok(Self { sampler, levels, request, meter })
    }

    /// One image for each of the request's samples, as a batch. `make` is given the sample's index.
    pub fn batch(&self, make: impl Fn(u64) -> Result<ArrayD<f32>> + Sync) -> Result<ArrayD<f32>> {
        let images = self
            .sampler
            .engine
            .install(|| (0..self.request.count as u64).map(&make).collect::<Result<Vec<_>>>())?;
        let views: Vec<ArrayViewD<'_, f32>> = images.iter().map(|array| array.view()).collect();
        Ok(ndarray::concatenate(Axis(0), &views).expect("samples have one shape"))
    }

    /// Samples a canvas whose `sides` suit the model. `correct(level, later, x)` follows each step,
    /// which `later` more will follow. Pass 0 has the noise of a plain sample.
    pub fn run(
        &self,
        [index, pass]: [u64; 2],
        sides: [usize; 2],
        correct: impl Fn(usize, u32, &mut ArrayD<f32>) -> Result<()>,
    ) -> Result<ArrayD<f32>> {
        let (sampler, Synthesis { seed, first_chain, .. }) = (self.sampler, *self.request);
        let shape = [1, sampler.card.channels.len(), sides[0], sides[1]];
        pyramid::coarse_to_fine(&shape, self.levels.len(), |level, mean| {
            let noise = Noise {
                seed,
                first_chain: first_chain.wrapping_add(index),
                level: level + pass as usize * self.levels.len(),
            };
            let (settings, energy) =
                (self.levels[level], self.meter.counting(level, sampler.engine.drift(level)));
            let mut chains = Chains::start(mean, sampler.process(settings), noise)?;
            for later in (0..settings.steps).rev() {
                chains.step(&energy)?;
                correct(level, later, chains.states_mut())?;
            }
            chains.into_states().map_err(|_| Error::Diverged(level))
        })
    }
}
