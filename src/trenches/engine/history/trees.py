"""What predicting needs of the history: the columns, their counts, and the trees on those."""

import dataclasses

import numpy as np

from trenches.engine.history.columns import Cells, Columns
from trenches.engine.history.counts import Combination, Counts, keys_of
from trenches.engine.history.forest import Forest
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import Schema


@dataclasses.dataclass
class HistoryTrees:
    """A row's inputs are each column's code, then each combination's two levels."""

    per_octave: int | None
    seeds: tuple[int, ...] = ()
    """Of the columns."""
    combinations: list[Combination] = dataclasses.field(default_factory=list)
    """Each column alone, in their order, and then the pairs and triples."""
    counts: Counts = dataclasses.field(default_factory=Counts)
    forest: Forest = dataclasses.field(default_factory=lambda: Forest.of(0))
    _columns: Columns | None = None
    _used: tuple[Forest | None, list[int]] = dataclasses.field(default_factory=lambda: (None, []))

    def columns(self, schema: Schema) -> Columns:
        known = self._columns
        if not known or known.schema is not schema or known.seeds is not self.seeds:
            self._columns = known = Columns(self.seeds, schema, self.per_octave)
        return known

    @property
    def owners(self) -> np.ndarray:
        """The number of each input's combination."""
        return np.append(np.arange(len(self.seeds)), np.arange(len(self.combinations)).repeat(2))

    @property
    def used(self) -> list[int]:
        """The numbers of the combinations that some tree reads."""
        if self._used[0] is not self.forest:
            self._used = self.forest, np.unique(self.owners[self.forest.used_inputs]).tolist()
        return self._used[1]

    @property
    def used_columns(self) -> list[int]:
        return sorted({column for number in self.used for column in self.combinations[number]})

    def inputs(self, cells: Cells) -> np.ndarray:
        """Return the inputs of rows that are not learned, from the counts of all that are."""
        keys = keys_of(cells.keys, [self.combinations[number] for number in self.used])
        ids = np.zeros((len(keys), len(self.combinations)), np.uint32)
        ids[:, self.used] = self.counts.table.find(keys.ravel()).ids.reshape(keys.shape)
        return np.hstack([cells.codes, self.counts.levels(ids)])

    def score(
        self, features: FeatureRows, schema: Schema, context: FeatureRows | None = None
    ) -> np.ndarray:
        """Return what the trees add to each row's log-odds."""
        return self.forest.score(self.inputs(self.columns(schema).cells_with(features, context)))

    def shares(self, features: FeatureRows, schema: Schema) -> dict[tuple[str, ...], np.ndarray]:
        """Return each combination's part in the rows' `score`. Under () is the trees' mean."""
        shares = self.forest.shares(self.inputs(self.columns(schema).cells(features)))
        found = {self._title(n, schema): shares[:, self.owners == n].sum(axis=1) for n in self.used}
        return found | {(): np.full(features.rows, self.forest.values[:, 1].sum())}

    def gains(self, schema: Schema) -> list[tuple[tuple[str, ...], float]]:
        """Return each combination's share of what the trees gained, the largest first."""
        gains = np.bincount(self.owners[self.forest.inputs.ravel()], self.forest.gains.ravel())
        found = [(self._title(n, schema), float(gains[n] / gains.sum())) for n in self.used]
        return sorted(found, key=lambda each: -each[1])

    def _title(self, number: int, schema: Schema) -> tuple[str, ...]:
        columns = self.columns(schema).columns
        return tuple(sorted(columns[each].title for each in self.combinations[number]))

    def value_keys(self) -> np.ndarray:
        """Return the keys of the single columns' values that have counts, without the empty ones."""
        keys = self.counts.of_combinations(range(len(self.seeds)))[0]
        return keys[~np.isin(keys, np.array(self.seeds, np.uint64))]

    def for_serving(self) -> "HistoryTrees | None":
        """Return a copy with only what the trees read, and the values that pairs are made of."""
        if not self.forest.size:
            return None
        counts = self.counts.for_serving([*self.used, *self.used_columns])
        return dataclasses.replace(self, counts=counts)
