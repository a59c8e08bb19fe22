"""The model, inputs, settings and notices of one job, such as training or predicting."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trenches.calibration.check import Checked, curves
from trenches.checks import learned
from trenches.checks.stopping import Guard
from trenches.errors import SettingsError, quoted
from trenches.features.resolver import SchemaResolver
from trenches.features.schema.roles import label_names
from trenches.features.schema.schema import Column, Schema
from trenches.features.slices import NO_VALUE
from trenches.features.slicings import Slicings
from trenches.jobs.stream import RowCounts
from trenches.jobs.summary import Summary, VariantSummary, how_taken
from trenches.keys.column_names import normal_name
from trenches.metrics.figures import defined
from trenches.metrics.group_ranking import GroupFigures, GroupRanking
from trenches.metrics.losses import Losses, ratio
from trenches.metrics.scoreboard import Scoreboard, Scores
from trenches.metrics.verdict import standings
from trenches.notices import Notices
from trenches.output.progress import Progress
from trenches.readers.sources.source import Source
from trenches.report.model_facts import ModelFacts
from trenches.settings import Settings
from trenches.settings.declared import BLEND
from trenches.state.state import State


@dataclasses.dataclass
class JobContext:
    state: State
    sources: Sequence[Source]
    settings: Settings
    """The model's settings, with this run's options."""
    notices: Notices = dataclasses.field(default_factory=Notices)
    shows_progress: bool = False
    check_schema: Callable[[Schema], None] = lambda _: None
    """Called before anything is learned under a new schema. It raises to refuse the schema."""
    started: float = dataclasses.field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._first_row = self.state.history.rows
        follows_topic = any(each.is_stream and each.keeps_position for each in self.sources)
        if follows_topic and self.settings.skip_bad_rows is None:
            self.settings = self.settings.changed({"skip_bad_rows": True})

    @property
    def guard(self) -> Guard:
        return Guard(self.settings.allow, self.notices)

    def progress(self) -> Progress:
        return Progress(self.settings.window, self.settings.progress_every, self.shows_progress)

    def resolver(self, labelled: bool, by: Column | None = None, **options: Any) -> SchemaResolver:
        """Return the job's schema resolver. `by` is an extra column to slice by, of known kind."""
        settings, patterns = self.settings, list(self.settings.slice) if labelled else []
        if options.get("learns") and settings.calibrate_by and not by:
            self.check_can_calibrate_by(settings.calibrate_by)
            patterns.append(settings.calibrate_by)
        slicings = Slicings(
            settings, patterns, [by] if by else [], settings.group if labelled else None
        )
        state = self.state
        # A new model meets its stages one by one, as the first log goes on.
        is_new = state.is_amending or not any(each.finished for each in state.history.files)
        if not (options.get("learns") and is_new):
            options["stages"] = len(state.engine.roles.stages)
        return SchemaResolver(
            self.state.schema, settings, self.notices, labelled, slicings=slicings, **options
        )

    def check_can_calibrate_by(self, name: str | None) -> None:
        schema = self.state.schema
        labels = (
            [normal_name(schema.label)] if schema and schema.label else label_names(self.settings)
        )
        if name and normal_name(name) in labels:
            raise SettingsError(f"{quoted(name)} is the label, which is not known when predicting.")

    def check_learned(self, remedy: str, can_stop: bool = True, model: str = "The model") -> None:
        """Fail the check `learned` if the model has learned any of the inputs."""
        guard = dataclasses.replace(self.guard, can_stop=can_stop)
        request = self.resolver(True).request
        learned.check_learned(guard, self.state.history, self.sources, request, remedy, model)

    def note_downsampling(self) -> None:
        rate = self.settings.negative_rate
        if rate < 1:
            self.notices.note(
                f"These rows are taken as downsampled, with negative_rate = {rate:g}. If they are the "
                "full log, say --negative-rate 1."
            )

    def summary(
        self,
        counts: RowCounts,
        board: Scoreboard,
        nonzero: Mapping[str, int],
        best: str,
        checks: Sequence[list[Checked]] = (),
        compares_models: bool = False,
        **facts: Any,
    ) -> Summary:
        """Return the job's summary. `nonzero` counts each variant's non-zero weights, by name."""
        # A model must be able to move past bad messages, even if no good one follows yet.
        is_moving_on = self.state.history.rows > 0 and any(s.keeps_position for s in self.sources)
        counts.report(self.notices, is_moving_on)
        losses, engine, scores = board.losses[0], self.state.engine, board.finish()
        scores = dataclasses.replace(scores, calibration=[curves(each) for each in checks if each])
        self._warn_of(losses, scores)
        measured = zip(nonzero.items(), board.losses, standings(scores, 0), strict=True)
        in_groups = list(scores.groups.metrics) if scores.groups else []
        if board.groups and scores.groups:
            self._warn_of_groups(board.groups, scores.groups)
        history = self.state.history
        weights = {} if compares_models else engine.blend_weights()
        retired = [name for n, name in enumerate(weights) if n in engine.members.retired]
        has_trees = engine.trees and not compares_models and BLEND in nonzero
        names = list(nonzero)
        subject = best if facts.get("is_progressive") else names[-1 if compares_models else 0]
        return Summary(
            trees=engine.trees.forest.size if engine.trees and has_trees else None,
            rows=counts.rows,
            skipped_rows=counts.skipped,
            dropped_rows=counts.dropped,
            click_rate=ratio(losses.clicks, losses.weight),
            baseline_log_loss=losses.baseline(),
            features=engine.size,
            table_bytes=engine.nbytes,
            variants={
                name: VariantSummary(
                    **vars(own.metrics()),
                    **vars(standing),
                    nonzero=count,
                    blend_weight=weights.get(name),
                    retired=name in retired,
                    group_auc_loss=defined(in_groups[0][n]) if in_groups else None,
                    ndcg_loss=defined(in_groups[1][n]) if in_groups else None,
                )
                for n, ((name, count), own, standing) in enumerate(measured)
            },
            best=best,
            columns=how_taken(self.state.schema),
            slicings={figures.slicing: len(figures.names) for figures in scores.slicings[1:]},
            inputs=[source.name for source in self.sources],
            warnings=self.notices.warnings,
            notes=self.notices.notes,
            seconds=time.monotonic() - self.started,
            impressions=losses.rows if board.has_counts else None,
            group=self.settings.group,
            groups=scores.groups.groups if scores.groups else None,
            _scores=scores,
            _model=ModelFacts(
                subject,
                self._first_row,
                history.rows,
                [*history.blend_weights],
                history.interactions,
                self.state.tree_gains() if has_trees else [],
                self.state.position_effects(),
                engine.roles.outcome_shares(),
                [(each.row, [*each.changes]) for each in history.amendments],
            ),
            **facts,
        )

    def _warn_of(self, losses: Losses, scores: Scores) -> None:
        if losses.weight and losses.clicks in (0, losses.weight):
            self.notices.warn(
                f"{'Every' if losses.clicks else 'No'} row is a click, so AucLoss is undefined. "
                "Is this the right label column?"
            )
        rate, ratio_found = self.settings.negative_rate, losses.metrics().click_ratio
        if rate < 0.5 and ratio_found and ratio_found > rate**-0.5 and losses.clicked_rows > 100:
            self.notices.warn(
                f"The click ratio is {ratio_found:.1f}, as if the rows were not downsampled as "
                f"negative_rate = {rate:g} says. For a full log, give negative_rate = 1."
            )
        for figures in scores.slicings:
            if figures.names == [NO_VALUE]:
                self.notices.warn(f"No row has a value of {quoted(figures.slicing)} to slice by.")

    def _warn_of_groups(self, ranking: GroupRanking, figures: GroupFigures) -> None:
        column = quoted(self.settings.group or "")
        if ranking.failure:
            self.notices.warn(f"The ranking within {column} is not measured: {ranking.failure}.")
        elif not figures.counts[0]:
            self.notices.warn(f"No group of {column} has both a click and a non-click to rank.")
        if ranking.ungrouped_rows:
            self.notices.warn(
                f"{ranking.ungrouped_rows:,} rows have no value of {column}, so they are in no group."
            )
