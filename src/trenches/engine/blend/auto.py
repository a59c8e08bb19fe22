"""What `auto` decides at the end of each stretch: which variants are worth their cost."""

import dataclasses

import numpy as np

from trenches.engine.blend.blend import FIRST_STRETCH, Blend
from trenches.engine.blend.fitting import Fit
from trenches.engine.factors.machine import FactorMachine, new_fields
from trenches.engine.factors.vectors import Vectors
from trenches.engine.family import TrainingBatch
from trenches.engine.members import Members

_MOST_FIELDS = {"ffm": 32, "fwfm": 128, "fm": 20_000}
# Factors start slowly, so none is judged early. Linear variants cost little until a log is long.
_FEWEST_ROWS_FOR_FACTORS, _FEWEST_ROWS_FOR_LINEAR = 50_000, 500_000
_LEAST_GAIN, _IDLE_STRETCHES = 3e-4, 3
_MOST_VECTOR_BYTES = 2**27
"""For each doubling of a variant's vectors past this, `factor_min_count` is multiplied by 8."""


@dataclasses.dataclass
class Portfolio:
    fields: list[int] = dataclasses.field(default_factory=list)
    """The seeds of those in the first stretch, during which no variant has vectors."""
    idle: list[int] = dataclasses.field(default_factory=list)
    """For each member, the stretches in a row in which it has earned next to nothing."""
    favours_first: bool = True
    """Whether the blend leans on its first member while there are few clicks."""
    min_count_among_rare: int = 3
    """The least `factor_min_count` while there are more features than rows, so most are seen once."""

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
        for member in list(blend.active):
            machine = members.machines.get(member)
            if machine and not self._plan_vectors(machine, blend, members.groups[0].table.size):
                blend.deactivate(member)
            fewest = _FEWEST_ROWS_FOR_FACTORS if machine else _FEWEST_ROWS_FOR_LINEAR
            is_idle = blend.rows >= fewest and gains.get(member, np.inf) < _LEAST_GAIN
            self.idle[member] = self.idle[member] + 1 if is_idle else 0
        linear = [member for member in blend.active if member not in members.machines]
        idle = [n for n in blend.active if self.idle[n] >= _IDLE_STRETCHES and [n] != linear]
        # One at a time: two variants that are alike each earn little while the other is there.
        if idle:
            blend.deactivate(min(reversed(idle), key=lambda n: (gains[n], blend.weights[n])))
        for member in range(len(members.families)):
            if member not in (*blend.active, *members.retired):
                members.retire(member)

    def _plan_vectors(self, machine: FactorMachine, blend: Blend, features: int) -> bool:
        """Set how often a feature must be seen to get a vector. Return whether the fields suit it."""
        settings, vectors = machine.settings, machine.vectors
        if vectors is None:
            vectors = machine.vectors = Vectors(settings, settings.factor_min_count)
        width = len(self.fields if blend.rows == FIRST_STRETCH else vectors.fields)
        doublings = (vectors.bytes_for(vectors.count, width) // _MOST_VECTOR_BYTES).bit_length()
        vectors.min_count = settings.factor_min_count * 8**doublings
        if features > blend.rows:
            vectors.min_count = max(vectors.min_count, self.min_count_among_rare)
        return 2 <= width <= _MOST_FIELDS[settings.interactions or ""] or len(blend.active) == 1
