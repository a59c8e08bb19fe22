"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

import datetime
import sys
import time
from typing import Any

import numpy as np

from trenches.jit.kernels import Compiling
from trenches.metrics.window import Window
from trenches.output.terminal import figure, tell

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_FRAMES = 0.2
_NARROWEST_BAR = 12


def _working_time() -> float:
    """Return a clock that stands still while kernels are compiled."""
    return time.monotonic() - Compiling.seconds


class Progress:
    """Prints a line after each `every` rows, or else, if `timed`, at intervals of time."""

    def __init__(self, window: int, every: int | None, timed: bool) -> None:
        self._window, self._every, self._timed = Window(window), every, timed and not every
        self._started = self._shown = _working_time()
        self._rows = 0
        self._share: float | None = None
        self._bar: Any = None
        self._is_terminal = self._timed and sys.stderr.isatty()

    def advance(
        self,
        rows: int,
        share: float | None,
        losses: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        self._share, done = share, 0
        while done < rows and (self._every or self._timed):
            step = min(rows - done, self._every - self._rows % self._every) if self._every else rows
            if losses is not None and weights is not None:
                # Rows of counts have more losses than rows.
                own = slice(done * len(losses) // rows, (done + step) * len(losses) // rows)
                self._window.add(losses[own], weights[own])
            done, self._rows = done + step, self._rows + step
            if self._is_due():
                self._show()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _is_due(self) -> bool:
        if self._every:
            return self._rows % self._every == 0
        pause = _SECONDS_BETWEEN_FRAMES if self._is_terminal else _SECONDS_BETWEEN_LINES
        return _working_time() - self._shown >= pause

    def _show(self) -> None:
        self._shown = _working_time()
        elapsed = max(self._shown - self._started, 1e-9)
        speed, loss, left = self._rows / elapsed, self._window.mean(), ""
        if self._share:
            time_left = datetime.timedelta(seconds=round(elapsed * (1 - self._share) / self._share))
            left = f"{self._share:.0%}, {time_left} left"
        if self._is_terminal:
            left = left.replace(", 0:", " ")
            parts = [f"{_short(self._rows)} rows", f"{_short(speed)} rows/s", left]
            self._draw([*parts, "" if loss is None else f"window LogLoss {figure(loss, '.4f')}"])
        else:
            parts = [f"{self._rows:,} rows", f"{speed:,.0f} rows/s", left]
            parts.append("" if loss is None else f"window LogLoss {figure(loss)}")
            tell("  ".join(filter(None, parts)))

    def _draw(self, parts: list[str]) -> None:
        from rich import console, live, progress_bar, table, text

        if self._bar is None:
            self._bar = live.Live(
                console=console.Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._bar.start()
        figures, room = fitted(parts, self._bar.console.width - 1)
        cells: list[Any] = [text.Text(figures, no_wrap=True)]
        if room:
            total = 1 if self._share else None
            cells.insert(0, progress_bar.ProgressBar(total, self._share or 0, room))
        line = table.Table.grid(padding=(0, 1))
        line.add_row(*cells)
        self._bar.update(line, refresh=True)


def fitted(parts: list[str], width: int) -> tuple[str, int]:
    """Return the text that fits in `width`, and the width left for the bar.

    To make room, first shorten the labels, then drop the bar, then drop figures.
    """
    parts = [part for part in parts if part]
    if len("  ".join(parts)) + 2 * _NARROWEST_BAR > width:
        parts = [part.replace(" rows/s", "/s").removeprefix("window ") for part in parts]
    while len(parts) > 1 and len("  ".join(parts)) > width:
        parts = parts[1:]
    figures = "  ".join(parts)
    room = width - len(figures) - 1
    return figures, room if room >= _NARROWEST_BAR else 0


def _short(count: float) -> str:
    for unit in "", "k", "M":
        if count < 999.5:
            return f"{count:.3g}{unit}"
        count /= 1000
    return f"{count:,.2f}B"
