//! The page that a fit leaves: how training went, and how fresh samples compare with the data.

mod chart;
mod comparison;
mod picture;
mod statistics;

use deepframe_runtime::model::Domain;
use deepframe_runtime::{Model, Sampler};
use html_escape::encode_text;
use ndarray::{Array2, ArrayD, ArrayView1, Axis};

use chart::{Chart, Series};
pub use comparison::{Comparison, Verdict};

use crate::Result;
use crate::learn::Progress;
use crate::network::Potential;

const STYLE: &str = "body{font:16px/1.4 sans-serif;max-width:1120px;margin:2em auto;padding:0 1em}\
figure{display:inline-block;margin:0 1em 1em 0;vertical-align:top}figcaption{font-size:14px}\
img{width:512px;max-width:100%;image-rendering:pixelated}.verdict{padding:1em;background:#e6f2e6}.poor{background:#fbdcdc}";
const LEGEND: &str = "Data in blue, fresh samples in orange.";
/// A curve is averaged down to this many points.
const CURVE_POINTS: usize = 300;
const MOST_COLUMNS_SHOWN: usize = 12;
const DENSITY_SIDE: usize = 192;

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
        let verdict = self.comparison.verdict();
        let (title, class) = (encode_text(self.title), if verdict.is_poor { " poor" } else { "" });
        let mut page = format!(
            "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>{title}</title><style>{STYLE}</style>\n\
             <h1>{title}</h1><p>Learned {}.</p><p class=\"verdict{class}\">{}</p>\n",
            encode_text(self.summary),
            encode_text(&verdict.text)
        );
        page += &if self.model.domain() == Domain::Row { self.rows()? } else { self.images()? };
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
        Ok(page + "</html>\n")
    }

    fn images(&self) -> Result<String> {
        let Comparison { data, fresh, .. } = self.comparison;
        // Pixels that came in another range than 0..1 are shown in their own.
        let white = data.fold(0.0_f32, |most, &value| most.max(value));
        let shown = |images: &ArrayD<f32>| {
            picture::tag(
                (picture::sheet(images.view()) / if white > 2.0 { white } else { 1.0 }).view(),
            )
        };
        Ok(section(
            "Data and fresh samples",
            "",
            [
                figure(&shown(data)?, "Data"),
                figure(&shown(fresh)?, "Fresh samples from the exported file"),
            ],
        ))
    }

    fn rows(&self) -> Result<String> {
        let (Comparison { data, fresh, .. }, names) =
            (self.comparison, &self.model.card().channels);
        let column = |rows: &ArrayD<f32>, index: usize| {
            rows.index_axis(Axis(1), index).into_iter().copied().collect::<Vec<f32>>()
        };
        let mut figures = Vec::new();
        for (index, name) in names.iter().enumerate().take(MOST_COLUMNS_SHOWN) {
            let values = [data, fresh].map(|rows| column(rows, index));
            let span = chart::span(values.iter().flatten().copied());
            let histograms = values
                .each_ref()
                .map(|values| Series::Line(statistics::histogram(ArrayView1::from(values), span)));
            figures.push(figure(&Chart::SMALL.draw(&histograms)?, name));
        }
        for index in (1..names.len().min(MOST_COLUMNS_SHOWN)).step_by(2) {
            let dots = [data, fresh].map(|rows| {
                Series::Dots(column(rows, index - 1).into_iter().zip(column(rows, index)).collect())
            });
            figures.push(figure(
                &Chart::SQUARE.draw(&dots)?,
                &format!("{} across, {} up", names[index - 1], names[index]),
            ));
        }
        let mut page = section("Data and fresh samples", LEGEND, figures);
        if let [across, up] = &names[..] {
            let spans = [0, 1].map(|index| chart::span(column(data, index).into_iter()));
            let caption = format!(
                "{across} from {:.3} to {:.3} across, {up} from {:.3} to {:.3} up",
                spans[0][0], spans[0][1], spans[1][0], spans[1][1]
            );
            page += &section(
                "Density",
                "Brightness is the square root of the model's density.",
                [figure(&self.density(spans)?, &caption)],
            );
        }
        Ok(page)
    }

    fn density(&self, spans: [[f32; 2]; 2]) -> Result<String> {
        let grid = Array2::from_shape_fn((DENSITY_SIDE * DENSITY_SIDE, 2), |(cell, axis)| {
            let (index, [low, high]) =
                ([cell % DENSITY_SIDE, DENSITY_SIDE - 1 - cell / DENSITY_SIDE][axis], spans[axis]);
            low + (high - low) * (index as f32 + 0.5) / DENSITY_SIDE as f32
        });
        let scores = self.sampler.score(grid.into_dyn().view())?;
        let least = scores.iter().map(|score| score.energy).fold(f64::MAX, f64::min);
        let shape = (DENSITY_SIDE, DENSITY_SIDE, 1);
        let pixels = ndarray::Array3::from_shape_fn(shape, |(y, x, _)| {
            ((least - scores[y * DENSITY_SIDE + x].energy) / 2.0).exp() as f32
        });
        picture::tag(pixels.view())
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
            let stretches = self.history.chunks(self.history.len().div_ceil(CURVE_POINTS).max(1));
            let mean = |stretch: &[Progress]| {
                Some((
                    stretch[0].update as f32,
                    stretch.iter().map(metric).sum::<Option<f32>>()? / stretch.len() as f32,
                ))
            };
            if let Some(points) = stretches.map(mean).collect() {
                figures.push(figure(&Chart::WIDE.draw(&[Series::Line(points)])?, caption));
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

fn section(heading: &str, note: &str, figures: impl IntoIterator<Item = String>) -> String {
    format!("<h2>{heading}</h2><p>{note}</p>\n{}", String::from_iter(figures))
}

fn figure(markup: &str, caption: &str) -> String {
    format!("<figure>{markup}<figcaption>{}</figcaption></figure>\n", encode_text(caption))
}
