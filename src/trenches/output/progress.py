"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

import datetime
import sys
import time
from typing import Any

import numpy as np

from trenches.metrics.window import Window
from trenches.output.terminal import figure

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_FRAMES = 0.2


class Progress:
    """Prints a line `every` so many rows. Without that, it shows itself by the clock if `timed`."""

    def __init__(self, window: int, every: int | None, timed: bool) -> None:
        self._window, self._every, self._timed = Window(window), every, timed and not every
        self._started = self._shown = time.monotonic()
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
                self._window.add(losses[done : done + step], weights[done : done + step])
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
        return time.monotonic() - self._shown >= pause

    def _show(self) -> None:
        self._shown = time.monotonic()
        elapsed = max(self._shown - self._started, 1e-9)
        parts = [f"{self._rows:,} rows", f"{self._rows / elapsed:,.0f} rows/s"]
        if self._share:
            left = datetime.timedelta(seconds=round(elapsed * (1 - self._share) / self._share))
            parts.append(f"{self._share:.0%}, {left} left")
        if (loss := self._window.mean()) is not None:
            parts.append(f"window LogLoss {figure(loss)}")
        if self._is_terminal:
            self._draw("  ".join(parts))
        else:
            print("  ".join(parts), file=sys.stderr, flush=True)

    def _draw(self, text: str) -> None:
        if self._bar is None:
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(bar_width=None),
                progress.TextColumn("{task.description}"),
                console=console.Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(text, total=1 if self._share else None)
            self._bar.start()
        self._bar.update(
            self._bar.task_ids[0], description=text, completed=self._share, refresh=True
        )
