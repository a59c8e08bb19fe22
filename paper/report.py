"""Markdown tables: a column for the paper, and one for each log."""

import re
from collections.abc import Mapping, Sequence

from paper.experiment import Experiment

Cells = Mapping[str, str]


def section(experiment: Experiment, results: Mapping[str, Cells | str]) -> str:
    """A log's result is its cells, or the reason why it has none."""
    columns = {log: cells for log, cells in results.items() if not isinstance(cells, str)}
    if columns and experiment.published:
        columns = {"Published": experiment.published} | columns
    labels = dict.fromkeys(label for cells in reversed(columns.values()) for label in cells)
    rows = [[label, *(cells.get(label, "") for cells in columns.values())] for label in labels]
    table = _table(["", *columns], rows) if rows else ""
    reasons = [
        _as_text(f"Not run on {log}: {why}") for log, why in results.items() if isinstance(why, str)
    ]
    return "\n\n".join(
        filter(None, [f"## {experiment.title}", experiment.caption, table, *reasons])
    )


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(map(_as_text, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _as_text(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return re.sub(r"([\\|<\[*`&])", r"\\\1", printable)
