#!/usr/bin/env python3
"""Plot miss rate against cache size, from the JSON lines of the example miss_rates.

    cargo run --release -p graphmill-features --example miss_rates -- DATA > rates.jsonl
    bench/plot_miss_rates.py rates.jsonl docs/miss-rates.svg

Needs matplotlib.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt  # type: ignore[import-not-found, unused-ignore]

SAMPLERS = {"neighbor": "Neighbour sampling", "labor": "LABOR"}
# In the legend's order. Lines that coincide stay apart by their markers.
STYLES: dict[str, dict[str, Any]] = {
    "lru": dict(color="#999999", marker="v"),
    "clock": dict(color="#e69f00", marker="^"),
    "sieve": dict(color="#009e73", marker="s"),
    "s3-fifo": dict(color="#cc79a7", marker="D"),
    "hottest": dict(color="#d55e00", linestyle=":", label="fixed set of the hottest rows"),
    "lookahead": dict(color="#56b4e9", marker="o", linewidth=3.5, markersize=7),
    "optimum": dict(color="black", linestyle="--", linewidth=1, label="offline optimum"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rates", type=Path)
    parser.add_argument("out", type=Path, help=".svg or .png")
    args = parser.parse_args()
    points = [json.loads(line) for line in args.rates.read_text().splitlines()]

    # Text stays text and ids are fixed, so the file is small and changes only with the figures.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "lines.markersize": 4})
    figure, panels = plt.subplots(1, 2, figsize=(10, 4.4), sharey=True, layout="constrained")
    for panel, (sampler, title) in zip(panels, SAMPLERS.items(), strict=True):
        own = [point for point in points if point["sampler"] == sampler]
        for policy, style in STYLES.items():
            curve = sorted((it["percent"], it["miss_rate"]) for it in own if it["policy"] == policy)
            sizes, rates = [size for size, _ in curve], [100 * rate for _, rate in curve]
            panel.plot(sizes, rates, **({"label": policy} | style))
        sizes = sorted({point["percent"] for point in own})
        panel.set_xscale("log")
        panel.set_xticks(sizes, [f"{size:g}" for size in sizes])
        panel.minorticks_off()
        panel.set_ylim(0, 102)
        panel.set_xlabel("Cache size (% of the rows)")
        panel.set_title(f"{title}: {own[0]['batch_rows']:,} rows a batch")
        panel.grid(color="#e8e8e8")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Miss rate (%)")
    panels[0].legend(loc="lower left", frameon=False)
    figure.savefig(args.out, metadata={"Date": None})


if __name__ == "__main__":
    main()
