#!/usr/bin/env bash
# Runs the Rust and the Python tests. Needs cargo and Python 3.10 or later; the rest goes in .venv.
set -euo pipefail
cd "$(dirname "$0")"

cargo test --locked

[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
# shellcheck disable=SC1091
source .venv/bin/activate
pip install --quiet 'pip>=25.1'
pip install --quiet --group dev
maturin develop --quiet
pytest
