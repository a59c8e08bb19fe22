"""Merges the settings given on resuming with those stored in the model."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from trenches.errors import SettingsError, TrenchesError, listed
from trenches.features.schema import namespaces
from trenches.features.schema.roles import is_named, plan_schema
from trenches.notices import Notices
from trenches.readers.block import Header
from trenches.settings import Settings
from trenches.settings.amending import FIXED
from trenches.settings.declared import flag, is_stored, names_columns
from trenches.state.state import State

# Other settings are fixed, because they decide what the stored keys and numbers mean.
_MAY_CHANGE = ("time_format", "slice", "subsample", "calibrate", "calibrate_by")


def resumed_settings(state: State, given: Mapping[str, Any], notices: Notices) -> Settings:
    """Return the settings to resume with. Each change is either applied with a note, or refused."""
    stored = state.settings
    if stored.variants and _same_variants(stored, given.get("variants")):
        given = {**given, "variants": stored.variants}
    if given.get("calibrate", "as stored") is None:
        given = {"calibrate_by": None, **given}
        state.layer = state.recent = None
    wanted = stored.changed(given)
    kept = {}
    for name in filter(is_stored, given):
        old, new = getattr(stored, name), getattr(wanted, name)
        is_first_label = name == "label" and not (state.schema and state.schema.label)
        if old != new and (name in _MAY_CHANGE or is_first_label):
            notices.note(f"{name} changes from {for_message(old)} to {for_message(new)}.")
        elif old == new or _was_added_to(state, old, new) or _same_columns(state, name, wanted):
            kept[name] = old
        elif name == "variants":
            raise SettingsError(
                f"The model has the variants {listed(stored.of_variants)}, and cannot go on with "
                "others. Leave --grid, --tune and [variants] out, or add them with --amend."
            )
        else:
            raise SettingsError(
                f"The model was trained with {name} = {for_message(old)}, and cannot go on with "
                f"{for_message(new)}. Leave {flag(name)} out, or "
                + ("train a new model." if name in FIXED else "change it with --amend.")
            )
    return dataclasses.replace(wanted, **kept)


def _was_added_to(state: State, stored: Any, given: Any) -> bool:
    """Return whether a list may be the one from before an amendment, as in a daily command."""
    is_list = isinstance(stored, tuple) and isinstance(given, tuple)
    return bool(state.history.amendments) and is_list and set(given) < set(stored)


def _same_variants(stored: Settings, given: Mapping[str, Any] | None) -> bool:
    """Return whether the variants match, apart from the defaults that follow from their settings."""

    def is_same(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
        implied = {"l1": "rule", "prior": "intercept"}
        return new == {n: v for n, v in old.items() if n in new or implied.get(n) not in new}

    old = stored.variants or {}
    return list(given or ()) == list(old) and all(
        map(is_same, old.values(), (given or {}).values())
    )


def _same_columns(state: State, name: str, wanted: Settings) -> bool:
    """Return whether a changed setting would still give the model's present schema."""
    old = state.schema
    if old is None or not names_columns(name):
        return False
    if old.sparse:
        seen = [column.name for column in old.columns[:-1]]
        header = Header(filter(None, [old.query]), "the model", sparse=old.sparse)
        return namespaces.plan_schema(header, wanted, seen) == old
    names = dict.fromkeys([*old.roles.values(), *old.ignored])
    names |= dict.fromkeys(column.name for column in old.columns)
    try:
        new = plan_schema(
            Header(filter(None, names), "the model"),
            dataclasses.replace(wanted, label=wanted.label or old.label or None),
            labelled=bool(old.label),
            left_out=[name for name in old.ignored if not is_named(name, state.settings)],
            found_time=None if state.settings.time else old.time,
        )
    except TrenchesError:
        return False
    agreeing = [
        was
        for was, now in zip(old.columns, new.columns, strict=False)
        if (was.name, was.is_feature) == (now.name, now.is_feature) and now.kind in (None, was.kind)
    ]
    is_same_size = len(agreeing) == len(old.columns) == len(new.columns)
    kept = {name: getattr(old, name) for name in ("columns", "ignored", "is_open", "reading")}
    return is_same_size and dataclasses.replace(new, **kept) == old


def for_message(value: Any) -> str:
    return "nothing" if value in (None, ()) else json.dumps(value, ensure_ascii=False)
