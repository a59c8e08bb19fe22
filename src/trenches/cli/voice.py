"""Messages on standard error."""

import sys

from trenches.output.terminal import printable


def say(level: str, text: str) -> None:
    print(f"{level}: {printable(text)}", file=sys.stderr, flush=True)
