"""The metrics as a table, with a row for each variant and slice."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from trenches.metrics.figures import COUNTS, METRICS, Figures
from trenches.metrics.group_ranking import GROUP_METRICS
from trenches.metrics.scoreboard import Scores
from trenches.metrics.verdict import change_columns


def tidy_table(scores: Scores, variants: Sequence[str]) -> pa.Table:
    table = pa.concat_tables(_of_slicing(figures, variants) for figures in scores.slicings)
    if groups := scores.groups:  # Only the first rows, which are overall, have these.
        changes = change_columns(groups.against(0), GROUP_METRICS)
        for values in changes.values():
            values[0] = np.nan
        for name, values in (
            dict(zip(GROUP_METRICS, groups.metrics, strict=True)) | changes
        ).items():
            column = np.pad(values, (0, len(table) - len(values)), constant_values=np.nan)
            table = table.append_column(name, pa.array(column, mask=~np.isfinite(column)))
    return table


def _of_slicing(figures: Figures, variants: Sequence[str]) -> pa.Table:
    slices, count = len(figures.names), len(variants)
    counts = dict(zip(COUNTS, figures.counts.repeat(count, axis=1), strict=True))
    changes = change_columns(figures.against(0))
    for values in changes.values():
        values[:, 0] = np.nan
    measured = dict(zip(METRICS, figures.metrics, strict=True)) | changes
    flat = {name: values.ravel() for name, values in measured.items()}
    return pa.table(
        {
            "variant": pa.array(list(variants) * slices, pa.string()),
            "slicing": pa.repeat(figures.slicing, slices * count),
            "slice": pa.array([name for name in figures.names for _ in variants], pa.string()),
            **{name: counts.pop(name).astype(np.int64) for name in ("rows", "clicks")},
            **{name: pa.array(v, mask=~np.isfinite(v)) for name, v in flat.items()},
            **counts,
            "complete": figures.complete.repeat(count),
        }
    )
