"""Learns eight variants at once, one in each lane, where they differ only in their rule's numbers.

It works in the records themselves, and gives bit for bit what `loop` gives each variant alone.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.families.family import Family, TrainingBatch
from trenches.engine.families.linear.coefficients import Coefficients
from trenches.engine.families.linear.linear import Linear
from trenches.engine.families.linear.loop import clipped
from trenches.engine.table.table import WorkingSet
from trenches.jit import inline, kernel
from trenches.jit.lanes import WIDTH, Lanes, peek, poke, spread, sqrt, total, where
from trenches.jit.machine import prefetch, signed, unsigned
from trenches.jit.memory import pooled
from trenches.jit.records import PAIR_ORDER, as_lanes, load_pairs, store_pairs

_PLAIN = {"bags": 1, "dropout": 0, "rate": "gradients", "rate_power": 0.5, "precision": "float64"}
_PLAIN |= {"half_life": None}
_AHEAD = 64
_BITS = 2.0 ** np.arange(WIDTH)


def eights_of(
    families: Sequence[Family], transforms: Sequence[FeatureTransform]
) -> dict[int, list[Coefficients]]:
    """Return the coefficients of each run of eight variants that can learn so, by its first."""
    eights: dict[int, list[Coefficients]] = {}
    for first in range(0, len(families), WIDTH):
        rule = families[first].settings.rule
        eight = [
            each.bags[0]
            for each, transform in zip(
                families[first : first + WIDTH], transforms[first:], strict=False
            )
            if type(each) is Linear
            and not transform.rescales
            and each.settings.rule == rule
            and all(getattr(each.settings, name) == value for name, value in _PLAIN.items())
        ]
        if len(set(eight)) == WIDTH:
            eights[first] = eight
    return eights


def learn_eight(
    eight: Sequence[Coefficients], working: WorkingSet, batch: TrainingBatch, log_odds: np.ndarray
) -> np.ndarray:
    """Do what `Family.learn` says, for coefficients that follow one another in a record."""
    eight, own = [eight[i] for i in PAIR_ORDER], np.ascontiguousarray(log_odds[PAIR_ORDER].T)
    rule, (offsets, codes, values, *_) = eight[0].rule, batch.admitted_features
    kept = np.empty((np.diff(offsets).max(initial=0) + 2) * 2 * WIDTH + WIDTH**2)
    changes, gained = np.zeros(WIDTH), pooled(len(working.data), np.uint32)
    count = _learn_rows(
        rule, np.array([each.rule for each in eight]).T.copy(), working.data,
        working.offset_of(eight[0].layout[0][0]), offsets, codes, values, batch.labels,
        batch.weights, kept, own, gained, changes,
    )  # fmt: skip
    log_odds[PAIR_ORDER] = own.T
    for each, change in zip(eight, changes, strict=True):
        each.nonzero += int(change)
    return gained[:count]


@inline
def _has_weight(rule: Any, records: np.ndarray, at: int) -> Lanes:
    z, n = load_pairs(records, at)
    return where(rule.weight(z, sqrt(n)) != 0.0, 1.0, 0.0)


@kernel
def _learn_rows(
    kind: Any,
    numbers: np.ndarray,
    records: np.ndarray,
    offset: int,
    offsets: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
    log_odds: np.ndarray,
    gained: np.ndarray,
    changes: np.ndarray,
) -> int:
    """List the codes that have `gained` a weight, and return their number."""
    rule, (size, width) = as_lanes(kind, numbers), records.shape
    sums, kept = scratch[: WIDTH**2], scratch[WIDTH**2 :]
    change = spread(0.0)
    for code in range(size):  # Until the end, it holds a bit for each variant that had a weight.
        had = _has_weight(rule, records, code * width + offset)
        gained[code], change = int(total(had * peek(_BITS, 0))), change - had

    for row in range(len(labels)):
        start, stop = offsets[row], offsets[row + 1]
        sums[:] = 0.0
        for i in range(stop - start):
            z, n = load_pairs(records, codes[unsigned(start + i)] * width + offset)
            root = sqrt(n)
            w = rule.weight(z, root)
            poke(kept, 2 * WIDTH * i, root)
            poke(kept, 2 * WIDTH * i + WIDTH, w)
            at = WIDTH * (i % WIDTH)  # The order in which `loop` adds.
            poke(sums, at, peek(sums, at) + (w * values[unsigned(start + i)] if len(values) else w))
        for half in 32, 16, 8:
            for at in range(0, half, WIDTH):
                poke(sums, at, peek(sums, at) + peek(sums, at + half))
        for lane in range(WIDTH):
            log_odds[row, lane] = own = clipped(log_odds[row, lane] + sums[lane])
            sums[lane] = weights[row] * (1 / (1 + math.exp(-own)) - labels[row])

        error = peek(sums, 0)
        for i in range(stop - start if weights[row] else 0):
            ahead = codes[unsigned(min(start + i + _AHEAD, len(codes) - 1))] * width + offset
            for byte in 0, 64, 127:
                prefetch(records, ahead + byte)
            code = signed(codes[unsigned(start + i)])
            if code:
                x = values[unsigned(start + i)] if len(values) else 1.0
                (z, n), g = load_pairs(records, code * width + offset), error * x
                root, w = peek(kept, 2 * WIDTH * i), peek(kept, 2 * WIDTH * i + WIDTH)
                n = n + g * g
                z = rule.update(z, w, g, root, sqrt(n), spread(1.0 if x else 0.0))
                store_pairs(records, code * width + offset, z, n)

    count = 0
    for code in range(size):
        has = _has_weight(rule, records, code * width + offset)
        is_gained, change = int(total(has * peek(_BITS, 0))) & ~signed(gained[code]), change + has
        gained[count] = code
        count += 1 if is_gained else 0
    poke(changes, 0, change)
    return count
