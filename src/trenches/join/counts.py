"""What became of the rows of both logs."""

import dataclasses

from trenches.output.terminal import aligned


@dataclasses.dataclass(frozen=True)
class Counts:
    impressions: int
    """The impressions kept, which are the rows of the output."""
    clicked: int
    repeated_impressions: int
    repeated_clicks: int
    late_clicks: int
    orphan_clicks: int
    open_windows: int
    """Impressions without a click whose window reaches past the end of both logs.

    With --closed-only it counts the clicked ones too, and all of them are left out.
    """
    skipped_rows: int

    def __str__(self) -> str:
        counts = dataclasses.asdict(self).items()
        return aligned([(name.replace("_", " "), f"{count:,}") for name, count in counts], [1])
