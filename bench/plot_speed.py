#!/usr/bin/env python3
"""Draw the README's chart, from the ratios that compare.py writes to standard input."""

import argparse
import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt  # type: ignore[import-not-found, unused-ignore]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help=".svg or .png")
    args = parser.parse_args()
    bars = json.load(sys.stdin)

    # Text stays text and ids are fixed, so the file is small and changes only with the figures.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, panel = plt.subplots(figsize=(7.5, 0.9 + 0.36 * len(bars)), layout="constrained")
    drawn = panel.barh([it["work"] for it in bars], [it["ratio"] for it in bars], color="#0072b2")
    panel.bar_label(drawn, [f"{it['ratio']:.1f} times {it['peer']}" for it in bars], padding=5)
    panel.axvline(1, color="white", linestyle=":")
    panel.set_xlim(0, 1.4 * max(it["ratio"] for it in bars))
    panel.invert_yaxis()
    panel.set_xlabel("Speed of graphmill, where the fastest peer's is 1")
    panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(args.out, metadata={"Date": None})


if __name__ == "__main__":
    main()
