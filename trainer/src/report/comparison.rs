//! Fresh samples from the exported file, judged against the data.

use deepframe_runtime::model::Domain;
use deepframe_runtime::sample::noise::{Noise, Stream};
use deepframe_runtime::{Model, Sampler, Size, Synthesis};
use ndarray::{ArrayD, Axis};

use super::picture;
use super::statistics::{self, Statistic, largest_gap, total_variation};
use crate::Result;
use crate::data::Data;
use crate::learn::Rule;
use crate::network::Frame;

const ROWS: usize = 4000;
/// Aligned images are drawn until they hold about this many pixels.
const OBJECT_PIXELS: usize = 400_000;
/// FRAME's long chains make a larger sample slow.
const FRAME_SIDE: usize = 256;
/// Past these gaps between distributions, beyond chance, a fit is poor.
const POOR_FOR_ROWS: f32 = 0.03;
const POOR_FOR_IMAGES: f32 = 0.12;

/// How the model was taught, as far as judging it goes.
#[derive(Clone, Copy, Debug)]
pub struct Lesson {
    /// The fit's seed.
    pub seed: u64,
    /// Its rule.
    pub rule: Rule,
    /// The noise that was added to the data.
    pub data_noise: f32,
}

/// Whether the fit is poor, and why.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// Whether fresh samples are plainly unlike the data.
    pub is_poor: bool,
    /// A sentence or two for the user.
    pub text: String,
}

/// Data and fresh samples, in data units.
#[derive(Debug)]
pub struct Comparison {
    pub(super) data: ArrayD<f32>,
    pub(super) fresh: ArrayD<f32>,
    /// For FRAME, each filter's observed and synthesized histogram.
    pub(super) histograms: Vec<[Vec<f32>; 2]>,
    verdict: Verdict,
}

impl Comparison {
    /// Draws both, and compares their statistics.
    pub fn draw(
        model: &Model,
        sampler: &Sampler,
        data: &dyn Data,
        lesson: Lesson,
        frame: Option<&Frame>,
    ) -> Result<Self> {
        let (count, size) = match model.domain() {
            Domain::Row => (ROWS, None),
            Domain::Image(Some(size)) => {
                ((OBJECT_PIXELS / (size.width() * size.height())).clamp(16, 512), None)
            }
            Domain::Image(None) => {
                (1, frame.map(|_| Size::new(FRAME_SIDE, FRAME_SIDE)).transpose()?)
            }
        };
        let fresh =
            sampler.synthesize::<f32>(&Synthesis { count, size, ..Synthesis::default() })?;
        let units = &model.card().units;
        let synthesized = units.encode(fresh.view())?;
        let mut shape = synthesized.shape().to_vec();
        if model.domain() == Domain::Image(None) {
            (0..2).for_each(|axis| {
                shape[2 + axis] = data.description().shape[axis].min(Size::default().width())
            });
        }
        let mut observed = data.examples(&shape, Stream::new(lesson.seed));
        let shown = units.decode(observed.view())?;
        // The model was asked to make the data with this noise on it.
        Noise { seed: lesson.seed, first_chain: 0, level: usize::MAX }.add(
            0,
            lesson.data_noise,
            &mut observed,
        );
        model.card().bounds.iter().for_each(|bounds| bounds.reflect(&mut observed));

        let of_filters = |frame: &Frame| {
            let [a, b] = [&observed, &synthesized].map(|states| {
                frame.histograms(
                    states.index_axis(Axis(0), 0).into_dimensionality().expect("an image"),
                )
            });
            a.into_iter().zip(b).map(Into::into).collect()
        };
        let histograms: Vec<[Vec<f32>; 2]> = frame.map(of_filters).unwrap_or_default();
        let mut gaps = gaps(model, &observed, &synthesized, data.description().shape[0])?;
        gaps.extend(
            histograms.iter().map(|shares| {
                ("filter histograms".into(), total_variation(shares), POOR_FOR_IMAGES)
            }),
        );
        Ok(Self { data: shown, fresh, histograms, verdict: verdict(gaps, lesson.rule) })
    }

    /// What goes in the sample file: the rows, or the images as one sheet.
    pub fn sample(&self) -> ArrayD<f32> {
        match self.fresh.shape() {
            [_, _, _, 1 | 3] => picture::sheet(self.fresh.view()).insert_axis(Axis(0)).into_dyn(),
            _ => self.fresh.clone(),
        }
    }

    /// Whether the fit is poor.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }
}

/// Each statistic's name, its gap, and the gap at which the fit is poor.
fn gaps(
    model: &Model,
    observed: &ArrayD<f32>,
    synthesized: &ArrayD<f32>,
    examples: usize,
) -> Result<Vec<(String, f32, f32)>> {
    let mut gaps = Vec::new();
    let mut compare = |[a, b]: [Vec<Statistic>; 2], limit: f32| {
        gaps.extend(
            a.into_iter().zip(b).map(|((name, a), (_, b))| (name, largest_gap([a, b]), limit)),
        );
    };
    let both = [observed, synthesized];
    // The worst of some dozens of gaps between samples of one distribution stays under this.
    let chance = 2.0
        * (1.0 / examples.min(observed.shape()[0]) as f32 + 1.0 / synthesized.shape()[0] as f32)
            .sqrt();
    if model.domain() == Domain::Row {
        let columns = |states: &ArrayD<f32>| -> Result<Vec<Statistic>> {
            let rows = model.card().units.decode::<f32>(states.view())?;
            let named = model.card().channels.iter().zip(rows.columns());
            Ok(named.map(|(name, values)| (format!("column {name:?}"), values.to_vec())).collect())
        };
        compare([columns(observed)?, columns(synthesized)?], POOR_FOR_ROWS + chance);
        compare(
            both.map(|states| statistics::projections(states, observed)),
            POOR_FOR_ROWS + chance,
        );
    } else {
        compare([statistics::local(observed)?, statistics::local(synthesized)?], POOR_FOR_IMAGES);
        if model.domain() != Domain::Image(None) {
            compare(
                both.map(|states| statistics::projections(states, observed)),
                POOR_FOR_IMAGES + chance,
            );
        }
    }
    Ok(gaps)
}

fn verdict(gaps: Vec<(String, f32, f32)>, rule: Rule) -> Verdict {
    let worst = gaps.into_iter().max_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2)));
    let (name, gap, limit) = worst.expect("every model has a statistic");
    let advice = match rule {
        Rule::Cd => {
            "cd shapes the energy only near the data, which suits `runtime recall`; for samples, use the default rule."
        }
        _ => "More --updates, or a lower --learning-rate, may help.",
    };
    let text = if gap > limit {
        format!(
            "The fit is poor: fresh samples differ from the data in {name}, by {gap:.2} where {limit:.2} would pass. {advice}"
        )
    } else {
        format!(
            "Fresh samples pass every check against the data. The nearest to failing is {name}: {gap:.2} of {limit:.2}."
        )
    };
    Verdict { is_poor: gap > limit, text }
}
