"""Says when a command was given a flag that it accepts, but cannot act on."""

import argparse
from collections.abc import Iterator

from trenches.cli.flags import READING
from trenches.settings.declared import flag

_NO_LOSS = {"window": "it measures no LogLoss as it goes"}
_NO_ROWS = dict.fromkeys(
    [*READING, "passes", "group", "window", "progress_every", "checkpoint_every"], "it reads no log"
)
_NO_MODEL = {"checkpoint_every": "it saves no model", "group": "it judges by LogLoss"}
_REASONS = {
    "predict": _NO_LOSS,
    "explain": _NO_LOSS,
    "import_": _NO_ROWS,
    "signals": _NO_MODEL,
    "serve": {"threads": "each process answers on one thread. For more cores, give --processes"},
}
_OF_LEARNER = ("wait", "remember", "save_every", "max_pending", "uncertainty")


def notes(args: argparse.Namespace) -> Iterator[str]:
    reasons = dict(_REASONS.get(args.module, {}))
    if args.module == "serve" and not args.learn:
        defaults = args.command.parse_args(["MODEL"])
        changed = [name for name in _OF_LEARNER if getattr(args, name) != getattr(defaults, name)]
        reasons |= dict.fromkeys([*changed, "window"], "it needs --learn")
        if args.events:  # A replica refuses events when so many wait.
            reasons.pop("max_pending", None)
    for name, reason in reasons.items():
        if name in args:
            yield f"{flag(name)} has no effect on {args.command.prog}: {reason}."
