"""Sums for each slice: of the losses, and of the products that give their paired standard errors."""

from typing import Any

import numpy as np

from trenches import limits
from trenches.jit import inline, kernel
from trenches.jit.lanes import WIDTH, peek, poke
from trenches.jit.memory import pooled
from trenches.metrics.heaviest import OTHER

# A row's terms are these, then each variant's LogLoss, SquaredError and prediction, all weighted.
ROWS, CLICKS, WEIGHT, CLICK_WEIGHT, LOSSES = range(5)
PAIRED_METRICS = 2
_NO_QUERY = -1


def _width(variants: int) -> int:
    return -(-(LOSSES + 3 * variants) // WIDTH) * WIDTH


def terms_of(
    predicted: np.ndarray, log_losses: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    terms = pooled((len(labels), _width(len(predicted))), np.float64)
    _fill_terms(np.ascontiguousarray(predicted), log_losses, labels, weights, terms)
    return terms


class SliceSums:
    def __init__(self, variants: int) -> None:
        self._variants = variants
        controls = 0 if variants == 1 else variants if variants <= limits.VARIANTS_IN_PAIRS else 1
        self.sums = np.zeros((1, _width(variants)))
        # For each metric: a query's loss under each control times that under each variant. Last,
        # the square of that under each variant.
        self._products = np.zeros((1, PAIRED_METRICS, controls + 1, variants))
        self._open = np.zeros((1, PAIRED_METRICS * variants))
        self._queries = np.zeros((1, 2), np.int64)
        """The number of the query that is open in each slot, and how many it has had."""

    def reserve(self, slots: int) -> None:
        if slots > len(self.sums):
            more = slots - len(self.sums) + slots // 8

            def longer(each: Any) -> Any:
                return np.concatenate([each, np.zeros((more, *each.shape[1:]), each.dtype)])

            self.sums, self._products = longer(self.sums), longer(self._products)
            self._open, self._queries = longer(self._open), longer(self._queries)

    def add(self, slots: np.ndarray, terms: np.ndarray, queries: np.ndarray | None) -> None:
        """`queries` number each row's query, from 1. A single variant needs none."""
        _add_terms(slots, terms, self.sums)
        if queries is not None:
            _add_products(slots, terms, queries, self._open, self._queries, self._products)

    def fold(self, slots: np.ndarray) -> None:
        """Empty them into that of all others."""
        self._close(slots)
        self._queries[OTHER, 1] += self._queries[slots, 1].sum()
        for each in self.sums, self._products:
            each[OTHER] += each[slots].sum(axis=0)
        self.sums[slots] = self._products[slots] = self._queries[slots] = 0

    def totals(self, slots: np.ndarray) -> np.ndarray:
        """By metric, slice and variant."""
        own = self.sums[slots, LOSSES : LOSSES + 3 * self._variants]
        return own.reshape(len(slots), 3, self._variants).transpose(1, 0, 2)

    def errors(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The standard error of ln(variant's loss / control's), and its degrees of freedom.

        It is the delta method's, over queries: the root of the sum of (v / V - c / C)^2, where v
        and c are one query's losses and V and C their totals. By metric, slice, control and variant.
        """
        self._close(slots)
        products, totals = self._products[slots].swapaxes(0, 1), self.totals(slots)[:PAIRED_METRICS]
        controls, sums = products.shape[2] - 1, self.sums[slots]
        queries = self._queries[slots, 1]
        with np.errstate(divide="ignore", invalid="ignore"):
            own = products[:, :, -1] / (totals * totals)
            shared = products[:, :, :-1] / (totals[..., :controls, None] * totals[..., None, :])
            variances = own[..., :controls, None] + own[..., None, :] - 2 * shared
            variances *= (queries / (queries - 1))[:, None, None]
        # Rare clicks carry nearly all of the loss, so they are the sample's real size.
        size = np.minimum.reduce([queries, sums[:, CLICKS], sums[:, ROWS] - sums[:, CLICKS]])
        return np.sqrt(np.maximum(variances, 0)), size - 1

    def _close(self, slots: np.ndarray) -> None:
        if self._variants > 1:
            nothing, ends = (
                np.zeros((len(slots), self.sums.shape[1])),
                np.full(len(slots), _NO_QUERY),
            )
            _add_products(slots, nothing, ends, self._open, self._queries, self._products)


@kernel
def _fill_terms(
    predicted: np.ndarray,
    log_losses: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    terms: np.ndarray,
) -> None:
    variants = len(predicted)
    for row in range(len(labels)):
        y, w, out = labels[row], weights[row], terms[row]
        for spare in range(LOSSES + 3 * variants, len(out)):
            out[spare] = 0.0
        out[ROWS], out[CLICKS], out[WEIGHT], out[CLICK_WEIGHT] = 1.0, y, w, w * y
        for v in range(variants):
            out[LOSSES + v] = w * log_losses[v, row]
            out[LOSSES + variants + v] = w * (predicted[v, row] - y) ** 2
            out[LOSSES + 2 * variants + v] = w * predicted[v, row]


@kernel
def _add_terms(slots: np.ndarray, terms: np.ndarray, sums: np.ndarray) -> None:
    width = terms.shape[1]
    for row in range(len(slots)):
        for i in range(0, width, WIDTH):
            at = slots[row] * width + i
            poke(sums, at, peek(sums, at) + peek(terms, row * width + i))


@inline
def _end_query(losses: np.ndarray, products: np.ndarray) -> None:
    controls, variants = products.shape[1] - 1, products.shape[2]
    for metric in range(PAIRED_METRICS):
        own = losses[metric * variants :]
        for control in range(controls):
            out, loss = products[metric, control], own[control]
            for v in range(variants):
                out[v] += loss * own[v]
        for v in range(variants):
            products[metric, controls, v] += own[v] * own[v]
            own[v] = 0.0


@kernel
def _add_products(
    slots: np.ndarray,
    terms: np.ndarray,
    queries: np.ndarray,
    open_losses: np.ndarray,
    tally: np.ndarray,
    products: np.ndarray,
) -> None:
    for row in range(len(slots)):
        slot = slots[row]
        losses = open_losses[slot]
        if tally[slot, 0] != queries[row]:
            _end_query(losses, products[slot])
            tally[slot, 0] = queries[row]
            tally[slot, 1] += queries[row] != _NO_QUERY
        for i in range(len(losses)):
            losses[i] += terms[row, LOSSES + i]
