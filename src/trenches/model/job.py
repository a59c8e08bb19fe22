"""What learning, evaluating and predicting have in common."""

import dataclasses
import time
from collections.abc import Sequence

from trenches.metrics.losses import Losses, ratio
from trenches.model.feed import Feed
from trenches.model.state import State
from trenches.model.summary import Summary, VariantSummary, how_taken
from trenches.notices import Notices
from trenches.output.progress import Progress
from trenches.readers.sources import Source
from trenches.settings import Settings


@dataclasses.dataclass
class Job:
    state: State
    sources: Sequence[Source]
    settings: Settings
    """The model's, with those of this run."""
    notices: Notices = dataclasses.field(default_factory=Notices)
    shows_progress: bool = False
    started: float = dataclasses.field(default_factory=time.monotonic)

    def progress(self) -> Progress:
        return Progress(self.settings.window, self.settings.progress_every, self.shows_progress)

    def summary(self, feed: Feed, losses: Losses, interrupted: bool = False) -> Summary:
        feed.report_skipped()
        if losses.weight and losses.clicks in (0, losses.weight):
            self.notices.warn(
                f"{'Every' if losses.clicks else 'No'} row is a click, so AucLoss is undefined. "
                "Is this the right label column?"
            )
        engine = self.state.engine
        metrics = dataclasses.asdict(losses.metrics())
        return Summary(
            rows=feed.rows,
            skipped_rows=feed.skipped_rows,
            click_rate=ratio(losses.clicks, losses.weight),
            baseline_log_loss=losses.baseline(),
            features=engine.table.size,
            table_bytes=engine.table.nbytes,
            variants={"default": VariantSummary(**metrics, nonzero=engine.nonzero[0])},
            columns=how_taken(self.state.schema),
            warnings=self.notices.warnings,
            notes=self.notices.notes,
            seconds=time.monotonic() - self.started,
            interrupted=interrupted,
        )
