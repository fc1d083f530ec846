//! `trainer fit`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use deepframe_runtime::cli::notice;
use deepframe_runtime::io::{DataFile, OutputFile, read_image};
use deepframe_runtime::model::Domain;
use deepframe_runtime::{Model, Options, Sampler, Synthesis};
use rayon::ThreadPoolBuilder;

use super::args;
use super::progress::ProgressDisplay;
use crate::data::Exemplar;
use crate::learn::{Recipe, TextureFit};
use crate::session::Device;

pub(super) fn fit(args: &args::Fit) -> Result<()> {
    let threads = args.threads.unwrap_or(0);
    ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    let model_file = OutputFile::reserve(&args.output, &[&args.data])?;
    let image = read_image(&args.data)?;
    let sample_path = args.output.with_extension("sample.png");
    let inputs = [args.data.as_path(), &args.output];
    let sample_file =
        DataFile::reserve(&sample_path, &inputs, Domain::Image(None), image.pixels.dim().2)?;
    let exemplar = Exemplar::new(image.pixels.view(), args.levels)
        .with_context(|| args.data.display().to_string())?;
    drop(image.pixels);

    let mut recipe = Recipe::default();
    (recipe.seed, recipe.updates, recipe.learning_rate) =
        (args.seed, args.updates, args.learning_rate);
    let fit = TextureFit::new(&exemplar, recipe)?;
    if let Some(folder) = &args.save_graph {
        save_graphs(&fit, folder, args)?;
    }
    let device = Device::open(args.device, &|text| notice(text))?;
    if image.had_transparency {
        notice("note: transparency is ignored; the colours beneath it are learned");
    }
    let [height, width, channels] = exemplar.shape();
    let colour = if channels == 1 { "grey" } else { "colour" };
    notice(format_args!(
        "learning a {width}x{height} {colour} texture; levels: {}",
        exemplar.levels()
    ));

    let mut display = ProgressDisplay::new(args.updates, exemplar.levels());
    let trained = fit.run(&device, |progress| display.advance(progress));
    drop(display);
    model_file.write(&trained?)?;

    let sampler =
        Sampler::new(&Model::load(&args.output)?, Options { threads, ..Options::default() })?;
    sample_file.write(sampler.synthesize::<f32>(&Synthesis::default())?.view())?;
    notice(format_args!("wrote {} and {}", args.output.display(), sample_path.display()));
    Ok(())
}

fn save_graphs(fit: &TextureFit<'_>, folder: &Path, args: &args::Fit) -> Result<()> {
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let reserve = |name: &str| {
        let file = OutputFile::reserve(&folder.join(name).with_extension("onnx"), &[&args.data])?;
        let is_model = file.is_same_as(&OutputFile::reserve(&args.output, &[])?);
        ensure!(!is_model, "{} cannot hold both the model and a graph", args.output.display());
        Ok(file)
    };
    let files: Vec<OutputFile> =
        fit.graphs().iter().map(|graph| reserve(graph.name())).collect::<Result<_>>()?;
    Ok(files
        .iter()
        .zip(fit.graphs())
        .try_for_each(|(file, graph)| file.write(&graph.to_bytes()))?)
}
