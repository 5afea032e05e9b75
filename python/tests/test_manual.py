"""Every command and every Python block of README.md and docs/, a page at a time and in order."""

import argparse
import functools
import json
import os
import re
import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from manual import PAGES, ROOT, anchors_of, code_of, links_of, words_of
from manual_reader import FOREIGN, MPIEXEC, PARTS, Reader

PARSE_ALONE = """
import argparse, os, runpy, sys
from unittest.mock import MagicMock
sys.modules["matplotlib"] = sys.modules["matplotlib.pyplot"] = MagicMock()
parse = argparse.ArgumentParser.parse_args
argparse.ArgumentParser.parse_args = lambda *given: (parse(*given), sys.exit(0))
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@functools.cache
def packages():
    words = ["cargo", "metadata", "--no-deps", "--offline", "--format-version=1"]
    listed = json.loads(subprocess.check_output(words, cwd=ROOT))["packages"]
    return {it["name"]: it for it in listed}


def check_cargo(reader, words):
    """Its flags, packages, targets and features exist; `cargo run` is the installed program."""
    cut = words.index("--") if "--" in words else len(words)
    # Cargo stops at an unknown flag before it comes to this one.
    reader.run([*words[:cut], "--help"])
    parser, kinds = argparse.ArgumentParser(allow_abbrev=False), ("bench", "bin", "example", "test")
    for flags in [("-p", "--package"), ("--features",), ("--path",), *((f"--{k}",) for k in kinds)]:
        parser.add_argument(*flags, action="append", default=[])
    given, _ = parser.parse_known_args(words[2:cut])
    at_path = {it["manifest_path"]: it for it in packages().values()}
    chosen = [packages()[name] for name in given.package]
    chosen += [at_path[str((ROOT / path / "Cargo.toml").resolve())] for path in given.path]
    chosen = chosen or packages().values()
    targets = {(*target["kind"], target["name"]) for it in chosen for target in it["targets"]}
    assert {(kind, name) for kind in kinds for name in getattr(given, kind)} <= targets
    features = {name for it in chosen for name in it["features"]}
    assert {name for it in given.features for name in it.split(",")} <= features
    if words[1] == "run" and not given.example:
        reader.run(["graphmill", *words[cut + 1 :]])


def check_pip(_, words):
    """It names this package with extras that it has, or one of their packages."""
    project = (ROOT / "pyproject.toml").read_text()
    extras = project.split("[project.optional-dependencies]")[1].split("\n\n")[0]
    for word in words[2:]:
        if own := re.fullmatch(r"\.(?:\[(.+)\])?", word):
            named = own[1].split(",") if own[1] else []
            assert set(named) <= set(re.findall(r"^(\w+) =", extras, re.MULTILINE))
        else:
            assert word in re.findall(r'"([\w-]+)', extras)


def check_shell_script(reader, words):
    assert os.access(ROOT / words[0], os.X_OK)
    reader.run(["bash", "-n", str(ROOT / words[0])])


def check_benchmark(reader, words):
    """The script loads, and its parser takes the arguments."""
    script, *arguments = words[1:] if words[0].startswith("python") else words
    assert words[0] != script or os.access(ROOT / script, os.X_OK)
    assert ".parse_args(" in (ROOT / script).read_text(), "it would run to its end"
    reader.run(["python", "-c", PARSE_ALONE, str(ROOT / script), *arguments])


def check_slurm(reader, words):
    """With mpiexec in place of srun, it runs."""
    srun = f'while [[ $1 == --* ]]; do shift; done; {shlex.join(MPIEXEC)} -n {PARTS} "$@"'
    if words[0] == "sbatch":
        words = ["source", *words[next(at for at, it in enumerate(words) if "/" in it) :]]
    reader.provide(["parts"])
    assert f"ranks     {PARTS}," in reader.run(
        ["bash", "-c", f"srun() {{ {srun}; }}; {shlex.join(words)}"]
    )


def check_gpu(reader, words):
    """It gets as far as looking for one."""
    assert "--device cpu" in reader.run(words, status=1)


# The commands that are not run as they stand, why, and what is checked in its place.
NOT_RUN = [
    (r"cargo (bench|build|doc|install|run|test)\b", "it builds for minutes", check_cargo),
    (r"pip install ", "it changes the environment", check_pip),
    (r"(\./test\.sh|fuzz/run)\b", "it runs this test, or never ends", check_shell_script),
    (r"(python3? )?bench/\w+\.py\b", "it takes minutes, and gigabytes", check_benchmark),
    (r"(sbatch|srun) ", "it needs Slurm", check_slurm),
    (r"graphmill .*--(device (?!cpu|auto)|gpus|self-test)", "it needs a GPU", check_gpu),
]


def follow(reader, line):
    variables, words = words_of(line)
    if words[0].startswith("--"):
        words = ["graphmill", "train", "DATA", *words]
    command = " ".join(words)
    for pattern, reason, check in NOT_RUN:
        if re.match(pattern, command):
            print(f"checked, and not run, since {reason}: {line}")
            return check(reader, words)
    is_ours = re.match(r"(mpiexec -n \d+ )?(graphmill|python examples/\w+\.py)\b", command)
    assert is_ours, f"`{line}` is neither run nor in NOT_RUN; fence what is no command as text"
    if re.search(r"graphmill (?!doctor)[a-z]+$", command):
        words = [*words[-2:], "--help"]  # A sentence names the command.
    print(f"run: {line}")
    return reader.run(words, variables)


@pytest.fixture(scope="module")
def mirror():
    """A server on loopback, with one tiny archive in OGB's layout under every name."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            archive = (FOREIGN / "ogb-binary.zip").read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(archive)))
            self.end_headers()
            self.wfile.write(archive)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def reader(tmp_path, monkeypatch, mirror):
    monkeypatch.chdir(tmp_path)
    return Reader(tmp_path, mirror)


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_a_page_can_be_followed(page, reader):
    code = list(code_of(page.read_text()))
    for language, text in code:
        # A block of TOML that starts with a name is that file.
        if language == "toml" and (name := re.match(r"# (\w+\.toml)\n", text)):
            (reader.folder / name[1]).write_text(text)
    for language, text in code:
        if language == "shell":
            follow(reader, text)
        elif language == "python":
            print(f"run: {text}")
            reader.run_python(text)


def test_code_is_found_however_it_is_set():
    page = (
        "Try `graphmill info\ndemo`, `graphmill` or `--seed 1`.\n\n    one \\\n      a && two\n\n"
        "    # none\n    three\n\n```\nfour\n```\n\n```python\nif five:\n\n    six\n```\n"
    )
    assert [(language, " ".join(text.split())) for language, text in code_of(page)] == [
        *(("shell", it) for it in ["graphmill info demo", "one a", "two", "three", "four"]),
        ("python", "if five: six"),
    ]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("make install", "neither run nor in NOT_RUN"),
        ("graphmill info demo --fast", "--fast"),
        ("graphmill train demo --device cuda --fast", "--fast"),
        ("cargo test --fast", "--fast"),
        ("cargo bench -p graphmill-sample --bench none", "none"),
        ("pip install '.[none]'", "none"),
        ("python bench/compare.py FOLDER --fast", "--fast"),
    ],
)
def test_a_wrong_command_would_fail_its_page(line, complaint, reader):
    with pytest.raises(AssertionError, match=complaint):
        follow(reader, line)


def test_every_link_leads_somewhere():
    links = [(page, *link) for page in PAGES for link in links_of(page.read_text())]
    assert links
    for page, file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), f"{page.name}: there is no {file}"
        assert not anchor or anchor in anchors_of(target.read_text()), f"{page.name}: #{anchor}"
