"""A model's columns, their kinds and their crosses. It is inferred from the first rows and stored."""

import dataclasses
import functools

import numpy as np

from trenches.features.cells import cell_keys
from trenches.features.cells.coder import InputColumn
from trenches.features.cells.respelling import READINGS, Reading
from trenches.keys import feature_keys
from trenches.keys.column_names import normal_name

CATEGORICAL, BUCKET, NUMERIC, WORDS = KINDS = "categorical", "bucket", "numeric", "text"
TEXT, INTEGERS, FRACTIONS, LISTS, VECTORS = "text", "integers", "fractions", "lists", "vectors"
WEIGHTED_ITEMS = "weighted items"
LATEST_READING = len(READINGS) - 1
STAGE = "stage"
"""The column that `join --stages` adds."""
NAMESPACE, PROPENSITY = "namespace", "propensity"
ROLES = ("label", "weight", "impressions", "time", "query")
WHOLE_NUMBERS = tuple(map(float, range(1, 33)))
"""The edges that give each position and each stage a bucket of its own."""
INTERCEPT_SIGNAL = 0
INTERCEPT_NAME, DEFAULT_NAMESPACE, OTHERS_TITLE = "(intercept)", "(default)", "(any other)"
OTHER_NAMESPACES = "|"  # No real namespace can have this name.

_CODED_AS: dict[str | None, int] = {
    BUCKET: cell_keys.BUCKET,
    NUMERIC: cell_keys.NUMERIC,
    WORDS: cell_keys.WORDS,
}


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    kind: str | None = None
    """None until a setting gives it, or it is inferred from the first values."""
    holds: str | None = None
    """The type of its first values: TEXT, INTEGERS, FRACTIONS, LISTS, VECTORS or WEIGHTED_ITEMS."""
    is_feature: bool = True
    """False for a column that is read only to be crossed."""
    edges: tuple[float, ...] = ()
    """Where its buckets are cut, besides at the steps of each octave."""
    scale: float | None = None
    """What a numeric column's values are divided by. With None they are not clipped either."""
    buckets_fractions: bool = False
    """Whether it is categorical only because it began with integers, so a fraction gets a bucket."""
    booleans: tuple[str, ...] = ()
    """In a column of booleans, the texts that every spelling of false and of true stands for."""
    pad: str | None = None
    """The item that only fills its lists up to one length."""

    @property
    def has_items(self) -> bool:
        return self.holds in (LISTS, VECTORS, WEIGHTED_ITEMS)

    @property
    def in_numbers(self) -> bool:
        return self.holds in (INTEGERS, FRACTIONS)

    @property
    def seed(self) -> np.uint64:
        return feature_keys.signal_seed(self.name, exact=self.kind == NAMESPACE)

    def as_input(self, place: int = 0, signal: int = 1) -> InputColumn:
        """Return the column as the coder takes it. `place` is its position in a block."""
        if self.holds == VECTORS:  # Its places are coded as words, and then given their numbers.
            return InputColumn(place, signal, self.seed, cell_keys.WORDS)
        kind = cell_keys.NUMBER_CATEGORY if self.in_numbers else cell_keys.CATEGORY
        kind = (
            cell_keys.INTEGER_CATEGORY if self.buckets_fractions else _CODED_AS.get(self.kind, kind)
        )
        booleans = tuple(feature_keys.text_key(self.seed, text) for text in self.booleans)
        return InputColumn(place, signal, self.seed, kind, self.edges, self.scale, booleans)

    @property
    def name_prefix(self) -> str:
        name = self.name if self.scale in (None, 1) else f"{self.name}/{self.scale:.15g}"
        return name + ("." if self.holds == VECTORS else "" if self.kind == NUMERIC else "=")

    @property
    def title(self) -> str:
        if self.kind == NAMESPACE and self.name == OTHER_NAMESPACES:
            return OTHERS_TITLE
        return self.name or DEFAULT_NAMESPACE


@dataclasses.dataclass(frozen=True)
class Schema:
    label: str
    """The label column's name. Empty until the model has read an input that has one."""
    weight: str | None
    time: str | None
    query: str | None
    columns: tuple[Column, ...]
    """Sorted by normalised name, which is the order of a row's features."""
    crosses: tuple[tuple[int, ...], ...]
    """The positions in `columns` of the parts of each cross."""
    ignored: tuple[str, ...]
    sparse: str | None = None
    """The format, if the rows list their own features. The columns are then namespaces."""
    is_open: bool = False
    """Whether the first input was dicts or JSON Lines, so that a new key adds a column."""
    impressions: str | None = None
    reading: int = 0
    """Its place in READINGS."""
    position: str | None = None
    stage: str | None = None
    """These two are among the `columns`, and a row to be scored may lack them."""

    @property
    def reads(self) -> Reading:
        return READINGS[self.reading]

    @property
    def roles(self) -> dict[str, str]:
        """Return the name of the column of each role that has one."""
        return {role: name for role in ROLES if (name := getattr(self, role))}

    def column(self, name: str) -> Column | None:
        """Return the column that has a name, in any spelling."""
        return next((c for c in self.columns if normal_name(c.name) == normal_name(name)), None)

    @functools.cached_property
    def position_signal(self) -> int:
        """0 if there is none, like `stage_signal`."""
        return self._signal_of(self.position)

    @functools.cached_property
    def stage_signal(self) -> int:
        return self._signal_of(self.stage)

    def _signal_of(self, name: str | None) -> int:
        return next((n for n, column in enumerate(self.columns, 1) if column.name == name), 0)

    @functools.cached_property
    def crossed_with_stage(self) -> np.ndarray:
        """Whether each signal is a column that the stage is crossed with."""
        stage = self.stage_signal - 1
        parts = [
            part for cross in self.crosses if stage in cross for part in cross if part != stage
        ]
        return np.isin(np.arange(len(self.signal_names)) - 1, parts)

    @functools.cached_property
    def signal_parts(self) -> list[tuple[str, ...]]:
        """Return the columns that each signal is made of, by names that no spelling changes."""
        names = [c.name if self.sparse else normal_name(c.name) for c in self.columns]
        return [
            (),
            *((name,) for name in names),
            *(tuple(names[i] for i in c) for c in self.crosses),
        ]

    @functools.cached_property
    def signal_names(self) -> list[str]:
        """Return the names of the intercept, the columns and the crosses, in that order."""
        names = [column.title for column in self.columns]
        return [INTERCEPT_NAME, *names, *(":".join(names[i] for i in c) for c in self.crosses)]

    @functools.cached_property
    def name_prefixes(self) -> list[str]:
        """Return the prefix of the feature names of the intercept and of each column."""
        return [INTERCEPT_NAME, *(column.name_prefix for column in self.columns)]

    @functools.cached_property
    def has_vectors(self) -> bool:
        return any(column.holds == VECTORS for column in self.columns)

    @functools.cached_property
    def unsettled(self) -> list[int]:
        return [i for i, column in enumerate(self.columns) if column.holds is None]

    @functools.cached_property
    def known_names(self) -> frozenset[str]:
        names = [*self.roles.values(), *self.ignored, *(c.name for c in self.columns)]
        return frozenset(map(normal_name, names))
