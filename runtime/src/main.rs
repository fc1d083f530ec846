//! The `runtime` command.

fn main() -> std::process::ExitCode {
    deepframe_runtime::cli::main()
}
