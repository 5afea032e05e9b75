"""The `graphmill` command."""

import signal
import sys

from graphmill import _cuda, _native

# Loading NVIDIA's libraries takes time, so other commands go without.
GPU_WORDS = ("doctor", "--device", "--gpus", "--mode")


def main() -> int:
    # The command answers Ctrl-C itself; Python's handler would raise once it had.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if any(word.split("=")[0] in GPU_WORDS for word in sys.argv[1:]):
        _cuda.prepare()
    program = [sys.executable, "-m", "graphmill"]
    return _native.command_line(program, ["graphmill", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
