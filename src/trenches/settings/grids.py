"""Variants for every combination of some settings' values."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from trenches import limits
from trenches.errors import SettingsError, quoted
from trenches.settings.declared import parsed

_TUNED = {"alpha": ("0.02", "0.05", "0.1", "0.25"), "beta": ("0.3", "1"), "l1": ("0.3", "1", "3")}
_TUNED_BY_RULE: dict[str, dict[str, tuple[str, ...]]] = {
    "fobos": {"l1": ("0.0001", "0.001", "0.01")},
    "ogd": {"l1": ()},
    "ogd-count": {"l1": ()},
}


def with_grid(given: Mapping[str, Any], texts: Iterable[str], tune: bool) -> dict[str, Any]:
    """`texts` are like l1=0.1,1,10. `tune` adds the usual values of what is not given."""
    axes: dict[str, tuple[str, ...]] = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals:
            raise SettingsError(
                f"--grid takes a setting and its values, as in l1=0.1,1, not {quoted(text)}."
            )
        (name,) = parsed({name: None})
        listed = [value.strip() for value in values.split(",")]
        axes[name] = tuple(dict.fromkeys([*axes.get(name, ()), *listed]))
    variants = dict(given.get("variants") or {"": {}})
    is_untouched = not axes and not given.get("variants")
    if tune:
        usual = _TUNED | _TUNED_BY_RULE.get(given.get("rule", ""), {})
        fixed = {*given, *axes, *(name for own in variants.values() for name in own)}
        axes |= {name: values for name, values in usual.items() if values and name not in fixed}
        if not axes and is_untouched:
            raise SettingsError("--tune has nothing to try: alpha, beta and l1 are all given.")
    if not axes:
        return dict(given)
    if (count := len(variants) * math.prod(map(len, axes.values()))) > limits.VARIANTS:
        raise SettingsError(f"The grid has {count:,} variants; the limit is {limits.VARIANTS}.")

    grid: dict[str, Any] = {"default": {}} if tune and is_untouched else {}
    for (name, own), *values in itertools.product(variants.items(), *axes.values()):
        point = dict(zip(axes, values, strict=True))
        grid[",".join(filter(None, [name, *map("=".join, point.items())]))] = own | point
    return {**given, **parsed({"variants": grid})}
