//! `trainer fit --model ica`.

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use deepframe_runtime::io::{FileKind, StoredArray, Table, TableFile};
use deepframe_runtime::model::{Base, Domain, Reference};
use ndarray::Axis;

use super::args;
use super::outputs::Outputs;
use super::plan::refuse_misfits;
use super::progress::ProgressDisplay;
use super::supervise::{refuse_reckless_fit, spelled, supervise, with_layers};
use super::team::{notice, open_device};
use crate::data::{Data, Labels, NoiseKind};
use crate::ica::{Assessment, Fit, GRAPH_NAMES, Observations, Progress, Recipe, Trained};
use crate::job::{Identity, Job, Team};
use crate::learn::{Ascent, Family, Rule};
use crate::report::{Comparison, IcaReport, Lesson};
use crate::session::DeviceChoice;

pub(super) fn fit(args: &args::Fit, team: &dyn Team) -> Result<()> {
    refuse_what_does_not_apply(args)?;
    let (mut outputs, path) = (Outputs::reserve(args, &args.data)?, &args.data[0]);
    let (table, labels) = read(path, args.ica.labels.as_deref())?;
    let data = Observations::new(table, labels, args.ica.clusters)
        .with_context(|| path.display().to_string())?;
    outputs
        .iter_mut()
        .try_for_each(|own| own.reserve_rest(Domain::Row, data.rows.description(), &GRAPH_NAMES))?;

    // An update is a thousand tiny ops, each of which a GPU would take longer to start than a CPU to do.
    let choice = if args.device == DeviceChoice::Auto { DeviceChoice::Cpu } else { args.device };
    let (device, [rows, columns]) = (open_device(choice, team.place())?, data.shape());
    let recipe = recipe(args, rows);
    let summary = format!("ica by {} from {rows} rows of {columns} columns", recipe.rule.name());
    let train = |job: &mut Job<'_>| {
        notice(format_args!("learning {summary}"));
        let display = ProgressDisplay::new(u64::from(recipe.updates) * recipe.restarts as u64);
        let shown = Mutex::new((display, vec![0; recipe.restarts]));
        // The other ranks are about as busy as this one.
        let busy = team.place().ranks.min(recipe.restarts) as u64;
        let report = |Progress { update, advance, restart, clusters, objective, .. }| {
            let (display, updates) = &mut *shown.lock().expect("no holder panics");
            updates[restart] = update.into();
            let state =
                format_args!("restart {restart}, {clusters} clusters, objective {objective:.3}");
            display.reach(updates.iter().sum(), busy * u64::from(advance), String::new(), state);
        };
        Fit { data: &data, recipe, device: &device, report: &report }.run_in(job)
    };
    let write = |outputs: &Outputs<'_>, trained| write(outputs, &trained, &data, recipe, &summary);
    supervise(args, team, identity(args, recipe)?, outputs, train, write)
}

fn write(
    outputs: &Outputs<'_>,
    trained: &Trained,
    data: &Observations,
    recipe: Recipe,
    summary: &str,
) -> Result<()> {
    let (model, sampler) = outputs.load(&trained.file)?;
    let lesson = Lesson { seed: recipe.seed, rule: recipe.rule, data_noise: 0.0 };
    let comparison = Comparison::draw(&model, &sampler, &data.rows, lesson, None)?;
    let assessment = Assessment::new(&model, &sampler, data, &trained.restarts)?;
    let (clusters, mixture) = assessment.mixtures[0];
    let is_poor = comparison.verdict().is_poor || assessment.held_out < mixture;
    let kept =
        trained.history.iter().filter(|progress| progress.restart == trained.restarts[0].restart);
    refuse_reckless_fit(is_poor, kept.map(|progress| progress.rate), recipe.usual_rate)?;
    outputs.write_model(&trained.file, &trained.history)?;
    outputs.write_graphs(&trained.graphs)?;
    notice(format_args!(
        "{clusters} clusters; held-out log-likelihood {:.3} a row, and {mixture:.3} for a Gaussian mixture of as many",
        assessment.held_out
    ));
    assessment.warnings.iter().for_each(|warning| notice(format_args!("warning: {warning}")));
    let report = IcaReport {
        title: &outputs.title(),
        summary,
        model: &model,
        sampler: &sampler,
        history: &trained.history,
        comparison: &comparison,
        assessment: &assessment,
        restarts: &trained.restarts,
    };
    outputs.finish(&comparison, &report.html()?)
}

fn identity(args: &args::Fit, recipe: Recipe) -> Result<Identity> {
    Ok(with_layers(Identity::default(), Some(recipe.architecture))
        .with("--model", spelled(Family::Ica))
        .with("--rule", spelled(recipe.rule))
        .with("--seed", Some(recipe.seed))
        .with("--base", spelled(recipe.base))
        .with("--clusters", recipe.clusters)
        .with("--labels", args.ica.labels.as_ref())
        .with("--restarts", Some(recipe.restarts))
        .with("--updates", Some(recipe.updates))
        .with("--learning-rate", Some(recipe.learning_rate))
        .with("--batch", Some(recipe.batch))
        .with("--noise", spelled(recipe.noise))
        .with("--noise-ratio", Some(recipe.noise_ratio))
        .with_files("the data's checksum", &args.data)?)
}

fn read(path: &Path, label_column: Option<&str>) -> Result<(Table, Labels)> {
    let (table, cells) = match FileKind::of(path)? {
        FileKind::Image => bail!("{} is an image, but ica learns from a table", path.display()),
        FileKind::Table => {
            let mut file = TableFile::open(path)?;
            let cells = label_column.map(|column| file.take_text(column)).transpose()?;
            (file.without_ids().read(&|text| notice(text))?, cells)
        }
        FileKind::Array => read_array(path, label_column)?,
    };
    let labels =
        label_column.zip(cells).map(|(column, cells)| Labels::new(column, &cells)).transpose();
    Ok((table, labels.with_context(|| path.display().to_string())?.unwrap_or_default()))
}

/// An array has no blank cells, so a negative label marks a row of unknown cluster.
fn read_array(path: &Path, label_column: Option<&str>) -> Result<(Table, Option<Vec<String>>)> {
    let array = StoredArray::read(path)?;
    if array.shape().len() > 2 {
        bail!(
            "{} is a stack of shape {:?}, but ica learns from a table",
            path.display(),
            array.shape()
        );
    }
    let mut rows = array.into_rows();
    let Some(column) = label_column else { return Ok((Table::unnamed(rows), None)) };
    let Some(index) = Table::numbered_column(column, rows.ncols()).filter(|_| rows.ncols() > 1)
    else {
        bail!(
            "{} has no names: --labels must number one of its {} columns from 1, and leave another",
            path.display(),
            rows.ncols()
        );
    };
    let cell = |&label: &f32| if label < 0.0 { String::new() } else { label.to_string() };
    let cells = rows.column(index).iter().map(cell).collect();
    rows.remove_index(Axis(1), index);
    Ok((Table::unnamed(rows), Some(cells)))
}

fn refuse_what_does_not_apply(args: &args::Fit) -> Result<()> {
    let (network, learning, own) = (&args.network, &args.learning, recipe(args, 0));
    let is_tied = own.base == Base::Tied;
    let sets_chain =
        network.sigma.is_some() || learning.steps.is_some() || learning.step_size.is_some();
    let sets_input = network.net.is_some()
        || network.levels.is_some()
        || network.size.is_some()
        || network.raw_units;
    refuse_misfits([
        (
            args.model.is_some_and(|family| family != Family::Ica),
            "--clusters, --labels, --base, --restarts and --rule exact apply only to ica",
        ),
        (args.data.len() > 1, "ica learns from one table"),
        (!matches!(own.rule, Rule::Exact | Rule::Nce), "ica learns by --rule exact or nce"),
        (
            own.rule == Rule::Exact && !is_tied,
            "--rule exact needs --base tied, as no other has a likelihood in closed form",
        ),
        (
            own.noise == NoiseKind::Own && !is_tied,
            "--noise self needs --base tied, as no other can be sampled exactly",
        ),
        (
            learning.sets_noise() && own.rule != Rule::Nce,
            "--noise and --noise-ratio apply only to --rule nce",
        ),
        (
            is_tied && (network.width.is_some() || network.activation.is_some()),
            "an invertible network has no --width or --activation to choose",
        ),
        (network.depth == Some(0), "--depth 0 applies only to mlp"),
        (
            sets_chain || network.reference == Some(Reference::Uniform),
            "--sigma, --reference, --steps and --step-size do not apply to ica",
        ),
        (
            args.texture.maps || args.texture.scale.is_some() || args.texture.quality.is_some(),
            "--maps, --scale and --quality apply only to texture",
        ),
        (sets_input, "--net, --levels, --size and --raw-units do not apply to ica"),
        (
            learning.optimiser.is_some_and(|ascent| ascent != Ascent::Adam),
            "ica learns only with --optimiser adam",
        ),
    ])
}

/// The recipe for a table of `rows`, overridden by the flags.
fn recipe(args: &args::Fit, rows: usize) -> Recipe {
    let (own, learning) = (Recipe::new(args.ica.base.unwrap_or(Base::Tied), rows), &args.learning);
    Recipe {
        seed: args.seed,
        rule: args.rule.unwrap_or(own.rule),
        base: own.base,
        clusters: args.ica.clusters,
        architecture: args.network.architecture(own.architecture),
        restarts: args.ica.restarts.unwrap_or(own.restarts),
        updates: learning.updates.unwrap_or(own.updates),
        learning_rate: learning.learning_rate.unwrap_or(own.learning_rate),
        usual_rate: own.usual_rate,
        batch: learning.batch.unwrap_or(own.batch),
        noise: learning.noise.unwrap_or(own.noise),
        noise_ratio: learning.noise_ratio.unwrap_or(own.noise_ratio),
    }
}
