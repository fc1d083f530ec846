//! `runtime synthesize`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{args, notice};
use crate::io::{DataFile, is_npy};
use crate::model::Domain;
use crate::{Model, Options, Sampler, Size, Synthesis};

const MAX_IMAGE_FILES: usize = 10_000;

pub(super) fn synthesize(args: &args::Synthesize, options: Options) -> Result<()> {
    let model = Model::load(&args.model)?;
    let sampler = Sampler::new(&model, options)?;
    let args::Batch { size, count } = args.batch;
    let default = if model.domain() == Domain::Row { "out.npy" } else { "out.png" };
    let output = args.output.as_deref().unwrap_or(Path::new(default));
    let (paths, count) = match count {
        1 => (vec![output.into()], 1),
        _ if is_npy(output) => (vec![output.into()], count),
        _ => (numbered(output, count)?, 1),
    };
    let reserve = |path: &PathBuf| {
        DataFile::reserve(path, &[&args.model], model.domain(), model.card().channels.len())
    };
    let files: Vec<DataFile> = paths.iter().map(reserve).collect::<Result<_, _>>()?;

    let args::Synthesize { seed, steps, step_size, .. } = *args;
    for (first_chain, file) in (0..).zip(&files) {
        let request = Synthesis { size, count, seed, first_chain, steps, step_size };
        file.write(sampler.synthesize::<f32>(&request)?.view())?;
    }
    if let Some(period) = sampler.period() {
        notice_unless_tiling(size.unwrap_or_default(), period);
    }
    let is_overridden = model.card().levels.iter().any(|own| {
        steps.or(own.steps) != own.steps || step_size.or(own.step_size) != own.step_size
    });
    if is_overridden && model.card().rule == "short-run" {
        notice(
            "note: this short-run model learned its own steps and step size; others give another texture",
        );
    }
    Ok(())
}

/// `out.png` becomes `out-1.png` and on, padded so that the names sort.
fn numbered(path: &Path, count: usize) -> Result<Vec<PathBuf>> {
    ensure!(
        count <= MAX_IMAGE_FILES,
        "count {count} is past the limit of {MAX_IMAGE_FILES} image files"
    );
    let digits = count.to_string().len();
    let name = |number: usize| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{number:0digits$}."));
        name.push(path.extension().unwrap_or_default());
        path.with_file_name(name)
    };
    Ok((1..=count).map(name).collect())
}

fn notice_unless_tiling(size: Size, period: usize) {
    let nearest = size.nearest_multiples(period);
    if nearest != [size] {
        let nearest: Vec<String> = nearest.iter().map(Size::to_string).collect();
        notice(format_args!(
            "note: {size} will not tile seamlessly, as its sides are not multiples of {period}; {} would",
            nearest.join(" or ")
        ));
    }
}
