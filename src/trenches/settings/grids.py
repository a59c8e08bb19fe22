"""Variants for every combination of some settings' values."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from trenches import limits
from trenches.errors import SettingsError, quoted
from trenches.settings.declared import DECLARED, LEARNER, Declared, parsed
from trenches.settings.rules import RULES

Axes = dict[str, tuple[Any, ...]]

_TUNED: Axes = {"alpha": ("0.02", "0.05", "0.1", "0.25"), "beta": ("0.3", "1")}


def with_grid(given: Mapping[str, Any], axes: Axes, tune: bool) -> dict[str, Any]:
    """Return the settings with a variant for each combination of the axes' values.

    With `tune`, alpha, beta and l1 are varied too, unless they are given or `auto` varies them.
    """
    tune = tune and not given.get("auto")
    if not axes and not tune:
        return dict(given)
    variants = dict(given.get("variants") or {"": {}})
    fixed = {*given, *axes, *(name for own in variants.values() for name in own)}
    grid = _expanded(variants, lambda _: axes)
    if tune:

        def usual(own: Mapping[str, Any]) -> Axes:
            rule = str(own.get("rule", given.get("rule"))).strip().lower()
            tried = _TUNED | {"l1": RULES.get(rule, RULES[Declared.rule]).tuned_l1}
            return {name: values for name, values in tried.items() if values and name not in fixed}

        is_untouched = list(grid) == [""]
        grid = ({"default": {}} if is_untouched else {}) | _expanded(grid, usual)
        if "" in grid:
            raise SettingsError("--tune has nothing to try: alpha, beta and l1 are all given.")
    return {**given, **parsed({"variants": grid})}


def as_given(settings: Declared) -> dict[str, Any]:
    """Return the settings that are not at their defaults."""
    defaults = vars(Declared()) | {"l1": RULES[settings.rule].default_l1}
    defaults["variants"] = settings.variants if settings.auto else None
    return {
        name: value for name in DECLARED if (value := getattr(settings, name)) != defaults[name]
    }


def axes_from_flags(texts: Iterable[str]) -> Axes:
    """Return the axes of texts such as l1=0.1,1,10."""
    axes: Axes = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals:
            raise SettingsError(
                f"--grid takes a setting and its values, as in l1=0.1,1, not {quoted(text)}."
            )
        name = _varied(name)
        listed = [value.strip() for value in values.split(",")]
        axes[name] = tuple(dict.fromkeys([*axes.get(name, ()), *listed]))
    return axes


def axes_from_dict(grid: Any) -> Axes:
    """Return the axes of a dict such as {"l1": [0.1, 1, 10]}."""
    if isinstance(grid, Mapping) and all(
        isinstance(values, Collection) and not isinstance(values, str) and len(values)
        for values in grid.values()
    ):
        return {_varied(str(name)): tuple(values) for name, values in grid.items()}
    raise SettingsError('grid has a list of values for each setting, as in {"l1": [0.1, 1]}.')


def _varied(name: str) -> str:
    (name,) = parsed({name: None})
    if DECLARED[name].metadata["group"] != LEARNER:
        raise SettingsError(f"All variants share {name}, so --grid cannot vary it.")
    return name


def _expanded(
    variants: Mapping[str, Any], axes_of: Callable[[Mapping[str, Any]], Axes]
) -> dict[str, Any]:
    count = sum(math.prod(map(len, axes_of(own).values())) for own in variants.values())
    if count > limits.VARIANTS:
        raise SettingsError(f"The grid has {count:,} variants; the limit is {limits.VARIANTS}.")
    grid = {}
    for name, own in variants.items():
        axes = axes_of(own)
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            parts = [name, *(f"{setting}={value}" for setting, value in point.items())]
            grid[",".join(filter(None, parts))] = own | point
    return grid
