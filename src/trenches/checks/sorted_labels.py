"""The `sorted` check: rows must not be sorted by label, since a model follows its latest rows.

A run of one label is measured by its surprise, which is minus the log of its chance.
"""

import numpy as np

from trenches import limits
from trenches.checks.late_labels import ADVICE, LateLabels
from trenches.checks.stopping import Guard
from trenches.errors import Place
from trenches.features.batch import Batch
from trenches.limits import FEWEST_ROWS

_SHORTEST_RUN, _RUNS_KEPT = 5, 2000
# In nats. Real logs have bursts, such as one user's ratings, that reach the first of these.
_SURPRISING, _SURPRISING_AT_END, _SURPRISING_ANYWHERE = 100, 200, 2000
_SURPRISING_IN_SMALL_LOG = 30
_SHARE_OF_ALL = 0.05


class LabelRuns:
    """The longest runs of each label."""

    def __init__(self) -> None:
        self.rows = self.clicks = 0
        self._last_label, self._last_run = False, 0
        self._longest = [np.zeros(0, np.int64), np.zeros(0, np.int64)]
        """The lengths of those that have ended: of non-clicks, then of clicks."""

    def add(self, is_click: np.ndarray) -> None:
        if not len(is_click):
            return
        self.rows += len(is_click)
        self.clicks += int(np.count_nonzero(is_click))
        ends = np.flatnonzero(is_click != np.append(self._last_label, is_click[:-1]))
        lengths = np.diff(ends, prepend=-self._last_run, append=len(is_click))
        for label, kept in enumerate(self._longest):
            own = lengths[int(label != self._last_label) : -1 : 2]
            least = kept[0] + 1 if len(kept) == _RUNS_KEPT else _SHORTEST_RUN
            if len(own) and own.max() >= least:
                self._longest[label] = np.sort(np.append(kept, own[own >= least]))[-_RUNS_KEPT:]
        self._last_label, self._last_run = bool(is_click[-1]), int(lengths[-1])

    def sign_of_sorting(self) -> str | None:
        """Return a description of the most surprising run, if the rows are sorted by label."""
        if self.rows < FEWEST_ROWS or self.clicks in (0, self.rows):
            return None
        counts = np.array([self.rows - self.clicks, self.clicks])
        of_a_row = -np.log(counts / self.rows)
        last = int(self._last_label)
        labels = np.append(np.repeat([0, 1], list(map(len, self._longest))), last)
        lengths = np.concatenate([*self._longest, [self._last_run]])
        surprises, of_all = lengths * of_a_row[labels], counts @ of_a_row
        least = np.clip(of_all / 4, _SURPRISING_IN_SMALL_LOG, _SURPRISING)
        if not (
            surprises[surprises >= least].sum() >= _SHARE_OF_ALL * of_all
            or surprises[-1] >= _SURPRISING_AT_END
            or surprises.max() >= _SURPRISING_ANYWHERE
        ):
            return None
        worst = surprises.argmax()
        return (
            f"{lengths[worst]:,} rows in a row are {'clicks' if labels[worst] else 'non-clicks'}, "
            f"though {self.clicks / self.rows:.2%} of all rows are clicks"
        )


class CountRuns:
    """The most impressions in a row without a click, in rows of counts."""

    def __init__(self) -> None:
        self._rows = 0
        self._clicks = self._impressions = self._since_click = self._longest = 0.0

    def add(self, clicks: np.ndarray, impressions: np.ndarray) -> None:
        so_far = self._since_click + np.append(0, (impressions * (clicks == 0)).cumsum())
        runs = np.diff(so_far[np.flatnonzero(clicks)], prepend=0, append=so_far[-1])
        self._since_click, self._longest = runs[-1], max(self._longest, runs.max())
        self._rows += len(clicks)
        self._clicks += clicks.sum()
        self._impressions += impressions.sum()

    def sign_of_sorting(self) -> str | None:
        if self._rows <= limits.COUNTS_SHUFFLED or not self._clicks:
            return None
        share = self._longest / self._impressions
        is_sorted = share > _SHARE_OF_ALL and share * self._clicks > _SURPRISING_AT_END
        return f"{self._longest:,.0f} impressions in a row have no click" if is_sorted else None


class SortedLabels:
    def __init__(self, guard: Guard) -> None:
        self._guard, self._runs, self._count_runs = guard, LabelRuns(), CountRuns()
        self._sources: dict[str, None] = {}
        self._late = LateLabels()

    def see(self, batch: Batch) -> None:
        assert batch.targets is not None
        source, targets = batch.block.header.source, batch.targets
        if targets.impressions is None:
            self.see_labels(source, targets.labels)
            if self._guard.can_stop and not batch.schema.stage:
                self._late.add(targets)
        else:
            self._sources[source] = None
            self._count_runs.add(targets.labels, targets.impressions)

    def see_labels(self, source: str, labels: np.ndarray) -> None:
        self._sources[source] = None
        self._runs.add(labels > 0)

    def finish(self) -> None:
        if sign := self._runs.sign_of_sorting() or self._count_runs.sign_of_sorting():
            first, *others = self._sources
            remedy = "Put the rows in time order, or shuffle them. If clicks are missing there, mend them."
            if self._late.is_in_time_order:
                remedy = (
                    f"The log is in time order, so if clicks are missing there, mend them. {ADVICE}"
                )
            self._guard.fail(
                "sorted",
                f"the rows look sorted by label: {sign}. A model follows its latest rows, so its "
                "predictions would be far off.",
                remedy,
                Place(f"{first} and {len(others):,} more" if others else first),
            )
            self._runs, self._count_runs = LabelRuns(), CountRuns()
        elif self._runs.rows >= FEWEST_ROWS:
            if thinning := self._late.sign_of_thinning():
                self._guard.notices.warn(f"{thinning} {ADVICE}", about="late labels")
            self._guard.passed("sorted")
