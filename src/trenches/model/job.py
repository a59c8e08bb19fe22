"""What learning, evaluating and predicting have in common."""

import dataclasses
import time
from collections.abc import Sequence

import numpy as np

from trenches.engine.variants import spread_over
from trenches.features.batch import Batch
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

    def summary(self, feed: Feed, of_variants: list[Losses], interrupted: bool = False) -> Summary:
        feed.report_skipped()
        losses, engine = of_variants[0], self.state.engine
        if losses.weight and losses.clicks in (0, losses.weight):
            self.notices.warn(
                f"{'Every' if losses.clicks else 'No'} row is a click, so AucLoss is undefined. "
                "Is this the right label column?"
            )
        names = list(self.settings.of_variants)
        with self.state.lock:
            variants = {
                name: VariantSummary(**dataclasses.asdict(own.metrics()), nonzero=engine.nonzero(n))
                for n, (name, own) in enumerate(zip(names, of_variants, strict=True))
            }
        return Summary(
            rows=feed.rows,
            skipped_rows=feed.skipped_rows,
            dropped_rows=feed.dropped_rows,
            click_rate=ratio(losses.clicks, losses.weight),
            baseline_log_loss=losses.baseline(),
            features=engine.size,
            table_bytes=engine.nbytes,
            variants=variants,
            best=names[self.state.best],
            columns=how_taken(self.state.schema),
            warnings=self.notices.warnings,
            notes=self.notices.notes,
            seconds=time.monotonic() - self.started,
            interrupted=interrupted,
        )


def add_losses(
    losses: list[Losses], predicted: np.ndarray, batch: Batch, threads: int
) -> np.ndarray:
    """Returns each variant's LogLoss on each row."""
    assert batch.targets is not None
    labels, weights = batch.targets.labels, batch.targets.weights
    spread = spread_over(threads if len(losses) > 1 else 1, len(batch.features.keys))
    return np.array(
        list(spread(lambda n: losses[n].add(predicted[n], labels, weights), range(len(losses))))
    )
