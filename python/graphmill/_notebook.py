"""How a data set and a run show themselves in a notebook. All of the user's text is escaped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from graphmill._scores import Scores

# A knowledge graph has thousands of relations.
MAX_ROWS = 20
REPORT_HEIGHT = 600


def _text(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else escape(str(value))


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    lines = [line("td", row) for row in rows[:MAX_ROWS]]
    if len(rows) > MAX_ROWS:
        lines.append(line("td", [f"and {len(rows) - MAX_ROWS:,} more"]))
    return f"<table><thead>{line('th', header)}</thead><tbody>{''.join(lines)}</tbody></table>"


def _members(title: str, count: str, entries: Sequence[Mapping[str, Any]]) -> str:
    """The table of the node types, or of the relations."""
    header = [title, count.capitalize(), "Features"]
    rows = [[it["name"], it[count], it.get("features", 0)] for it in entries]
    if any("times" in it for it in entries):
        header.append("Times")
        for row, entry in zip(rows, entries, strict=True):
            times = entry.get("times")
            row.append(times and f"{times['first']} to {times['last']}")
    return _table(header, rows)


def dataset_html(info: Mapping[str, Any]) -> str:
    parts = [
        f"<p><b>Dataset</b> {_text(info['name'])}</p>",
        _members("Node type", "nodes", info["node_types"]),
        _members("Relation", "edges", info["relations"]),
    ]
    if info["task"]:
        of = ", ".join(info.get("target_relations", [])) or info["labelled_type"]
        row = [
            info["task"],
            of,
            info["classes"] or None,
            info["train"],
            info["valid"],
            info["test"],
        ]
        parts.append(_table(["Task", "Of", "Classes", "Train", "Valid", "Test"], [row]))
    return f"<div>{''.join(parts)}</div>"


def run_html(folder: Path, scores: Scores, epochs: int) -> str:
    parts = [f"<p><b>Run</b> {_text(folder)}</p>"]
    if scores:
        row = [scores["metric"], scores.get("valid"), scores.get("test"), scores.baseline]
        header = ["Metric", "Valid", "Test", "Trivial predictor", "Epochs"]
        parts.append(_table(header, [[*row, epochs or None]]))
    else:
        parts.append(f"<p>Its training has not ended. Epochs so far: {epochs}.</p>")
    report = folder / "report.html"
    if report.exists():
        page = escape(report.read_text(encoding="utf-8"))
        parts.append(
            f'<details><summary>Report</summary><iframe sandbox title="Report" srcdoc="{page}" '
            f'width="100%" height="{REPORT_HEIGHT}" style="border: 0"></iframe></details>'
        )
    return f"<div>{''.join(parts)}</div>"
