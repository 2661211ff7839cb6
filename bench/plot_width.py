"""Draws throughput against array width, from the output of `variants.py width` on standard input."""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from matplotlib import pyplot

# The background is clear, so every colour must show on a light page and on a dark one.
INK = "#7d8590"
LINES = {"lanes": ("Lane kernels", "#e0690f", "o"), "rows": ("Fused through ATen", "#2f81f7", "s")}
STYLE = {
    **dict.fromkeys(["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "svg.fonttype": "none",  # Text stays text, which keeps the file small.
    "svg.hashsalt": "width",  # So that the same figures give the same file.
}

Rates = dict[str, dict[int, list[float]]]  # Each round's, by kernels or "LibTorch", and then by width.


def read_rates() -> dict[str, Rates]:
    workloads: dict[str, Rates] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for row in map(json.loads, sys.stdin):
        if row["width"] == row["trials"]:  # Otherwise there were more trials than lanes.
            workloads[row["workload"]][row["variant"].split()[0]][row["width"]].append(row["trial_steps_per_s"])
    return workloads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    workloads = read_rates()
    if not workloads:
        parser.error("there are no measurements on standard input")

    pyplot.rcParams.update(STYLE)
    picture = pyplot.figure(figsize=(8.5, 4.8), layout="constrained")
    for place, (workload, rates) in enumerate(workloads.items(), 1):
        axes = picture.add_subplot(2, 3, place, title=workload)
        for kernels, (label, colour, marker) in LINES.items():
            medians = [median(rounds) for rounds in rates[kernels].values()]
            axes.plot(list(rates[kernels]), medians, label=label, color=colour, marker=marker, markersize=4)
        axes.axhline(median(rates["LibTorch"][1]), label="Plain LibTorch, one at a time", color=INK, linestyle="--")
        axes.set_xscale("log", base=2)
        axes.set_xticks(list(rates["rows"]), map(str, rates["rows"]))
        axes.set_ylim(bottom=0)
        axes.locator_params(axis="y", nbins=4)
        axes.yaxis.set_major_formatter("{x:,.0f}")
    picture.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    picture.supxlabel("Trials in the array", size="medium")
    picture.supylabel("Trial-steps per second on one core", size="medium")
    picture.savefig(output, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main()
