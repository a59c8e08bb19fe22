"""Non-zero weights against AucLoss: a panel for each log, a curve for each rule."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter

from paper.log import Score

# Okabe and Ito's colours. The markers tell the curves apart without them.
_STYLES = (("#0072B2", "o"), ("#E69F00", "s"), ("#009E73", "^"), ("#CC79A7", "D"))
_WORST_SHOWN = 0.12

Curves = Mapping[str, Sequence[Score]]


def draw(panels: Mapping[str, tuple[Score, Curves]], path: Path) -> None:
    """Each log's name gives its control and its curves."""
    figure = Figure(figsize=(max(6, 4 * len(panels)), 4.2), layout="constrained")
    for place, (name, (control, curves)) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place)
        for (rule, curve), (colour, marker) in zip(curves.items(), _STYLES, strict=True):
            changes = [score.auc_loss / control.auc_loss - 1 for score in curve]
            sizes = [score.nonzero for score in curve]
            axes.plot(sizes, changes, color=colour, marker=marker, markersize=5, label=rule)
        axes.plot(control.nonzero, 0, "ko", markersize=12, fillstyle="none", label="control")
        axes.set_title(name, parse_math=False)
        axes.set(xscale="log", xlabel="Non-zero weights")
        least, most = axes.dataLim.intervaly
        if most > _WORST_SHOWN:
            axes.set_ylim(least - 0.005, _WORST_SHOWN)
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    first = figure.axes[0]
    first.set_ylabel("AucLoss against the control (lower is better)")
    figure.legend(
        *first.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=110)
