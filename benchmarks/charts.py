"""Draws the charts of docs/performance.md from what `benchmarks/report` has measured."""

import csv
import sys
from pathlib import Path

import matplotlib.pyplot as plt

COLOURS = ["#2563eb", "#d97706", "#059669"]


def speed_ups(path: Path) -> dict[str, float]:
    rows = [line.split() for line in path.read_text().splitlines()]
    return {row[0]: float(row[-1]) for row in rows if row[0].startswith(("step-", "seq-"))}


def draw_speed_ups(measured: Path, chart: Path) -> None:
    rows = speed_ups(measured)
    _, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    bars = axes.barh(list(rows), list(rows.values()), color=COLOURS[0])
    axes.bar_label(bars, fmt="%.2f×", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.set_xlabel(
        "speed over the fastest of ONNX Runtime, OpenVINO, oneDNN and PyTorch\n(float32, 1 thread)"
    )
    plt.savefig(chart, metadata={"Date": None})


def draw_sweep(measured: Path, chart: Path) -> None:
    points = list(csv.DictReader(measured.read_text().splitlines(), delimiter="\t"))
    _, panels = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained", sharey=True)
    plans = [("hidden", "batch", [1, 4, 64]), ("batch", "hidden", [32, 128, 512])]
    for axes, (along, fixed, values) in zip(panels, plans, strict=True):
        for value, colour in zip(values, COLOURS, strict=True):
            line = sorted(
                (int(p[along]), float(p["GFLOP/s"])) for p in points if int(p[fixed]) == value
            )
            axes.plot(*zip(*line, strict=True), ".-", color=colour, label=f"{fixed} {value}")
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:.0f}")
        axes.set_xlabel(along)
        axes.legend(frameon=False)
    panels[0].set_ylabel("GFLOP/s")
    panels[0].set_ylim(bottom=0)
    plt.savefig(chart, metadata={"Date": None})


def main() -> None:
    measured, charts = map(Path, sys.argv[1:])
    plt.rcParams.update(
        {
            "svg.fonttype": "none",
            "svg.hashsalt": "",
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    )
    draw_speed_ups(measured / "one-thread.txt", charts / "speed-up.svg")
    draw_sweep(measured / "sweep.txt", charts / "sweep.svg")


if __name__ == "__main__":
    main()
