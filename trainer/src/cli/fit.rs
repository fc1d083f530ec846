//! `trainer fit`, for the families that learn from chains.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use deepframe_runtime::cli::notice;
use deepframe_runtime::model::Domain;

use super::args;
use super::outputs::{Outputs, write_graphs};
use super::plan::Plan;
use super::progress::ProgressDisplay;
use super::source::{self, Source};
use crate::learn::{Fit, GRAPH_NAMES, Progress};
use crate::network::{Imported, Network};
use crate::report::{Comparison, Lesson, Report};
use crate::session::Device;

pub(super) fn fit(args: &args::Fit) -> Result<()> {
    let net = args.network.net.as_deref().map(Imported::load).transpose()?;
    let files = source::files(args)?;
    let inputs: Vec<PathBuf> =
        files.iter().chain(net.iter().flat_map(Imported::files)).cloned().collect();
    let outputs = Outputs::reserve(args, &inputs)?;
    let source = Source::read(args, &files, net.as_ref().map(Network::state_shape).as_deref())?;
    let data = source.data();
    let domain = if matches!(source, Source::Table(_)) { Domain::Row } else { Domain::Image(None) };
    let sample_file = outputs.reserve_sample(domain, data.description())?;
    let mut plan = Plan::new(args, &source, net)?;
    let graph_files = outputs.reserve_graphs(&GRAPH_NAMES)?;

    let device = Device::open(args.device, &|text| notice(text))?;
    plan.calibrate(&device)?;
    let (recipe, levels) = (plan.recipe, data.levels());
    let fit = Fit::new(plan.network(), data, recipe)?;
    write_graphs(&graph_files, fit.graphs())?;
    let own = plan.family.to_possible_value().expect("no family is hidden");
    let family = if args.network.net.is_some() { "imported" } else { own.get_name() };
    let summary = format!("{family} by {} from {}", recipe.rule.name(), source.summary());
    notice(format_args!("learning {summary}"));
    let (display, mut history) = (ProgressDisplay::new(recipe.updates.into()), Vec::new());
    let trained = fit.run(family, &device, |progress @ Progress { level, gap, cosine, .. }| {
        let stage =
            if levels > 1 { format!("level {}/{levels}, ", level + 1) } else { String::new() };
        display.advance(1, stage, format_args!("gap {gap:+.3}, cosine {cosine:.2}"));
        history.push(progress);
    });
    drop(display);
    let trained = trained?;

    let (model, sampler) = outputs.write_model(&trained.file, &history)?;
    let lesson = Lesson { seed: recipe.seed, rule: recipe.rule, data_noise: recipe.data_noise };
    let comparison = Comparison::draw(&model, &sampler, data, lesson, plan.frame())?;
    let report = Report {
        title: &outputs.title(),
        summary: &summary,
        model: &model,
        sampler: &sampler,
        history: &history,
        comparison: &comparison,
        filters: plan.network().first_filters(&trained.weights),
        potentials: plan
            .frame()
            .map(|frame| frame.potentials(&trained.weights))
            .unwrap_or_default(),
    };
    outputs.finish(sample_file, &comparison, &report.html()?)
}
