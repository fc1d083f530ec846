//! Writes a trained form as a model file.

use deepframe_runtime::Method;
use deepframe_runtime::model::{Card, FORMAT, Ica, Level, Reference, Training};

use super::Fit;
use super::fit::Restart;
use super::form::outputs;
use crate::Result;
use crate::data::{Data, NoiseKind};
use crate::export::with_card;
use crate::graph::Graph;
use crate::learn::{Ascent, Family, Rule};
use crate::network::batch_of;

/// The energy is −ln p in data units, exactly.
pub(super) fn model_file(fit: &Fit<'_>, restart: &Restart) -> Result<Vec<u8>> {
    let (graph, form, shape) = (Graph::default(), &*restart.form, batch_of(&fit.data.shape()[1..]));
    let [x, _] = ["x", "mean"].map(|name| graph.input(name, shape.clone()));
    graph.index_input("level");
    let [log_density, sources, posterior] = outputs(form, x);
    let energy = (restart.log_partition - fit.data.log_scale()) - log_density;
    let mut named = vec![("energy", energy), ("gradient", energy.gradients(&[x])[0])];
    let inverse =
        fit.is_tied().then(|| form.inverse(graph.input("drawn", shape).transpose())).flatten();
    named.extend(inverse.iter().map(|(_, mixed)| ("mixed", mixed.transpose())));
    let ica = Ica {
        base: fit.recipe.base,
        clusters: cluster_names(&fit.data.cluster_names, form.clusters()),
        is_labelled: fit.is_labelled(),
        sources: inverse.map(|(sources, _)| sources),
        normaliser_error: (fit.recipe.rule == Rule::Nce)
            .then_some(restart.normaliser + restart.log_partition),
    };
    if ica.can_unmix() {
        named.extend([("sources", sources), ("posterior", posterior)]);
    }
    with_card(graph.to_onnx("ica", &named)?, &card(fit, restart, ica))
}

/// Numbers from 0, or after labels `new1` and on.
fn cluster_names(labels: &[String], count: usize) -> Vec<String> {
    let made =
        (0..).map(
            |index| if labels.is_empty() { index.to_string() } else { format!("new{}", index + 1) },
        );
    labels.iter().cloned().chain(made.filter(|name| !labels.contains(name))).take(count).collect()
}

fn card(fit: &Fit<'_>, restart: &Restart, ica: Ica) -> Card {
    let (rows, recipe, bounds) = (&fit.data.rows, &fit.recipe, restart.form.bounds().cloned());
    // A free form has no inverse, and is sampled as `mlp` is.
    let steps = Family::Ica.recipe(Rule::Nce, Ascent::Adam).sampling_steps;
    let has_chain = !fit.is_tied();
    Card {
        format: FORMAT,
        maps: Vec::new(),
        family: "ica".into(),
        rule: recipe.rule.name(),
        reference: if bounds.is_some() { Reference::Uniform } else { Reference::None },
        bounds,
        channels: rows.description().channels.clone(),
        units: rows.description().units.clone(),
        sampler: if has_chain { Method::Mala } else { Method::Exact },
        jumps: rows.cover(NoiseKind::Mixture).filter(|_| has_chain),
        ica: Some(ica),
        levels: vec![Level {
            sigma: 1.0,
            step_size: has_chain.then(|| rows.step_size()),
            steps: has_chain.then_some(steps),
            start: 1.0,
        }],
        training: Some(Training {
            version: env!("CARGO_PKG_VERSION").into(),
            seed: recipe.seed,
            updates: recipe.updates,
            learning_rate: recipe.learning_rate,
            device: fit.device.name().into(),
            data_shape: fit.data.shape().into(),
        }),
    }
}
