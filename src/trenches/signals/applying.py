"""Updates the registry from a TOML file, completely or not at all."""

from collections.abc import Mapping
from typing import Any

from trenches.errors import SettingsError, TrenchesError, quoted, suggestion
from trenches.features.schema.schema import KINDS
from trenches.keys.column_names import normal_name
from trenches.settings import values
from trenches.signals.index import PROPOSED, STATUSES
from trenches.signals.registry import Registry

_FIELDS: dict[str, values.Parser] = {
    "version": values.whole(1, 10**9 - 1),
    "column": values.text,
    "kind": values.one_of(*KINDS),
    "status": values.one_of(*STATUSES),
    "platforms": lambda value: list(values.names(value)),
    "domains": lambda value: list(values.names(value)),
} | dict.fromkeys(["owner", "description", "reason"], str)


def apply(registry: Registry, document: Mapping[str, Any], why: str) -> list[str]:
    """Apply the file, and return the changes. Signals that the file leaves out stay as they are."""
    signals = document.get("signals")
    if len(document) != 1 or not isinstance(signals, dict):
        raise SettingsError("It must hold only tables such as [signals.country].")
    changes = []
    for name, entry in signals.items():
        versions = entry.get("versions", [{}]) if isinstance(entry, dict) else None
        if not isinstance(versions, list) or not all(isinstance(each, dict) for each in versions):
            raise SettingsError(
                f"Signal {quoted(name)}: give each version as [[signals.NAME.versions]]."
            )
        shared = {"reason": why} | {key: value for key, value in entry.items() if key != "versions"}
        for number, own in enumerate(versions, 1):
            numbered = {"version": number} if "versions" in entry else {}
            changes += _apply_version(
                registry, name, numbered | _checked(name, shared) | _checked(name, own)
            )
    return changes


def _checked(name: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for key, value in entry.items():
        field = normal_name(key)
        if field not in _FIELDS:
            raise SettingsError(
                f"Signal {quoted(name)}: there is no field {quoted(key)}.{suggestion(field, _FIELDS)}"
            )
        try:
            found[field] = _FIELDS[field](value)
        except ValueError as expected:
            raise SettingsError(f"Signal {quoted(name)}: {field} must be {expected}.") from None
    return found


def _apply_version(registry: Registry, name: str, wanted: dict[str, Any]) -> list[str]:
    number, status = wanted.pop("version", None), wanted.pop("status", None)
    why = wanted.pop("reason", "")
    known = [
        v for v in registry.index.signals.get(normal_name(name), []) if number in (None, v.version)
    ]
    version = known[-1] if known else registry.add(f"{name}@{number or 1}", why, **wanted)
    changes = [] if known else [f"{version.title} is added."]
    if changed := {
        field: value for field, value in wanted.items() if getattr(version, field) != value
    }:
        if changed.keys() & {"column", "kind"} and version.status != PROPOSED:
            raise TrenchesError(
                f"{version.title} is {version.status}: another column or kind is a new version."
            )
        registry.update(version, **changed)
        changes.append(f"{version.title} has new {', '.join(changed)}.")
    if status and registry.set_status(version, status, why):
        changes.append(f"{version.title} is {status}.")
    return changes
