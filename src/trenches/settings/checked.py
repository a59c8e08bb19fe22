"""`Settings`: a value for every declared setting, checked as a whole."""

import copy
import dataclasses
import os
from collections.abc import Mapping
from typing import Any, Self

from trenches import address_space
from trenches.errors import SettingsError
from trenches.settings.combinations import check_combination
from trenches.settings.declared import DECLARED, DEFAULT_VARIANT, Declared, is_stored, parsed
from trenches.settings.portfolio import CHOSEN, PORTFOLIO
from trenches.settings.rules import RULES


@dataclasses.dataclass(frozen=True)
class Settings(Declared):
    def __post_init__(self) -> None:
        check_combination(self)

    @classmethod
    def new(cls, given: Mapping[str, Any]) -> Self:
        """Return the settings of a new model. The defaults of l1 and prior depend on others."""
        checked = parsed(given)
        named = {name.lower() for name, value in given.items() if value is not None}
        if "l1" not in named:
            checked["l1"] = shared = RULES[checked.get("rule", cls.rule)].default_l1
            for own in (checked.get("variants") or {}).values():
                if "rule" in own and (l1 := RULES[own["rule"]].default_l1) != shared:
                    own.setdefault("l1", l1)
        if "prior" not in named:  # It acts as an intercept, and needs weights of its own.
            for own in checked, *(checked.get("variants") or {}).values():
                if own.get("shared_value") or own.get("intercept") is False:
                    own.setdefault("prior", False)
        if checked.get("auto"):
            checked = _with_portfolio(checked) | ({} if "history" in named else {"history": True})
        elif checked.get("history"):  # It needs a blend's stretches, even for one variant.
            checked |= {"blend": True, "variants": checked.get("variants") or {DEFAULT_VARIANT: {}}}
        return cls(**checked)

    @property
    def has_intercept(self) -> bool:
        """Return whether any variant uses an intercept."""
        return any(each.intercept for each in self.of_members.values())

    def changed(self, given: Mapping[str, Any]) -> Self:
        """Return a copy in which the given settings, once checked, replace these."""
        return dataclasses.replace(self, **parsed(given)) if given else self

    def for_call(self, given: Mapping[str, Any]) -> Self:
        """Like `changed`, but refuse settings that are stored in the model."""
        if stored := [name for name in parsed(given) if is_stored(name)]:
            raise SettingsError(f"{stored[0]} is part of the model: give it to Model(...).")
        return self.changed(given)

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DECLARED if is_stored(name)}

    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DECLARED if not is_stored(name)}

    @property
    def signal_patterns(self) -> list[str]:
        """Return every name or pattern that refers to a feature column or a namespace."""
        crossed = [part for cross in self.cross for part in cross]
        dropped = [name for each in self.of_variants.values() for name in each.without]
        crossed += [part for name in dropped for part in name.split(":")]
        for each in self.of_members.values():
            crossed += (each.fields or ["*"]) if each.interactions else []
        kinds = [*self.categorical, *self.bucket, *self.numeric, *self.text]
        roles = filter(None, [self.position, self.stage])
        return list(dict.fromkeys([*self.ignore, *kinds, *crossed, *roles]))

    @property
    def thread_count(self) -> int:
        usable = getattr(os, "sched_getaffinity", None)
        cores = len(usable(0)) if usable else os.cpu_count() or 1
        return address_space.affordable_threads(self.threads or cores)


def _with_portfolio(given: dict[str, Any]) -> dict[str, Any]:
    if given.get("variants"):
        raise SettingsError("auto has its own variants. To blend yours, say --blend instead.")
    for name in CHOSEN:
        if given.get(name, DECLARED[name].default) != DECLARED[name].default:
            raise SettingsError(
                f"auto chooses {name} itself. Leave it out, or give your own variants and --blend."
            )
    return given | {"variants": copy.deepcopy(PORTFOLIO), "blend": True}
