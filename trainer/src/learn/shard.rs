//! One part of an update: a batch of data, what the rule contrasts it with, and their gradient.

use deepframe_runtime::sample::noise::Noise;
use ndarray::{Array1, ArrayD, Axis};

use super::chain::{ChainEnd, ChainRunner};
use super::pool::Pool;
use super::recipe::Draw;
use super::share::{HALVES, Share};
use super::{Fit, Rule};
use crate::Result;
use crate::session::{Buffer, Device, Program};

/// As the noise's log-density outside a uniform reference, it tells the logit that no data is there.
pub(crate) const CERTAINLY_NOISE: f32 = 1e4;

/// One shard's chains.
#[derive(Clone, Debug)]
pub(super) struct Chains {
    pub states: Buffer,
    pub mean: Buffer,
}

/// What a shard measured.
pub(super) struct Contribution {
    pub gap: f32,
    pub objective: Option<f32>,
    pub drift: f32,
    pub cosine: f32,
    pub acceptance: Option<f32>,
    pub gradients: Vec<Buffer>,
    pub chains: Chains,
}

/// What an update works with.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub weights: &'a [Buffer],
    /// The finished levels. Their number is the level being trained.
    pub coarser: &'a [Vec<Buffer>],
    pub update: u32,
    /// The persistent chains whose turn it is.
    pub kept: Option<&'a Chains>,
}

/// Sessions of its own. What it contributes depends only on the [`Moment`].
pub(super) struct Shard<'a> {
    fit: &'a Fit<'a>,
    device: &'a Device,
    share: Share,
    chain: ChainRunner,
    gradient: Program,
    pool: Option<Pool>,
}

impl<'a> Shard<'a> {
    pub fn new(fit: &'a Fit<'a>, share: Share, device: &'a Device, threads: usize) -> Result<Self> {
        let compile = |index: usize| device.compile(&fit.graphs()[index], threads);
        Ok(Self {
            fit,
            device,
            share,
            chain: ChainRunner(compile(0)?),
            gradient: compile(1)?,
            pool: None,
        })
    }

    pub fn contribute(&mut self, now: Moment<'_>) -> Result<Contribution> {
        let Fit { recipe, shapes, .. } = self.fit;
        let process = self.fit.process(recipe.chain_at(now.coarser.len()));
        let (mut batch, own_mean) = self.examples(now)?;
        self.noise(Draw::DataNoise, now, self.fit.cut.count).add(0, recipe.data_noise, &mut batch);
        process.confine(&mut batch);

        let noise = self.noise(Draw::Chain, now, self.fit.cut.count);
        let Chains { states: start, mean } = match (recipe.rule, own_mean, now.kept) {
            // `nce` learns from no chain, but one from the data shows how the model will sample.
            (Rule::Cd | Rule::Nce, Some(mean), _) => {
                let mut start = batch.clone();
                noise.add(0, recipe.start_noise, &mut start);
                process.confine(&mut start);
                Chains { states: start.into(), mean: mean.into() }
            }
            (_, _, Some(kept)) if !self.starts_afresh(now.update) => kept.clone(),
            _ => self.fresh_chains(now, noise)?,
        };
        let ChainEnd { states, drift, cosine, acceptance, gradients: last } =
            self.chain.run_from(now.weights, start, &mean, &shapes.chains, process, noise)?;

        let mut gradients = match recipe.rule {
            Rule::Nce => self.against_noise(batch, now)?,
            _ => {
                let swing = last.iter().filter(|_| recipe.calming > 0.0);
                self.gradient
                    .run([&batch.into(), &states].into_iter().chain(swing).chain(now.weights))?
            }
        };
        let scalars = gradients.drain(..gradients.len() - now.weights.len());
        let scalars = scalars.map(|scalar| scalar.to_scalar()).collect::<Result<Vec<_>>>()?;
        Ok(Contribution {
            gap: scalars[0],
            objective: scalars.get(1).copied(),
            drift,
            cosine,
            acceptance,
            gradients,
            chains: Chains { states, mean },
        })
    }

    /// This shard's piece of its half's data, and unless they are plain crops their reference means.
    fn examples(&self, now: Moment<'_>) -> Result<(ArrayD<f32>, Option<ArrayD<f32>>)> {
        let (Fit { data, recipe, shapes, cut, .. }, level) = (self.fit, now.coarser.len());
        let stream = recipe.stream(Draw::Batch, self.place(level, now.update));
        let shape = [&[cut.batch() / HALVES], &shapes.data[1..]].concat();
        let own = |half: ArrayD<f32>| {
            half.slice_axis(Axis(0), cut.in_half(self.share).into())
                .as_standard_layout()
                .into_owned()
        };
        if shapes.takes_crops {
            return Ok((own(data.batch(level, &shape, stream)), None));
        }
        let [states, mean] = data.states(level, &shape, stream)?.map(own);
        Ok((states, Some(mean)))
    }

    /// Whether it is time for this turn's persistent chains to start again. Those times are
    /// spread, so that chains of every age are always in use.
    fn starts_afresh(&self, update: u32) -> bool {
        let (turns, life) = (self.fit.recipe.turns, self.fit.recipe.life);
        let (round, turn) = (update / turns, update % turns);
        let age = u64::from(round) + u64::from(turn) + self.share.half as u64 * u64::from(life / 2);
        age.is_multiple_of(life.into())
    }

    /// Chains around zeros, or around a sample of the coarser levels.
    fn fresh_chains(&mut self, now: Moment<'_>, noise: Noise) -> Result<Chains> {
        let (fit, level) = (self.fit, now.coarser.len());
        let (shape, process) = (&fit.shapes.chains[..], fit.process(fit.recipe.chain_at(level)));
        if level == 0 {
            // After a rollback, it would hold samples of weights that are gone.
            self.pool = None;
            let mean = ArrayD::zeros(shape);
            return Ok(Chains { states: process.start(&mean, noise)?.into(), mean: mean.into() });
        }
        let mut pool = match self.pool.take() {
            Some(pool) if pool.levels() == level => pool,
            _ => Pool::new(fit, level, self.device)?,
        };
        let (half, first_chain) = (self.share.half as u64, noise.first_chain);
        let mean =
            pool.mean(fit, &mut self.chain, now.coarser, now.update, |update, coarser| Noise {
                first_chain,
                ..fit.recipe.noise_for(Draw::Pool, [level as u64, update.into(), half], coarser)
            })?;
        let states = self.pool.insert(pool).start(&mean, shape, process.settings.start, noise)?;
        Ok(Chains { states, mean })
    }

    fn against_noise(&mut self, batch: ArrayD<f32>, now: Moment<'_>) -> Result<Vec<Buffer>> {
        let mixture = self.fit.noise.as_ref().expect("a fit by `nce` has noise");
        let count = self.fit.shapes.samples[0];
        let drawn = mixture.draw(self.noise(Draw::Contrast, now, count), 0, count);
        let log_noise = |rows: &ArrayD<f32>| {
            let logs =
                rows.outer_iter().zip(mixture.log_density(rows)).map(|(row, log)| {
                    match self.fit.bounds() {
                        Some(bounds) if !bounds.holds(row) => CERTAINLY_NOISE,
                        _ => log as f32,
                    }
                });
            Array1::from_iter(logs).into_dyn()
        };
        let [of_batch, of_drawn] = [&batch, &drawn].map(log_noise);
        self.gradient
            .run([batch, drawn, of_batch, of_drawn].map(Buffer::from).iter().chain(now.weights))
    }

    fn place(&self, level: usize, update: u32) -> [u64; 3] {
        [level as u64, update.into(), self.share.half as u64]
    }

    /// The noise of this shard's `count` items, which follow those of the pieces before it.
    fn noise(&self, draw: Draw, now: Moment<'_>, count: usize) -> Noise {
        let level = now.coarser.len();
        Noise {
            first_chain: (self.share.piece * count) as u64,
            ..self.fit.recipe.noise_for(draw, self.place(level, now.update), level)
        }
    }
}
