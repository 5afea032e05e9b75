//! The `graphmill` program.

fn main() -> std::process::ExitCode {
    graphmill_cli::run(std::env::args_os()).into()
}
