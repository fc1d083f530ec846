//! One part of an update: a batch of data, what the rule contrasts it with, and their gradient.

use deepframe_runtime::sample::noise::Noise;
use ndarray::{Array1, ArrayD, Axis, Slice};

use super::chain::{ChainEnd, ChainRunner};
use super::pool::reference_means;
use super::recipe::Draw;
use super::{Fit, Rule};
use crate::Result;
use crate::session::{Buffer, Program};

/// The batches of reference means that the coarser levels make at once, and the updates they last.
const POOL_SIZE: usize = 16;
const POOL_LIFE: u32 = 100;
/// As the noise's log-density outside a uniform reference, it tells the logit that no data is there.
pub(crate) const CERTAINLY_NOISE: f32 = 1e4;

/// What a shard measured.
pub(super) struct Contribution {
    pub gap: f32,
    pub objective: Option<f32>,
    pub drift: f32,
    pub cosine: f32,
    pub acceptance: Option<f32>,
    pub gradients: Vec<Buffer>,
}

/// The weights that an update works with.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub weights: &'a [Buffer],
    /// The finished levels. Their number is the level being trained.
    pub coarser: &'a [Vec<Buffer>],
    pub update: u32,
}

/// Sessions of its own, and what it keeps between updates.
pub(super) struct Shard<'a> {
    fit: &'a Fit<'a>,
    index: usize,
    chain: ChainRunner,
    gradient: Program,
    means: ArrayD<f32>,
    /// Each turn's persistent chains, on the device, and their reference means.
    kept: Vec<Option<(Buffer, ArrayD<f32>)>>,
}

impl<'a> Shard<'a> {
    pub fn new(fit: &'a Fit<'a>, index: usize, step: Program, gradient: Program) -> Self {
        Self {
            fit,
            index,
            chain: ChainRunner(step),
            gradient,
            means: ArrayD::zeros(vec![0]),
            kept: Vec::new(),
        }
    }

    pub fn contribute(&mut self, now: Moment<'_>) -> Result<Contribution> {
        let (Fit { data, recipe, shapes, .. }, level) = (self.fit, now.coarser.len());
        let (process, stream) =
            (self.fit.process(recipe.chain_at(level)), recipe.stream(Draw::Batch, self.place(now)));
        let (mut batch, own_mean) = if shapes.takes_crops {
            (data.batch(level, &shapes.data, stream), None)
        } else {
            let [states, mean] = data.states(level, &shapes.data, stream)?;
            (states, Some(mean))
        };
        self.noise(Draw::DataNoise, now).add(0, recipe.data_noise, &mut batch);
        process.confine(&mut batch);

        let noise = self.noise(Draw::Chain, now);
        let (start, mean) = match (recipe.rule, own_mean) {
            // `nce` learns from no chain, but one from the data shows how the model will sample.
            (Rule::Cd | Rule::Nce, Some(mean)) => {
                let mut start = batch.clone();
                noise.add(0, recipe.start_noise, &mut start);
                process.confine(&mut start);
                (Some(start.into()), mean)
            }
            _ => {
                let fresh = self.fresh_mean(now)?;
                self.resume(now).map_or((None, fresh), |(states, mean)| (Some(states), mean))
            }
        };
        let ChainEnd { states, drift, cosine, acceptance, gradients: last } =
            self.chain.run(now.weights, start, &mean, process, noise)?;

        let mut gradients = match recipe.rule {
            Rule::Nce => self.against_noise(batch, now)?,
            _ => {
                let swing = last.iter().filter(|_| recipe.calming > 0.0);
                self.gradient
                    .run([&batch.into(), &states].into_iter().chain(swing).chain(now.weights))?
            }
        };
        if recipe.rule == Rule::Persistent {
            self.kept[(now.update % recipe.turns) as usize] = Some((states, mean));
        }
        let scalars = gradients.drain(..gradients.len() - now.weights.len());
        let scalars = scalars.map(|scalar| scalar.to_scalar()).collect::<Result<Vec<_>>>()?;
        Ok(Contribution {
            gap: scalars[0],
            objective: scalars.get(1).copied(),
            drift,
            cosine,
            acceptance,
            gradients,
        })
    }

    /// This turn's persistent chains, unless it is their time to start afresh. Those times are
    /// spread, so that chains of every age are always in use.
    fn resume(&mut self, now: Moment<'_>) -> Option<(Buffer, ArrayD<f32>)> {
        let (turns, life) = (self.fit.recipe.turns, self.fit.recipe.life);
        if now.update == 0 {
            self.kept = (0..turns).map(|_| None).collect();
        }
        let (round, turn) = (now.update / turns, now.update % turns);
        let age = u64::from(round) + u64::from(turn) + self.index as u64 * u64::from(life / 2);
        self.kept[turn as usize].take().filter(|_| !age.is_multiple_of(life.into()))
    }

    /// The reference mean of a fresh chain: zeros, or a sample of the coarser levels.
    fn fresh_mean(&mut self, now: Moment<'_>) -> Result<ArrayD<f32>> {
        let (fit, place) = (self.fit, self.place(now));
        let (&[count, channels, side, _], [_, ..]) = (&fit.shapes.chains[..], now.coarser) else {
            return Ok(ArrayD::zeros(&fit.shapes.chains[..]));
        };
        if now.update.is_multiple_of(POOL_LIFE) {
            self.means = reference_means(
                [POOL_SIZE * count, channels, side, side],
                now.coarser.len(),
                |level, mean| {
                    let (process, noise) = (
                        fit.process(fit.recipe.sampling_at(level)),
                        fit.recipe.noise_for(Draw::Pool, place, level),
                    );
                    self.chain
                        .run(&now.coarser[level], None, &mean, process, noise)?
                        .states
                        .to_array()
                },
            )?;
        }
        let first = now.update as usize % POOL_SIZE * count;
        Ok(self.means.slice_axis(Axis(0), Slice::from(first..first + count)).to_owned())
    }

    fn against_noise(&mut self, batch: ArrayD<f32>, now: Moment<'_>) -> Result<Vec<Buffer>> {
        let mixture = self.fit.noise.as_ref().expect("a fit by `nce` has noise");
        let drawn = mixture.draw(self.noise(Draw::Contrast, now), 0, self.fit.shapes.samples[0]);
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

    fn place(&self, now: Moment<'_>) -> [u64; 3] {
        [now.coarser.len() as u64, now.update.into(), self.index as u64]
    }

    fn noise(&self, draw: Draw, now: Moment<'_>) -> Noise {
        self.fit.recipe.noise_for(draw, self.place(now), now.coarser.len())
    }
}
