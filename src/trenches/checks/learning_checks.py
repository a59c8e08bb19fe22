"""The checks that look at the rows of a run that learns."""

from trenches.checks.huge_values import HugeValues
from trenches.checks.leak import Leak
from trenches.checks.shift import EngineFor, Shift
from trenches.checks.sorted_labels import SortedLabels
from trenches.checks.stopping import Guard
from trenches.checks.time_jump import TimeJump
from trenches.features.batch import Batch
from trenches.state.state import State


class LearningChecks:
    def __init__(self, guard: Guard, state: State, as_loaded: EngineFor | None) -> None:
        """Without the model `as_loaded`, there is no check for a shift."""
        self._time_jump = TimeJump(guard, state)
        self._shift = Shift(guard, state, as_loaded)
        self._checks: list[Shift | SortedLabels | Leak | HugeValues] = [
            SortedLabels(guard),
            self._shift,
            Leak(guard, state),
            HugeValues(guard, state.settings),
        ]

    def see(self, batch: Batch) -> list[int]:
        """Check a batch before it is learned. Return the rows whose times were taken as wrong."""
        wrong = self._time_jump.see(batch)
        for check in self._checks:
            check.see(batch)
        return wrong

    def finish(self) -> None:
        """Judge the rows so far. Call this before every save."""
        self._shift.judge([1])  # First, since an outage also leaves a long run of non-clicks.
        for check in self._checks:
            check.finish()
