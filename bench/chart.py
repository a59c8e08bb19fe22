"""Draws the headline times: `python -m bench.chart RESULTS.json CHART.png`."""

import json
import sys
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

# Each bar's label, and how its job's name starts.
_PANELS = {
    "Train": {
        "Trenches, CSV": "trenches train, CSV",
        "Trenches, Parquet": "trenches train, Parquet",
        "Trenches, Vowpal Wabbit text": "trenches train, VW",
        "Vowpal Wabbit": "vw --ftrl, text",
        "datatable": "datatable fread + Ftrl",
    },
    "Predict": {
        "Trenches, CSV": "trenches predict, CSV to CSV",
        "Vowpal Wabbit": "vw -t -p, text to text",
    },
}
_OURS, _PEERS = "#0072B2", "0.65"


def draw(results: Path, path: Path) -> None:
    jobs = json.loads(results.read_text())["jobs"]
    size = next(name for name in jobs if name.startswith("vw --ftrl")).rpartition(", ")[2]
    figure = Figure(figsize=(8, 4), layout="constrained")
    heights = [len(bars) for bars in _PANELS.values()]
    panels = figure.subplots(len(_PANELS), sharex=True, height_ratios=heights)
    for axes, (title, bars) in zip(panels, _PANELS.items(), strict=True):
        shown = [
            next(job for name, job in jobs.items() if name.startswith(start) and size in name)
            for start in bars.values()
        ]
        seconds = [median(run["wall"] for run in job["runs"]) for job in shown]
        colours = [_OURS if label.startswith("Trenches") else _PEERS for label in bars]
        drawn = axes.barh(list(bars), seconds, color=colours)
        axes.bar_label(drawn, fmt="%.1f s", padding=4)
        axes.set_title(title, loc="left", fontweight="bold")
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel(f"Seconds for {size}, simulated (shorter is better)")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    draw(Path(sys.argv[1]), Path(sys.argv[2]))
