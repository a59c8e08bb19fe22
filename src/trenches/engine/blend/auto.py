"""What `auto` decides at the end of each stretch: which factor variants are worth their cost.

A retired variant loses its vectors and its place in the blend, and goes on as a linear one.
"""

import dataclasses

import numpy as np

from trenches.engine.blend.blend import FIRST_STRETCH, Blend
from trenches.engine.blend.fitting import Fit
from trenches.engine.factors.machine import new_fields
from trenches.engine.factors.vectors import Vectors
from trenches.engine.family import TrainingBatch
from trenches.engine.members import Members

_MOST_FIELDS = {"ffm": 32, "fwfm": 128, "fm": 20_000}
# Factors start slowly, so none is judged before this many rows.
_FEWEST_ROWS = 50_000
_LEAST_GAIN, _IDLE_STRETCHES = 3e-4, 3
_MOST_VECTOR_BYTES = 2**27
"""For each doubling of a variant's vectors past this, `factor_min_count` is multiplied by 8."""


@dataclasses.dataclass
class Portfolio:
    fields: list[int] = dataclasses.field(default_factory=list)
    """The seeds of those in the first stretch, during which no variant has vectors."""
    idle: list[int] = dataclasses.field(default_factory=list)
    """For each member, the stretches in a row in which it has earned next to nothing."""

    @classmethod
    def of(cls, members: Members) -> "Portfolio":
        for machine in members.machines.values():
            machine.vectors = None
        return cls(idle=[0] * len(members.families))

    def count_fields(self, members: Members, batch: TrainingBatch) -> None:
        for machine in members.machines.values():
            self.fields += new_fields(batch, machine.seeds(batch.schema), self.fields)

    def review(self, members: Members, blend: Blend, fitted: Fit | None) -> None:
        gains = dict(zip(blend.active, fitted.gains, strict=True)) if fitted else {}
        machines = {n: each for n, each in members.machines.items() if n in blend.active}
        for member, machine in machines.items():
            settings, vectors = machine.settings, machine.vectors
            if vectors is None:
                vectors = machine.vectors = Vectors(settings, settings.factor_min_count)
            width = len(self.fields if blend.rows == FIRST_STRETCH else vectors.fields)
            if not 2 <= width <= _MOST_FIELDS[settings.interactions or ""]:
                _retire(members, blend, member)
            size = vectors.bytes_for(vectors.count, width)
            vectors.min_count = (
                settings.factor_min_count * 8 ** (size // _MOST_VECTOR_BYTES).bit_length()
            )
            is_idle = blend.rows >= _FEWEST_ROWS and gains.get(member, np.inf) < _LEAST_GAIN
            self.idle[member] = self.idle[member] + 1 if is_idle else 0
        # One at a time: two variants that are alike each earn little while the other is there.
        if idle := [n for n in machines if n in blend.active and self.idle[n] >= _IDLE_STRETCHES]:
            _retire(members, blend, min(reversed(idle), key=gains.__getitem__))


def _retire(members: Members, blend: Blend, member: int) -> None:
    members.machines[member].vectors = None
    blend.deactivate(member)
