//! The `trainer` command: arguments and printing over the library.

mod args;
mod doctor;
mod fit;
mod ica;
mod outputs;
mod plan;
mod progress;
mod source;
mod supervise;
mod team;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use deepframe_runtime::Method;
use deepframe_runtime::cli::notice;
use deepframe_runtime::io::OutputFile;
use deepframe_runtime::model::{Level, read_file};

use crate::network::Imported;
use args::Command;

/// Runs the `trainer` command on the process's arguments.
pub fn main() -> ExitCode {
    deepframe_runtime::cli::run(|command: Command| match command {
        Command::Fit(args) => team::run(args.threads, |team| {
            if args.is_for_ica() { ica::fit(&args, team) } else { fit::fit(&args, team) }
        }),
        Command::Import(args) => import(&args),
        Command::Export(args) => export(&args),
        Command::Doctor => doctor::doctor(),
        Command::Completions(args) => args.print::<Command>(),
    })
}

fn import(args: &args::Import) -> Result<()> {
    let args::Import { sigma, steps, step_size, .. } = *args;
    let level = Level { sigma, step_size, steps, start: sigma };
    level.check(Method::Langevin).map_err(anyhow::Error::msg)?;
    let network = Imported::load(&args.network)?;
    let inputs: Vec<&Path> = network.files().iter().map(PathBuf::as_path).collect();
    let output = OutputFile::reserve(&args.output, &inputs)?;
    output.write(&network.into_model(level)?)?;
    if steps.is_none() || step_size.is_none() {
        notice(
            "note: to sample this model, give --steps and --step-size here or to `runtime synthesize`",
        );
    }
    Ok(())
}

fn export(args: &args::Export) -> Result<()> {
    let file = read_file(&args.model)?;
    let output = OutputFile::reserve(&args.output, &[&args.model])?;
    let halved = crate::export::with_half_weights(&file);
    Ok(output.write(&halved.with_context(|| format!("cannot export {}", args.model.display()))?)?)
}
