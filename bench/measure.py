"""Running a command, and taking its time and its peak memory."""

import os
import subprocess
import time
from dataclasses import dataclass


@dataclass
class Measured:
    seconds: float
    # Resident, so mapped files count too.
    peak_gib: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_gib:.2f} GiB"


def measure(*words: object) -> Measured:
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{words[0]} failed with status {process.returncode}")
    return Measured(time.perf_counter() - started, usage.ru_maxrss / 2**20, output)
