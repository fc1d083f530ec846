//! The commands that print results: `recall`, `score`, `info` and `bench`.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::process::one_line;
use super::{args, notice};
use crate::io::{SampleFiles, read_data};
use crate::model::Domain;
use crate::{Method, Model, Options, Sampler, Synthesis};

const BENCH_STEPS: usize = 5;
const BENCH_DURATION: Duration = Duration::from_secs(1);

pub(super) fn recall(args: &args::Recall, options: Options) -> Result<()> {
    let model = Model::load(&args.model)?;
    let reserve = |path| {
        SampleFiles::reserve(
            path,
            &[&args.model, &args.input],
            model.domain(),
            &model.card().channels,
            &model.card().maps,
        )
    };
    let output = args.output.as_deref().map(reserve).transpose()?;
    let data = read_data(&args.input, &model, &|text| notice(text))?;
    let fits =
        data.shape().first() == Some(&1) || output.as_ref().is_none_or(SampleFiles::holds_batches);
    ensure!(fits, "{} is a batch, which only a .npy output can hold", args.input.display());
    let recalled = Sampler::new(&model, options)?.recall(data.view(), args.steps);
    let recalled = recalled.with_context(|| args.input.display().to_string())?;
    if let Some(output) = output {
        output.write(recalled.data.view())?;
    }
    print_each(&args.input, &recalled.descents, args.json)
}

pub(super) fn score(args: &args::Score, options: Options) -> Result<()> {
    let model = Model::load(&args.model)?;
    let sampler = Sampler::new(&model, options)?;
    for input in &args.inputs {
        let data = read_data(input, &model, &|text| notice(text))?;
        let scores = sampler.score(data.view()).with_context(|| input.display().to_string())?;
        print_each(input, &scores, args.json)?;
    }
    Ok(())
}

pub(super) fn info(args: &args::Info, options: Options) -> Result<()> {
    let model = Model::load(&args.model)?;
    let (card, period) = (model.card(), Sampler::new(&model, options)?.period());
    let options = if card.sampler == Method::Langevin {
        options.for_langevin()
    } else {
        options.for_energies()
    };
    let mut out = io::stdout().lock();
    if args.json {
        // Through text, so that an f32 keeps its short spelling.
        let mut info: Value = serde_json::from_str(&serde_json::to_string(card)?)?;
        info["period"] = json!(period);
        info["parameters"] = json!(model.parameters());
        info["storage"] = json!(model.storage().to_string());
        info["precision"] = json!(options.precision.to_string());
        info["kernels"] = json!(options.kernels.to_string());
        return Ok(writeln!(out, "{info}")?);
    }
    let mut row = |name: &str, text: String| writeln!(out, "{name:<10}{}", one_line(text));
    row("model", format!("{} (rule {}, format {})", card.family, card.rule, card.format))?;
    row(
        if model.domain() == Domain::Row { "columns" } else { "channels" },
        card.channels.join(", "),
    )?;
    if !card.maps.is_empty() {
        let maps = card
            .maps
            .iter()
            .map(|map| format!("{} ({} of {} bits)", map.name, map.channels, map.bits));
        row("maps", maps.collect::<Vec<_>>().join(", "))?;
    }
    row("reference", format!("{:?}", card.reference).to_lowercase())?;
    if let Some(ica) = &card.ica {
        row("base", format!("{:?}", ica.base).to_lowercase())?;
        row("clusters", ica.clusters.join(", "))?;
    }
    let jumps = if card.jumps.is_some() { ", with jumps" } else { "" };
    row("sampler", format!("{:?}{jumps}", card.sampler).to_lowercase())?;
    match (model.domain(), period) {
        (Domain::Image(Some(size)), _) => row("size", size.to_string())?,
        (Domain::Image(None), Some(period)) => {
            row("size", format!("any; tiles at multiples of {period}"))?
        }
        (Domain::Image(None), None) => row("size", "any".into())?,
        (Domain::Row, _) => (),
    }
    row("weights", format!("{}, stored as {}", model.parameters(), model.storage()))?;
    for (index, level) in card.levels.iter().enumerate().filter(|_| card.sampler != Method::Exact) {
        let steps = level.steps.map_or("not set".into(), |steps| steps.to_string());
        let step_size = level.step_size.map_or("not set".into(), |size| size.to_string());
        let settings = format!("sigma {}, steps {steps}, step size {step_size}", level.sigma);
        row(&format!("level {index}"), settings)?;
    }
    if let Some(training) = &card.training {
        row(
            "training",
            format!("{} updates on {}, seed {}", training.updates, training.device, training.seed),
        )?;
    }
    Ok(row("runs in", format!("{}, on {} kernels", options.precision, options.kernels))?)
}

pub(super) fn bench(args: &args::Bench, options: Options) -> Result<()> {
    let (size, count, options) = (args.batch.size()?, args.batch.count, options.for_langevin());
    let sampler = Sampler::new(&Model::load(&args.model)?, options)?;
    let request = Synthesis { size, count, ..Synthesis::default() };
    let mut times = sampler.time_steps(&request, BENCH_STEPS, BENCH_DURATION)?;
    times.sort();
    let (step_ms, steps) = (times[times.len() / 2].as_nanos() as f64 / 1e6, times.len());
    let (precision, kernels) = (options.precision.to_string(), options.kernels.to_string());
    let line = if args.json {
        json!({"step_ms": step_ms, "steps": steps, "precision": precision, "kernels": kernels})
            .to_string()
    } else {
        format!("{step_ms:.3} ms a step (median of {steps}; {precision}, {kernels} kernels)")
    };
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// One line for each item of `input`'s batch.
fn print_each(input: &Path, results: &[impl Serialize], as_json: bool) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    for (index, result) in results.iter().enumerate() {
        let mut fields = serde_json::to_value(result)?;
        if as_json {
            fields["input"] = json!(input.to_string_lossy());
            fields["index"] = json!(index);
            writeln!(out, "{fields}")?;
            continue;
        }
        let item = if results.len() > 1 { format!("[{index}]") } else { String::new() };
        let fields = fields.as_object().into_iter().flatten().map(|(name, value)| match value {
            Value::String(text) => format!("{name} {text}"),
            Value::Number(number) => {
                format!("{name} {}", number.as_f64().unwrap_or_default() as f32)
            }
            other => format!("{name} {other}"),
        });
        writeln!(
            out,
            "{}{item}: {}",
            one_line(input.display()),
            fields.collect::<Vec<_>>().join(", ")
        )?;
    }
    Ok(out.flush()?)
}
