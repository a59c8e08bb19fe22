"""The variants of `auto`. A model stores them, so a later portfolio does not change it."""

from typing import Any

_FWFM, _FFM = {"interactions": "fwfm", "factors": 8}, {"interactions": "ffm", "factors": 4}

PORTFOLIO: dict[str, dict[str, Any]] = {
    # The first stays near the click rate. The blend leans on it while there are few clicks.
    "linear-sparse": {"l1": 20.0},
    "linear-slow": {"alpha": 0.02},
    "linear": {"alpha": 0.1},
    "linear-fast": {"alpha": 0.3, "l1": 0.3},
    "fwfm-slow": _FWFM | {"alpha": 0.05, "factor_alpha": 0.03, "factor_beta": 0.01},
    "fwfm-fast": _FWFM | {"alpha": 0.1, "factor_alpha": 0.1, "factor_beta": 0.1},
    "ffm-slow": _FFM | {"alpha": 0.05, "factor_alpha": 0.05, "factor_beta": 0.1},
    "ffm-fast": _FFM | {"alpha": 0.1, "factor_alpha": 0.15, "factor_beta": 0.1},
}
CHOSEN = list(dict.fromkeys(name for own in PORTFOLIO.values() for name in own))
"""The settings that `auto` chooses itself."""
