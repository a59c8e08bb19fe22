"""Fits a model's calibration, on held-out rows or on training's progressive predictions."""

import contextlib
import dataclasses
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from trenches import draws
from trenches.calibration.aggregates import Aggregates
from trenches.calibration.check import Checked, checked
from trenches.calibration.layer import Layer
from trenches.calibration.recent import Recent
from trenches.errors import DataError, SettingsError, quoted
from trenches.features.schema.schema import CATEGORICAL, Column
from trenches.features.slices import Slices
from trenches.jobs.context import JobContext
from trenches.jobs.predictor import Predictor
from trenches.jobs.scoring import scored, stream_for
from trenches.keys.column_names import normal_name
from trenches.metrics.losses import ratio
from trenches.metrics.scoreboard import Outcomes
from trenches.notices import Notices
from trenches.output.terminal import aligned, counted, figure
from trenches.state.state import State

_HELD_OUT = 0.2
_MOST_SHOWN = 20
_ENOUGH_CLICKS = 200


@dataclasses.dataclass(frozen=True)
class ClickRatios:
    """Predicted clicks over observed ones, on held-out rows."""

    clicks: float
    before: float | None
    after: float | None

    @classmethod
    def of(cls, slices: list[Checked]) -> "ClickRatios":
        clicks = float(sum(each.points.clicks.sum() for each in slices))
        after = float(sum(each.corrected @ each.points.weights for each in slices))
        before = sum(each.points.expected for each in slices)
        return cls(clicks, ratio(before, clicks), ratio(after, clicks))


@dataclasses.dataclass(frozen=True)
class Calibrated:
    """The result of calibrating, for the control. Its fields are those of `calibrate --json`."""

    rows: int
    skipped_rows: int
    method: str
    by: str | None
    overall: ClickRatios
    slices: dict[str, ClickRatios]

    def __str__(self) -> str:
        shown = [("all rows", self.overall), *list(self.slices.items())[:_MOST_SHOWN]]
        table = [[self.by or "", "Clicks", "Ratio before", "Ratio after", "Noise (95%)"]]
        for name, each in shown:
            ratios = figure(each.before, ".3f"), figure(each.after, ".3f")
            noise = f"±{1.96 / each.clicks**0.5:.3f}" if each.clicks else ""
            table.append([name[:60], f"{each.clicks:,.0f}", *ratios, noise])
        return (
            f"Fitted {self.method} on {counted(self.rows, 'row')}. These click ratios are of a fifth "
            f"of them, under a fit to the rest.\n\n{aligned(table, right=[1, 2, 3, 4])}"
        )


def calibrate(job: JobContext, method: str, by: str | None) -> Calibrated:
    state = job.state
    state.variant(None)  # Refuses shared_value, under which no variant can predict.
    job.check_can_calibrate_by(by)
    _check_is_no_role(state, by)
    job.check_learned("Calibrate on held-out rows, or train with --calibrate.")
    job.settings = dataclasses.replace(job.settings, slice=(by,) if by else (), group=None)
    job.note_downsampling()
    predictor = Predictor(state, range(len(job.settings.of_variants)), calibrated=False)
    stream = stream_for(job, predictor, labelled=True)
    salt = draws.salt_of(job.settings.seed, "held out")
    fitting, held_out = Aggregates(len(predictor.variants)), Aggregates(len(predictor.variants))
    staged = 0
    with contextlib.closing(job.progress()) as progress:
        for batch, predicted, share in scored(job, stream, predictor):
            outcomes = Outcomes.of(batch, False, job.settings.negative_rate)
            staged += batch.rows - int(predicted.scored.lacks_stage.sum())
            numbers = np.arange(stream.counts.rows - batch.rows, stream.counts.rows)
            is_held = outcomes.matched(draws.for_rows(salt, numbers) < _HELD_OUT)
            uncalibrated = outcomes.matched(predicted.uncalibrated)
            for aggregates, chosen in (fitting, ~is_held), (held_out, is_held):
                labels, weights, slices, *_ = outcomes.select(chosen)
                aggregates.add(uncalibrated[:, chosen], labels, weights, _slices_by(by, slices))
            progress.advance(batch.rows, share)
    stream.counts.report(job.notices)
    layer = _fit(state, method, fitting + held_out, job.notices)
    if layer is None:
        raise DataError("Calibration needs both clicked and unclicked rows.")
    clicks = (fitting + held_out).overall(0).clicks.sum()
    if clicks < _ENOUGH_CLICKS:
        job.notices.warn(f"{clicks:,.0f} clicks are too few to correct much: give it more rows.")
    state.layer = dataclasses.replace(
        layer, by_stage=layer.by_stage and bool(2 * staged > stream.counts.rows)
    )
    if not state.settings.calibrate:
        state.recent = None
    found = checked(Layer.fit(method, fitting), 0, held_out, 0)
    found.sort(key=lambda each: -each.points.weights.sum())
    of_slices = {each.name: ClickRatios.of([each]) for each in found if by}
    return Calibrated(
        stream.counts.rows, stream.counts.skipped, method, by, ClickRatios.of(found), of_slices
    )


def settled_column(state: State) -> Column | None:
    """Return the column that training calibrates by, if its kind is known."""
    by = _plan(state)[1]
    _check_is_no_role(state, by)
    known = (each.column for each in (state.recent, state.layer) if each and each.column)
    return next((c for c in known if by and normal_name(c.name) == normal_name(by)), None)


def _check_is_no_role(state: State, by: str | None) -> None:
    for role, name in ("position", state.settings.position), ("stage", state.settings.stage):
        if by and name and normal_name(by) == normal_name(name):
            raise SettingsError(
                f"{quoted(by)} is the {role}, which an auction's rows lack, so they would get no "
                "curve of their own. Calibrate by another column, or by none."
            )


def _plan(state: State) -> tuple[str | None, str | None]:
    """Return the method and the column that training calibrates with: those set, or those in use."""
    settings, layer = state.settings, state.layer
    if settings.calibrate or not layer:
        return settings.calibrate, settings.calibrate_by
    return layer.method, layer.column.name if layer.column else None


def follow(state: State, predicted: np.ndarray, outcomes: Outcomes) -> None:
    """Record the progressive predictions of outcomes just learned, for the next `refit`."""
    method, by = _plan(state)
    if not method:
        return
    slices = _slices_by(by, outcomes.slices)
    if state.recent is None or state.recent.column != (slices.column if slices else None):
        state.recent = Recent.starting(len(predicted), state.history.rows)
    state.recent.add(predicted, outcomes.labels, outcomes.weights, slices)


def refit(state: State, notices: Notices) -> None:
    """Fit the calibration again if rows have been learned since the last fit."""
    recent, method = state.recent, _plan(state)[0]
    if not (recent and method and (recent.has_news or state.layer is None)):
        return
    recent.has_news = False
    rows = recent.older + recent.newer
    whole = rows.overall(0)
    rarer = min(whole.clicks.sum(), whole.weights.sum() - whole.clicks.sum())
    if rarer < _ENOUGH_CLICKS and not state.settings.calibrate:
        return  # The fit on held-out rows stays until there is enough to replace it.
    state.layer = _fit(state, method, rows, notices) or state.layer
    if state.layer is None:
        notices.warn("The recent rows have only one class, so the model is not calibrated.")


def recent_checks(state: State) -> list[list[Checked]]:
    """Return, for each variant, how a fit to the older recent rows does on the newer ones."""
    recent, method = state.recent, _plan(state)[0]
    if not (recent and method and (layer := Layer.fit(method, recent.older))):
        return []
    return [checked(layer, v, recent.newer, v) for v in range(len(layer.variants))]


def _fit(state: State, method: str, aggregates: Aggregates, notices: Notices) -> Layer | None:
    if aggregates.is_full:
        notices.warn(
            f"Past the first {len(aggregates.slots):,}, slices take the overall calibration."
        )
    layer = Layer.fit(method, aggregates)
    keeps_names = state.settings.names and not (state.is_serving and state.names.is_empty)
    if layer and (by := layer.column) and by.kind == CATEGORICAL and keeps_names:
        # An exported graph finds a slice's curve by its text.
        prefix = (state.trained_schema.column(by.name) or by).name + "="
        keys = layer.slice_keys[layer.slice_keys != 0]
        texts = [prefix + aggregates.names[aggregates.slots[key]] for key in keys.tolist()]
        state.names.add(keys, pa.array(texts, pa.string()))
    return layer and dataclasses.replace(layer, by_stage=bool(state.settings.stage))


def _slices_by(name: str | None, slices: Mapping[str, Slices]) -> Slices | None:
    if name is None:
        return None
    for each in slices.values():
        if each.column and normal_name(each.column.name) == normal_name(name):
            return each
    raise SettingsError(
        f"Calibration is by one column, other than the time: not by {quoted(name)}."
    )
