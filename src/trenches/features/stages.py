"""Checks the cells of the `stage` column."""

from typing import NamedTuple

import numpy as np

from trenches import limits
from trenches.errors import quoted
from trenches.features.cells import parsing
from trenches.features.cells.faults import Faults
from trenches.readers.block import Block


class AllowedStages(NamedTuple):
    stages: int = limits.STAGES
    is_learning: bool = False

    def check(self, block: Block, name: str, faults: Faults) -> None:
        place = block.header.index(name) if name in block.header else None
        stages = np.full(len(block), np.nan) if place is None else parsing.raw_numbers(block, place)
        if self.is_learning:
            reason = f"to be learned, a row needs its {quoted(name)}, as join --stages writes it."
            faults.add(np.isnan(stages), lambda _: reason, place)
        if place is not None:
            is_known = np.isin(stages, np.arange(self.stages)) | np.isnan(stages)
            can_add = self.is_learning and self.stages < limits.STAGES
            advice = " To add stages to it, say --amend." if can_add else ""
            reason = f"is no stage of the model's, which are 0 to {self.stages - 1}.{advice}"
            faults.add_cells(~is_known, place, reason)
