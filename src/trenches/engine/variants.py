"""A model's variants, numbered as in its settings. With a blend, that is variant 0."""

import functools
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import NamedTuple, Self

import numpy as np

from trenches.engine.blend.auto import Portfolio
from trenches.engine.blend.blend import FIRST_STRETCH, Blend
from trenches.engine.explanation import Mix
from trenches.engine.family import TrainingBatch
from trenches.engine.history.learner import HistoryLearner
from trenches.engine.history.trees import HistoryTrees
from trenches.engine.level.fitting import fit_shift
from trenches.engine.level.sample import RecentSample
from trenches.engine.members import Members
from trenches.engine.roles import Roles, lacking
from trenches.engine.scorer import ServingTable
from trenches.engine.uncertainty import check_has_uncertainty, uncertainties
from trenches.engine.variant_group import Spread
from trenches.engine.vocabulary.vocabulary import Lookup
from trenches.errors import SettingsError
from trenches.features.cells.rows import ABSENT, FeatureRows
from trenches.features.schema.schema import Schema
from trenches.settings import Settings

_FEATURES_FOR_THREADS = 2**15


class Learned(NamedTuple):
    log_odds: np.ndarray
    """For each variant and row, from before the row was learned."""
    gained: np.ndarray
    """The places of the features that have gained a weight, and need a name."""
    blends: Sequence[tuple[int, dict[str, float]]] = ()
    """After how many of the rows the blend was fitted anew, and its weights then."""


class Scored(NamedTuple):
    log_odds: np.ndarray
    """For each variant and row. The other fields are for the first variant."""
    features: FeatureRows
    """As the variant sees them."""
    uncertainties: np.ndarray | None
    roots: np.ndarray = ABSENT
    """The sqrt(n) of each of the `features`, if that was asked for."""
    of_stages: np.ndarray | None = None
    """If some rows lack the model's stage: the log-odds by variant, stage and row."""
    lacks_stage: np.ndarray = ABSENT


def spread_over(threads: int, features: int) -> Spread:
    return _pool(threads).map if threads > 1 and features >= _FEATURES_FOR_THREADS else map


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its threads.


def _mean(mix: Mix, of_members: dict[int, np.ndarray] | np.ndarray) -> np.ndarray:
    return functools.reduce(np.add, [weight * of_members[member] for member, weight in mix])


class Engine:
    def __init__(self, settings: Settings, members: Members) -> None:
        self.members, self.parts, self.groups = members, members.parts, members.groups
        self._names = list(settings.of_members)
        self.blend = Blend.of(len(members.families)) if settings.blend else None
        self.portfolio = Portfolio.of(members) if settings.auto and self.groups else None
        self.history = HistoryLearner(settings) if settings.history and self.groups else None
        self.trees: HistoryTrees | None = self.history.trees if self.history else None
        """They add to the blend's log-odds."""
        self.roles = Roles(settings.buckets_per_octave)
        self.shifts = np.zeros(len(settings.of_variants))
        """What each variant adds to its log-odds when it predicts. Learning never sees it."""
        self.sample = RecentSample() if members.with_prior and self.groups else None
        self.rows_since_fit = 0
        """How many rows were learned after the shifts were fitted."""

    @classmethod
    def learning(cls, settings: Settings, expected: Sequence[int] = ()) -> Self:
        """`expected` are the numbers of features in the tables."""
        return cls(settings, Members(list(settings.of_members.values()), False, expected))

    @classmethod
    def serving(cls, settings: Settings, expected: Sequence[int]) -> Self:
        return cls(settings, Members(list(settings.of_members.values()), True, expected))

    @property
    def size(self) -> int:
        return sum(part.table.size for part in self.parts)

    @property
    def nbytes(self) -> int:
        vectors = [each.vectors for each in self.members.machines.values() if each.vectors]
        counts = self.trees.counts.table.nbytes if self.trees else 0
        return sum(p.nbytes for p in self.parts) + sum(each.nbytes for each in vectors) + counts

    @property
    def evicted(self) -> int:
        """Return how many features `max_features` has evicted in the model's life."""
        return sum(group.bound.evictions.features for group in self.groups if group.bound)

    @property
    def faded(self) -> int:
        """Return how many features have faded away and left the table in the model's life."""
        return sum(group.forgetting.progress.faded for group in self.groups if group.forgetting)

    def advance_clock(self, rows: int, latest_time: float) -> None:
        """Move the clock past some rows of counts, before they are learned. The time may be NaN."""
        for forgetting in filter(None, (group.forgetting for group in self.groups)):
            passed, seconds = forgetting.progress.clock
            forgetting.move_to(np.array([passed + rows, np.fmax(seconds, latest_time)]))

    def mix(self, variant: int) -> Mix:
        """A retired variant predicts as the blend's members do together."""
        if self.blend is None or (variant and variant - 1 not in self.members.retired):
            return [(variant - bool(self.blend), 1.0)]
        return [(n, weight) for n, weight in enumerate(self.blend.weights.tolist()) if weight]

    def blend_weights(self) -> dict[str, float]:
        """Return each variant's weight in the blend, by its name. Without a blend it is empty."""
        return (
            dict(zip(self._names, self.blend.weights.tolist(), strict=True)) if self.blend else {}
        )

    def is_retired(self, variant: int) -> bool:
        """Return whether `auto` has taken away a variant's place in the blend."""
        return bool(self.blend and variant and variant - 1 not in self.blend.active)

    def prior_log_odds(self, variant: int) -> float:
        """Return what a variant's log-odds start from: the click rate so far, and the shift."""
        return self._share_with_prior(variant) * self.members.prior.log_odds + self.shifts[variant]

    def _share_with_prior(self, variant: int) -> float:
        return sum(weight for n, weight in self.mix(variant) if self.members.settings[n].prior)

    def fit_level(self, schema: Schema) -> None:
        """Fit the shift of each variant that has `prior`, on the sample of recent rows."""
        self.rows_since_fit = 0
        rows = self.sample and self.sample.rows()
        if not rows:
            return
        variants = [n for n in range(len(self.shifts)) if self._share_with_prior(n)]
        facts, rate = rows.facts, self.members.settings[0].negative_rate
        scored = self.unshifted(rows.under(schema).features, schema, variants, facts["initial"])
        labels = facts["label"]
        # In the terms of the full log, where non-clicks were left out of this one.
        clicks, others = facts["weight"] * labels, facts["weight"] * (1 - labels) / rate
        labels, weights = clicks / (clicks + others), clicks + others
        self.shifts = np.zeros(len(self.shifts))
        for variant, log_odds in zip(variants, scored.log_odds, strict=True):
            self.shifts[variant] = fit_shift(log_odds + math.log(rate), labels, weights)

    def fit_trees(self, schema: Schema) -> None:
        if self.history and self.blend:
            self.history.fit(self.blend.rows, schema)

    def trees_of(self, variant: int) -> HistoryTrees | None:
        """Return the trees that add to a variant's log-odds, if there are any."""
        return self.trees if self.trees and self.trees.forest.size and not variant else None

    def has_pairs(self, variant: int) -> bool:
        machines = self.members.machines
        return any(n in machines and machines[n].vectors for n, _ in self.mix(variant))

    def nonzero(self, variant: int) -> int:
        """Return how many weights are not 0. A blend has those of all the variants that it uses."""
        if self.blend and variant - 1 in self.members.retired:
            return 0
        places = (self.members.places[member] for member, _ in self.mix(variant))
        return sum(part.nonzero(index) for part, index in places)

    def look_up(self, features: FeatureRows) -> Lookup | None:
        """Find the ids of rows that are soon to be learned. Any thread may, without the state's lock."""
        first = self.groups[0]
        is_exact = not first.transforms[0].settings.hash_bits
        return first.table.vocabulary.look_up(features.keys) if is_exact else None

    def learn(
        self,
        batch: TrainingBatch,
        initial: np.ndarray | None = None,
        threads: int = 1,
        is_first_pass: bool = True,
    ) -> Learned:
        """Predict each row, then learn from it. Its log-odds start from the `initial` ones.

        A row without a position is learned at the top, where it would be scored.
        """
        if batch.schema.stage and is_first_pass:
            self.roles.count_stages(batch)
        if not (signal := batch.schema.position_signal):
            return self._learn(batch, initial, threads, is_first_pass)
        rows, origins = np.flatnonzero(lacking(batch.features, signal)), None
        tops, new = self.roles.count_positions(batch, rows)
        if tops.any():
            features, origins = batch.features.with_added(rows[tops != 0], tops[tops != 0], signal)
            tags = batch.tags(np.arange(len(batch.features.keys)))
            tags = np.append(tags, self.members.tags.of_signals(batch.schema)[signal])[origins]
            batch = batch._replace(features=features, tags=tags.take, lookup=None)
        learned = self._learn(batch, initial, threads, is_first_pass)
        gained = learned.gained if origins is None else origins[learned.gained]
        return learned._replace(gained=np.append(new, gained[gained >= 0]))

    def _learn(
        self, batch: TrainingBatch, initial: np.ndarray | None, threads: int, is_first_pass: bool
    ) -> Learned:
        spread, rows = spread_over(threads, len(batch.features.keys)), len(batch.labels)
        self.follow(batch, initial)
        if self.blend is None:
            return Learned(*self.members.learn(batch, initial, spread))
        # A later pass's rows are not new to the frozen members, so the blend's weights then stay.
        blend, numbers, start = self.blend, self.blend.rows + (batch.weights > 0).cumsum(), 0
        pieces: list[tuple[np.ndarray, np.ndarray]] = []
        blends = []
        while start < rows or not pieces:
            stop = int(np.searchsorted(numbers, blend.end)) + 1 if is_first_pass else rows
            piece, first = batch.part(start, stop), batch.features.offsets[start]
            own = None if initial is None else initial[start:stop]
            log_odds, gained = self._learn_piece(blend, piece, own, spread, is_first_pass)
            pieces.append((log_odds, first + gained))
            if is_first_pass and blend.rows == blend.end:
                self._end_stretch(blend, batch.schema)
                blends.append((stop, self.blend_weights()))
            start = stop
        of_rows, of_places = zip(*pieces, strict=True)
        return Learned(np.hstack(of_rows), np.concatenate(of_places), blends)

    def follow(self, batch: TrainingBatch, initial: np.ndarray | None) -> None:
        """Take rows that are learned into the sample of recent ones."""
        if self.sample:
            if len(batch.ages) and (forgetting := self.groups[0].forgetting):
                # Rows of counts are shuffled, so their order does not tell which are recent.
                batch = batch._replace(weights=batch.weights * forgetting.shares_left(batch))
            self.sample.add(batch, initial)
            self.rows_since_fit += len(batch.labels)

    def _learn_piece(
        self,
        blend: Blend,
        batch: TrainingBatch,
        initial: np.ndarray | None,
        spread: Spread,
        is_first_pass: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Learn rows of one stretch. Return each variant's log-odds, and the places to name."""
        forgetting = self.groups[0].forgetting
        timed = forgetting.timed(batch) if forgetting and self.history else batch
        of_members, gained = self.members.learn(batch, initial, spread)
        blended = _mean(self.mix(0), of_members)
        of_members[self.members.retired] = blended
        if is_first_pass:
            if self.portfolio and blend.rows < FIRST_STRETCH:
                self.portfolio.count_fields(self.members, batch)
            scores = blend.score_frozen(batch, initial)
            if self.history:
                added, counted = self.history.learn(timed, scores)
                blended, gained = blended + added, np.append(gained, counted)
        return np.vstack([blended, of_members]), gained

    def _end_stretch(self, blend: Blend, schema: Schema) -> None:
        fitted = blend.refit(bool(self.portfolio and self.portfolio.favours_first))
        if self.history:
            self.history.end_stretch(blend.rows, schema)
        if self.portfolio:
            self.portfolio.review(self.members, blend, fitted)
            if self.history and not self.history.is_worth_its_cost:
                self.history = self.trees = None
        blend.start_stretch(self.members, self.history is not None)

    def score(
        self,
        features: FeatureRows,
        schema: Schema,
        variants: Sequence[int],
        initial: np.ndarray | None,
        uncertain: bool = False,
        context: FeatureRows | None = None,
        with_roots: bool = False,
    ) -> Scored:
        """Score each row as if it also held the one row of `context`."""
        scored = self.unshifted(features, schema, variants, initial, uncertain, context, with_roots)
        for variant, log_odds in zip(variants, scored.log_odds, strict=True):
            log_odds += self.shifts[variant]
            if trees := self.trees_of(variant):
                log_odds += trees.score(features, schema, context)
        if self.roles.positions:
            at_top = lacking(features, schema.position_signal, context)
            for variant, log_odds in zip(variants, scored.log_odds, strict=True):
                log_odds += at_top * self.position_weights(schema, variant)[0]
        lacks = lacking(features, schema.stage_signal, context) if self.roles.stages else None
        if lacks is not None and lacks.any():
            terms = np.array([self._stage_terms(features, schema, v, context) for v in variants])
            return scored._replace(
                of_stages=scored.log_odds[:, None] + lacks * terms, lacks_stage=lacks
            )
        return scored

    def position_weights(self, schema: Schema, variant: int) -> np.ndarray:
        """Return the weight of each of the `roles.positions`."""
        return self.weights_of(self.roles.position_keys(schema), variant)

    def _stage_terms(
        self, features: FeatureRows, schema: Schema, variant: int, context: FeatureRows | None
    ) -> np.ndarray:
        """Return what each stage adds to each row's log-odds."""
        weights = functools.partial(self.weights_of, variant=variant)
        terms = self.roles.stage_terms(features, schema, weights)
        terms += weights(self.roles.stage_keys(schema))[:, None]
        return terms + self.roles.stage_terms(context, schema, weights) if context else terms

    def unshifted(
        self,
        features: FeatureRows,
        schema: Schema,
        variants: Sequence[int],
        initial: np.ndarray | None = None,
        uncertain: bool = False,
        context: FeatureRows | None = None,
        with_roots: bool = False,
    ) -> Scored:
        """Score the rows as learning would. A blend's uncertainty is that of its first member."""
        mixes = [self.mix(variant) for variant in variants] if self.blend else []
        used = list(dict.fromkeys(n for mix in mixes for n, _ in mix)) if mixes else variants
        own_settings = (self.members.settings[member] for member in used)
        # A norm, and a slot that features share, depend on the whole row.
        if context and any(each.normalize or each.hash_bits for each in own_settings):
            features, context = features.with_context(context), None
        seen = self.members.see(features, schema, used)
        contexts = self.members.see(context, schema, used) if context else []
        log_odds = self.members.score(seen, schema, initial, contexts)
        if mixes:
            of_members = dict(zip(used, log_odds, strict=True))
            log_odds = np.array([_mean(mix, of_members) for mix in mixes])
        roots = seen[0].family.roots(seen[0].found) if uncertain or with_roots else ABSENT
        doubts = uncertainties(seen[0], roots) if uncertain else None
        if contexts and doubts is not None:
            doubts += uncertainties(contexts[0], contexts[0].family.roots(contexts[0].found))
        return Scored(log_odds, seen[0].features, doubts, roots)

    def weights_of(self, keys: np.ndarray, variant: int) -> np.ndarray:
        """Return the keys' weights in the linear part."""
        mix, weights, found = self.mix(variant), {}, {}
        for member, _ in mix:
            part, index = self.members.places[member]
            if part not in found:
                found[part] = part.table.find(part.transforms[index].folded(keys))
            weights[member] = part.families[index].weights(found[part])
        return _mean(mix, weights)

    def nonzero_weights(self, variant: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys that have a weight in the linear part, in rising order, and the weights."""
        found = []
        for member, share in self.mix(variant):
            part, index = self.members.places[member]
            found += [(chunk[0], share * chunk[1]) for chunk in part.serving_records([index])]
        keys, weights = map(np.concatenate, zip(*found, strict=True))
        keys, places = np.unique(keys[weights != 0], return_inverse=True)
        return keys, np.bincount(places, weights[weights != 0], len(keys))

    def check_has_uncertainty(self, variant: int) -> None:
        check_has_uncertainty(self.members.settings[self.mix(variant)[0][0]])
        self.check_has_roots(variant)

    def check_has_roots(self, variant: int, otherwise: str = "") -> None:
        """Refuse a variant that does not know how much it has seen of each feature."""
        member = self.mix(variant)[0][0]
        part, index = self.members.places[member]
        if self.members.settings[member].rate == "global":
            raise SettingsError(
                f"rate = global treats all features alike, so it gives no uncertainty.{otherwise}"
            )
        if isinstance(part, ServingTable) and part.roots_for_serving(index) is None:
            raise SettingsError(
                "This serving model gives no uncertainty. Export the training model with "
                f"--uncertainty.{otherwise}"
            )

    def frozen(self, variant: int, settings: Settings, uncertain: bool = False) -> "Engine":
        """Return a copy of what one variant needs to predict, which has these `settings`."""
        members, shares = zip(*self.mix(variant), strict=True)
        copy = Engine(settings, self.members.frozen(members))
        copy.shifts[0], copy.roles = self.shifts[variant], deepcopy(self.roles)
        if copy.blend:
            copy.shifts[1:] = self.shifts[1 + np.array(members)]
            copy.blend.weights = np.array(shares)
            copy.trees = self.trees and self.trees.for_serving()
        if uncertain:
            self.check_has_roots(variant)
            (part, index), table = self.members.places[members[0]], copy.members.places[0][0]
            assert isinstance(table, ServingTable)
            table.compact_roots = part.roots_for_serving(index)
        return copy

    def only(self, variant: int) -> "Engine":
        """Return a copy of one variant, which can go on learning in place of this engine."""
        ((member, _),) = self.mix(variant)
        copy = Engine(self.members.settings[member], self.members.only(member))
        copy.shifts[0], copy.rows_since_fit = self.shifts[variant], self.rows_since_fit
        copy.sample, copy.roles = copy.sample and self.sample, self.roles
        return copy
