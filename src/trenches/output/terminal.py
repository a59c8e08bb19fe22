"""Formats text for a terminal, escaping any control characters in users' values."""

import os
import re
import sys
from collections.abc import Sequence
from typing import TextIO

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def tell(line: str) -> None:
    """Print a line to standard error. Ignore the failure if that is closed or its disk is full."""
    try:
        print(line, file=sys.stderr, flush=True)
    except BrokenPipeError:
        discard(sys.stderr)
    except OSError:
        pass


def discard(stream: TextIO) -> None:
    """Redirect a closed pipe to /dev/null, so that Python reports no error when flushing at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def aligned(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Return the rows as a text table. The columns listed in `right` are right-aligned."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if column in right else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def figure(value: float | None, form: str = ".5f") -> str:
    return "undefined" if value is None else format(value, form)


def size(count: float) -> str:
    for unit in "bytes", "kB", "MB":
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
