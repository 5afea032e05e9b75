//! The `graphmill` program.

fn main() -> std::process::ExitCode {
    let program = std::env::current_exe().unwrap_or_else(|_| "graphmill".into());
    graphmill_cli::run(&[program.into()], std::env::args_os().collect()).into()
}
