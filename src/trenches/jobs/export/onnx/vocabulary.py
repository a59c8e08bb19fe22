"""Finds, for each key of a model, the column's value or the cross's parts that give it.

Names say what those might be. Hashing them again tells for certain.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trenches.features.cells.bucket_numbers import every_bucket, numbers_of
from trenches.features.cells.coder import key_column
from trenches.features.schema.schema import BUCKET, NUMERIC, Column
from trenches.keys.hashing import GOLDEN, mix
from trenches.readers.block import Block, Header

_ROWS_AT_ONCE = 2**16


class Features(NamedTuple):
    """Some features of one column or cross."""

    places: np.ndarray
    """Among the keys."""
    parts: list[pa.Array]
    """For each of its columns: the features' texts, or their buckets' numbers."""


class Vocabulary:
    def __init__(self, keys: np.ndarray, names: pa.Array, per_octave: int | None) -> None:
        """`keys` are sorted."""
        self._keys, self._names, self._per_octave = keys, names, per_octave
        self.is_placed = np.zeros(len(keys), bool)
        # Grouping the names by how they start keeps the time linear in the number of columns.
        heads = pc.struct_field(pc.extract_regex(names, "^(?P<head>[^=&]*)"), 0).fill_null("")
        coded = heads.dictionary_encode()
        codes = coded.indices.to_numpy()
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())
        self._by_head = dict(zip(coded.dictionary.to_pylist(), groups, strict=False))

    def features_of(self, columns: list[Column]) -> Features:
        """Return the features of one column, or of the cross of several."""
        if len(columns) == 1 and columns[0].kind in (BUCKET, NUMERIC):
            buckets, values = every_bucket(self._per_octave, columns[0].edges)
            keys = self._keys_of(
                columns[0], pa.array(values if columns[0].kind == BUCKET else [1.0])
            )
            places = np.searchsorted(self._keys, keys)
            known = np.flatnonzero(np.append(self._keys, np.uint64(0))[places] == keys)
            self.is_placed[places[known]] = True
            return Features(places[known], [pa.array(buckets[known])])
        head = re.split("[=&]", " & ".join(column.name_prefix for column in columns))[0]
        places = self._by_head.get(head, np.empty(0, np.int64))
        # A value may itself hold " & column=", so both the shortest and the longest are tried.
        found = [self._matching(columns, places, text) for text in (".*?", ".*")[: len(columns)]]
        parts = map(pa.concat_arrays, zip(*(each.parts for each in found), strict=True))
        return Features(np.concatenate([each.places for each in found]), list(parts))

    def _matching(self, columns: list[Column], places: np.ndarray, text: str) -> Features:
        places = places[~self.is_placed[places]]
        pattern = " & ".join(
            f"{re.escape(c.name_prefix)}(?P<p{n}>{'' if c.kind == NUMERIC else text})"
            for n, c in enumerate(columns)
        )
        matches = pc.extract_regex(self._names.take(places), f"(?s)^{pattern}$")
        places, matches = places[matches.is_valid().to_numpy(False)], matches.drop_null()
        parts, keys = zip(*map(self._part, columns, matches.flatten()), strict=True)
        key = keys[0]
        for other in keys[1:]:
            key = np.maximum(mix(key * GOLDEN + other), 1)
        is_right = key == self._keys[places]
        self.is_placed[places[is_right]] = True
        return Features(places[is_right], [each.filter(is_right) for each in parts])

    def _part(self, column: Column, texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
        if column.kind == NUMERIC:
            ones = pa.array(np.ones(len(texts)))
            return ones, self._keys_of(column, ones)
        if column.kind != BUCKET:
            return texts, self._keys_of(column, texts)
        ranges = texts.dictionary_encode()
        middles = np.array([_middle(each) for each in ranges.dictionary.to_pylist()])
        values = middles[ranges.indices.to_numpy()]
        numbers = numbers_of(values, self._per_octave, column.edges)
        return pa.array(numbers), self._keys_of(column, pa.array(values))

    def _keys_of(self, column: Column, values: pa.Array) -> np.ndarray:
        kind = column.kind if column.kind in (BUCKET, NUMERIC) else None
        alone = Column(column.name, kind, edges=column.edges, booleans=column.booleans).as_input()
        found = [np.empty(0, np.uint64)]
        for start in range(0, len(values), _ROWS_AT_ONCE):
            some = values[start : start + _ROWS_AT_ONCE]
            block = Block(Header([column.name], ""), np.arange(len(some)), arrays={0: some})
            found.append(key_column(block, alone, self._per_octave)[0])
        return np.concatenate(found)


def _middle(bucket_name: str) -> float:
    ends = re.fullmatch(
        r"[(\[](-?\d[\d.]*(?:e[+-]\d+)?), (-?\d[\d.]*(?:e[+-]\d+)?)[)\]]", bucket_name
    )
    return (float(ends[1]) + float(ends[2])) / 2 if ends else 0.0
