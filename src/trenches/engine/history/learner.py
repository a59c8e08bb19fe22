"""Keeps the history up as rows are learned: counts them, samples them, and fits the trees.

A sampled row reads the counts as of the start of its stretch, so it never sees its own label.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from trenches.engine.blend.blend import FrozenScores
from trenches.engine.factors.machine import new_fields
from trenches.engine.family import TrainingBatch
from trenches.engine.history import choosing
from trenches.engine.history.boosting import boosted
from trenches.engine.history.columns import MOST_COLUMNS, countable_seeds
from trenches.engine.history.counts import Combination, keys_of
from trenches.engine.history.forest import Forest
from trenches.engine.history.sample import FACTS, Rows, Sample
from trenches.engine.history.trees import HistoryTrees
from trenches.engine.linear.fading import HalfLife
from trenches.features.schema.schema import NUMERIC, Schema
from trenches.settings import Settings

MOST_VALUES = 2**22
"""How many values have counts at the most, unless `max_features` is fewer."""

_STRETCHES_IN_REVIEW, _MOST_ROWS_IN_REVIEW = 5, 30_000
_BITS_OF_LAST_ROW = 5
"""The trees take in new rows in steps of 3% to 6% of all, so that saving often fits them seldom."""
_FEWEST_ROWS_JUDGED, _FEWEST_OF_A_LABEL_JUDGED = 200_000, 5000
_GAIN_FOR_COUNT, _AMPLE_GAIN = 1e-3 / 15e6, 5e-3
"""The trees must save 0.1% of the LogLoss for each 15 million counts made, up to 0.5%."""


@dataclasses.dataclass
class Progress:
    """Rows are counted as the blend counts them."""

    stretches: int = 0
    stretch_start: int = 0
    fitted_to: int = 0
    """The last row of those that the trees were fitted on."""
    last_gain: float | None = None
    """The share of the LogLoss that the trees saved at the last review, if it had the clicks to tell."""


class HistoryLearner:
    def __init__(self, settings: Settings, trees: HistoryTrees | None = None) -> None:
        self.settings, self.trees = settings, trees or HistoryTrees(settings.buckets_per_octave)
        self.sample, self.progress = Sample(), Progress()
        self.reviewed = Forest.of(0)
        """The trees of the last review. They make the progressive predictions, whatever is saved."""
        self.waiting: list[int] = []
        """The seeds of new columns, which are counted from the next stretch on."""
        self.is_worth_its_cost = True
        self._seeds: tuple[Schema | None, np.ndarray] = None, np.empty(0, np.uint64)

    @property
    def _most_values(self) -> int:
        return min(MOST_VALUES, self.settings.max_features or MOST_VALUES)

    def learn(
        self, batch: TrainingBatch, scores: FrozenScores | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Count rows of one stretch, and sample those that the frozen blend has scored.

        Return what the trees add to their log-odds, and the places of the features to be named.
        """
        trees = self.trees
        self._note_new_columns(batch)
        if not trees.seeds:
            return np.zeros(len(batch.labels)), np.empty(0, np.int64)
        cells = trees.columns(batch.schema).cells(batch.features)
        keys = keys_of(cells.keys, trees.combinations)
        ids, new = trees.counts.admit(keys, batch.weights, self._most_values)
        inputs = np.hstack([cells.codes, trees.counts.frozen_levels(ids)])
        if scores:
            self._add_to_sample(batch, scores, inputs)
        trees.counts.add(ids, batch.labels, *self._fading(batch))
        rows, numbers = np.divmod(new, keys.shape[1])
        is_single = numbers < len(trees.seeds)
        places = cells.places[rows[is_single], numbers[is_single]]
        return self.reviewed.score(inputs), places[places >= 0]

    def _note_new_columns(self, batch: TrainingBatch) -> None:
        known = [*self.trees.seeds, *self.waiting]
        if self._seeds[0] is not batch.schema:
            variants = list(self.settings.of_members.values())
            self._seeds = batch.schema, countable_seeds(batch.schema, variants)
        if len(known) < MOST_COLUMNS:
            self.waiting += new_fields(batch, self._seeds[1], known)[: MOST_COLUMNS - len(known)]

    def _add_to_sample(
        self, batch: TrainingBatch, scores: FrozenScores, inputs: np.ndarray
    ) -> None:
        facts = np.zeros(len(scores.rows), FACTS)
        facts["number"], facts["stretch"] = scores.numbers, self.progress.stretch_start
        facts["label"], facts["log_odds"] = batch.labels[scores.rows], scores.log_odds
        # A model is used soon after it is saved, so a stretch's first rows count twice its last.
        elapsed = (scores.numbers - facts["stretch"]) / (scores.end - facts["stretch"])
        facts["weight"] = scores.weights * (4 - 2 * elapsed) / 3
        rows = Rows(inputs[scores.rows], facts)
        self.sample.add(rows.take(~batch.is_repeat[scores.rows]) if len(batch.is_repeat) else rows)

    def _fading(self, batch: TrainingBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' weights, and how many half-lives have passed at each."""
        if not (self.settings.half_life and len(batch.clock)):
            return batch.weights, np.full(len(batch.labels), np.nan)
        half_life = HalfLife.of(self.settings.half_life)
        left = half_life.shares_left(batch.ages) if len(batch.ages) else 1
        return batch.weights * left, half_life.passed(batch.clock)

    def end_stretch(self, rows: int, schema: Schema) -> None:
        trees, progress = self.trees, self.progress
        progress.stretches, progress.stretch_start = progress.stretches + 1, rows
        combinations = trees.combinations[len(trees.seeds) :]
        is_review = progress.stretches % _STRETCHES_IN_REVIEW == 0 and len(self.sample.rows.facts)
        if is_review:
            columns = enumerate(trees.columns(schema).columns)
            combinable = [number for number, column in columns if column.kind != NUMERIC]
            combinations = choosing.chosen(self.sample.rows, combinable, combinations)
        self._rearrange([*trees.seeds, *self.waiting], combinations)
        self.waiting = []
        if is_review:
            self._review(rows, schema)
        self.sample.drop_old_rows()
        trees.counts.evict(self._most_values)
        trees.counts.freeze()

    def _review(self, rows: int, schema: Schema) -> None:
        sample, progress = self.sample.rows, self.progress
        labels, step = sample.facts["label"], 1 + len(sample.facts) // _MOST_ROWS_IN_REVIEW
        self.reviewed, gain = boosted(
            sample.take(slice(None, None, step)), self._allowed(schema), False
        )
        self.trees.forest = self.reviewed
        rarer = min(np.count_nonzero(labels), np.count_nonzero(labels < 1))
        if rows >= _FEWEST_ROWS_JUDGED and progress.last_gain is not None:
            least = min(_AMPLE_GAIN, _GAIN_FOR_COUNT * rows * len(self.trees.combinations))
            self.is_worth_its_cost = (progress.last_gain + gain) / 2 >= least
        progress.last_gain = gain if rarer >= _FEWEST_OF_A_LABEL_JUDGED else None

    def fit(self, rows: int, schema: Schema) -> None:
        """Bring the trees that predict up to so many rows. The result depends only on the rows."""
        low_bits = max(0, rows.bit_length() - _BITS_OF_LAST_ROW)
        last = max(self.progress.stretch_start, rows >> low_bits << low_bits)
        if last != self.progress.fitted_to:
            self.trees.forest = boosted(
                self.sample.rows.up_to(last), self._allowed(schema), True
            ).forest
            self.progress.fitted_to = last

    def _allowed(self, schema: Schema) -> np.ndarray:
        """Return the inputs that the trees may read. A category's code is only a hash."""
        quantities = np.array(self.trees.columns(schema).quantities, np.int64)
        return np.append(quantities, np.arange(len(self.trees.seeds), len(self.trees.owners)))

    def amend(self, settings: Settings, schema: Schema) -> None:
        """Go on under other settings. A column that is no longer used is erased.

        That takes its counts, its part of the sample, and the trees that read it.
        """
        self.settings, self._seeds, trees = settings, (None, self._seeds[1]), self.trees
        seeds = countable_seeds(schema, list(settings.of_members.values())).tolist()
        self.waiting = [seed for seed in self.waiting if seed in seeds]
        kept = [seed for seed in trees.seeds if seed in seeds]
        numbers = {trees.seeds.index(seed): number for number, seed in enumerate(kept)}
        whole = [each for each in trees.combinations if len(each) > 1 and set(each) <= set(numbers)]
        self._rearrange(kept, [tuple(numbers[column] for column in each) for each in whole])
        trees.counts.evict(self._most_values)

    def _rearrange(self, seeds: Sequence[int], combinations: Sequence[Combination]) -> None:
        """Count these columns, and these pairs and triples of them, from now on."""
        trees = self.trees
        combinations = [*((number,) for number in range(len(seeds))), *combinations]
        if (tuple(seeds), combinations) == (trees.seeds, trees.combinations):
            return
        old, new = _input_names(trees.seeds, trees.combinations), _input_names(seeds, combinations)
        self.sample.rearrange([old.get(name, -1) for name in new])
        moved = np.array([new.get(name, -1) for name in old], np.int64)
        if trees.combinations:
            levels = moved[len(trees.seeds) :: 2]
            trees.counts.renumber(np.where(levels < 0, -1, (levels - len(seeds)) // 2))
        self.reviewed, trees.forest = self.reviewed.moved(moved), trees.forest.moved(moved)
        trees.seeds, trees.combinations = tuple(seeds), combinations
        self.progress.fitted_to = 0


def _input_names(
    seeds: Sequence[int], combinations: Sequence[Combination]
) -> dict[tuple[int | str, ...], int]:
    """Return the place of each input, by a name that does not depend on the other inputs."""
    names: list[tuple[int | str, ...]] = [(seed, "code") for seed in seeds]
    for combination in combinations:
        names += [(*(seeds[each] for each in combination), level) for level in ("rows", "rate")]
    return {name: place for place, name in enumerate(names)}
