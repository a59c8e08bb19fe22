"""Measures what signals are worth, by training variants with and without them in one pass."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from trenches.checks.leak import Leak
from trenches.checks.stopping import Guard
from trenches.errors import DataError, SettingsError, TrenchesError, quoted
from trenches.features.schema.checks import ONLY_ON_CLICKS
from trenches.features.schema.roles import is_named, matching, missing_column
from trenches.features.schema.schema import KINDS, Schema
from trenches.jobs.context import JobContext
from trenches.jobs.stream import BatchStream
from trenches.jobs.training import Training
from trenches.metrics.figures import AUC_LOSS, LOG_LOSS, defined
from trenches.notices import Notices
from trenches.readers.sources.source import Source
from trenches.settings import Settings
from trenches.signals.index import Version
from trenches.state.state import State

# In percent of LogLoss. Even a constant column can give a smaller gain.
_LEAST_GAIN = 0.05
_LEAKING_AUC_CHANGE = -75
_BATCHES_CHECKED = 4
_VARIANTS_IN_PASS, _MOST_ROUNDS = 64, 8
GAIN, NO_GAIN, LEAK = "gain", "no clear gain", "leak"


class Change(NamedTuple):
    """The change in the losses against the control, in percent."""

    log_loss_change: float | None
    log_loss_change_low: float | None
    log_loss_change_high: float | None
    auc_loss_change: float | None

    @property
    def is_gain(self) -> bool:
        return (self.log_loss_change_high or 0) < 0 and (self.log_loss_change or 0) < -_LEAST_GAIN

    @property
    def is_loss(self) -> bool:
        return (self.log_loss_change_low or 0) > 0 and (self.log_loss_change or 0) > _LEAST_GAIN


class Trials:
    def __init__(
        self, sources: Sequence[Source], given: Mapping[str, Any], notices: Notices
    ) -> None:
        if any(source.is_stream for source in sources):
            raise SettingsError("The data is read more than once, so it cannot be a stream.")
        if any(map(given.get, ("auto", "blend", "history"))):
            raise SettingsError(
                "Signals are compared through variants of one learner, so leave auto, blend and "
                "history out."
            )
        self._sources, self._notices, self.passes = sources, notices, 0
        self.given = {
            name: value for name, value in given.items() if name not in ("variants", "without")
        }
        settings, self._seen = Settings.new(self.given), Notices()
        job = JobContext(State.new(settings), sources, settings, self._seen)
        self._leak = Leak(Guard((), self._seen, can_stop=False), job.state)
        stream = BatchStream(sources, job.resolver(labelled=True, learns=True))
        with stream.batches() as items:
            batches = (item.batch for item in items if item.batch)
            firsts = list(itertools.islice(batches, _BATCHES_CHECKED))
        if not firsts:
            raise DataError("There are no rows in the input.")
        for batch in firsts:
            self._leak.see(batch)
        self._leak.finish()
        self.schema: Schema = firsts[0].schema
        self.header = firsts[0].block.header
        if self.schema.sparse:
            raise DataError(
                "Signals are tried in tables. For sparse text, use train with [variants]."
            )
        self.features = [column.name for column in self.schema.columns if column.is_feature]

    def take_as_registered(self, version: Version) -> str:
        """Return the signal's column, giving it its registered kind unless the settings give one."""
        if version.column not in self.header:
            raise missing_column(self.header, version.column, f"in which {version.title} arrives")
        name = self.header.names[self.header.index(version.column)]
        if name in self.schema.ignored and not is_named(name, Settings.new(self.given)):
            self.features.append(name)  # Training would leave it out, but it is tried all the same.
        if name not in self.features:
            raise SettingsError(f"The settings keep {quoted(name)} from being a feature.")
        patterns = [(each, kind) for kind in KINDS for each in self.given.get(kind, ())]
        if not any(
            name in matching(each, self.header, self.header.names, kind) for each, kind in patterns
        ):
            self.given[version.kind] = (*self.given.get(version.kind, ()), name)
        return name

    def compare(self, control: set[str], others: Sequence[set[str]]) -> list[Change]:
        """Return each set of columns' change against the control, with joint 95% intervals."""
        found = []
        for start in range(0, len(others), _VARIANTS_IN_PASS):
            sets = [control, *others[start : start + _VARIANTS_IN_PASS]]
            variants = {
                str(n): {"without": sorted(set(self.features) - own)} for n, own in enumerate(sets)
            }
            settings = Settings.new(self.given | {"variants": variants, "names": False})
            settings = settings.changed({"allow": [*settings.allow, "leak"]})
            summary = Training(
                JobContext(State.new(settings), self._sources, settings, self._notices, True)
            ).run()
            self.passes += 1
            changes = summary._scores.slicings[0].against(0, 0.05 / len(others))
            for v in range(1, len(sets)):
                figures = (
                    *(each[LOG_LOSS, 0, v] for each in changes),
                    changes.change[AUC_LOSS, 0, v],
                )
                found.append(Change(*map(defined, figures)))
        if found and found[0].log_loss_change_low is None:
            raise TrenchesError("There are too few clicks to tell what a signal is worth.")
        return found

    def leaks(self, column: str, gained: Change) -> list[str]:
        start = f"Column {quoted(column)} "
        signs = [
            f"{start}gives the label away: {ONLY_ON_CLICKS}."
            for text in self._seen.notes
            if text.startswith(start) and ONLY_ON_CLICKS in text
        ]
        if column in self._leak.found:
            signs.append(f"The {self._leak.found[column]}")
        if (gained.auc_loss_change or 0) < _LEAKING_AUC_CHANGE:
            signs.append(
                f"It cuts AucLoss by {-(gained.auc_loss_change or 0):.0f}%, as only the label would."
            )
        return signs


def vet(trials: Trials, version: Version) -> dict[str, Any]:
    column, everything = trials.take_as_registered(version), set(trials.features)
    (change,) = trials.compare(everything - {column}, [everything])
    leaks = trials.leaks(column, change)
    verdict = LEAK if leaks else GAIN if change.is_gain else NO_GAIN
    return {"signal": version.title, "verdict": verdict, **change._asdict(), "leaks": leaks}


def select(
    trials: Trials, versions: Sequence[Version], notices: Notices
) -> tuple[set[str], set[str]]:
    """Return the columns to use, and those that leak the label.

    First it keeps each column whose removal hurts. That drops both of two redundant columns, so
    it then adds back the best of the rest, for as long as one helps.
    """
    candidates = list(map(trials.take_as_registered, versions))
    alone = trials.compare(set(), [{column} for column in candidates])
    leaking = {
        column
        for column, change in zip(candidates, alone, strict=True)
        if trials.leaks(column, change)
    }
    rest = [column for column in candidates if column not in leaking]
    without = trials.compare(set(rest), [set(rest) - {column} for column in rest])
    chosen = {column for column, change in zip(rest, without, strict=True) if change.is_loss}
    for _ in range(_MOST_ROUNDS):
        rest = [column for column in rest if column not in chosen]
        changes = dict(zip(rest, trials.compare(chosen, [chosen | {c} for c in rest]), strict=True))
        rest = sorted(
            (c for c in rest if changes[c].is_gain), key=lambda c: changes[c].log_loss_change or 0
        )
        chosen.update(rest[:1])
        if len(rest) <= 1:
            return chosen, leaking
    notices.warn(f"Stopped after {trials.passes} passes, with signals that may still help.")
    return chosen, leaking


def configuration(trials: Trials, chosen: set[str]) -> dict[str, Any]:
    """Return the given settings, with only the chosen columns as features."""
    schema, stored = trials.schema, Settings.new(trials.given).stored()
    settings = {name: stored[name] for name in trials.given if name in stored and name not in KINDS}
    kinds = {name: kind for kind in KINDS for name in trials.given.get(kind, ())}
    for column in schema.columns:
        if column.name in chosen:
            settings.setdefault(kinds.get(column.name) or column.kind or KINDS[0], []).append(
                column.name
            )
    crosses = [[schema.columns[place].name for place in cross] for cross in schema.crosses]
    settings["cross"] = [cross for cross in crosses if chosen.issuperset(cross)]
    settings["ignore"] = [
        *(name for name in schema.ignored if name not in trials.features),
        *(name for name in trials.features if name not in chosen),
    ]
    return {name: value for name, value in settings.items() if value not in (None, [], ())}
