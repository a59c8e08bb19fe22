"""How well each variant ranks the rows within a group: 1 - GAUC, and 1 - NDCG."""

import dataclasses
import math

import numpy as np

from trenches.features.cells.numbering import numbered
from trenches.jit import inline, kernel, outline
from trenches.jit.machine import unsigned
from trenches.keys.feature_keys import MISSING
from trenches.metrics.figures import Changes, changes_within, t_quantile
from trenches.metrics.group_rows import CLICKS, KEY, PREDICTED, WEIGHT, GroupRows

GROUP_METRICS = ("group_auc_loss", "ndcg_loss")
_RANKS_IN_TABLE = 4096
_SUMMED_DISCOUNTS = np.append(0, np.cumsum(1 / np.log2(np.arange(2, _RANKS_IN_TABLE + 2))))
# What a group has while its rows go by, best first. A tie is the rows with its last prediction.
_LAST, _TIED, _TIED_CLICKS, _TIED_UP, _TIED_DOWN, _RANK, _CLICKS, _UP, _DOWN, _AREA, _GAIN = range(
    11
)


@dataclasses.dataclass(frozen=True)
class GroupFigures:
    """NaN stands for an undefined value."""

    groups: int
    metrics: np.ndarray
    """By `GROUP_METRICS` and variant."""
    errors: np.ndarray
    """Standard errors of ln(variant's loss / control's), by metric, control and variant."""
    counts: np.ndarray
    """For each metric, the groups that it is a mean of."""

    def against(self, control: int) -> Changes:
        margins = self.errors[:, control] * t_quantile(self.counts - 1)[:, None]
        return changes_within(self.metrics, self.metrics[:, control, None], margins)


class GroupRanking:
    def __init__(self, variants: int) -> None:
        self._variants, self._rows = variants, GroupRows(variants)
        self.ungrouped_rows = 0
        self.failure = ""
        """Why it gave up, if it did. The run goes on without it."""

    def add(
        self,
        keys: np.ndarray,
        predicted: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        """`counts` are the rows' impressions, if they stand for several."""
        clicks = (2 * labels - 1) * (counts if len(counts) else 1)
        self.ungrouped_rows += int(np.count_nonzero(keys == MISSING))
        is_kept = (keys != MISSING) & (weights > 0)
        kept = slice(None) if is_kept.all() else is_kept
        try:
            if not self.failure:
                self._rows.add(keys[kept], clicks[kept], weights[kept], predicted[:, kept])
        except (OSError, OverflowError) as error:
            self.failure = str(error)

    def finish(self) -> GroupFigures:
        groups, (counts, weights) = 0, np.zeros((2, 2))
        totals = np.zeros((2, self._variants))
        products = np.zeros((2, self._variants, self._variants))
        try:
            for rows in () if self.failure else self._rows.parts():
                losses, own_weights = losses_by_group(rows)
                losses *= own_weights[:, None]
                groups, counts = groups + losses.shape[2], counts + (own_weights > 0).sum(axis=1)
                weights, totals = weights + own_weights.sum(axis=1), totals + losses.sum(axis=2)
                products += losses @ losses.swapaxes(1, 2)
        except (OSError, OverflowError) as error:
            self.failure, weights = str(error), weights * np.nan
        # By the delta method, as in `PairedErrors`, with a group as one observation.
        with np.errstate(divide="ignore", invalid="ignore"):
            shared = products / (totals[:, :, None] * totals[:, None])
            own = np.diagonal(shared, axis1=1, axis2=2)
            variances = (own[:, :, None] + own[:, None] - 2 * shared) * (counts / (counts - 1))[
                :, None, None
            ]
            return GroupFigures(
                groups, totals / weights[:, None], np.sqrt(np.maximum(variances, 0)), counts
            )


def losses_by_group(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the losses by metric, variant and group, and the weights by metric and group.

    A group that lacks what a metric needs has the weight 0.
    """
    codes, keys, _ = numbered(rows.view(np.uint64)[:, KEY].copy())
    losses, weights = np.zeros((2, rows.shape[1] - PREDICTED, len(keys))), np.zeros((2, len(keys)))
    for variant in range(losses.shape[1]):
        order, tallies = np.argsort(-rows[:, PREDICTED + variant]), np.zeros((len(keys), _GAIN + 1))
        _rank(rows, codes, order, variant, _SUMMED_DISCOUNTS, tallies, losses, weights)
    return losses[:, :, 1:], weights[:, 1:]


@outline
def _logarithmic_integral(x: float) -> float:
    """Return li(x), but for a constant."""
    total, term = math.log(math.log(x)), 1.0
    for k in range(1, 150):
        term *= math.log(x) / k
        total += term / k
    return total


@inline
def _discounts_up_to(rank: float, table: np.ndarray) -> float:
    """Return the sum of 1 / log2(1 + r) for r up to `rank`. Past the table, an integral gives it."""
    if rank >= _RANKS_IN_TABLE:
        beyond = _logarithmic_integral(rank + 1.5) - _logarithmic_integral(_RANKS_IN_TABLE + 1.5)
        return table[_RANKS_IN_TABLE] + math.log(2) * beyond
    whole = int(rank)
    return table[whole] + (rank - whole) * (table[whole + 1] - table[whole])


@inline
def _end_tie(tally: np.ndarray, table: np.ndarray) -> None:
    """Tied rows share their ranks' discounts, and count half against one another."""
    before, after = tally[_RANK], tally[_RANK] + tally[_TIED]
    if tally[_TIED_CLICKS]:
        discounts = _discounts_up_to(after, table) - _discounts_up_to(before, table)
        tally[_GAIN] += discounts * tally[_TIED_CLICKS] / tally[_TIED]
    tally[_AREA] += tally[_TIED_UP] * (tally[_DOWN] + tally[_TIED_DOWN] / 2)
    tally[_RANK], tally[_CLICKS] = after, tally[_CLICKS] + tally[_TIED_CLICKS]
    tally[_UP], tally[_DOWN] = tally[_UP] + tally[_TIED_UP], tally[_DOWN] + tally[_TIED_DOWN]
    tally[_TIED] = tally[_TIED_CLICKS] = tally[_TIED_UP] = tally[_TIED_DOWN] = 0.0


@kernel
def _rank(
    rows: np.ndarray,
    codes: np.ndarray,
    order: np.ndarray,
    variant: int,
    table: np.ndarray,
    tallies: np.ndarray,
    losses: np.ndarray,
    weights: np.ndarray,
) -> None:
    for row in order:
        own, tally = rows[unsigned(row)], tallies[codes[unsigned(row)]]
        if own[unsigned(PREDICTED + variant)] != tally[_LAST]:
            _end_tie(tally, table)
        tally[_LAST] = own[unsigned(PREDICTED + variant)]
        tally[_TIED] += abs(own[CLICKS])
        tally[_TIED_CLICKS] += max(own[CLICKS], 0.0)
        tally[_TIED_UP if own[CLICKS] > 0 else _TIED_DOWN] += own[WEIGHT]
    for group in range(len(tallies)):
        tally = tallies[group]
        _end_tie(tally, table)
        if tally[_UP] and tally[_DOWN]:
            losses[0, variant, group] = tally[_AREA] / (tally[_UP] * tally[_DOWN])
            weights[0, group] = tally[_UP] + tally[_DOWN]
        if tally[_CLICKS]:
            losses[1, variant, group] = max(
                0.0, 1 - tally[_GAIN] / _discounts_up_to(tally[_CLICKS], table)
            )
            weights[1, group] = 1
