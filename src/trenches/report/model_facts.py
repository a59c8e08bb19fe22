"""What the report shows of a model's life, besides the figures of one run."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class ModelFacts:
    """Rows are counted over the model's life."""

    subject: str = ""
    """The variant that the opening sentences and the importance are about."""
    first_row: int = 0
    """How many it had learned when the run began."""
    rows: int = 0
    blend_weights: Sequence[tuple[int, dict[str, float]]] = ()
    interactions: Sequence[tuple[str, str, float]] = ()
    tree_gains: Sequence[tuple[tuple[str, ...], float]] = ()
    position_effects: Sequence[tuple[float, float]] = ()
    outcome_shares: Sequence[float] = ()
    amendments: Sequence[tuple[int, list[str]]] = ()
