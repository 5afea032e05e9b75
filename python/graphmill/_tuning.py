"""What a search has found."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Tuning:
    """The result of `tune`, beside the run of its winner."""

    winner: int
    """The number of the best trial, from 1."""
    command: str
    """The command line that trains the same model."""
    options: dict[str, Any]
    """The same as keywords of `train`."""
    without_edges: dict[str, float | None]
    """The `valid` and `test` scores of the same model when it sees each node alone."""
    trials: list[dict[str, Any]] = field(repr=False)
    """Per trial: `trial`, `idea`, `end`, `valid`, `steps`, `seconds` and `flags`."""

    @staticmethod
    def read(folder: Path) -> Tuning | None:
        path = folder / "search.json"
        search = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
        conclusion = search.get("conclusion")
        if conclusion is None:
            return None
        options = search["trials"][conclusion["winner"] - 1]["options"]
        reports = [trial["report"] for trial in search["trials"]]
        return Tuning(
            winner=conclusion["winner"],
            command=conclusion["command"],
            options={key.replace("-", "_"): it for key, it in options.items() if it is not None},
            without_edges=conclusion["without_edges"],
            trials=[{key: it for key, it in row.items() if key != "event"} for row in reports],
        )
