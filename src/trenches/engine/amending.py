"""Makes an engine for amended settings, which holds all that the old one had learned."""

import copy
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from trenches.engine.factors.machine import FactorMachine
from trenches.engine.family import Family
from trenches.engine.linear.converting import convert
from trenches.engine.variant_group import VariantGroup, bags_of
from trenches.engine.variants import Engine
from trenches.engine.vocabulary.table import Found
from trenches.engine.vocabulary.tags import TAG, UNKNOWN
from trenches.features.schema.schema import Schema
from trenches.features.schema.signals import used_signals
from trenches.settings import Settings

Sources = Sequence[int | None]
"""For each new member, the old one that it goes on from, if any."""


def amended_engine(
    old: Engine, settings: Settings, sources: Sources, kept: Sources, schema: Schema
) -> Engine:
    """`kept` has the sources that are the same variant, and not just copied for a new one."""
    sources = [None if source in old.members.retired else source for source in sources]
    pairs = [(n, source) for n, source in enumerate(sources) if source is not None]
    empty = Engine.learning(settings)
    origins = {
        empty.parts.index(empty.members.places[n][0]): old.members.places[source][0]
        for n, source in pairs
    }
    sizes = [origins[n].table.size if n in origins else 0 for n in range(len(empty.parts))]
    new = Engine.learning(settings, sizes)
    new.members.prior, new.members.tags = dataclasses.replace(old.members.prior), old.members.tags
    new.roles = old.roles
    for number, group in enumerate(new.groups):
        group.rows = old.groups[0].rows
        origin = origins.get(number)
        if isinstance(origin, VariantGroup):
            families = [
                (old.members.families[source], new.members.families[n])
                for n, source in pairs
                if new.members.places[n][0] is group
            ]
            group.continue_from(origin)
            _copy_records(origin, group, families, schema, new)
            for before, after in families:
                _copy_vectors(before, after)
        group.recount()
        group.removed = 1  # So that the names are checked against the new table.
    _continue_blend(old, new, sources, kept)
    _continue_history(old, new, settings, schema)
    for member, source in enumerate(kept):
        if source in old.members.retired and new.blend and member not in new.blend.active:
            new.members.retire(member)
    if new.sample and old.sample:
        new.sample, new.rows_since_fit = old.sample, old.sample.schedule.rows
    return new


def _continue_history(old: Engine, new: Engine, settings: Settings, schema: Schema) -> None:
    """Keep the history, without the columns that the variants no longer use."""
    if old.history and settings.history:
        new.history, new.trees = old.history, old.trees
        new.history.amend(settings, schema)
    elif new.history and new.blend:
        new.history.progress.stretch_start = new.blend.rows


def _copy_records(
    old: VariantGroup,
    new: VariantGroup,
    families: list[tuple[Family, Family]],
    schema: Schema,
    engine: Engine,
) -> None:
    own = {name for each in new.families for layout in each.layouts for name, _ in layout}
    shared = set(new.table.record_type.names or ()) & set(
        old.table.record_type.names or ()
    ) - own - {"key"}
    tags = engine.members.tags.of_signals(schema)
    unused = [tags[~used_signals(schema, after.settings)] for _, after in families]
    for _, before in old.table.ranges():
        after = new.table.admit(before.keys)
        for name in shared:
            after.write(name, before.read(name))
        for (ours, theirs), left_out in zip(families, unused, strict=True):
            for name in _copy_family(ours, theirs, before, after):
                if TAG in shared and len(left_out):
                    is_left_out = np.isin(after.read(TAG), left_out[left_out != UNKNOWN])
                    new.table.column(name)[after.ids[is_left_out]] = 0


def _copy_family(old: Family, new: Family, before: Found, after: Found) -> Iterator[str]:
    """Fill in a family's numbers, and yield their names."""
    for ours, theirs in zip(bags_of(old), bags_of(new), strict=True):
        convert(ours, theirs, before, after)
        yield from (name for name, _ in theirs.layout)
    if isinstance(old, FactorMachine) and isinstance(new, FactorMachine) and old.vectors:
        after.write(new.column, before.read(old.column))


def _copy_vectors(old: Family, new: Family) -> None:
    if isinstance(old, FactorMachine) and isinstance(new, FactorMachine):
        new.vectors = copy.deepcopy(old.vectors)
        if new.vectors:
            new.vectors.settings = new.settings
            if new.settings.factor_min_count != old.settings.factor_min_count:
                new.vectors.min_count = new.settings.factor_min_count


def _continue_blend(old: Engine, new: Engine, sources: Sources, kept: Sources) -> None:
    """Give the blend the weights that it had. A variant that is added has none until it earns some."""
    blend = new.blend
    if blend is None:
        return
    before = old.blend.weights if old.blend else np.arange(len(old.members.families)) == 0
    weights = np.array([0.0 if source is None else before[source] for source in kept])
    if old.blend and list(kept) == list(range(len(before))):
        new.blend, new.portfolio = old.blend, old.portfolio
        return
    if old.blend:
        active = [n for n, source in enumerate(kept) if source in (None, *old.blend.active)]
        active = active or blend.active
        new.blend = blend = old.blend.with_members(active, [sources[n] for n in active])
    if not weights.any():
        weights[blend.active] = 1
    blend.weights = weights / weights.sum()
    if old.portfolio:
        idle = [0 if source is None else old.portfolio.idle[source] for source in kept]
        new.portfolio = dataclasses.replace(old.portfolio, idle=idle)
