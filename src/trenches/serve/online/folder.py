"""The state folder: the log, and the checkpoint of the model that learns from it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trenches.errors import SettingsError, TrenchesError, listed
from trenches.jobs.calibrating import settled_column
from trenches.notices import Notices
from trenches.serve.online.log import Log
from trenches.settings import Settings
from trenches.state.file import model_file
from trenches.state.state import State
from trenches.stores.locations import Location


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.checkpoint, self.log = path / "checkpoint.model", path / "log.sqlite"

    def load(
        self, first: Location, log: Log, notices: Notices, stages: Sequence[float] = ()
    ) -> tuple[State, str]:
        """Return the checkpoint and its digest. A new folder starts from the `first` model."""
        if not self.checkpoint.exists() and not log.totals.trimmed:
            state, manifest = model_file.load(first)
            _settle_stages(state, log, stages)
            _prepare_for_learning(state, notices)
            with log.transaction() as totals:
                totals.origin = manifest["digest"]
            return state, model_file.save(state, self.checkpoint)
        state, manifest = model_file.load(self.checkpoint)
        if not log.totals.trimmed <= state.history.served[0] <= log.totals.decided:
            raise TrenchesError(f"{self.checkpoint} and {self.log} are not of the same moment.")
        if first.exists() and not _is_own(first, state, [log.totals.origin, manifest["digest"]]):
            raise SettingsError(
                f"{self.checkpoint.parent} holds what was learned from another model than {first}. "
                f"To start from {first}, give a new --state folder. To go on with what was learned, "
                f"give {self.checkpoint} as the model."
            )
        _settle_stages(state, log, stages)
        notices.note(f"Going on from {self.checkpoint}.")
        return state, manifest["digest"]


def _is_own(path: Location, checkpoint: State, digests: list[str]) -> bool:
    """Return whether a model is one that the state began with, saved or published."""
    if model_file.digest_of(path) in digests:
        return True
    given, manifest = model_file.load(path, with_tables=False)
    variants = [checkpoint.settings, *checkpoint.settings.of_variants.values()]
    return (
        manifest["kind"] == "serving"
        and _before_serving(given) == _before_serving(checkpoint)
        and _shared(given.settings) in map(_shared, variants)
    )


def _before_serving(state: State) -> tuple[int, dict[str, float]]:
    """Return traces of the model's training that the server does not change."""
    return state.history.rows - state.history.served[0], state.history.weighted_shares


def _shared(settings: Settings) -> dict[str, Any]:
    """Return the stored settings but the variants, of which a published blend keeps only some."""
    return settings.stored() | {"variants": None}


def _settle_stages(state: State, log: Log, stages: Sequence[float]) -> None:
    """Refuse stages other than the model's and the log's. The first impression fixes their times."""
    ends, logged = [round(end, 6) for end in stages], list(log.totals.stage_ends)
    if log.totals.impressions and logged and ends != logged:
        texts = [f"{end:.15g}s" for end in logged]
        raise SettingsError(
            f"This state was learned with --wait {texts[-1]} --stages {','.join(texts[:-1] or texts)}"
            ". Give those. For other stages, train a model on them and give a new --state folder."
        )
    has, given = len(state.engine.roles.stages), len(ends)
    if given and not has:
        raise SettingsError(
            "--stages needs a model that was trained with --stage, on a log from join --stages."
        )
    if given != has:
        raise SettingsError(
            f"The model has {has} stages, and these flags give {given}. Give the --wait and "
            "--stages that its log was joined with."
        )
    if ends != logged:
        with log.transaction() as totals:
            totals.stage_ends = ends


def _prepare_for_learning(state: State, notices: Notices) -> None:
    state.check_can_learn()
    settings, schema = state.settings, state.trained_schema
    if settings.negative_rate < 1:
        raise SettingsError(
            "This model learns downsampled logs (negative_rate), and a server sees every row."
        )
    if settings.subsample < 1:
        notices.note("A server cannot subsample queries, so it learns every impression.")
        state.settings = dataclasses.replace(settings, subsample=1.0)
    if settings.calibrate_by and settled_column(state) is None:
        raise SettingsError(
            "Train with --calibrate-by on a log first, to settle that column's kind."
        )
    if waiting := [schema.columns[place].name for place in schema.unsettled]:
        notices.warn(
            f"The model has had no value of {listed(waiting)}, so the server ignores that."
        )
    state.history.served = (0, 0)
