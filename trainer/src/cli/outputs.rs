//! The files that a fit leaves. All are reserved before it starts.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use deepframe_runtime::io::{OutputFile, SampleFiles};
use deepframe_runtime::model::Domain;
use deepframe_runtime::{Model, Options, Sampler};
use serde::Serialize;

use super::args;
use super::team::{is_follower, notice};
use crate::data::Description;
use crate::graph::Onnx;
use crate::report::Comparison;

const CHECKPOINT: &str = "checkpoint";
const REPORT: &str = "report.html";
const METRICS: &str = "metrics.jsonl";

pub(super) struct Outputs<'a> {
    args: &'a args::Fit,
    /// What none of them may overwrite.
    protected: Vec<&'a Path>,
    model: OutputFile,
    report: OutputFile,
    metrics: OutputFile,
    pub checkpoint: OutputFile,
    /// Known once the data has been read.
    sample: Option<SampleFiles>,
    graphs: Vec<OutputFile>,
}

impl<'a> Outputs<'a> {
    /// `None` on any rank but 0, whose machine need not even have the folder.
    pub fn reserve(args: &'a args::Fit, inputs: &'a [PathBuf]) -> Result<Option<Self>> {
        if is_follower() {
            return Ok(None);
        }
        let mut protected: Vec<&Path> = inputs.iter().map(PathBuf::as_path).collect();
        let model = OutputFile::reserve(&args.output, &protected)?;
        protected.push(&args.output);
        let beside = |ending| OutputFile::reserve(&args.output.with_extension(ending), &protected);
        let (report, metrics, checkpoint) =
            (beside(REPORT)?, beside(METRICS)?, beside(CHECKPOINT)?);
        let (path, args::Resuming { resume, start_over, .. }) = (checkpoint.path(), &args.resuming);
        ensure!(
            !checkpoint.is_same_as(&model),
            "{} cannot hold both the model and its checkpoint",
            path.display()
        );
        ensure!(
            *resume || *start_over || !path.exists(),
            "{} holds an unfinished fit: add --resume to go on with it, or --start-over to replace it",
            path.display()
        );
        Ok(Some(Self {
            args,
            protected,
            model,
            report,
            metrics,
            checkpoint,
            sample: None,
            graphs: Vec::new(),
        }))
    }

    /// Reserves the sample of such `data`, and the files of the `graphs` of these names.
    pub fn reserve_rest(
        &mut self,
        domain: Domain,
        data: &Description,
        graphs: &[&str],
    ) -> Result<()> {
        (self.sample, self.graphs) =
            (Some(self.reserve_sample(domain, data)?), self.reserve_graphs(graphs)?);
        Ok(())
    }

    fn reserve_sample(&self, domain: Domain, data: &Description) -> Result<SampleFiles> {
        let Description { channels, maps, .. } = data;
        let path = self.args.output.with_extension(match domain {
            Domain::Row => "sample.csv",
            _ if matches!(channels.len(), 1 | 3) || !maps.is_empty() => "sample.png",
            _ => "sample.npy",
        });
        Ok(SampleFiles::reserve(&path, &self.protected, domain, channels, maps)?)
    }

    /// A file for each of `names` under `--save-graph`, and else none.
    fn reserve_graphs(&self, names: &[&str]) -> Result<Vec<OutputFile>> {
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

    pub fn write_graphs(&self, graphs: &[Onnx]) -> Result<()> {
        Ok(self
            .graphs
            .iter()
            .zip(graphs)
            .try_for_each(|(file, graph)| file.write(&graph.to_bytes()))?)
    }

    /// Loads a model's file as a user would, to judge it before it replaces any other.
    pub fn load(&self, file: &[u8]) -> Result<(Model, Sampler)> {
        let model = Model::from_bytes(file)?;
        let options = Options { threads: self.args.threads.unwrap_or(0), ..Options::default() };
        let sampler = Sampler::new(&model, options)?;
        Ok((model, sampler))
    }

    /// Writes the model and its log.
    pub fn write_model(&self, file: &[u8], history: &[impl Serialize]) -> Result<()> {
        self.model.write(file)?;
        let lines = history.iter().map(|progress| Ok(serde_json::to_string(progress)? + "\n"));
        Ok(self.metrics.write(lines.collect::<Result<String>>()?.as_bytes())?)
    }

    pub fn title(&self) -> String {
        self.args.output.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Writes the rest, and tells the user the verdict and where everything is.
    pub fn finish(&self, comparison: &Comparison, html: &str) -> Result<()> {
        let file = self.sample.as_ref().expect("it is reserved before the fit");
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
