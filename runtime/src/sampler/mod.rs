//! A model made ready to run, in data units.

mod ica;
mod inpaint;
mod progress;
mod sketch;
mod steer;
mod window;

use std::time::{Duration, Instant};

use ndarray::{ArrayD, ArrayViewD, Axis, Slice};
use rayon::prelude::*;

pub use ica::Unmixed;
use progress::{Meter, Watcher};

use crate::element::zeros;
use crate::engine::{Engine, LevelEnergy};
use crate::model::{Card, Domain, Level};
use crate::sample::hopfield::{AutoEncoder, Descent};
use crate::sample::noise::Noise;
use crate::sample::{Diagnostics, Energy, Method, Process, Settings, langevin, mala, pyramid};
use crate::{Element, Error, Model, Options, Precision, Result, Score, Size};

/// The most numbers that one request may make: a colour image of the largest size.
const MAX_VALUES: usize = 3 * Size::MAX_SIDE * Size::MAX_SIDE;
/// A Langevin model's own steps may be too few for MALA to tune its step size in.
const LEAST_MALA_STEPS: u32 = 200;

/// What to sample. The default is one sample of seed 0 with the model's own settings.
#[derive(Clone, Copy, Debug)]
pub struct Synthesis {
    /// The size, for a stationary model. It defaults to 512x512.
    pub size: Option<Size>,
    /// The number of samples.
    pub count: usize,
    /// The seed of the noise.
    pub seed: u64,
    /// The number of the first sample. Each number gives its own sample, whatever the count.
    pub first_chain: u64,
    /// Steps at each level, in place of the model's.
    pub steps: Option<u32>,
    /// The step size δ, in place of the model's. MALA tunes it from there.
    pub step_size: Option<f32>,
    /// The sampler, in place of the model's.
    pub method: Option<Method>,
}

impl Default for Synthesis {
    fn default() -> Self {
        Self {
            size: None,
            count: 1,
            seed: 0,
            first_chain: 0,
            steps: None,
            step_size: None,
            method: None,
        }
    }
}

/// What [`Sampler::sample`] drew.
#[derive(Clone, Debug)]
pub struct Samples<T> {
    /// `[N, H, W, C]` or `[N, D]`.
    pub data: ArrayD<T>,
    /// Under MALA, how each level's chains mixed.
    pub diagnostics: Vec<Diagnostics>,
}

/// What [`Sampler::recall`] reached.
#[derive(Clone, Debug)]
pub struct Recalled<T> {
    /// The last states, shaped like the inputs.
    pub data: ArrayD<T>,
    /// How each descent ended.
    pub descents: Vec<Descent>,
}

/// Runs one model. It keeps its plans between calls, and can be shared between threads.
#[derive(Debug)]
pub struct Sampler {
    card: Card,
    domain: Domain,
    engine: Engine,
    watcher: Watcher,
}

impl Sampler {
    /// Prepares a model. Plans are made when a size is first used.
    pub fn new(model: &Model, options: Options) -> Result<Self> {
        if options.precision == Precision::F16 && model.card().sources().is_some() {
            return Err(Error::Request("an invertible network magnifies the rounding of f16, so this model runs only in f32".into()));
        }
        let engine = Engine::new(model, options)?;
        Ok(Self {
            card: model.card().clone(),
            domain: model.domain(),
            engine,
            watcher: Watcher::default(),
        })
    }

    /// Calls `watch` after each step of a synthesis, with about the share of it that is done.
    pub fn with_progress(self, watch: impl Fn(f32) + Send + Sync + 'static) -> Self {
        Self { watcher: Watcher(Some(Box::new(watch))), ..self }
    }

    /// Samples tile seamlessly when both sides are multiples of this. `None` if they never do.
    pub fn period(&self) -> Option<usize> {
        let levels = self.card.levels.len();
        (0..levels).try_fold(1, |period: usize, level| {
            let own = self.engine.stride(level)? << (levels - 1 - level);
            (period..=Size::MAX_SIDE).step_by(period).find(|multiple| multiple.is_multiple_of(own))
        })
    }

    /// Draws fresh samples, `[N, H, W, C]` or `[N, D]`. Images are not clipped to 0..1.
    pub fn synthesize<T: Element>(&self, request: &Synthesis) -> Result<ArrayD<T>> {
        Ok(self.sample(request)?.data)
    }

    /// As [`synthesize`](Self::synthesize), with MALA's diagnostics.
    pub fn sample<T: Element>(&self, request: &Synthesis) -> Result<Samples<T>> {
        let (shape, canvas) = self.shapes(request)?;
        let method = request.method.unwrap_or(self.card.sampler);
        if method == Method::Exact {
            let data = self.card.units.decode(self.draw_exactly(request, &shape)?.view())?;
            return Ok(Samples { data, diagnostics: Vec::new() });
        }
        let levels = self.settings(request, method)?;
        let mut diagnostics = Vec::new();
        let jumps = method == Method::Mala && self.card.jumps.is_some();
        let meter = Meter::new(&self.watcher, &levels, 1 + usize::from(jumps));
        let mut states = self.engine.install(|| {
            pyramid::coarse_to_fine(&canvas, levels.len(), |level, mean| {
                let noise = Noise { seed: request.seed, first_chain: request.first_chain, level };
                let process = self.process(levels[level]);
                if method == Method::Langevin {
                    return langevin::Chains::start(mean, process, noise)?
                        .finish(&meter.counting(level, self.engine.drift(level)));
                }
                let energy = meter.counting(level, self.engine.level(level));
                let (states, mixing) =
                    mala::Chains::start(&energy, mean, process, noise)?.finish()?;
                diagnostics.push(mixing);
                Ok(states)
            })
        })?;
        states.slice_each_axis_inplace(|axis| Slice::from(..shape[axis.axis.0]));
        Ok(Samples { data: self.card.units.decode(states.view())?, diagnostics })
    }

    /// The energy and Hopfield residual of each input, at the finest level.
    ///
    /// With several levels, the reference mean is the input itself, halved and doubled.
    /// Under a uniform reference an image is first clipped to its range, so that one bright pixel
    /// does not make the energy infinite.
    pub fn score<T: Element>(&self, data: ArrayViewD<'_, T>) -> Result<Vec<Score>> {
        let mut states = self.encode(data)?;
        if let Some(bounds) = self.card.bounds.as_ref().filter(|_| self.domain != Domain::Row) {
            bounds.clamp(&mut states);
        }
        let energy = self.engine.level(self.card.levels.len() - 1);
        self.engine.install(|| self.auto_encoder(&energy, &self.mean_of(&states)?).scores(&states))
    }

    /// Descends from each input to a local minimum of the energy that [`score`](Self::score)
    /// gives, in at most `step_limit` steps. The reference mean stays that of the input.
    pub fn recall<T: Element>(
        &self,
        data: ArrayViewD<'_, T>,
        step_limit: u32,
    ) -> Result<Recalled<T>> {
        let mut states = self.encode(data)?;
        let energy = self.engine.level(self.card.levels.len() - 1);
        let inputs: Vec<_> = states.axis_chunks_iter_mut(Axis(0), 1).collect();
        let descents = inputs.into_par_iter().map(|mut input| {
            let mut x = input.to_owned();
            let descent =
                self.auto_encoder(&energy, &self.mean_of(&x)?).descend(&mut x, step_limit)?;
            input.assign(&x);
            Ok(descent)
        });
        let descents = self.engine.install(|| descents.collect::<Result<_>>())?;
        Ok(Recalled { data: self.card.units.decode(states.view())?, descents })
    }

    /// Times whole Langevin steps at the finest level, noise included, after one to warm up.
    /// It takes at least `steps` of them, and goes on until `duration` has passed.
    pub fn time_steps(
        &self,
        request: &Synthesis,
        steps: usize,
        duration: Duration,
    ) -> Result<Vec<Duration>> {
        let (_, canvas) = self.shapes(request)?;
        let level = self.card.levels.len() - 1;
        let noise = Noise { seed: request.seed, first_chain: request.first_chain, level };
        // A step takes as long whatever its size, so a model that has none can still be timed.
        let Level { sigma, step_size, start, .. } = self.card.levels[level];
        let settings =
            Settings { sigma, step_size: step_size.unwrap_or(sigma / 100.0), steps: 0, start };
        self.engine.install(|| {
            let energy = self.engine.drift(level);
            let mut chains =
                langevin::Chains::start(zeros(&canvas)?, self.process(settings), noise)?;
            chains.step(&energy)?;
            let (began, mut times) = (Instant::now(), Vec::new());
            while times.len() < steps || began.elapsed() < duration {
                let step_began = Instant::now();
                chains.step(&energy)?;
                times.push(step_began.elapsed());
            }
            Ok(times)
        })
    }

    /// One level's energy and gradient in model units, for samplers of your own.
    /// It runs on the caller's rayon pool.
    pub fn energy(&self, level: usize) -> Result<impl Energy + '_> {
        match self.card.levels.len() {
            levels if level < levels => Ok(self.engine.level(level)),
            levels => Err(Error::Request(format!("no level {level} in a model of {levels}"))),
        }
    }

    /// The shape of the states asked for, and of the canvas that they are cut from.
    fn shapes(&self, request: &Synthesis) -> Result<(Vec<usize>, Vec<usize>)> {
        let size = match (self.domain, request.size) {
            (Domain::Image(None), size) => Some(size.unwrap_or_default()),
            (Domain::Image(Some(own)), Some(size)) if size != own => {
                return Err(Error::Request(format!("this model makes only {own}, not {size}")));
            }
            (Domain::Image(own), _) => own,
            (Domain::Row, None) => None,
            (Domain::Row, Some(_)) => {
                return Err(Error::Request("this model makes rows, which have no size".into()));
            }
        };
        let mut shape = vec![request.count, self.card.channels.len()];
        shape.extend(size.iter().flat_map(|size| [size.height(), size.width()]));
        let most = MAX_VALUES / shape[1..].iter().product::<usize>();
        if !(1..=most).contains(&request.count) {
            let count = request.count;
            return Err(Error::Request(format!(
                "count {count} must be from 1 to {most} at this size"
            )));
        }
        let mut canvas = shape.clone();
        canvas[2..].iter_mut().for_each(|side| *side = self.canvas_side(*side));
        Ok((shape, canvas))
    }

    /// The least side, from `side` on, that every level's chain can run on.
    fn canvas_side(&self, side: usize) -> usize {
        side.next_multiple_of(self.period().unwrap_or(1 << (self.card.levels.len() - 1)))
    }

    fn settings(&self, request: &Synthesis, method: Method) -> Result<Vec<Settings>> {
        let least = if (self.card.sampler, method) == (Method::Langevin, Method::Mala) {
            LEAST_MALA_STEPS
        } else {
            0
        };
        let overridden = |own: &Level| Level {
            steps: request.steps.or(own.steps.map(|steps| steps.max(least))),
            step_size: request.step_size.or(own.step_size),
            ..*own
        };
        self.card.levels.iter().map(|own| Settings::new(overridden(own), method)).collect()
    }

    fn process(&self, settings: Settings) -> Process<'_> {
        Process { settings, bounds: self.card.bounds.as_ref(), jumps: self.card.jumps.as_ref() }
    }

    fn encode<T: Element>(&self, data: ArrayViewD<'_, T>) -> Result<ArrayD<f32>> {
        let channels = self.card.channels.len();
        // Each strided layer needs something left to pad.
        let least = 2 * self.engine.stride(self.card.levels.len() - 1).unwrap_or(1);
        let (fits, expected) = match (self.domain, data.shape()) {
            (Domain::Row, shape) => {
                (matches!(*shape, [_, d] if d == channels), format!("[N, {channels}]"))
            }
            (Domain::Image(Some(size)), shape) => {
                let own = [size.height(), size.width(), channels];
                let expected = format!("[N, {}, {}, {channels}]", own[0], own[1]);
                (matches!(shape, [_, rest @ ..] if rest == own), expected)
            }
            (Domain::Image(None), shape) => (
                matches!(*shape, [_, h, w, c] if c == channels && h.min(w) >= least),
                format!("[N, H, W, {channels}] with sides of at least {least}"),
            ),
        };
        if !fits || data.is_empty() {
            return Err(Error::Request(format!(
                "expected shape {expected}, found {:?}",
                data.shape()
            )));
        }
        if !data.iter().all(|&value| value.into().is_finite()) {
            return Err(Error::Request("the input holds values that are not finite".into()));
        }
        self.card.units.encode(data)
    }

    /// The finest level's reference mean for given states.
    fn mean_of(&self, states: &ArrayD<f32>) -> Result<ArrayD<f32>> {
        if self.card.levels.len() == 1 {
            zeros(states.shape())
        } else {
            pyramid::implied_mean(states)
        }
    }

    fn auto_encoder<'a>(
        &'a self,
        energy: &'a LevelEnergy<'a>,
        mean: &'a ArrayD<f32>,
    ) -> AutoEncoder<'a, LevelEnergy<'a>> {
        let sigma = self.card.levels[self.card.levels.len() - 1].sigma;
        AutoEncoder { energy, mean, sigma, bounds: self.card.bounds.as_ref() }
    }
}
