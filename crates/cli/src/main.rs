//! The `graphmill` program.

use std::env;
use std::path::Path;

fn main() -> std::process::ExitCode {
    silence_wayland();
    let program = env::current_exe().unwrap_or_else(|_| "graphmill".into());
    graphmill_cli::run(&[program.into()], env::args_os().collect()).into()
}

/// Mesa's Vulkan layer looks for a Wayland display, in the folder `XDG_RUNTIME_DIR` unless the
/// display is an absolute path. With neither, as on most servers, libwayland prints lines that start
/// with "error:". Given a path that is no display, it gives up in silence.
///
/// The Python package's `__main__` does the same.
#[allow(unsafe_code)]
fn silence_wayland() {
    let is_absolute = |name| env::var_os(name).is_some_and(|path| Path::new(&path).is_absolute());
    if !is_absolute("XDG_RUNTIME_DIR") && !is_absolute("WAYLAND_DISPLAY") {
        // SAFETY: the program has only just started, so there is no other thread to read it.
        unsafe { env::set_var("WAYLAND_DISPLAY", "/dev/null") };
    }
}
