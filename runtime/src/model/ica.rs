//! What the card of a nonlinear ICA model adds.

use serde::{Deserialize, Serialize};

use crate::sample::Mixture;

/// The b in p(x) = b(x) Σ a·exp(η·T(x)).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Base {
    /// The Jacobian of an invertible network g, with T = (g, g²). This identifies sources
    Tied,
    /// A free network, as T is
    Learned,
    /// Constant around the data, with T a free network
    Unit,
}

/// A mixture of exponential families.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ica {
    /// Its base measure.
    pub base: Base,
    /// A name for each cluster.
    pub clusters: Vec<String>,
    /// Whether it learned from rows of known cluster.
    pub is_labelled: bool,
    /// With a tied base, the distribution of the sources: one Gaussian for each cluster.
    pub sources: Option<Mixture>,
    /// How far above the true ln Z the normaliser that `nce` learned was. The graph has the true one.
    pub normaliser_error: Option<f32>,
}

impl Ica {
    /// The sources `s1` and on of a model of `columns`, or without a tied base its statistics
    /// `t1` and on.
    pub fn source_names(&self, columns: usize) -> Vec<String> {
        let (letter, count) =
            if self.base == Base::Tied { ('s', columns) } else { ('t', 2 * columns) };
        (1..=count).map(|number| format!("{letter}{number}")).collect()
    }

    /// Whether its sources and clusters mean anything. A free network fits the density equally
    /// well with any, unless labels choose among them.
    pub fn can_unmix(&self) -> bool {
        self.base == Base::Tied || self.is_labelled
    }

    pub(super) fn check(&self, columns: usize) -> Result<(), String> {
        let gaussians = self.sources.as_ref().map(|mixture| mixture.0.len());
        if self.clusters.is_empty()
            || gaussians != (self.base == Base::Tied).then_some(self.clusters.len())
        {
            return Err("it needs clusters, and with a tied base a Gaussian for each".into());
        }
        self.sources.iter().try_for_each(|mixture| mixture.check(columns))
    }
}
