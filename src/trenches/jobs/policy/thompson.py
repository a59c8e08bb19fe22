"""Thompson sampling with exact propensities.

A candidate's log-odds are taken as normal around the prediction, and the highest probability times
value wins. Each one's chance of winning is worked out on a grid, and the winner is drawn from those
chances. So a propensity is exact, however coarse the grid is.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from trenches import limits
from trenches.errors import SettingsError
from trenches.features.cells.numbering import numbered
from trenches.features.cells.rows import FeatureRows
from trenches.jit import inline, kernel, outline
from trenches.jit.machine import unsigned
from trenches.jobs.predictor import Predicted

FLOOR = 0.01
"""This share of the chance is spread evenly, so that the log shows every candidate sometimes."""

_STEPS, _REACH, _TABLE_STEPS = 16, 3.5, 256
_NORMAL = np.array([math.erf(z / 2**0.5) for z in np.linspace(-_REACH, _REACH, _TABLE_STEPS + 1)])
_NORMAL = np.append((_NORMAL / _NORMAL[-1] + 1) / 2, 1)
"""The normal distribution, cut off at so many deviations."""
_LEAST_DEVIATION = 1e-4


class Candidates(NamedTuple):
    probabilities: np.ndarray
    values: np.ndarray
    features: FeatureRows
    roots: np.ndarray
    """Each feature's sqrt(n). It is empty if nothing is explored."""

    @classmethod
    def of(cls, predicted: Predicted, values: np.ndarray | None = None) -> "Candidates":
        probabilities, scored = predicted.probabilities[0], predicted.scored
        values = np.ones(len(probabilities)) if values is None else values
        return cls(probabilities, values, scored.features, scored.roots)

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        probabilities, values, features, roots = zip(*parts, strict=True)
        join = np.concatenate
        return cls(join(probabilities), join(values), FeatureRows.joined(features), join(roots))

    def take(self, rows: np.ndarray) -> "Candidates":
        features, places = self.features.take(rows)
        roots = self.roots[places] if len(self.roots) else self.roots
        return Candidates(self.probabilities[rows], self.values[rows], features, roots)


class Choices(NamedTuple):
    rows: np.ndarray
    ranks: np.ndarray
    probabilities: np.ndarray
    propensities: np.ndarray
    """The chance of getting that rank, given the choices above it."""

    def columns(self) -> dict[str, np.ndarray]:
        return dict(zip(("row", "rank", "probability", "propensity"), self, strict=True))


NO_CHOICES = Choices(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))


def choose(
    candidates: Candidates,
    bounds: np.ndarray,
    top: int,
    explore: float,
    uniforms: Callable[[int], np.ndarray],
) -> Choices:
    """Choose up to `top` candidates in each auction. Auction a has the rows from `bounds[a]` on."""
    sizes = bounds[1:] - bounds[:-1]
    counts, largest = np.minimum(sizes, top), int(sizes.max(initial=0))
    if not explore:
        ranks = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        rows = _by_score(candidates, bounds)[np.repeat(bounds[:-1], counts) + ranks]
        return Choices(rows, ranks + 1, candidates.probabilities[rows], np.ones(len(rows)))
    if largest * min(largest, top) > limits.EXPLORED_RANKS:
        raise SettingsError(
            f"The limit of an auction's ads times top is {limits.EXPLORED_RANKS:,}. Choose fewer, or "
            "set explore to 0."
        )
    draws, beliefs = uniforms(int(counts.sum())), _beliefs(candidates, bounds, explore)
    (rows, ranks), propensities = np.empty((2, len(draws)), np.int64), np.empty(len(draws))
    _draw(beliefs, bounds, counts, draws, _room(largest), rows, ranks, propensities)
    return Choices(rows, ranks, candidates.probabilities[rows], propensities)


def chances(candidates: Candidates, bounds: np.ndarray, explore: float) -> np.ndarray:
    """Return each candidate's chance of being chosen first in its auction."""
    found = np.zeros(len(candidates.values))
    if explore:
        _all_chances(
            _beliefs(candidates, bounds, explore), bounds, _room(np.diff(bounds).max()), found
        )
    else:
        found[_by_score(candidates, bounds)[bounds[:-1]]] = 1
    return found


def _by_score(candidates: Candidates, bounds: np.ndarray) -> np.ndarray:
    """Return the rows of each auction, the best first. Of equals, the earlier comes first."""
    auctions = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    return np.lexsort((-candidates.probabilities * candidates.values, auctions))


class _Beliefs(NamedTuple):
    """By candidate."""

    log_odds: np.ndarray
    deviations: np.ndarray
    values: np.ndarray
    """-1 once it has been chosen."""
    lowest: np.ndarray
    highest: np.ndarray
    """The ends of the range of its probability times its value."""


class _Room(NamedTuple):
    contenders: np.ndarray
    below: np.ndarray
    """Each contender's chance of lying below the last step of the grid."""
    shares: np.ndarray
    chances: np.ndarray


def _room(most: int) -> _Room:
    return _Room(np.empty(most, np.int64), *np.empty((3, most)))


def _beliefs(candidates: Candidates, bounds: np.ndarray, explore: float) -> _Beliefs:
    probabilities, values, features, roots = candidates
    codes, keys, _ = numbered(features.keys)
    beliefs, sightings = _Beliefs(*np.zeros((5, len(values)))), np.zeros((len(keys), 2))
    _add_variances(features, codes, roots, bounds, sightings, beliefs.deviations)
    _find_ranges(probabilities, values, explore, beliefs)
    return beliefs


@kernel
def _find_ranges(
    probabilities: np.ndarray, values: np.ndarray, explore: float, out: _Beliefs
) -> None:
    """Fill in the beliefs, whose `deviations` are at first the variances without `explore`."""
    for row in range(len(values)):
        odds = probabilities[row] / (1 - probabilities[row])
        deviation = min(max(explore * math.sqrt(out.deviations[row]), _LEAST_DEVIATION), 10.0)
        out.log_odds[row], out.deviations[row], out.values[row] = (
            math.log(odds),
            deviation,
            values[row],
        )
        reach = math.exp(_REACH * deviation)
        out.lowest[row] = values[row] * odds / (odds + reach)
        out.highest[row] = values[row] * odds / (odds + 1 / reach)


@kernel
def _add_variances(
    features: FeatureRows,
    codes: np.ndarray,
    roots: np.ndarray,
    bounds: np.ndarray,
    sightings: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Add x² / (1 + n) for each feature but those that all of an auction's rows have alike.

    `sightings` has, by code, how many rows have the feature with its first value, and that value.
    """
    offsets, _, _, values = features
    for auction in range(len(bounds) - 1):
        first, stop = bounds[auction], bounds[auction + 1]
        for i in range(unsigned(offsets[first]), unsigned(offsets[stop])):
            value = values[i] if len(values) else 1.0
            if not sightings[codes[i], 0]:
                sightings[codes[i], 1] = value
            sightings[codes[i], 0] += sightings[codes[i], 1] == value
        for row in range(first, stop):
            for i in range(unsigned(offsets[row]), unsigned(offsets[row + 1])):
                if sightings[codes[i], 0] < stop - first:
                    variances[row] += (values[i] ** 2 if len(values) else 1.0) / (1 + roots[i] ** 2)
        for i in range(unsigned(offsets[first]), unsigned(offsets[stop])):
            sightings[codes[i], 0] = 0


@inline
def _normal(z: float) -> float:
    place = min(max(z + _REACH, 0.0), 2 * _REACH) * (_TABLE_STEPS / (2 * _REACH))
    step = unsigned(int(place))
    return _NORMAL[step] + (place - int(place)) * (_NORMAL[step + unsigned(1)] - _NORMAL[step])


@outline
def _find_chances(beliefs: _Beliefs, first: int, stop: int, room: _Room) -> None:
    """Fill `room.chances` for one auction. A candidate of value 0 wins only where all are that."""
    low = high = 0.0
    for row in range(first, stop):
        if beliefs.values[row] > 0:
            low, high = max(low, beliefs.lowest[row]), max(high, beliefs.highest[row])
    count = eligible = 0
    for row in range(first, stop):
        is_eligible = beliefs.values[row] > 0 or (beliefs.values[row] == 0 and not high)
        room.chances[row - first], eligible = is_eligible, eligible + is_eligible
        if low and beliefs.values[row] > 0 and beliefs.highest[row] > low:
            room.contenders[count], room.below[count], count = row, 0, count + 1
    for place in range(stop - first):
        room.chances[place] *= (FLOOR if count else 1) / eligible
    all_below = 0.0
    # The steps are finest at the low end, where the candidates that are well known lie.
    for step in range(1, _STEPS + 1 if count else 0):
        score = high if step == _STEPS else low * (high / low) ** ((step / _STEPS) ** 1.5)
        before, all_below, total = all_below, 1.0, 0.0
        value = needed = 0.0
        for n in range(count):
            row, below = unsigned(room.contenders[n]), 1.0
            if score < beliefs.highest[row]:
                if beliefs.values[row] != value:  # Neighbours often share it, and a log is slow.
                    value = beliefs.values[row]
                    needed = math.log(score / (value - score))
                below = _normal((needed - beliefs.log_odds[row]) / beliefs.deviations[row])
            room.shares[n] = max(below - room.below[n], 0.0) / (below + room.below[n] + 1e-300)
            room.below[n], all_below, total = below, all_below * below, total + room.shares[n]
        scale = (1 - FLOOR) * (all_below - before) / (total + 1e-300)
        for n in range(count):
            room.chances[room.contenders[n] - first] += scale * room.shares[n]


@kernel
def _all_chances(beliefs: _Beliefs, bounds: np.ndarray, room: _Room, out: np.ndarray) -> None:
    for auction in range(len(bounds) - 1):
        _find_chances(beliefs, bounds[auction], bounds[auction + 1], room)
        for row in range(bounds[auction], bounds[auction + 1]):
            out[row] = room.chances[row - bounds[auction]]


@kernel
def _draw(
    beliefs: _Beliefs,
    bounds: np.ndarray,
    counts: np.ndarray,
    uniforms: np.ndarray,
    room: _Room,
    rows: np.ndarray,
    ranks: np.ndarray,
    propensities: np.ndarray,
) -> None:
    at = 0
    for auction in range(len(counts)):
        first, stop = bounds[auction], bounds[auction + 1]
        for rank in range(1, counts[auction] + 1):
            _find_chances(beliefs, first, stop, room)
            left = uniforms[at]
            for place in range(stop - first):
                if room.chances[place] and left >= 0:
                    rows[at], propensities[at] = first + place, min(room.chances[place], 1.0)
                    left -= room.chances[place]
            beliefs.values[rows[at]], ranks[at] = -1, rank
            at += 1
