"""Erases all that a model holds of the columns and crosses that an amendment drops."""

import dataclasses
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from trenches.engine.vocabulary.table import Table
from trenches.engine.vocabulary.tags import TAG, UNKNOWN, Signal, Tags
from trenches.errors import listed
from trenches.features.cells.arrays import as_valid_text
from trenches.features.schema.schema import Schema
from trenches.keys.column_names import normal_name
from trenches.keys.feature_keys import INTERCEPT, MISSING, signal_seed
from trenches.notices import Notices
from trenches.readers import compute as pc
from trenches.state.state import State


def purge(state: State, old: Schema, columns: Collection[str], notices: Notices) -> int:
    """Erase some columns, and the crosses that only the `old` schema has. Return how many features."""
    members, new = state.engine.members, state.trained_schema
    was_feature = {
        parts for parts, c in zip(old.signal_parts[1:], old.columns, strict=False) if c.is_feature
    }
    gone: set[Signal] = {parts for parts in old.signal_parts if len(parts) > 1} - set(
        new.signal_parts
    )
    gone |= {
        (name,) for name in columns if (name,) in was_feature or (name,) not in old.signal_parts
    }
    _forget_history(state, columns)
    if not gone:
        return 0
    tags = [n for n, each in enumerate(members.tags.signals) if each in gone]
    size = state.engine.size
    may_remain = False
    for group in state.engine.groups:
        table = group.table
        is_removed, is_unknown = np.isin(_tags_of(table), tags), _are_untagged(table)
        if is_unknown.any():
            ids = table.find(_named_keys(state, old, gone)).ids
            is_removed[ids] |= is_unknown[ids]
            may_remain = True
        group.remove(is_removed)
    state.prune_names()
    if sample := state.engine.sample:
        sample.erase([n for n, parts in enumerate(new.signal_parts) if parts in gone], tags, new)
    members.tags = Tags([None if each in gone else each for each in members.tags.signals])
    seeds = {int(signal_seed(name, exact=bool(old.sparse))) for name in columns}
    for machine in members.machines.values():
        if machine.vectors:
            machine.vectors.drop_fields(seeds)
    if portfolio := state.engine.portfolio:
        portfolio.fields = [seed for seed in portfolio.fields if seed not in seeds]
    if may_remain:
        notices.warn(
            f"The model no longer uses {listed(sorted(map(':'.join, gone)))}, and the features that it "
            "had names for are erased. But it does not record every feature's column, so unnamed "
            "keys remain in the file. To be rid of those too, train a new model."
        )
    return size - state.engine.size


def has_untagged(state: State) -> bool:
    return any(_are_untagged(group.table).any() for group in state.engine.groups)


def _tags_of(table: Table) -> np.ndarray:
    return table.column(TAG) if TAG in table else np.full(table.size + 1, UNKNOWN)


def _are_untagged(table: Table) -> np.ndarray:
    keys = table.vocabulary.keys()
    return (_tags_of(table) == UNKNOWN) & (keys != MISSING) & (keys != INTERCEPT)


def _forget_history(state: State, columns: Collection[str]) -> None:
    def stays(name: str) -> bool:
        return name not in columns and normal_name(name) not in columns

    history = state.history
    state.history = dataclasses.replace(
        history,
        weighted_shares={name: own for name, own in history.weighted_shares.items() if stays(name)},
        column_counts={name: own for name, own in history.column_counts.items() if stays(name)},
        interactions=[pair for pair in history.interactions if stays(pair[0]) and stays(pair[1])],
    )


def _named_keys(state: State, schema: Schema, gone: set[Signal]) -> np.ndarray:
    """Return the keys whose names, such as `country=FR & ad=7`, are those of the signals."""
    keys, texts = state.names.sorted()
    texts, found = as_valid_text(texts), np.zeros(len(keys), bool)
    columns = dict(zip(schema.signal_parts[1:], schema.columns, strict=False))

    def spelling(name: str) -> str:
        if schema.sparse:
            return re.escape(f"{name}^") + ".*" if name else "[^^]*"
        column = columns[(name,)]
        return re.escape(column.name_prefix) + ".*" * (column.name_prefix != column.name)

    def matches(signal: Signal, among: pa.Array) -> np.ndarray:
        pattern = f"(?s)^{' & '.join(map(spelling, signal))}$"
        return pc.match_substring_regex(among, pattern).to_numpy(zero_copy_only=False)

    for signal in gone if len(keys) else ():
        places = np.flatnonzero(matches(signal, texts))
        # A name that starts so may also be of a longer cross, or of a column called `country=code`.
        for kept in set(schema.signal_parts[1:]) - gone:
            is_longer = len(kept) > len(signal) or kept[0].startswith(f"{signal[0]}=")
            if is_longer and kept[0].startswith(signal[0]) and len(places):
                places = places[~matches(kept, texts.take(places))]
        found[places] = True
    return keys[found]
