"""Infers once for all the columns that have the same few cells, since there may be thousands."""

import dataclasses
import re
from collections.abc import Collection

import numpy as np

from trenches.features.schema.schema import Schema
from trenches.readers.block import Block
from trenches.readers.scattered import Scattered

# With fewer cells, nothing is inferred from a column's name or from the labels.
_FEWEST_CELLS = 10
_LONGEST_NON_DATE = 5
_NAME = re.compile(r"(?i)[a-z]+[_\d]\w*|[a-z]{9,}")
"""Text that can only be a category, so that any such is as good as another."""


def narrowed(sample: Block, known: Schema, needed: Collection[int]) -> tuple[Block, dict[str, str]]:
    """Return the sample without most of its rare columns, and the one that stands for each."""
    cells, header = sample.arrays, sample.header
    if not isinstance(cells, Scattered):
        return sample, {}
    shown = {
        *needed,
        *cells.whole,
        *np.flatnonzero(np.diff(cells.starts) >= _FEWEST_CELLS).tolist(),
    }
    starts, firsts, twins = cells.starts.tolist(), dict[tuple[object, ...], str](), {}
    is_rare = np.isin(cells.columns, list(shown), invert=True)
    rare = dict(
        zip(np.flatnonzero(is_rare).tolist(), cells.texts.filter(is_rare).to_pylist(), strict=True)
    )
    for column in map(known.columns.__getitem__, known.unsettled):
        if column.name not in header:
            continue
        index = header.index(column.name)
        if index in shown or starts[index] == starts[index + 1]:
            continue
        texts = [rare[cell] for cell in range(starts[index], starts[index + 1])]
        texts = ["a_" if _NAME.fullmatch(text) else text for text in texts]
        alike = column.kind, column.is_feature, *texts
        if alike in firsts and max(map(len, texts)) <= _LONGEST_NON_DATE:
            twins[column.name] = firsts[alike]
        else:
            firsts[alike] = column.name
            shown.add(index)
    return dataclasses.replace(sample, header=header.only(shown)), twins


def with_twins(known: Schema, twins: dict[str, str]) -> Schema:
    """Return the schema with each column as the one that stood for it."""
    if not twins:
        return known
    by_name = {column.name: column for column in known.columns}
    columns = (
        dataclasses.replace(by_name.get(twins[c.name], c), name=c.name) if c.name in twins else c
        for c in known.columns
    )
    return dataclasses.replace(known, columns=tuple(columns))
