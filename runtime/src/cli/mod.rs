//! The `runtime` command: arguments and printing over the library.

mod args;
mod inspect;
mod process;
mod progress;
mod start;
mod synthesize;
mod unmix;

use std::process::ExitCode;

use args::Command;
pub use process::{Completions, WrongUsage, notice, run, thread_count};

/// Runs the `runtime` command on the process's arguments.
pub fn main() -> ExitCode {
    run(|args: args::Args| {
        let options = args.engine.options();
        match args.command {
            Command::Synthesize(args) => synthesize::synthesize(&args, options),
            Command::Recall(args) => inspect::recall(&args, options),
            Command::Score(args) => inspect::score(&args, options),
            Command::Unmix(args) => unmix::unmix(&args, options),
            Command::Info(args) => inspect::info(&args, options),
            Command::Bench(args) => inspect::bench(&args, options),
            Command::Completions(args) => args.print::<args::Args>(),
        }
    })
}
