"""The `graphmill` command."""

import os
import signal
import sys

from graphmill import _cuda, _native


def _silence_wayland() -> None:
    """Keep Vulkan from printing errors about a display, as `main.rs` of the program explains."""
    places = (os.environ.get(name, "") for name in ("XDG_RUNTIME_DIR", "WAYLAND_DISPLAY"))
    if not any(map(os.path.isabs, places)):
        os.environ["WAYLAND_DISPLAY"] = os.devnull


def main() -> int:
    # The command answers Ctrl-C itself; Python's handler would raise once it had.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _silence_wayland()
    _cuda.prepare()
    program = [sys.executable, "-m", "graphmill"]
    return _native.command_line(program, ["graphmill", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
