"""Works out the variants that an amendment asks for, and which old one each goes on from."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from trenches.errors import SettingsError, listed, quoted, suggestion
from trenches.jobs.resume.resumed_settings import for_message
from trenches.settings import Settings
from trenches.settings.amending import FIXED
from trenches.settings.declared import DECLARED, DEFAULT_VARIANT, LEARNER
from trenches.settings.rules import RULES

LEARNER_SETTINGS = [name for name, field in DECLARED.items() if field.metadata["group"] == LEARNER]
_LISTED = "without", "fields"


def learner_settings(
    stored: Settings, given: Mapping[str, Any], dropped: Collection[str]
) -> dict[str, Any]:
    """Return the new values of `variants`, and of the learner settings above them."""
    for name in dropped:
        if name not in stored.of_members:
            raise SettingsError(
                f"There is no variant {quoted(name)} to drop.{suggestion(name, stored.of_members)} "
                f"The model has {listed(stored.of_members)}."
            )
    above = _merged(stored, {}, {name: given[name] for name in LEARNER_SETTINGS if name in given})
    variants = dict(stored.variants or {DEFAULT_VARIANT: {}})
    for name, own in (given.get("variants") or {}).items():
        variants[name] = _merged(stored.of_members.get(name, stored), variants.get(name, {}), own)
    if not (variants := {name: own for name, own in variants.items() if name not in dropped}):
        raise SettingsError("A model needs a variant: add another before you drop the last.")
    for name, value in above.items():
        is_chosen = [name in own for own in variants.values()]
        if value != getattr(stored, name) and all(is_chosen):
            raise SettingsError(
                f"Every variant has its own {name}. Change it under [variants.NAME] in a --config file."
            )
    is_single = not stored.variants and variants == {DEFAULT_VARIANT: {}}
    return above | {"variants": None if is_single else variants}


def _merged(now: Settings, own: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return one's `own` settings with those given. Lists add up, and l1 follows a new rule."""
    merged = {**own, **given}
    for name in _LISTED:
        if name in given:
            merged[name] = tuple(dict.fromkeys([*getattr(now, name), *given[name]]))
    usual, wanted = (RULES[rule].default_l1 for rule in (now.rule, given.get("rule", now.rule)))
    return merged | ({"l1": wanted} if "l1" not in given and now.l1 == usual != wanted else {})


def with_lists_cut(
    values: Mapping[str, Any], keep: Callable[[tuple[str, ...]], tuple[str, ...]]
) -> dict[str, Any]:
    """Return some settings with only the part of each `without` and `fields` that is to be kept."""
    found = dict(values) | {name: keep(values[name]) for name in _LISTED if name in values}
    if values.get("fields") and not found["fields"]:
        raise SettingsError("That drops every column in fields. Give other --fields with it.")
    if values.get("variants"):
        found["variants"] = {n: with_lists_cut(own, keep) for n, own in values["variants"].items()}
    return found


def sources_of(old: Settings, new: Settings) -> list[int | None]:
    """Return the old member that each new one goes on from. An added one copies the nearest."""
    before = list(old.of_members.values())
    found: list[int | None] = []
    for name, wanted in new.of_members.items():
        if name in old.of_members:
            for reason in _obstacles(old.of_members[name], wanted):
                of = f"Variant {quoted(name)}: " if new.variants else ""
                raise SettingsError(f"{of}{reason}. Add a variant that has it, or train anew.")
            found.append(list(old.of_members).index(name))
        else:
            fitting = [
                (each.interactions != wanted.interactions, number)
                for number, each in enumerate(before)
                if each.interactions in (None, wanted.interactions)
                and not any(_obstacles(each, wanted))
            ]
            found.append(min(fitting)[1] if fitting else None)
    return found


def _obstacles(old: Settings, new: Settings) -> Iterator[str]:
    def changes(name: str) -> str:
        values = (for_message(getattr(each, name)) for each in (old, new))
        return "{} cannot change from {} to {}".format(name, *values)

    for name in FIXED.keys() & set(LEARNER_SETTINGS):
        if getattr(old, name) != getattr(new, name):
            yield f"{changes(name)}: {FIXED[name]}"
    for name in ("interactions", "factors") if old.interactions and new.interactions else ():
        if getattr(old, name) != getattr(new, name):
            yield f"{changes(name)}: the vectors have another shape"
    if new.rule != old.rule and "min_count" in RULES[new.rule].settings:
        yield f"{changes('rule')}: no feature's sightings have been counted"
