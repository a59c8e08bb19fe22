"""What became of the rows of both logs."""

import dataclasses

from trenches.output.terminal import aligned


@dataclasses.dataclass(frozen=True)
class Counts:
    rows: int
    """Those of the output."""
    impressions: int
    """The impressions kept. With stages, those whose whole wait is over."""
    clicked: int
    repeated_impressions: int
    repeated_clicks: int
    late_clicks: int
    orphan_clicks: int
    open_windows: int
    """Impressions left out because the click log does not cover their window.

    With --no-closed-only they are written, and this counts those without a click.
    """
    skipped_rows: int

    def __str__(self) -> str:
        counts = dataclasses.asdict(self).items()
        return aligned([(name.replace("_", " "), f"{count:,}") for name, count in counts], [1])
