"""The terms that a variant's log-odds add up from: its weights and its strongest pairs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.engine.factors.machine import FactorMachine
from trenches.engine.family import Seen
from trenches.engine.members import Members
from trenches.features.cells.rows import FeatureNames, FeatureRows
from trenches.features.schema.schema import Schema
from trenches.readers import compute as pc

PRIOR = "(prior)"
Mix = Sequence[tuple[int, float]]
"""The members that a variant is the weighted mean of, each with its weight."""

_PAIRS_IN_ROW, _PAIRS_OF_COLUMNS = 10, 20
_PAIRS_AT_ONCE = 2**21
_LONGEST_ROW = 2000
"""The pairs of a row with more features are not told apart."""


class Terms(NamedTuple):
    """The parts of some rows' log-odds. Each is a value times a weight."""

    rows: np.ndarray
    names: pa.Array
    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, name: str, shares: np.ndarray) -> "Terms":
        """Return a term of that name for each row whose share is not 0."""
        rows = np.flatnonzero(shares)
        return cls(rows, pa.repeat(name, len(rows)), np.ones(len(rows)), shares[rows])


def explain(
    members: Members, mix: Mix, features: FeatureRows, names: FeatureNames, schema: Schema
) -> list[Terms]:
    shares, pairs = np.zeros(len(features.keys)), np.zeros(features.rows)
    for member, weight in mix:
        (part, index), family = members.places[member], members.families[member]
        own = part.transforms[index].rescaled(features, schema)
        found = part.table.find(part.transforms[index].folded(features.keys))
        values, weights = own.all_values, family.weights(found)
        shares += weight * weights * values
        if isinstance(family, FactorMachine):
            of_pairs = np.zeros(features.rows)
            family.score_pairs(Seen(family, own, found), None, schema, of_pairs)
            pairs += weight * of_pairs
    places = np.flatnonzero(shares)
    if len(mix) > 1:
        values = features.all_values
        weights = shares / values
    terms = [Terms(features.rows_of(places), names(places), values[places], weights[places])]
    for rows, both, sizes in pair_terms(members, mix, features, schema):
        order = np.lexsort((-np.abs(sizes), rows))
        kept = order[np.arange(len(order)) - np.searchsorted(rows, rows) < _PAIRS_IN_ROW]
        named = _joined(*map(names, both[:, kept]))
        terms.append(Terms(rows[kept], named, np.ones(len(kept)), sizes[kept]))
        pairs -= np.bincount(rows[kept], sizes[kept], features.rows)
    return [*terms, Terms.of("(other pairs)", pairs)]


def pair_terms(
    members: Members, mix: Mix, features: FeatureRows, schema: Schema
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield, for some rows at a time, each pair's row, its two places among the features, and its term."""
    mix = [(member, weight) for member, weight in mix if member in members.machines]
    lengths = np.diff(features.offsets)
    counts = np.where(lengths <= _LONGEST_ROW, lengths * (lengths - 1) // 2, 0)
    cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
    seen = members.see(features, schema, [member for member, _ in mix])
    for chosen in np.split(np.arange(features.rows), cuts) if mix and counts.any() else ():
        rows = np.repeat(chosen, counts[chosen])
        numbers = np.arange(len(rows)) - np.searchsorted(rows, rows)
        later = ((1 + np.sqrt(1 + 8 * numbers)) // 2).astype(np.int64)  # Pair n is of places a < b.
        both = features.offsets[rows] + np.array([numbers - later * (later - 1) // 2, later])
        terms = np.zeros(len(rows))
        for (member, weight), (_, own, found) in zip(mix, seen, strict=True):
            members.machines[member].add_pair_terms(found, own, schema, both, weight, terms)
        kept = np.flatnonzero(terms)
        yield rows[kept], both[:, kept], terms[kept]


def pair_strengths(
    members: Members, mix: Mix, features: FeatureRows, schema: Schema
) -> list[tuple[str, str, float]]:
    """Return the pairs of columns that move the last rows' log-odds most, with that deviation."""
    count = int(np.searchsorted((np.diff(features.offsets)[::-1] ** 2).cumsum(), _PAIRS_AT_ONCE))
    features, names = (
        features.part(features.rows - count, features.rows),
        schema.signal_names,
    )
    found: list[tuple[float, int]] = []
    for rows, both, terms in pair_terms(members, mix, features, schema):  # They fit in one piece.
        first, second = np.sort(features.signals[both], axis=0).astype(np.int64)
        in_rows, places = np.unique(
            (first * len(names) + second) * count + rows, return_inverse=True
        )
        pairs, of_pairs = np.unique(in_rows // count, return_inverse=True)
        means, squares = (
            np.bincount(of_pairs, np.bincount(places, terms) ** n) / count for n in (1, 2)
        )
        found += zip(
            np.sqrt(np.maximum(squares - means**2, 0)).tolist(), pairs.tolist(), strict=True
        )
    strongest = sorted(found, reverse=True)[:_PAIRS_OF_COLUMNS]
    return [(names[pair // len(names)], names[pair % len(names)], size) for size, pair in strongest]


def _joined(left: pa.Array, right: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(left, right, " * ")
