"""Log-odds error against the rank of the uncertainty score: a panel for each log."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

_BLUE, _ORANGE = "#0072B2", "#E69F00"


class Panel(NamedTuple):
    """The three quartiles of error, in equal groups of rows."""

    by_score: np.ndarray
    by_spread: np.ndarray


def draw(panels: Mapping[str, Panel], path: Path) -> None:
    figure = Figure(figsize=(max(7.5, 4 * len(panels)), 4.2), layout="constrained")
    for place, (name, ((low, median, high), by_spread)) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place)
        ranks = (np.arange(len(median)) + 0.5) / len(median)
        axes.plot(ranks, median, "o-", color=_BLUE, markersize=4, label="median, by score")
        axes.fill_between(ranks, low, high, color=_BLUE, alpha=0.2, label="25th to 75th percentile")
        axes.plot(ranks, by_spread[1], "--", color=_ORANGE, label="median, by bootstrap spread")
        axes.set_title(name, parse_math=False)
        axes.set(xlabel="Rank, from surest to least sure", xlim=(0, 1), ylim=(0, None))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(color="0.9")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    first = figure.axes[0]
    first.set_ylabel("|logit p - logit p*|")
    figure.legend(
        *first.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    figure.savefig(path, dpi=110)
