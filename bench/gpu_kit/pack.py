#!/usr/bin/env python3
"""Build graphmill and its GPU tests, and pack them with the kit into one file that Python runs."""

import argparse
import json
import lzma
import os
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parent
ROOT = KIT.parent.parent
MOST_BYTES = 40_000_000
# The fastest preset that leaves room under the limit.
XZ_PRESET = 4
ENTRY_POINT = "from gpu_kit.command_line import main\n\nmain()\n"

# The same words as in test.sh, so that cargo finds everything built after it.
BUILD_TESTS = ["test", "--locked", "--workspace", "--all-features", "--no-run"]
BUILD_RELEASE = ["build", "--locked", "--release", "--features", "gpu"]


@dataclass(frozen=True)
class Target:
    """How cargo names something that it has built."""

    name: str
    kind: str
    is_test: bool


PROGRAM = "graphmill"
# By their names in the bundle.
TARGETS = {
    PROGRAM: Target("graphmill", "bin", is_test=False),
    "gpu-tests": Target("gpu", "test", is_test=True),
    "cli-tests": Target("cli", "test", is_test=True),
    "unit-tests": Target("graphmill_gpu", "lib", is_test=True),
}


def executables_in(messages: str) -> dict[Target, Path]:
    """Reads cargo's JSON lines."""
    executables = {}
    for line in messages.splitlines():
        message = json.loads(line)
        if message.get("executable"):
            described = message["target"]
            target = Target(described["name"], described["kind"][0], message["profile"]["test"])
            executables[target] = Path(message["executable"])
    return executables


def cargo(words: list[str]) -> dict[Target, Path]:
    command = ["cargo", *words, "--message-format", "json-render-diagnostics"]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed")
    return executables_in(done.stdout)


def build(profile: str) -> dict[str, Path]:
    # This also builds the program, which the tests of the command line run.
    built = cargo(BUILD_TESTS)
    if profile == "release":
        built |= cargo(BUILD_RELEASE)
    missing = [name for name, target in TARGETS.items() if target not in built]
    if missing:
        sys.exit(f"cargo built nothing for {', '.join(missing)}")
    return {name: built[target] for name, target in TARGETS.items()}


def find_ready(folder: Path) -> dict[str, Path]:
    """Only the program is needed. The kit reports missing tests as skipped."""
    found = {name: folder / name for name in TARGETS if (folder / name).exists()}
    if PROGRAM not in found:
        sys.exit(f"there is no {folder / PROGRAM}")
    return found


def stripped_and_compressed(executable: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        stripped = Path(folder) / "stripped"
        subprocess.run(["strip", "-o", stripped, executable], check=True)
        return lzma.compress(stripped.read_bytes(), preset=XZ_PRESET)


def describe_commit() -> str:
    command = ["git", "describe", "--always", "--abbrev=12", "--dirty", "--exclude=*"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    return done.stdout.strip() or "unknown"


def write_bundle(file: Path, executables: dict[str, bytes], profile: str) -> None:
    """Takes the executables compressed. A bundle that is too large is not left behind."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("__main__.py", ENTRY_POINT)
        manifest = {"commit": describe_commit(), "profile": profile}
        bundle.writestr("manifest.json", json.dumps(manifest))
        bundle.write(KIT / "README.md", "README.md")
        bundle.write(ROOT / "bench/make_graph.py", "make_graph.py")
        for script in sorted(KIT.rglob("*.py")):
            bundle.write(script, script.relative_to(KIT.parent))
        for recipe in sorted((ROOT / "crates/graphmill/recipes").glob("*.toml")):
            bundle.write(recipe, f"recipes/{recipe.name}")
        for name, compressed in executables.items():
            bundle.writestr(f"bin/{name}.xz", compressed, zipfile.ZIP_STORED)

    size = file.stat().st_size
    if size >= MOST_BYTES:
        file.unlink()
        sys.exit(f"the bundle has {size:,} bytes, and must have under {MOST_BYTES:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist/graphmill-gpu-kit.pyz")
    parser.add_argument(
        "--profile",
        choices=["release", "dev"],
        default="release",
        help="the program's; the tests are always built with dev",
    )
    parser.add_argument(
        "--executables",
        type=Path,
        metavar="FOLDER",
        help=f"build nothing, and take {', '.join(TARGETS)} from this folder",
    )
    args = parser.parse_args()

    executables = find_ready(args.executables) if args.executables else build(args.profile)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compressed = pool.map(stripped_and_compressed, executables.values())
    write_bundle(args.out, dict(zip(executables, compressed, strict=True)), args.profile)
    print(f"{args.out}: {args.out.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
