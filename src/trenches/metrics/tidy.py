"""The metrics as a table, with a row for each variant and slice."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from trenches.metrics.figures import COUNTS, METRICS, Figures
from trenches.metrics.verdict import change_columns


def tidy_table(slicings: Sequence[Figures], variants: Sequence[str]) -> pa.Table:
    return pa.concat_tables(_of_slicing(figures, variants) for figures in slicings)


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
