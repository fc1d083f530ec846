//! `trainer fit`, for the families that learn from chains.

use std::path::PathBuf;

use anyhow::Result;
use deepframe_runtime::model::Domain;

use super::args;
use super::outputs::Outputs;
use super::plan::Plan;
use super::progress::ProgressDisplay;
use super::source::{self, Source};
use super::supervise::{refuse_reckless_fit, spelled, supervise, with_layers};
use super::team::{notice, open_device};
use crate::job::{Identity, Job, Team};
use crate::learn::{Fit, GRAPH_NAMES, Progress, Quality, Trained};
use crate::network::{Imported, Network};
use crate::report::{Comparison, Lesson, Report};

pub(super) fn fit(args: &args::Fit, team: &dyn Team) -> Result<()> {
    let net = args.network.net.as_deref().map(Imported::load).transpose()?;
    let files = source::files(args)?;
    let net_files = Vec::from_iter(net.iter().flat_map(Imported::files).cloned());
    let inputs: Vec<PathBuf> = [&files[..], &net_files].concat();
    let mut outputs = Outputs::reserve(args, &inputs)?;
    let source = Source::read(args, &files, net.as_ref().map(Network::state_shape).as_deref())?;
    let data = source.data();
    let domain = if matches!(source, Source::Table(_)) { Domain::Row } else { Domain::Image(None) };
    let mut plan = Plan::new(args, &source, net)?;
    outputs
        .iter_mut()
        .try_for_each(|own| own.reserve_rest(domain, data.description(), &GRAPH_NAMES))?;

    let device = open_device(args.device, team.place())?;
    plan.calibrate(&device)?;
    let (recipe, levels) = (plan.recipe, data.levels());
    let fit = Fit::among(team.place().ranks, plan.network(), data, recipe)?;
    outputs.iter().try_for_each(|own| own.write_graphs(fit.graphs()))?;
    let identity = identity(args, &plan, &fit)
        .with("--levels", Some(levels))
        .with_files("the data's checksum", &files)?
        .with_files("the checksum of --net", &net_files)?;
    let family = spelled(plan.family).filter(|_| net_files.is_empty()).unwrap_or("imported".into());
    let summary = format!("{family} by {} from {}", recipe.rule.name(), source.summary());

    let train = |job: &mut Job<'_>| {
        notice(format_args!("learning {summary}"));
        if fit.batch() > recipe.batch.next_multiple_of(2) {
            notice(format_args!(
                "note: the batch is {}, so that the ranks share it evenly",
                fit.batch()
            ));
        }
        let mut display = ProgressDisplay::new(recipe.updates.into());
        fit.run_in(job, &family, &device, |Progress { update, level, gap, cosine, .. }| {
            let stage =
                if levels > 1 { format!("level {}/{levels}, ", level + 1) } else { String::new() };
            display.reach(
                update.into(),
                1,
                stage,
                format_args!("gap {gap:+.3}, cosine {cosine:.2}"),
            );
        })
    };
    let write = |outputs: &Outputs<'_>, trained: Trained| {
        let (model, sampler) = outputs.load(&trained.file)?;
        let lesson = Lesson { seed: recipe.seed, rule: recipe.rule, data_noise: recipe.data_noise };
        let comparison = Comparison::draw(&model, &sampler, data, lesson, plan.frame())?;
        let rates = trained.history.iter().map(|progress| progress.rate);
        refuse_reckless_fit(comparison.verdict().is_poor, rates, recipe.usual_rate)?;
        outputs.write_model(&trained.file, &trained.history)?;
        let report = Report {
            title: &outputs.title(),
            summary: &summary,
            model: &model,
            sampler: &sampler,
            history: &trained.history,
            comparison: &comparison,
            filters: plan.network().first_filters(&trained.weights),
            potentials: plan
                .frame()
                .map(|frame| frame.potentials(&trained.weights))
                .unwrap_or_default(),
        };
        outputs.finish(&comparison, &report.html()?)
    };
    supervise(args, team, identity, outputs, train, write)
}

/// Settings as they were resolved, so that spelling out a default changes nothing.
fn identity(args: &args::Fit, plan: &Plan, fit: &Fit<'_>) -> Identity {
    let (recipe, network, texture) = (plan.recipe, &args.network, &args.texture);
    with_layers(Identity::default(), plan.architecture)
        .with("--model", spelled(plan.family))
        .with("--rule", spelled(recipe.rule))
        .with("--seed", Some(recipe.seed))
        .with("--reference", spelled(recipe.reference))
        .with("--optimiser", spelled(recipe.ascent))
        .with("--updates", Some(recipe.updates))
        .with("--learning-rate", Some(recipe.learning_rate))
        .with("--batch", Some(fit.batch()))
        .with("--steps", Some(recipe.chain.steps))
        .with("--noise", spelled(recipe.noise))
        .with("--noise-ratio", Some(recipe.noise_ratio))
        .with("--quality", texture.quality.filter(|&own| own != Quality::Normal).and_then(spelled))
        .with("--scale", Some(texture.scale.unwrap_or(1.0)))
        .with("--maps", texture.maps.then_some("given"))
        .with("--raw-units", network.raw_units.then_some("given"))
        .with("--size", network.size)
        // These are as given: their defaults come from the data, and round otherwise on another CPU.
        .with("--sigma", network.sigma)
        .with("--step-size", args.learning.step_size)
}
