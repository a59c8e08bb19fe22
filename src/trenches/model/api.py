"""The Python interface."""

import contextlib
import io
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from trenches.checks.stopping import CheckError
from trenches.errors import DataError, SettingsError, TrenchesWarning
from trenches.jobs import calibrating, evaluating, explaining, scoring
from trenches.jobs.amend import amendment
from trenches.jobs.compared_model import ComparedModel
from trenches.jobs.context import JobContext
from trenches.jobs.export import exporting
from trenches.jobs.interrupts import on_signals
from trenches.jobs.policy import choosing, estimating
from trenches.jobs.policy.estimators import Estimate
from trenches.jobs.policy.thompson import NO_CHOICES
from trenches.jobs.predictor import Predicted, Predictor
from trenches.jobs.resume.resumed_settings import resumed_settings
from trenches.jobs.single_rows import SingleRows
from trenches.jobs.summary import Summary
from trenches.jobs.training import Training
from trenches.jobs.validating import Validator
from trenches.model import forking
from trenches.model.keywords import names_keywords, with_keywords
from trenches.notices import Notices
from trenches.output.locks import updating
from trenches.readers.sources.contexts import WithContext
from trenches.readers.sources.dicts import Dicts, Row
from trenches.readers.sources.inputs import sources_of
from trenches.readers.sources.matrices import Matrix, is_matrix
from trenches.readers.sources.source import Source
from trenches.report.importance import as_table
from trenches.settings import Settings, values
from trenches.settings.declared import parsed
from trenches.settings.grids import as_given, axes_from_dict, with_grid
from trenches.state.file import model_file, replacing
from trenches.state.state import State
from trenches.stores.locations import Location, StorePath, location

FilePath = str | os.PathLike[str]


class Model:
    """A click model that learns online. Its keywords are the settings of `docs/settings.md`.

    `data` is a pandas, Polars or Arrow table, a path or URL, a list of those, or a list of dicts. The
    `options` of a method are the settings that are not part of a model, such as `passes`.

    >>> import pyarrow as pa
    >>> log = pa.table({"click": [1, 0] * 50, "ad": ["shoes", "loans"] * 50})
    >>> model = Model(l1=0.1)
    >>> model.learn(log).rows
    100
    >>> model.predict(pa.table({"ad": ["shoes", "loans"]})).round(1)
    array([0.7, 0.3])
    """

    _given: dict[str, Any] | None = None
    """The keywords that it was made with. A file or a pickle does not keep them."""
    _loaded_from: StorePath | None = None

    @names_keywords
    def __init__(self, **settings: Any) -> None:
        self._adopt(State.new(Settings.new(settings)))
        self._given = parsed({name: v for name, v in settings.items() if v is not None})

    def _adopt(self, state: State) -> None:
        self._learning = threading.Lock()
        self._set_state(state)
        forking.watch(self)

    def _set_state(self, state: State) -> None:
        self._own_state = state
        self._single_rows = SingleRows(state)

    def _caught_up(self) -> State:
        """Return the state, after learning any rows that `learn_one` has buffered."""
        with self._own_state.lock:
            self._single_rows.catch_up()
            calibrating.refit(self._own_state, self._single_rows.notices)
        return self._own_state

    @property
    def _state(self) -> State:
        """The state, with its level and its trees fitted to the last row."""
        state = self._caught_up()
        state.fit()
        return state

    @property
    def _quick_state(self) -> State:
        """The state for one row or one auction. Its level and trees may be from earlier rows."""
        with self._own_state.lock:
            self._single_rows.prepare_to_predict()
            calibrating.refit(self._own_state, self._single_rows.notices)
        return self._own_state

    def __getstate__(self) -> dict[str, Any]:
        stored = io.BytesIO()
        model_file.write(self._state, stored)
        return {"file": stored.getvalue(), "options": self._state.settings.options()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        state = model_file.read(io.BytesIO(pickled["file"]), "the pickle")[0]
        state.settings = state.settings.changed(pickled["options"])
        self._adopt(state)

    @names_keywords
    def learn(
        self,
        data: Any,
        *,
        relearn: bool = False,
        checkpoint: FilePath | None = None,
        validate: Any = None,
        tune: bool = False,
        grid: Mapping[str, Sequence[Any]] | None = None,
        **options: Any,
    ) -> Summary:
        """Predict each row, then learn from it. Call it again to continue.

        Files that it has learned are skipped, with a warning, unless `relearn`. With
        `checkpoint_every`, the model is saved to `checkpoint` along the way.

        `validate` is held-out data to measure on after each pass. Learning stops at a pass that
        is worse there, and goes back to the one before.

        On a new model, `grid` makes a variant for each combination of values, as in
        `{"l1": [0.1, 1]}`. `tune` tries a grid of alpha, beta and l1, and keeps only the best.
        """
        path = None if checkpoint is None else self._location(checkpoint)
        if path:
            replacing.check_replaceable(path)
        with self._learning, self._new_if_stopped(), self._with_grid(grid, tune):
            job, validator = _job_on(self._caught_up(), data, options), None
            if validate is not None:
                validator = Validator(job, _sources(validate, job.state, job.settings), tune)
            training = Training(job, relearn, path, validator=validator, keeps_state=True)
            with on_signals(training.interrupt, signal.SIGINT) as arrived:
                summary = training.run()
            if validator:  # It may have put back an earlier engine.
                self._set_state(job.state)
            if tune and not summary.interrupted:
                self._set_state(job.state.only(job.state.best))
        if path:
            self.save(path)
        if arrived:
            signal.raise_signal(signal.SIGINT)
        _warn(job.notices)
        return summary

    @contextlib.contextmanager
    def _new_if_stopped(self) -> Iterator[None]:
        """A new model that a check stops is new again, whatever it had learned by then."""
        state = self._caught_up()
        is_new, settings = state.schema is None, state.settings
        try:
            yield
        except CheckError:
            if is_new:
                self._set_state(State.new(settings))
            raise

    @contextlib.contextmanager
    def _with_grid(self, grid: Any, tune: bool) -> Iterator[None]:
        """Give a new model the grid's variants, and take them back if it then learns nothing."""
        before = self._caught_up()
        if grid is not None or tune:
            if before.schema is not None:
                raise SettingsError(
                    "tune and grid are for a new model, and this one has learned. Leave them out "
                    "to go on with it, or start from a new Model."
                )
            axes = {} if grid is None else axes_from_dict(grid)
            given = with_grid(self._given or as_given(before.settings), axes, tune)
            state = State.new(Settings.new(given))
            if tune:
                state.variant(None)  # Refuses shared_value, under which no variant can predict.
            self._set_state(state)
        try:
            yield
        finally:
            if self._own_state is not before and self._own_state.schema is None:
                self._set_state(before)

    @names_keywords
    def predict(
        self,
        data: Any,
        *,
        context: Row | None = None,
        variant: str | None = None,
        uncalibrated: bool = False,
        **options: Any,
    ) -> np.ndarray:
        """Return the click probability of each row, or NaN for a row that was skipped.

        `context` is a dict of the columns that all rows share, such as the user of an auction. Each
        row is scored as if it also held them.
        """
        predictor = self._predictor(variant, uncalibrated)
        return self._scores(data, context, options, predictor, lambda each: each.probabilities[0])

    @names_keywords
    def uncertainty(
        self, data: Any, *, context: Row | None = None, variant: str | None = None, **options: Any
    ) -> np.ndarray:
        """Return, for each row, how far learning one more like it could move its log-odds."""
        predictor = self._predictor(variant, uncalibrated=True, uncertain=True)
        return self._scores(data, context, options, predictor, lambda each: each.uncertainties)

    def _scores(
        self,
        data: Any,
        context: Row | None,
        options: dict[str, Any],
        predictor: Predictor,
        chosen: Callable[[Predicted], np.ndarray],
    ) -> np.ndarray:
        job = self._job(data, options, context)
        if predicted := self._of_auction(job, predictor):
            return chosen(predicted)
        parts = [
            batch.for_every_row(chosen(each)) for batch, each in scoring.predict(job, predictor)
        ]
        self._accept_auction(job, predictor)
        _warn(job.notices, stacklevel=5)
        return np.concatenate([np.empty(0), *parts])

    def _of_auction(self, job: JobContext, predictor: Predictor) -> Predicted | None:
        """Predict for an auction like an earlier one, without the fixed costs of a job."""
        with job.state.lock:
            return self._single_rows.auctions.predict(job.sources, predictor)

    def _accept_auction(self, job: JobContext, predictor: Predictor) -> None:
        with job.state.lock:
            self._single_rows.auctions.accept(job.sources, predictor)

    @names_keywords
    def choose(
        self,
        data: Any,
        *,
        context: Row | None = None,
        value: str | None = None,
        top: int = 1,
        group: str | None = None,
        seed: int | None = None,
        variant: str | None = None,
        uncalibrated: bool = False,
        **options: Any,
    ) -> pa.Table:
        """Choose the `top` ads by Thompson sampling, ranked by probability times the column `value`.

        The rows are one auction, or one for each value of the column `group`. The result has each
        choice's `row` (from 0), `rank` (from 1), `probability` and `propensity`. `explore=0` always
        takes the best.
        """
        if isinstance(data, Sized) and not isinstance(data, str) and not len(data):
            return pa.table(NO_CHOICES.columns())
        job = self._job(data, options, context)
        policy = choosing.Policy(job.settings.explore, value, top, seed)
        predictor = policy.predictor(job.state, job.state.variant(variant), not uncalibrated)
        predicted = None if group else self._of_auction(job, predictor)
        if predicted and (choices := choosing.in_one_auction(job, predicted, policy)):
            return choices
        parts = list(choosing.choose(job, predictor, policy, group))
        self._accept_auction(job, predictor)
        _warn(job.notices)
        return pa.Table.from_batches(parts)

    @names_keywords
    def estimate(
        self,
        data: Any,
        *,
        action: str | Sequence[str],
        propensity: str,
        candidates: Any = None,
        explore: float = 0,
        variant: str | None = None,
        uncalibrated: bool = False,
        negative_rate: float | None = None,
        **options: Any,
    ) -> Estimate:
        """Estimate the click rate that `choose` would have had, on a log that it has not learned.

        `action` are the columns that say which ad was shown, and `propensity` the chance that it had.
        The policy chooses among the `candidates`, or else the log's distinct actions.
        """
        job = self._job(data, options | {"explore": explore}, negative_rate=negative_rate)
        policy = choosing.Policy(job.settings.explore)
        predictor = policy.predictor(job.state, job.state.variant(variant), not uncalibrated)
        given = () if candidates is None else _sources(candidates, job.state, job.settings)
        found = estimating.estimate(job, predictor, policy, values.names(action), propensity, given)
        _warn(job.notices)
        return found

    @names_keywords
    def explain(
        self,
        data: Any,
        *,
        context: Row | None = None,
        variant: str | None = None,
        uncalibrated: bool = False,
        **options: Any,
    ) -> pa.Table:
        """Return a table of each `row` (from 1), its `feature`s, and their shares of `log_odds`."""
        job = self._job(data, options, context)
        parts = list(explaining.explain(job, self._predictor(variant, uncalibrated)))
        _warn(job.notices)
        return pa.Table.from_batches(parts)

    @names_keywords
    def calibrate(
        self,
        data: Any,
        method: str = "isotonic",
        by: str | None = None,
        *,
        negative_rate: float | None = None,
        impressions: str | None = None,
        **options: Any,
    ) -> calibrating.Calibrated:
        """Fit the calibration on labelled rows that it has not learned, overall or `by` a column."""
        wanted = parsed({"calibrate": method, "calibrate_by": by})
        if wanted["calibrate"] is None:
            raise SettingsError(f"The method is isotonic or power, not {method!r}.")
        with self._learning:
            job = self._job(data, options, negative_rate=negative_rate, impressions=impressions)
            found = calibrating.calibrate(job, wanted["calibrate"], wanted["calibrate_by"])
        _warn(job.notices)
        return found

    @names_keywords
    def learn_one(self, row: Mapping[str, Any], label: Any, weight: float | None = None) -> None:
        """Learn from one dict, which may leave columns out."""
        _check_is_dict(row)
        with self._learning, self._own_state.lock:
            self._single_rows.learn(row, label, weight)
        _warn(self._single_rows.notices)

    @names_keywords
    def predict_one(
        self,
        row: Mapping[str, Any],
        *,
        context: Row | None = None,
        variant: str | None = None,
        uncalibrated: bool = False,
    ) -> float:
        """Return the click probability of one dict. Before any learning, it is 0.5."""
        _check_is_dict(row)
        if context is not None:
            WithContext(Dicts([row]), context).check_rows()
            row = {**context, **row}
        with self._own_state.lock:
            if variant is None and (found := self._single_rows.plain_probability(row)) is not None:
                return found
            predictor = self._predictor(variant, uncalibrated)
            if self._own_state.schema is None:
                return float(self._own_state.probabilities(np.zeros(1))[0])
            predicted = self._single_rows.predict(row, predictor)
        _warn(self._single_rows.notices)
        return float(predicted.probabilities[0, 0])

    @names_keywords
    def evaluate(
        self,
        data: Any,
        *,
        slice: Sequence[str] | None = None,
        against: Mapping[str, "Model"] | None = None,
        variant: str | None = None,
        uncalibrated: bool = False,
        negative_rate: float | None = None,
        impressions: str | None = None,
        importance: bool = False,
        **options: Any,
    ) -> Summary:
        """Return the metrics on labelled rows, without learning from them.

        `against` has other models by name. The first is then the control, and this one is "model".
        `group` names a column to rank within, and `importance` adds what each column is worth.
        """
        job = self._job(
            data, options, slice=slice, negative_rate=negative_rate, impressions=impressions
        )
        if against is not None and not (
            isinstance(against, Mapping) and all(isinstance(m, Model) for m in against.values())
        ):
            raise SettingsError(
                'against is a dict of models by name, as in {"old": trenches.load(path)}.'
            )
        if against:
            compared = [
                ComparedModel(name, other._state, job.settings, not uncalibrated)
                for name, other in against.items()
            ]
            summary = evaluating.compare(
                job, "model", variant, compared, not uncalibrated, importance
            )
        else:
            summary = evaluating.evaluate(job, variant, not uncalibrated, importance)
        _warn(job.notices)
        return summary

    @names_keywords
    def importance(
        self,
        data: Any,
        *,
        variant: str | None = None,
        uncalibrated: bool = False,
        negative_rate: float | None = None,
        impressions: str | None = None,
        **options: Any,
    ) -> pa.Table:
        """Return what each `column` is worth on labelled rows that it has not learned.

        That is the `log_loss_change`, in percent, when the column's values are shuffled among the
        rows. `log_loss_change_low` and `_high` are its 95% interval. The most needed comes first.
        """
        job = self._job(data, options, negative_rate=negative_rate, impressions=impressions)
        summary = evaluating.importance(job, variant, not uncalibrated)
        _warn(job.notices)
        return as_table(summary.importance or [])

    @names_keywords
    def weights(self, *, variant: str | None = None) -> pa.Table:
        """Return the `name`, `weight` and `key` of each non-zero weight, strongest first."""
        return self._state.weights(self._state.variant(variant))

    @names_keywords
    def save(self, path: FilePath | Location) -> None:
        """Save the model so that it can continue learning. The file is replaced atomically.

        It refuses to save over another run's work: a file that is being resumed, or the object in a
        store that it was loaded from, if that has been replaced since. A model there that has
        learned other rows is kept, with `.previous` added to its name.
        """
        state, target, notices = self._state, self._location(path), Notices(spell=with_keywords)
        replacing.check_replaceable(target, state.is_serving)
        is_on_disk = isinstance(target, Path) and target.is_file()
        with updating(target) if is_on_disk else contextlib.nullcontext():
            replacing.save(state, target, notices)
        for text in notices.notes:  # There is no summary to carry them.
            warnings.warn(text, TrenchesWarning, stacklevel=3)

    def _location(self, path: FilePath | Location) -> Location:
        """Return the object that it was loaded from, if it is that, since that knows its version."""
        found = location(path)
        return self._loaded_from if self._loaded_from and found == self._loaded_from else found

    @names_keywords
    def export(
        self,
        path: FilePath,
        *,
        form: str | None = None,
        variant: str | None = None,
        uncertainty: bool = False,
        uncalibrated: bool = False,
        names: bool = False,
    ) -> None:
        """Write the model in another `form`: `serving`, `onnx`, `weights` or `three-line`.

        By default it is the form that the file's name says, or `serving`. A serving model holds the
        features' `names`, which may be user ids, only if asked.
        """
        state, notices = self._state, Notices(spell=with_keywords)
        number = state.variant(variant)
        exporting.export(
            state, location(path), form, number, notices, uncertainty, not uncalibrated, names
        )
        _warn(notices)

    def _predictor(
        self, variant: str | None, uncalibrated: bool, uncertain: bool = False
    ) -> Predictor:
        state = self._quick_state
        return Predictor(state, [state.variant(variant)], not uncalibrated, uncertain)

    def _job(
        self, data: Any, options: dict[str, Any], context: Row | None = None, **of_data: Any
    ) -> JobContext:
        state = self._state if context is None else self._quick_state
        return _job_on(state, data, options, context, **of_data)


def _job_on(
    state: State, data: Any, options: dict[str, Any], context: Row | None = None, **of_data: Any
) -> JobContext:
    """Return a job on the data. `of_data` overrides stored settings for it, except with None."""
    given = {name: value for name, value in of_data.items() if value is not None}
    settings = state.settings.for_call(options).changed(given)
    sources = _sources(data, state, settings)
    if context is not None:
        sources = [WithContext(each, context) for each in sources]
    return JobContext(state, sources, settings, Notices(spell=with_keywords))


@names_keywords
def load(
    path: FilePath,
    *,
    amend: bool = False,
    drop_variant: str | Sequence[str] = (),
    **settings: Any,
) -> Model:
    """Open a file that `save`, `export` or the command line wrote.

    The `settings` are those that `--resume` would let you change. With `amend` they are those of
    `--amend`: lists add to the stored ones, `ignore` erases a column or a cross, and the next `learn`
    takes up the columns that are new in its data. The file changes only when you `save` over it.
    """
    if drop_variant and not amend:
        raise SettingsError("drop_variant changes the model, so it needs amend=True.")
    model, found, notices = Model.__new__(Model), location(path), Notices(spell=with_keywords)
    if isinstance(found, StorePath):
        found.replaces, model._loaded_from = found.version(), found
    state = model_file.load(found)[0]
    if amend:
        dropped = [drop_variant] if isinstance(drop_variant, str) else drop_variant
        amendment.amend(state, parsed(settings), dropped, notices)
    else:
        state.settings = resumed_settings(state, parsed(settings), notices)
    model._adopt(state)
    _warn(notices)
    return model


def _sources(data: Any, state: State, settings: Settings) -> Sequence[Source]:
    if isinstance(data, Source):
        return [data]
    if isinstance(data, np.ndarray) and data.ndim == 2 and state.schema and not state.schema.sparse:
        return sources_of({f"c{i}": column for i, column in enumerate(data.T, 1)})
    if is_matrix(data):
        return [Matrix(data)]
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return [Dicts(data)]
    return sources_of(data, settings)


def _check_is_dict(row: Any) -> None:
    if type(row) is not dict and not isinstance(row, Mapping):
        raise DataError(
            f"{type(row).__name__} is not a dict. For a row of a frame, give dict(row)."
        )


def _warn(notices: Notices, stacklevel: int = 4) -> None:
    for text in notices.unseen_warnings():
        warnings.warn(with_keywords(text), TrenchesWarning, stacklevel=stacklevel)
