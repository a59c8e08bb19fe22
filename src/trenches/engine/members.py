"""The variants that learn, in as few tables as they can share. A blend is not one of them."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.factors.machine import FactorMachine
from trenches.engine.family import Seen, TrainingBatch
from trenches.engine.level.prior import Prior
from trenches.engine.linear.holding import LARGEST_LOG_ODDS
from trenches.engine.retired import Retired
from trenches.engine.scorer import Scorer, ServingTable
from trenches.engine.variant_group import Spread, VariantGroup
from trenches.engine.vocabulary.tags import Tags
from trenches.errors import SettingsError
from trenches.features.cells.numbering import numbered
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import Schema
from trenches.jit.memory import physical_memory
from trenches.settings import Settings

_SHARE_OF_MEMORY = 0.7


class Members:
    def __init__(
        self, variants: Sequence[Settings], is_serving: bool = False, expected: Sequence[int] = ()
    ) -> None:
        """`expected` are the numbers of features in the tables."""
        self.settings, self.prior, self.tags = list(variants), Prior(), Tags()
        self.with_prior = [number for number, each in enumerate(variants) if each.prior]
        has_intercept = any(each.intercept for each in variants)
        exact = [number for number, each in enumerate(variants) if not each.hash_bits]
        self._in_parts = [exact] if exact else []
        self._in_parts += [[number] for number, each in enumerate(variants) if each.hash_bits]
        kind: type[ServingTable | VariantGroup] = ServingTable if is_serving else VariantGroup
        if variants[0].shared_value:
            from trenches.engine.shared_value import SharedValue as kind
        sizes = itertools.chain(expected, itertools.repeat(0))
        self.parts: list[Scorer] = [
            kind([FeatureTransform(variants[n], has_intercept) for n in own], next(sizes))
            for own in self._in_parts
        ]
        self.groups = [part for part in self.parts if isinstance(part, VariantGroup)]
        places = {
            member: (part, index)
            for part, own in zip(self.parts, self._in_parts, strict=True)
            for index, member in enumerate(own)
        }
        self.places = [places[member] for member in range(len(places))]
        self._list_families()

    def _list_families(self) -> None:
        self.families = [part.families[index] for part, index in self.places]
        self.machines = {n: f for n, f in enumerate(self.families) if isinstance(f, FactorMachine)}
        self.retired = [n for n, f in enumerate(self.families) if isinstance(f, Retired)]

    def retire(self, member: int) -> None:
        """Drop all that a member has learned. It learns no more."""
        part, index = self.places[member]
        assert isinstance(part, VariantGroup)
        part.retire(index)
        self._list_families()

    def learn(
        self, batch: TrainingBatch, initial: np.ndarray | None, spread: Spread
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each member's log-odds from before each row, and the places of features to name."""
        if self.machines:
            self._check_memory(batch, len(batch.features.keys))
        log_odds = np.zeros((len(self.places), len(batch.labels)))
        if initial is not None:
            log_odds += initial
        if self.with_prior:
            log_odds[self.with_prior] += self.prior.learn(batch.labels, batch.weights, initial)
        if len(self.groups) == 1:
            return log_odds, self.groups[0].learn(batch, log_odds, spread)
        gained = []
        for group, members in zip(self.groups, self._in_parts, strict=True):
            own = log_odds[members]
            gained.append(group.learn(batch, own, spread))
            log_odds[members] = own
        return log_odds, np.concatenate(gained)

    def _check_memory(self, batch: TrainingBatch, distinct: int) -> None:
        """Refuse a batch whose vectors might not fit, before any of it is learned.

        It has at most so many `distinct` features. They are counted only if that could matter.
        """
        needed = fields = 0
        for machine in self.machines.values():
            if vectors := machine.vectors:
                fields = max(
                    len(vectors.fields), int(np.count_nonzero(machine.seeds(batch.schema)))
                )
                new = min(distinct, len(batch.features.keys) // vectors.min_count)
                needed += vectors.bytes_for(vectors.count + new, fields)
        memory = physical_memory()
        if needed <= _SHARE_OF_MEMORY * memory:
            return
        counted = len(numbered(batch.features.keys)[1])
        if counted < distinct:
            self._check_memory(batch, counted)
        else:
            raise SettingsError(
                f"The factor vectors of {fields:,} columns would take {needed / 1e9:,.1f} GB, and this "
                f"machine has {memory / 1e9:,.1f} GB. Train anew with fewer --fields, a higher "
                "--factor-min-count, fewer --factors, or --interactions fm."
            )

    def see(self, features: FeatureRows, schema: Schema, members: Sequence[int]) -> list[Seen]:
        """Look the features up once in each table."""
        seen, found = [], {}
        for member in members:
            part, index = self.places[member]
            own = part.transforms[index].apply(features, schema)
            if part not in found:
                found[part] = part.table.find(own.keys)
            seen.append(Seen(part.families[index], own, found[part]))
        return seen

    def score(
        self,
        seen: Sequence[Seen],
        schema: Schema,
        initial: np.ndarray | None,
        contexts: Sequence[Seen] = (),
    ) -> np.ndarray:
        """Return the log-odds by member and row, starting from the `initial` ones."""
        log_odds = np.zeros((len(seen), seen[0].features.rows))
        if initial is not None:
            log_odds += initial
        for number, (rows, out) in enumerate(zip(seen, log_odds, strict=False)):
            if rows.family.settings.prior:
                out += self.prior.log_odds
            rows.family.score(rows, contexts[number] if contexts else None, schema, out)
        return np.minimum(np.maximum(log_odds, -LARGEST_LOG_ODDS), LARGEST_LOG_ODDS, out=log_odds)

    def frozen(self, members: Sequence[int]) -> "Members":
        """Return a copy of what some members need to predict."""
        tables = sorted({self.parts.index(self.places[member][0]) for member in members})
        kept = [
            self.parts[n].serving_records(
                [i for i, m in enumerate(self._in_parts[n]) if m in members]
            )
            for n in tables
        ]
        sizes = [sum(len(chunk[0]) for chunk in chunks) for chunks in kept]
        copy = Members([self.settings[member] for member in members], True, sizes)
        for part, chunks in zip(copy.parts, kept, strict=True):
            for chunk in chunks:
                part.table.insert(dict(zip(part.table.record_type.names or (), chunk, strict=True)))
        for number, machine in copy.machines.items():
            vectors = self.machines[members[number]].vectors
            machine.vectors = vectors and vectors.for_serving()
        copy.prior = dataclasses.replace(self.prior)
        return copy

    def only(self, member: int) -> "Members":
        """Return a copy of one member, which can go on learning in place of these."""
        part, index = self.places[member]
        assert isinstance(part, VariantGroup)
        copy = Members([self.settings[member]], False, [part.table.size])
        part.copy_variant(index, copy.groups[0])
        for machine in copy.machines.values():
            machine.vectors = self.machines[member].vectors
        copy.prior, copy.tags = self.prior, self.tags
        return copy
