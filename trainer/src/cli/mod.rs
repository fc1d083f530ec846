//! The `trainer` command: arguments and printing over the library.

mod args;
mod fit;
mod progress;

use std::process::ExitCode;

use anyhow::{Context, Result};
use deepframe_runtime::io::OutputFile;
use deepframe_runtime::model::read_file;

use args::Command;

/// Runs the `trainer` command on the process's arguments.
pub fn main() -> ExitCode {
    deepframe_runtime::cli::run(|command: Command| match command {
        Command::Fit(args) => fit::fit(&args),
        Command::Export(args) => export(&args),
    })
}

fn export(args: &args::Export) -> Result<()> {
    let file = read_file(&args.model)?;
    let output = OutputFile::reserve(&args.output, &[&args.model])?;
    let halved = crate::export::with_half_weights(&file);
    Ok(output.write(&halved.with_context(|| format!("cannot export {}", args.model.display()))?)?)
}
