//! `runtime synthesize`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::progress::Progress;
use super::start::Start;
use super::{args, notice};
use crate::io::{SampleFiles, with_suffix};
use crate::model::{Card, Domain};
use crate::{Diagnostics, Model, Options, Sampler, Samples, Size, Synthesis};

const MAX_IMAGE_FILES: usize = 10_000;
const MIXED_R_HAT: f64 = 1.1;

pub(super) fn synthesize(args: &args::Synthesize, options: Options) -> Result<()> {
    let (window, mut count) = (args.window()?, args.batch.count);
    let size = if window.is_some() { None } else { args.batch.size()? };
    let model = Model::load(&args.model)?;
    let (card, progress) = (model.card(), Arc::new(Progress::new()));
    let shown = progress.clone();
    let sampler = Sampler::new(&model, options)?.with_progress(move |share| shown.show(share));
    let start = Start::read(&args.start, card, size)?;
    let maps = if let Some(Start::Repair(repair)) = &start { &repair.maps } else { &card.maps };
    let default = if model.domain() == Domain::Row { "out.csv" } else { "out.png" };
    let output = args.output.as_deref().unwrap_or(Path::new(default));
    let inputs = args.start.init.iter().chain(&args.start.mask).chain([&args.model]);
    let inputs: Vec<&Path> = inputs.map(PathBuf::as_path).collect();
    let reserve =
        |path: &Path| SampleFiles::reserve(path, &inputs, model.domain(), &card.channels, maps);
    let mut files = vec![reserve(output)?];
    if count > 1 && !files[0].holds_batches() {
        files =
            numbered(output, count)?.iter().map(|path| reserve(path)).collect::<Result<_, _>>()?;
        count = 1;
    }

    let args::Synthesize { seed, steps, step_size, sampler: method, .. } = *args;
    for (index, file) in files.iter().enumerate() {
        let request =
            Synthesis { size, count, seed, first_chain: index as u64, steps, step_size, method };
        let plain = |data| Samples { data, diagnostics: Vec::new() };
        progress.reach(index, files.len());
        let samples = match (window, &start) {
            (Some(window), _) => {
                sampler.synthesize_window(&request, window).map(plain).map_err(Into::into)
            }
            (_, Some(start)) => start.sample(&sampler, &request).map(plain),
            _ => sampler.sample::<f32>(&request).map_err(Into::into),
        };
        progress.reach(index + 1, files.len());
        let samples = samples?;
        file.write(samples.data.view())?;
        for level in &samples.diagnostics {
            if args.json {
                writeln!(io::stdout(), "{}", serde_json::to_string(level)?)?;
            } else {
                describe(level);
            }
        }
    }
    if files[0].drops_bits() {
        notice("note: this format holds only 8 bits; png and tif keep all 16");
    }
    let made_size = match &start {
        Some(Start::Sketch { picture, .. }) => Some(Size::new(picture.dim().1, picture.dim().0)?),
        Some(Start::Repair(_)) => {
            if files[0].is_lossy() {
                notice(
                    "note: JPEG changes every pixel a little; png keeps the rest of the photo exactly",
                );
            }
            None
        }
        None => window.is_none().then(|| size.unwrap_or_default()),
    };
    if let Some((size, period)) = made_size.zip(sampler.period()) {
        notice_unless_tiling(size, period);
    }
    if model.card().rule == "short-run" && departs_from(model.card(), args) {
        notice(
            "note: this short-run model learned to be sampled by its own chain, which stops far from equilibrium; \
             other steps, step sizes or samplers give other samples",
        );
    }
    Ok(())
}

fn departs_from(card: &Card, args: &args::Synthesize) -> bool {
    args.sampler.is_some_and(|method| method != card.sampler)
        || card.levels.iter().any(|own| {
            args.steps.or(own.steps) != own.steps
                || args.step_size.or(own.step_size) != own.step_size
        })
}

fn describe(diagnostics: &Diagnostics) {
    let Diagnostics { level, step_size, acceptance, jump_acceptance, draws, effective_size, r_hat } =
        *diagnostics;
    let shown = |value: Option<f64>, digits: usize| {
        value.map_or("unknown".into(), |value| format!("{value:.digits$}"))
    };
    let jumps = jump_acceptance.map_or(String::new(), |share| format!(" (jumps {share:.2})"));
    notice(format_args!(
        "MALA, level {level}: step size {step_size:.2e}, acceptance {}{jumps}, effective sample size {} of {draws}, split R-hat {}",
        shown(acceptance, 2),
        shown(effective_size, 0),
        shown(r_hat, 2)
    ));
    if r_hat.is_some_and(|r_hat| r_hat > MIXED_R_HAT) {
        notice("note: the chains have not mixed; more --steps may help");
    }
}

/// `out.png` becomes `out-1.png` and on, padded so that the names sort.
fn numbered(path: &Path, count: usize) -> Result<Vec<PathBuf>> {
    ensure!(
        count <= MAX_IMAGE_FILES,
        "count {count} is past the limit of {MAX_IMAGE_FILES} image files"
    );
    let digits = count.to_string().len();
    Ok((1..=count).map(|number| with_suffix(path, &format!("{number:0digits$}"))).collect())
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
