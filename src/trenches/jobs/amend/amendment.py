"""Amends a model in memory: checks what is asked, makes the change, and records it."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from trenches.calibration.layer import Fitted
from trenches.engine.amending import Sources, amended_engine
from trenches.errors import SettingsError, quoted
from trenches.features.schema.schema import Schema
from trenches.features.schema.signals import field_seeds
from trenches.jobs.amend import variants
from trenches.jobs.amend.columns import LISTED, ColumnChanges, added_signals, dropped_signals
from trenches.jobs.amend.purging import has_untagged, purge
from trenches.jobs.amend.unknown_names import check_unknown
from trenches.jobs.resume.resumed_settings import for_message
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.output.terminal import counted
from trenches.readers.block import Header
from trenches.settings import Settings
from trenches.settings.amending import FIXED
from trenches.settings.combinations import cautions
from trenches.settings.declared import DECLARED, flag, is_stored
from trenches.settings.portfolio import CHOSEN
from trenches.state.names import Names
from trenches.state.state import State

# The curves that change nothing, for a variant that starts from nothing.
_UNCALIBRATED = {"power": Fitted([], [[1.0, 1.0]]), "isotonic": Fitted([], [[[0.0], [0.0]]])}


def amend(
    state: State,
    given: Mapping[str, Any],
    dropped_variants: Collection[str],
    notices: Notices,
    headers: Iterable[Header] | None = None,
) -> None:
    """Apply the given settings, which are parsed. An amendment that is made again changes nothing.

    `headers` are those of the data that will be learned next, if they can be known beforehand.
    """
    state.check_can_learn()
    stored, old = state.settings, state.trained_schema
    _check_can_change(stored, given)
    if stored.names and given.get("names") is False and "ignore" in given:
        # Erasing needs the tags, which go with the names.
        amend(state, {**given, "names": True}, dropped_variants, notices, headers)
        return amend(state, {"names": False}, (), notices)
    seen = [each[0] for each in state.engine.members.tags.signals if each and len(each) == 1]
    columns = ColumnChanges(old, stored, given, seen)
    _check_names(state, columns, headers)
    recorded = {change for each in state.history.amendments for change in each.changes}
    dropped_variants = [
        name
        for name in dropped_variants
        if name in stored.of_members or _dropped(name) not in recorded
    ]
    settings, schema = _planned(stored, given, dropped_variants, columns)
    _check_crosses(given, schema, notices)
    sources = variants.sources_of(stored, settings)
    changes = [*dropped_signals(old, schema), *added_signals(old, schema)]
    if old.sparse:
        changes += [
            f"dropped namespace {quoted(n)}" for n in settings.ignore if n not in stored.ignore
        ]
    changes += _changes(stored, settings)
    state.is_amending = True
    if not changes:
        state.settings, state.schema = settings, schema
        return
    for caution in set(cautions(settings)) - set(cautions(stored)):
        notices.warn(caution)
    names = list(stored.of_members)
    kept = [names.index(name) if name in names else None for name in settings.of_members]
    state.engine = amended_engine(state.engine, settings, sources, kept, schema)
    state.settings, state.schema = settings, schema
    state.names = state.names if settings.names else Names()
    _follow_variants(state, stored, sources, columns.dropped, notices)
    if erased := purge(state, old, columns.dropped, notices):
        changes.append(f"erased {counted(erased, 'feature')}")
    if evicted := _bring_within_bound(state):
        changes.append(f"evicted {counted(evicted, 'feature')}")
    blend = state.engine.blend
    if blend and blend.frozen:  # The old copy holds all that was dropped.
        blend.frozen = state.engine.members.frozen(blend.active)
    state.history.record_amendment(changes)
    notices.note(as_note(changes))


def as_note(changes: list[str]) -> str:
    return f"Amended: {'; '.join(changes[:20])}{'; ...' if len(changes) > 20 else ''}."


def _check_can_change(stored: Settings, given: Mapping[str, Any]) -> None:
    if stored.shared_value:
        raise SettingsError(
            "A model with shared_value only ranks its variants, so it cannot be amended. Train anew."
        )
    for name, value in given.items():
        if value == getattr(stored, name):
            continue
        if name in FIXED and name not in variants.LEARNER_SETTINGS:
            raise SettingsError(
                f"{name} cannot change from {for_message(getattr(stored, name))} to "
                f"{for_message(value)}: {FIXED[name]}. Leave {flag(name)} out, or train a new model."
            )
        if stored.auto and (name in CHOSEN or name == "blend"):
            raise SettingsError(
                f"auto chooses {name} itself. Leave it out, or add a variant that has it with --grid."
            )


def _check_names(state: State, columns: ColumnChanges, headers: Iterable[Header] | None) -> None:
    """A mistyped name must not leave in the model a column that was to be erased."""
    schema = state.trained_schema
    # Without tags, a sparse model does not know which namespaces it has.
    if columns.unknown and not (schema.sparse and has_untagged(state)):
        check_unknown(columns.unknown, columns.known, headers, can_wait=not schema.sparse)


def _check_crosses(given: Mapping[str, Any], new: Schema, notices: Notices) -> None:
    ignored = set(map(normal_name, given.get("ignore", ())))
    for column in () if new.sparse else new.columns:
        if normal_name(column.name) in ignored:
            notices.warn(
                f"Column {quoted(column.name)} is dropped, but a cross still holds its values. To "
                "erase those too, amend again with --ignore and no --cross of it."
            )


def _planned(
    stored: Settings, given: Mapping[str, Any], dropped: Collection[str], columns: ColumnChanges
) -> tuple[Settings, Schema]:
    learner: dict[str, Any] = {"without": stored.without, "fields": stored.fields}
    learner |= variants.learner_settings(stored, given, dropped)
    others = {"calibrate_by": None} if given.get("calibrate", "as stored") is None else {}
    values = {**others, **given, **columns.settings()}
    # The variants' lists must lose what is dropped, or it would be awaited as a new column.
    alone = {name: value for name, value in values.items() if name not in learner}
    bare = dataclasses.replace(stored, **alone | learner)
    cut = variants.with_lists_cut(
        learner, lambda own: columns.still_named(own, columns.schema(bare))
    )
    settings = dataclasses.replace(stored, **alone | cut)
    schema = columns.schema(settings)
    for each in settings.of_members.values():
        field_seeds(schema, each)  # Refuses a name in `fields` or `without` that is no signal.
    return settings, schema


def _dropped(variant: str) -> str:
    return f"dropped variant {quoted(variant, longest=1000)}"


def _changes(old: Settings, new: Settings) -> Iterator[str]:
    def between(before: Settings, after: Settings, names: Collection[str]) -> list[str]:
        pairs = ((name, getattr(before, name), getattr(after, name)) for name in names)
        return [f"{n} from {for_message(a)} to {for_message(b)}" for n, a, b in pairs if a != b]

    told_elsewhere = {*LISTED, "variants"} - {"slice"}
    above = between(old, new, [n for n in DECLARED if is_stored(n) and n not in told_elsewhere])
    yield from above
    yield from (_dropped(name) for name in old.of_members if name not in new.of_members)
    for name, settings in new.of_members.items():
        if name not in old.of_members:
            yield f"added variant {quoted(name)}"
        else:
            own = between(old.of_members[name], settings, variants.LEARNER_SETTINGS)
            yield from (f"variant {quoted(name)}: {each}" for each in own if each not in above)


def _follow_variants(
    state: State, old: Settings, sources: Sources, dropped: Collection[str], notices: Notices
) -> None:
    """Give each variant the losses and the calibration of the one that it goes on from."""
    numbers = [None if source is None else source + old.blend for source in sources]
    numbers = [0, *numbers] if state.settings.blend else numbers
    if losses := state.history.losses:
        state.history.losses = [max(losses) if n is None else losses[n] for n in numbers]
    if numbers != list(range(len(old.of_variants))):
        state.recent = None
    by = [each.column for each in (state.layer, state.recent) if each and each.column]
    is_by_dropped = any({each.name, normal_name(each.name)} & set(dropped) for each in by)
    if is_by_dropped:
        if state.layer:
            notices.warn("The calibration is by a column that is erased, so it goes too.")
        state.layer = state.recent = None
    elif layer := state.layer:
        fitted = [_UNCALIBRATED[layer.method] if n is None else layer.variants[n] for n in numbers]
        state.layer = dataclasses.replace(layer, variants=fitted)


def _bring_within_bound(state: State) -> int:
    group, size = state.engine.groups[0], state.engine.size
    if group.bound and group.table.size > group.bound.most:
        group.remove(group.bound.evicted_ids())
    return size - state.engine.size
