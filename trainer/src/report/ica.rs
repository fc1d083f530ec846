//! The page that an ICA fit leaves.

use deepframe_runtime::{Model, Sampler, Unmixed};
use html_escape::encode_text;

use super::Comparison;
use super::chart::{Chart, Series};
use super::page::{curve, figure, page, section, table};
use crate::Result;
use crate::ica::{Agreement, Assessment, Progress};

const MOST_SOURCES_SHOWN: usize = 12;

/// What an ICA report is made from.
pub struct IcaReport<'a> {
    /// The model's name.
    pub title: &'a str,
    /// What was learned from what.
    pub summary: &'a str,
    /// The exported model.
    pub model: &'a Model,
    /// Its sampler.
    pub sampler: &'a Sampler,
    /// Every report of every restart.
    pub history: &'a [Progress],
    /// Data and fresh samples.
    pub comparison: &'a Comparison,
    /// The held-out figures and the warnings.
    pub assessment: &'a Assessment,
    /// The restarts, the kept one first.
    pub restarts: &'a [Agreement],
}

impl IcaReport<'_> {
    /// One HTML file that needs no other.
    pub fn html(&self) -> Result<String> {
        let warning =
            |text: &String| format!("<p class=\"verdict poor\">{}</p>\n", encode_text(text));
        let mut body: String = self.assessment.warnings.iter().map(warning).collect();
        body += &self.likelihoods();
        body += &self.agreement();
        if let Some(unmixed) = &self.assessment.unmixed {
            body += &self.sources(unmixed)?;
        }
        body += &super::rows::sections(self.model, self.sampler, self.comparison)?;
        let of_restart = |restart: &Agreement| {
            let own = self.history.iter().filter(|at| at.restart == restart.restart);
            curve(&Vec::from_iter(own.map(|at| (at.update as f32, at.objective))))
        };
        let curves = Chart::WIDE.draw(&Vec::from_iter(self.restarts.iter().map(of_restart)))?;
        body += &section(
            "Training",
            "Updates run across.",
            [figure(&curves, "Each restart's objective; the kept one is blue")],
        );
        Ok(page(self.title, self.summary, self.comparison.verdict(), &body))
    }

    fn likelihoods(&self) -> String {
        let Assessment { rows, held_out, mixtures: [as_many, by_bic], .. } = *self.assessment;
        let lines = [
            ("This model", (as_many.0, held_out)),
            ("Gaussian mixture of as many clusters", as_many),
            ("Gaussian mixture sized by BIC", by_bic),
        ]
        .map(|(name, (clusters, likelihood))| {
            [name.into(), clusters.to_string(), format!("{likelihood:.3}")]
        });
        let note = format!(
            "Mean log-density of {rows} rows, in data units; higher is better. They chose the restart, and trained no weight."
        );
        section("Held-out likelihood", &note, [table(["Model", "Clusters", "Nats a row"], lines)])
    }

    fn agreement(&self) -> String {
        let can_unmix = self.assessment.unmixed.is_some();
        let shown = |value: Option<f64>| value.map_or("none".into(), |value| format!("{value:.3}"));
        let lines = self.restarts.iter().map(|restart| {
            [
                restart.restart.to_string(),
                restart.clusters.to_string(),
                shown(Some(restart.held_out)),
                shown(restart.correlation.map(f64::from)),
                shown(can_unmix.then_some(restart.rand_index)),
            ]
        });
        let heads = [
            "Restart",
            "Clusters",
            "Held-out nats, with any labels",
            "Correlation of sources",
            "Adjusted Rand index of clusters",
        ];
        section(
            "Agreement between restarts",
            "Each is compared with the first, which was kept; 1 is full agreement.",
            [table(heads, lines)],
        )
    }

    fn sources(&self, unmixed: &Unmixed) -> Result<String> {
        let card = self.model.card();
        let ica = card.ica.as_ref().expect("an ica model");
        let (names, clusters) = (ica.source_names(card.channels.len()), unmixed.clusters());
        let (shown, mut figures) = (names.len().min(MOST_SOURCES_SHOWN), Vec::new());
        for across in (0..shown).step_by(2) {
            let up = (across + 1) % shown;
            let mut dots = vec![Vec::new(); ica.clusters.len()];
            for (row, &cluster) in unmixed.sources.outer_iter().zip(&clusters) {
                dots[cluster].push((row[across], row[up]));
            }
            let chart = Chart::SQUARE.draw(&Vec::from_iter(dots.into_iter().map(Series::Dots)))?;
            figures.push(figure(&chart, &format!("{} across, {} up", names[across], names[up])));
        }
        Ok(match ica.sources {
            Some(_) => section(
                "Sources, coloured by cluster",
                "Well-found sources show each cluster as an upright ellipse.",
                figures,
            ),
            None => section(
                "Statistics, coloured by cluster",
                "At best, each is a linear mixture of functions of single sources.",
                figures,
            ),
        })
    }
}
