"""Update rules. To add "my-rule", write `MyRule` in `my_rule.py` and list it in `settings/rules.py`.

A rule is a NamedTuple of the settings that it takes, with the members of `Ftrl`. It keeps one
coefficient for each feature. `root` is sqrt(n), and `seen` is 0 for a feature that the row lacks.
Otherwise it is 1, or the sightings so far for a rule that takes `min_count`.
"""

import importlib
from typing import Any

from trenches.settings import Settings


def rule_of(settings: Settings) -> Any:
    module = importlib.import_module(f"{__name__}.{settings.rule.replace('-', '_')}")
    rule = getattr(module, settings.rule.title().replace("-", ""))
    return rule(*(float(getattr(settings, name)) for name in rule._fields))
