//! The files that a fit leaves. All are reserved before it starts.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use deepframe_runtime::cli::notice;
use deepframe_runtime::io::{OutputFile, SampleFiles};
use deepframe_runtime::model::Domain;
use deepframe_runtime::{Model, Options, Sampler};
use serde::Serialize;

use super::args;
use crate::data::Description;
use crate::graph::Onnx;
use crate::report::Comparison;

const REPORT: &str = "report.html";
const METRICS: &str = "metrics.jsonl";

pub(super) struct Outputs<'a> {
    args: &'a args::Fit,
    /// What none of them may overwrite.
    protected: Vec<&'a Path>,
    model: OutputFile,
    report: OutputFile,
    metrics: OutputFile,
}

impl<'a> Outputs<'a> {
    pub fn reserve(args: &'a args::Fit, inputs: &'a [PathBuf]) -> Result<Self> {
        let mut protected: Vec<&Path> = inputs.iter().map(PathBuf::as_path).collect();
        let model = OutputFile::reserve(&args.output, &protected)?;
        protected.push(&args.output);
        let beside = |ending| OutputFile::reserve(&args.output.with_extension(ending), &protected);
        Ok(Self { args, model, report: beside(REPORT)?, metrics: beside(METRICS)?, protected })
    }

    pub fn reserve_sample(&self, domain: Domain, data: &Description) -> Result<SampleFiles> {
        let Description { channels, maps, .. } = data;
        let path = self.args.output.with_extension(match domain {
            Domain::Row => "sample.csv",
            _ if matches!(channels.len(), 1 | 3) || !maps.is_empty() => "sample.png",
            _ => "sample.npy",
        });
        Ok(SampleFiles::reserve(&path, &self.protected, domain, channels, maps)?)
    }

    /// A file for each of `names` under `--save-graph`, and else none.
    pub fn reserve_graphs(&self, names: &[&str]) -> Result<Vec<OutputFile>> {
        let Some(folder) = &self.args.save_graph else { return Ok(Vec::new()) };
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot make the folder {}", folder.display()))?;
        let reserve = |name: &&str| {
            let path = folder.join(name).with_extension("onnx");
            ensure!(
                !OutputFile::reserve(&path, &[])?.is_same_as(&self.model),
                "{} cannot hold both the model and a graph",
                path.display()
            );
            Ok(OutputFile::reserve(&path, &self.protected)?)
        };
        names.iter().map(reserve).collect()
    }

    /// Writes the model and its log, and loads the model again as a user would.
    pub fn write_model(&self, file: &[u8], history: &[impl Serialize]) -> Result<(Model, Sampler)> {
        self.model.write(file)?;
        let lines = history.iter().map(|progress| Ok(serde_json::to_string(progress)? + "\n"));
        self.metrics.write(lines.collect::<Result<String>>()?.as_bytes())?;
        let model = Model::load(&self.args.output)?;
        let options = Options { threads: self.args.threads.unwrap_or(0), ..Options::default() };
        let sampler = Sampler::new(&model, options)?;
        Ok((model, sampler))
    }

    pub fn title(&self) -> String {
        self.args.output.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Writes the rest, and tells the user the verdict and where everything is.
    pub fn finish(&self, file: SampleFiles, comparison: &Comparison, html: &str) -> Result<()> {
        file.write(comparison.sample().view())?;
        self.report.write(html.as_bytes())?;
        let (verdict, model) = (comparison.verdict(), &self.args.output);
        notice(format_args!("{}{}", if verdict.is_poor { "warning: " } else { "" }, verdict.text));
        let [report, metrics] = [REPORT, METRICS].map(|ending| model.with_extension(ending));
        notice(format_args!(
            "wrote {}, {}, {} and {}",
            model.display(),
            Vec::from_iter(file.paths().iter().map(|path| path.to_string_lossy())).join(", "),
            report.display(),
            metrics.display()
        ));
        Ok(())
    }
}

pub(super) fn write_graphs(files: &[OutputFile], graphs: &[Onnx]) -> Result<()> {
    Ok(files.iter().zip(graphs).try_for_each(|(file, graph)| file.write(&graph.to_bytes()))?)
}
