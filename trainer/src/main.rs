//! The `trainer` command.

fn main() -> std::process::ExitCode {
    deepframe_trainer::cli::main()
}
