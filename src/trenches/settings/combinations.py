"""Refuses combinations of settings that cannot work, and warns of those that work badly."""

import dataclasses
import itertools
from collections.abc import Iterator

from trenches import limits
from trenches.errors import SettingsError
from trenches.settings.declared import BLEND, Declared
from trenches.settings.rules import RULES

_LIKE_PLAIN_OGD = {"rule": "ogd", "rate": "gradients", "rate_power": 0.5, "precision": "float64"}
_LIKE_PLAIN_OGD |= {"dropout": 0, "bags": 1, "normalize": None, "hash_bits": None}
_LIKE_PLAIN_OGD |= {"calibrate": None, "interactions": None, "prior": False, "half_life": None}
_LIKE_PLAIN_OGD |= {"max_features": None, "impressions": None}
_WITH_HALF_LIFE = {"rate": "gradients", "precision": "float64"}
_WITH_IMPRESSIONS = {"rate": "gradients", "inclusion": None, "subsample": 1}
_WITH_INTERACTIONS = {"dropout": 0, "bags": 1, "hash_bits": None}
_HISTORY_NEEDS_BLEND = "history corrects a blend. Train a new model with --history or --auto."


def check_combination(settings: Declared) -> None:
    for reason in _conflicts_among(settings) if settings.variants else _conflicts(settings):
        raise SettingsError(reason)


def _conflicts(settings: Declared) -> Iterator[str]:
    has_z = RULES[settings.rule].coefficient == "z"
    is_undamped = settings.beta / settings.alpha < 1e-12
    if has_z and is_undamped and settings.l2 < 1e-12:
        yield "beta and l2 cannot both be 0: a first step would be infinite."
    if has_z and is_undamped and settings.precision == "q2.13":
        yield "q2.13 stores z times the learning rate, which beta = 0 makes infinite."
    if not has_z and is_undamped and settings.rate == "counts":
        yield "rate = counts needs a beta above 0: n is 0 until both labels have been seen."
    if settings.rate == "global" and settings.rule != "ogd":
        yield "rate = global is only for rule = ogd."
    if settings.rate == "counts" and settings.numeric:
        yield "rate = counts ignores a feature's value, so it cannot take numeric columns."
    if settings.calendar and not settings.time:
        yield "calendar needs the column of times: give --time COLUMN."
    if settings.calibrate_by and not settings.calibrate:
        yield "calibrate_by needs a method: give calibrate = isotonic or power."
    if settings.calibrate and settings.passes > 1:
        yield (
            "calibrate fits predictions of rows not yet learned, which later passes do not give. "
            "Train first, then run trenches calibrate on held-out rows."
        )
    if settings.history:
        yield _HISTORY_NEEDS_BLEND
    if settings.blend:
        yield "blend needs variants: give --grid, --tune or [variants], or say --auto."
    for name, default in _WITH_INTERACTIONS.items() if settings.interactions else ():
        if getattr(settings, name) != default:
            yield f"{name} is for linear models, so it cannot go with interactions."
    for role, name in itertools.product(("position", "stage"), ("normalize", "hash_bits")):
        if getattr(settings, role) and getattr(settings, name):
            yield f"{role} needs weights of its own that only add, so it cannot go with {name}."
    if settings.half_life:
        yield from _conflicts_of_forgetting(settings)
    if settings.max_features and settings.hash_bits:
        yield "hash_bits bounds the table already, so it cannot go with max_features."
    for name, only in _WITH_IMPRESSIONS.items() if settings.impressions else ():
        if getattr(settings, name) != only:
            yield f"{name} = {getattr(settings, name)} works on single impressions, not on counts."
    if settings.impressions and "min_count" in RULES[settings.rule].settings:
        yield f"rule = {settings.rule} works on single impressions, not on counts."
    if settings.shared_value:
        for name, needed in _LIKE_PLAIN_OGD.items():
            if getattr(settings, name) != needed:
                yield f"shared_value averages plain gradient steps, so it needs {name} = {needed}."


def _conflicts_of_forgetting(settings: Declared) -> Iterator[str]:
    if RULES[settings.rule].coefficient != "z":
        yield f"half_life fades z and n, so it is for rule = ftrl or rda, not {settings.rule}."
    for name, needed in _WITH_HALF_LIFE.items():
        if getattr(settings, name) != needed:
            yield f"half_life fades each variant's exact z and n, so it needs {name} = {needed}."
    if isinstance(settings.half_life, str) and not settings.time:
        yield (
            f"half_life = {settings.half_life} needs the column of times: give --time COLUMN, or a "
            "half-life in rows."
        )
    if isinstance(settings.half_life, str) and settings.passes > 1:
        yield "A second pass goes back in time: give one pass, or a half-life in rows."


def _conflicts_among(settings: Declared) -> Iterator[str]:
    variants = list(settings.of_members.values())
    if settings.history and not settings.blend:
        yield _HISTORY_NEEDS_BLEND
    if settings.blend and BLEND in settings.of_members:
        yield f"With blend, no variant of yours can be called {BLEND!r}."
    if settings.blend and settings.shared_value:
        yield "shared_value has no weights of each variant to blend."
    if settings.shared_value:
        if len(variants) > limits.SHARED_VALUE_VARIANTS:
            yield f"shared_value takes up to {limits.SHARED_VALUE_VARIANTS} variants."
        alike = [dataclasses.replace(each, without=(), intercept=True) for each in variants]
        if any(each != alike[0] for each in alike):
            yield "shared_value is for variants that differ only in their signals: in without."


def cautions(settings: Declared) -> Iterator[str]:
    variants = settings.of_members.values()
    if any(each.rule == "fobos" and each.l1 >= 0.5 for each in variants):
        yield "fobos applies l1 at every sighting, and learns next to nothing at this one: try 0.001."
    if any(each.rate == "counts" and each.beta <= 0.1 for each in variants):
        yield "With rate = counts, only beta damps a feature's first steps: try beta = 1."
    if settings.subsample <= 1 / limits.HUGE_WEIGHT:
        yield (
            f"subsample = {settings.subsample:g} gives rows a weight of {1 / settings.subsample:,.0f}, "
            "and each makes one huge step. Check the model on held-out rows."
        )
    if settings.separator and not settings.text:
        yield "separator has no effect until --text names the columns to split."
    if settings.time_zone != "UTC" and not settings.calendar:
        yield "time_zone has no effect without calendar."
    for name in "l1", "l2", "min_count":
        rules = [rule for rule in RULES if name in RULES[rule].settings]
        is_set = any(getattr(each, name) not in (0, getattr(Declared, name)) for each in variants)
        if is_set and not any(each.rule in rules for each in variants):
            yield f"{name} has no effect: it is only for rule = {' or '.join(rules)}."
    for name in "fields", "factors", "factor_alpha", "factor_beta", "factor_min_count":
        is_set = any(getattr(each, name) != getattr(Declared, name) for each in variants)
        if is_set and not any(each.interactions for each in variants):
            yield f"{name} has no effect without interactions."
