"""The stage `tests`: Rust's GPU tests, each in its own process, because a CUDA fault is sticky."""

import os
import re
from dataclasses import dataclass
from functools import partial
from itertools import chain, zip_longest

from ..checks import Check, EndedEarly, Shell, fixed_check
from ..kit import Kit
from ..processes import Finished
from ..results import Result, Status
from ..runner import Plan

LIST_SECONDS = 20
TEST_SECONDS = 100
COPIES_THE_DRIVER = "gpu::gpus_all_starts_a_rank_on_each"


@dataclass(frozen=True)
class Suite:
    executable: str
    # What the names of the tests for the kit start with. The others need tools of the checkout.
    pattern: str


SUITES = [Suite("gpu-tests", "(?!nvrtc::)"), Suite("cli-tests", "gpu::"), Suite("unit-tests", "")]


def plan(kit: Kit, shell: Shell) -> Plan:
    checks = [check for suite in SUITES for check in _checks_of(kit, shell, suite)]
    return Plan(_in_turns(checks), kit.processes_at_once)


def _checks_of(kit: Kit, shell: Shell, suite: Suite) -> list[Check]:
    executable = kit.bundle.executable(suite.executable)
    if not executable.exists():
        return [fixed_check(suite.executable, Status.SKIPPED, "it is not in this bundle")]
    try:
        listing = shell.run([executable, "--list", "--format", "terse"], LIST_SECONDS).stdout
    except EndedEarly as ended:
        return [fixed_check(suite.executable, ended.result.status, ended.result.note)]
    tests = re.findall(r"^(\S+): test$", listing, re.MULTILINE)
    return [
        Check(f"{suite.executable} {test}", partial(_run_test, kit, suite, test))
        for test in tests
        if re.match(suite.pattern, test)
    ]


def _in_turns(checks: list[Check]) -> list[Check]:
    """Takes a test of each module in turn, so that a stage that is cut short has tried them all."""
    modules: dict[str, list[Check]] = {}
    for check in checks:
        modules.setdefault(check.name.split("::")[0], []).append(check)
    turns = zip_longest(*modules.values())
    return [check for check in chain.from_iterable(turns) if check is not None]


def _run_test(kit: Kit, suite: Suite, test: str, shell: Shell) -> Result:
    if test == COPIES_THE_DRIVER and "VK_ICD_FILENAMES" not in os.environ:
        return Result(Status.SKIPPED, "VK_ICD_FILENAMES names no driver to make a copy of")
    variables = {"GRAPHMILL_TEST_PROGRAM": str(kit.bundle.program)}
    if kit.device.is_cuda:
        variables["GRAPHMILL_TEST_CUDA"] = "1"
    command = [kit.bundle.executable(suite.executable), "--exact", test, "--nocapture"]
    # The tests with several ranks are marked as ignored, since they need an MPI.
    if "GRAPHMILL_TEST_MPICH" in os.environ:
        command.append("--include-ignored")
    return judge_test(shell.run(command, TEST_SECONDS, variables))


def judge_test(finished: Finished) -> Result:
    """Judges a test whose process has succeeded."""
    # Rust has no way to skip a test while it runs, so a test says so and passes.
    skipped = re.search(r"^.*\bskipped\b.*$", finished.stderr, re.MULTILINE)
    if skipped:
        return Result(Status.SKIPPED, skipped.group().removeprefix("skipped: "))
    if "; 1 ignored;" in finished.stdout:
        return Result(Status.SKIPPED, "it is marked as ignored")
    if "ok. 1 passed;" not in finished.stdout:
        return Result(Status.FAILED, "its process ended without running the test to its end")
    return Result(Status.PASSED)
