//! The page that a fit leaves: how training went, and how fresh samples compare with the data.

mod chart;
mod comparison;
mod ica;
mod page;
mod picture;
mod rows;
mod statistics;

use deepframe_runtime::model::{Domain, Map};
use deepframe_runtime::{Model, Sampler};
use ndarray::{ArrayD, Axis};

use chart::{Chart, Series};
pub use comparison::{Comparison, Lesson, Verdict};
pub use ica::IcaReport;
use page::{LEGEND, curve, figure, section};

use crate::Result;
use crate::learn::Progress;
use crate::network::Potential;

/// What a report is made from.
pub struct Report<'a> {
    /// The model's name.
    pub title: &'a str,
    /// What was learned from what.
    pub summary: &'a str,
    /// The exported model.
    pub model: &'a Model,
    /// Its sampler.
    pub sampler: &'a Sampler,
    /// Every update.
    pub history: &'a [Progress],
    /// Data and fresh samples.
    pub comparison: &'a Comparison,
    /// The first layer, `[F, C, h, w]`.
    pub filters: Option<ArrayD<f32>>,
    /// FRAME's potentials. Other families have none.
    pub potentials: Vec<Potential>,
}

impl Report<'_> {
    /// One HTML file that needs no other.
    pub fn html(&self) -> Result<String> {
        let mut page = if self.model.domain() == Domain::Row {
            rows::sections(self.model, self.sampler, self.comparison)?
        } else {
            self.images()?
        };
        page += &self.curves()?;
        if let Some(filters) = &self.filters {
            let figure = figure(
                &picture::tag(picture::filters(filters).view())?,
                "Each is scaled to its largest weight; grey is zero.",
            );
            page += &section("First-layer filters", "", [figure]);
        }
        if !self.potentials.is_empty() {
            page += &self.frame()?;
        }
        Ok(page::page(self.title, self.summary, self.comparison.verdict(), &page))
    }

    fn images(&self) -> Result<String> {
        let Comparison { data, fresh, .. } = self.comparison;
        // Pixels that came in another range than 0..1 are shown in their own.
        let white = data.fold(0.0_f32, |most, &value| most.max(value));
        let (maps, mut figures, mut first) = (&self.model.card().maps, Vec::new(), 0);
        let whole = Map { name: String::new(), channels: data.shape()[3], bits: 8 };
        for map in if maps.is_empty() { std::slice::from_ref(&whole) } else { maps } {
            let shown = if maps.is_empty() { map.channels } else { map.colours() };
            for (images, caption) in
                [(data, "Data"), (fresh, "Fresh samples from the exported file")]
            {
                let images = images.slice_axis(Axis(3), (first..first + shown).into());
                let sheet = picture::sheet(images)
                    / if white > 2.0 && maps.is_empty() { white } else { 1.0 };
                let caption = if maps.len() > 1 {
                    format!("{caption}: {}", map.name)
                } else {
                    caption.into()
                };
                figures.push(figure(&picture::tag(sheet.view())?, &caption));
            }
            first += map.channels;
        }
        Ok(section("Data and fresh samples", "", figures))
    }

    fn curves(&self) -> Result<String> {
        type Metric = fn(&Progress) -> Option<f32>;
        let metrics: [(&str, Metric); 5] = [
            ("Energy gap: the data's score less the samples'", |at| Some(at.gap)),
            ("Drift size: the root mean square of a step's pull", |at| Some(at.drift)),
            ("Cosine between successive drifts", |at| Some(at.cosine)),
            ("Share of jumps accepted", |at| at.acceptance),
            ("Noise-contrastive objective", |at| at.objective),
        ];
        let mut figures = Vec::new();
        for (caption, metric) in metrics {
            let points = self.history.iter().map(|at| Some((at.update as f32, metric(at)?)));
            if let Some(points) = points.collect::<Option<Vec<_>>>() {
                figures.push(figure(&Chart::WIDE.draw(&[curve(&points)])?, caption));
            }
        }
        Ok(section("Training", "Updates run across.", figures))
    }

    fn frame(&self) -> Result<String> {
        let (mut potentials, mut histograms) = (Vec::new(), Vec::new());
        for (Potential { name, range: [low, high], knots }, shares) in
            self.potentials.iter().zip(&self.comparison.histograms)
        {
            let line = |values: &[f32], offset: f32| {
                let place = |index: usize| {
                    low + (high - low) * (index as f32 + offset) / (knots.len() - 1) as f32
                };
                Series::Line(
                    values
                        .iter()
                        .enumerate()
                        .map(|(index, &value)| (place(index), value))
                        .collect(),
                )
            };
            potentials.push(figure(&Chart::SMALL.draw(&[line(knots, 0.0)])?, name));
            let caption = format!("{name}: {:.3} apart", statistics::total_variation(shares));
            histograms.push(figure(
                &Chart::SMALL.draw(&shares.each_ref().map(|shares| line(shares, 0.5)))?,
                &caption,
            ));
        }
        Ok(section("Potentials", "Each filter's λ over its response.", potentials)
            + &section("Filter histograms, observed and synthesized", LEGEND, histograms))
    }
}
