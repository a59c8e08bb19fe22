"""Standard errors of the ratio of two variants' losses, for each slice, paired by query."""

import math

import numpy as np

from trenches import limits
from trenches.jit import inline, kernel
from trenches.jit.lanes import WIDTH, peek, poke, spread, total
from trenches.jit.machine import unsigned
from trenches.metrics.heaviest import OTHER
from trenches.metrics.slice_sums import ScoredRows, lengthened

PAIRED_METRICS = 2
"""LogLoss and SquaredError."""
_ROWS_IN_STEP = 256


class PairedErrors:
    def __init__(self, variants: int) -> None:
        self._variants = variants
        controls = 0 if variants == 1 else variants if variants <= limits.VARIANTS_IN_PAIRS else 1
        self.controls = controls
        padded = -(-variants // WIDTH) * WIDTH
        # By slot and metric: the sum over queries of a control's loss times a variant's. The extra
        # last "control" holds each variant's loss squared.
        self._products = np.zeros((0, PAIRED_METRICS, controls + 1, padded))
        self._open = np.zeros((0, PAIRED_METRICS, padded))
        """The losses so far of each slot's current query."""
        self._queries = np.zeros((0, 2), np.int64)
        """The number of each slot's current query, and its count of queries."""
        self.reserve(1)

    def reserve(self, slots: int) -> None:
        self._products, self._open, self._queries = (
            lengthened(each, slots) for each in (self._products, self._open, self._queries)
        )

    def add(self, slots: np.ndarray, rows: ScoredRows, queries: np.ndarray) -> None:
        """Add rows. `slots` is each row's slot, and `queries` numbers each row's query from 1."""
        terms = lengthened(self._open[:0], _ROWS_IN_STEP)
        _add_products(slots, rows, queries, terms, self._open, self._queries, self._products)

    def add_unsliced(self, rows: ScoredRows) -> None:
        """Add rows that are each a query of their own, all to the first slot. Faster than `add`."""
        terms = np.empty((PAIRED_METRICS, self._variants, _ROWS_IN_STEP))
        _add_dot_products(rows, terms, self._products[0])
        self._queries[0, 1] += int(np.ceil(rows.draws).sum()) or len(rows.labels)

    def fold(self, slots: np.ndarray) -> None:
        """Move the slots' sums to the slot of all other slices."""
        self._queries[OTHER, 1] += self._queries[slots, 1].sum()
        self._products[OTHER] += self._with_open_queries(slots).sum(axis=0)
        self._products[slots] = self._open[slots] = self._queries[slots] = 0

    def errors(
        self, slots: np.ndarray, totals: np.ndarray, rows: np.ndarray, clicks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the standard error of ln(variant's loss / control's), and its degrees of freedom.

        By the delta method it is the root of the sum over queries of (v / V - c / C)^2, where v and
        c are one query's losses and V and C their `totals`. The errors are indexed by metric, slice,
        control and variant; the totals by metric, slice and variant.
        """
        products = self._with_open_queries(slots)[..., : self._variants].swapaxes(0, 1)
        controls, queries = products.shape[2] - 1, self._queries[slots, 1]
        with np.errstate(divide="ignore", invalid="ignore"):
            own = products[:, :, -1] / (totals * totals)
            shared = products[:, :, :-1] / (totals[..., :controls, None] * totals[..., None, :])
            variances = own[..., :controls, None] + own[..., None, :] - 2 * shared
            variances *= (queries / (queries - 1))[:, None, None]
        # Rare clicks carry nearly all of the loss, so their count is the effective sample size.
        size = np.minimum.reduce([queries, clicks, rows - clicks])
        return np.sqrt(np.maximum(variances, 0)), size - 1

    def _with_open_queries(self, slots: np.ndarray) -> np.ndarray:
        """Return the slots' products as if their current queries had ended."""
        products, losses = self._products[slots], self._open[slots]
        products[:, :, :-1] += losses[:, :, : products.shape[2] - 1, None] * losses[:, :, None]
        products[:, :, -1] += losses * losses
        return products


@inline
def _weighted_losses(rows: ScoredRows, v: int, row: int) -> tuple[float, float]:
    weight, error = rows.weights[row], rows.predicted[v, row] - rows.labels[row]
    if len(
        rows.draws
    ):  # The squares of k equal losses sum to those of one that is sqrt(k) times it.
        weight /= math.sqrt(rows.draws[row])
    return weight * rows.losses[v, row], weight * (error * error)


@kernel
def _add_dot_products(rows: ScoredRows, terms: np.ndarray, products: np.ndarray) -> None:
    variants, controls = len(rows.predicted), products.shape[1] - 1
    for start in range(0, len(rows.labels), _ROWS_IN_STEP):
        size = min(_ROWS_IN_STEP, len(rows.labels) - start)
        for v in range(variants):
            for i in range(size):
                terms[0, v, i], terms[1, v, i] = _weighted_losses(rows, v, unsigned(start + i))
            for i in range(size, _ROWS_IN_STEP):
                terms[0, v, i] = terms[1, v, i] = 0.0
        for metric in range(PAIRED_METRICS):
            own, out = terms[metric], products[metric]
            for v in range(variants):
                for control in range(min(v, controls)):
                    out[control, v] += _dot(own, control, v)
                    if v < controls:
                        out[v, control] = out[control, v]
                out[controls, v] += _dot(own, v, v)
                if v < controls:
                    out[v, v] = out[controls, v]


@inline
def _dot(terms: np.ndarray, first: int, second: int) -> float:
    sums = spread(0.0)
    for i in range(0, _ROWS_IN_STEP, WIDTH):
        sums = sums + peek(terms, first * _ROWS_IN_STEP + i) * peek(
            terms, second * _ROWS_IN_STEP + i
        )
    return total(sums)


@kernel
def _add_products(
    slots: np.ndarray,
    rows: ScoredRows,
    queries: np.ndarray,
    terms: np.ndarray,
    open_losses: np.ndarray,
    tally: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add each row's losses to its slot's current query, after ending that query if it is over."""
    controls, padded = products.shape[2] - 1, products.shape[3]
    for start in range(0, len(slots), _ROWS_IN_STEP):
        size = min(_ROWS_IN_STEP, len(slots) - start)
        for v in range(len(rows.predicted)):
            for i in range(size):
                terms[i, 0, v], terms[i, 1, v] = _weighted_losses(rows, v, unsigned(start + i))
        for i in range(size):
            slot, query = slots[start + i], queries[start + i]
            is_new = tally[slot, 0] != query
            tally[slot, 0] = query
            tally[slot, 1] += math.ceil(rows.draws[start + i]) if len(rows.draws) else int(is_new)
            for metric in range(PAIRED_METRICS):
                block = slot * PAIRED_METRICS + metric
                for v in range(0, padded if is_new else 0, WIDTH):
                    own = peek(open_losses, block * padded + v)
                    at = block * (controls + 1) * padded + v
                    for control in range(controls):
                        loss = open_losses.flat[unsigned(block * padded + control)]
                        poke(products, at, peek(products, at) + own * loss)
                        at += padded
                    poke(products, at, peek(products, at) + own * own)
                for v in range(0, padded, WIDTH):
                    term = peek(terms, (i * PAIRED_METRICS + metric) * padded + v)
                    at = block * padded + v
                    poke(open_losses, at, term if is_new else term + peek(open_losses, at))
