//! `trainer fit`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use deepframe_runtime::cli::notice;
use deepframe_runtime::io::{DataFile, OutputFile};
use deepframe_runtime::model::Domain;
use deepframe_runtime::{Model, Options, Sampler};
use rayon::ThreadPoolBuilder;

use super::args;
use super::plan::Plan;
use super::progress::ProgressDisplay;
use super::source::{self, Source};
use crate::learn::{Fit, GRAPH_NAMES, Progress};
use crate::network::{Imported, Network};
use crate::report::{Comparison, Report};
use crate::session::Device;

pub(super) fn fit(args: &args::Fit) -> Result<()> {
    let threads = args.threads.unwrap_or(0);
    ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    let net = args.network.net.as_deref().map(Imported::load).transpose()?;
    let files = source::files(args)?;
    let inputs: Vec<PathBuf> =
        files.iter().chain(net.iter().flat_map(Imported::files)).cloned().collect();
    let mut inputs: Vec<&Path> = inputs.iter().map(PathBuf::as_path).collect();
    let model_file = OutputFile::reserve(&args.output, &inputs)?;
    inputs.push(&args.output);
    let [report_path, metrics_path] =
        ["report.html", "metrics.jsonl"].map(|end| args.output.with_extension(end));
    let (report_file, metrics_file) =
        (OutputFile::reserve(&report_path, &inputs)?, OutputFile::reserve(&metrics_path, &inputs)?);

    let source = Source::read(args, &files, net.as_ref().map(Network::state_shape).as_deref())?;
    let (data, names) = (source.data(), &source.data().description().channels);
    let (domain, ending) = match (&source, names.len()) {
        (Source::Table(_), _) => (Domain::Row, "sample.csv"),
        (_, 1 | 3) => (Domain::Image(None), "sample.png"),
        _ => (Domain::Image(None), "sample.npy"),
    };
    let sample_path = args.output.with_extension(ending);
    let sample_file = DataFile::reserve(&sample_path, &inputs, domain, names)?;
    let mut plan = Plan::new(args, &source, net)?;
    let graph_files = args
        .save_graph
        .iter()
        .map(|folder| reserve_graphs(folder, &inputs, &model_file))
        .collect::<Result<Vec<_>>>()?;

    let device = Device::open(args.device, &|text| notice(text))?;
    plan.calibrate(&device)?;
    let fit = Fit::new(plan.network(), data, plan.recipe)?;
    for (file, graph) in graph_files.iter().flatten().zip(fit.graphs()) {
        file.write(&graph.to_bytes())?;
    }
    let family = if args.network.net.is_some() { "imported".into() } else { name(&plan.family) };
    let summary = format!("{family} by {} from {}", name(&plan.recipe.rule), source.summary());
    notice(format_args!("learning {summary}"));
    let (mut display, mut history) =
        (ProgressDisplay::new(plan.recipe.updates, data.levels()), Vec::new());
    let trained = fit.run(&family, &device, |progress| {
        display.advance(progress);
        history.push(progress);
    });
    drop(display);
    let trained = trained?;
    model_file.write(&trained.file)?;
    metrics_file.write(json_lines(&history)?.as_bytes())?;

    let model = Model::load(&args.output)?;
    let sampler = Sampler::new(&model, Options { threads, ..Options::default() })?;
    let comparison = Comparison::draw(&model, &sampler, data, &plan.recipe, plan.frame())?;
    sample_file.write(comparison.sample().view())?;
    let title = args.output.file_name().unwrap_or_default().to_string_lossy();
    let filters = plan.network().first_filters(&trained.weights);
    let potentials =
        plan.frame().map(|frame| frame.potentials(&trained.weights)).unwrap_or_default();
    let report = Report {
        title: &title,
        summary: &summary,
        model: &model,
        sampler: &sampler,
        history: &history,
        comparison: &comparison,
        filters,
        potentials,
    };
    report_file.write(report.html()?.as_bytes())?;
    let verdict = comparison.verdict();
    notice(format_args!("{}{}", if verdict.is_poor { "warning: " } else { "" }, verdict.text));
    notice(format_args!(
        "wrote {}, {}, {} and {}",
        args.output.display(),
        sample_path.display(),
        report_path.display(),
        metrics_path.display()
    ));
    Ok(())
}

fn name(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().map_or(String::new(), |value| value.get_name().into())
}

fn json_lines(history: &[Progress]) -> Result<String> {
    history.iter().map(|progress| Ok(serde_json::to_string(progress)? + "\n")).collect()
}

fn reserve_graphs(folder: &Path, inputs: &[&Path], model: &OutputFile) -> Result<Vec<OutputFile>> {
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let reserve = |name: &&str| {
        let path = folder.join(name).with_extension("onnx");
        ensure!(
            !OutputFile::reserve(&path, &[])?.is_same_as(model),
            "{} cannot hold both the model and a graph",
            path.display()
        );
        Ok(OutputFile::reserve(&path, inputs)?)
    };
    GRAPH_NAMES.iter().map(reserve).collect()
}
