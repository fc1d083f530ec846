//! How both commands start, speak and end.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::builder::RangedU64ValueParser;
use clap::error::ErrorKind;

use crate::Options;
use crate::contain::silence_contained_panics;

/// Arguments that parse, and do not go together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongUsage(pub String);

/// The `completions` command.
#[derive(Debug, clap::Args)]
pub struct Completions {
    /// The shell that will read the script
    #[arg(value_enum)]
    shell: clap_complete::Shell,
}

impl Completions {
    /// Prints the script that completes the arguments `A`.
    pub fn print<A: clap::Parser>(&self) -> anyhow::Result<()> {
        let (mut command, mut script) = (A::command(), Vec::new());
        let name = command.get_name().to_owned();
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}

/// Parses the arguments and runs `command`. A failure is one line on stderr, and the exit status
/// is 1, or 2 for wrong usage.
pub fn run<A: clap::Parser>(command: impl FnOnce(A) -> anyhow::Result<()>) -> ExitCode {
    silence_contained_panics();
    let args = match A::try_parse() {
        Ok(args) => args,
        Err(error) if error.kind() == ErrorKind::ValueValidation => {
            notice(error.to_string().lines().next().unwrap_or_default());
            return ExitCode::from(2);
        }
        Err(error) => error.exit(),
    };
    match command(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            notice(format_args!("error: {error:#}"));
            if error.is::<WrongUsage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    }
}

/// Prints one line on stderr. Names from files and arguments cannot break it or steer a terminal.
pub fn notice(text: impl Display) {
    // Work must not be lost because nobody reads its notices.
    let _ = writeln!(io::stderr(), "{}", one_line(text));
}

/// The parser of `--threads`.
pub fn thread_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=Options::MAX_THREADS as u64)
}

pub(super) fn one_line(text: impl Display) -> String {
    text.to_string().trim_end().replace(char::is_control, " ")
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
