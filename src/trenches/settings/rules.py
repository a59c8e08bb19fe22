"""Which update rules there are, and what each takes. Their formulas are in `engine/rules/`."""

from typing import NamedTuple


class Rule(NamedTuple):
    coefficient: str
    """What is stored for each feature beside n: z, or the weight w itself."""
    settings: tuple[str, ...]
    """The settings that it uses besides alpha and beta."""
    default_l1: float = 1.0
    tuned_l1: tuple[str, ...] = ()
    """The values that --tune tries."""


RULES = {
    "fobos": Rule("w", ("l1",), default_l1=0.001, tuned_l1=("0.0001", "0.001", "0.01")),
    "ftrl": Rule("z", ("l1", "l2"), tuned_l1=("0.3", "1", "3")),
    "ogd": Rule("w", ()),
    "ogd-count": Rule("w", ("min_count",)),
    "rda": Rule("z", ("l1", "l2"), tuned_l1=("0.3", "1", "3")),
}
