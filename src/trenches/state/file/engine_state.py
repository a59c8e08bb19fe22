"""The stored names of what an engine holds besides its records, such as vectors and the blend.

A model that has none of them stores nothing here. Stored names never change.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from trenches.engine.blend.auto import Portfolio
from trenches.engine.blend.blend import Blend
from trenches.engine.factors.vectors import Vectors
from trenches.engine.level.prior import Prior
from trenches.engine.level.sample import FACTS, RecentSample, SampledRows
from trenches.engine.level.schedule import Schedule
from trenches.engine.members import Members
from trenches.engine.upkeep.bound import Evictions
from trenches.engine.upkeep.forgetting import Progress
from trenches.engine.variant_group import VariantGroup
from trenches.engine.variants import Engine
from trenches.engine.vocabulary.tags import Tags
from trenches.features.cells.numbering import numbered
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import Schema
from trenches.settings import Settings
from trenches.state.file.arrays import read_array, write_array
from trenches.state.file.container import Reader, Writer

Json = dict[str, Any]


def write_members(members: Members, writer: Writer) -> Json:
    stored: Json = {}
    if members.with_prior:
        stored["prior"] = {"clicks": members.prior.clicks, "rows": members.prior.rows}
    if members.tags.signals[1:] and members.settings[0].names:
        stored["tags"] = members.tags.signals
    if members.machines:
        machines = members.machines.values()
        stored["vectors"] = [m.vectors and _write_vectors(m.vectors, writer) for m in machines]
    return stored


def read_members(members: Members, stored: Json, reader: Reader) -> None:
    members.prior = read_prior(stored)
    for machine, own in zip(members.machines.values(), stored.get("vectors", []), strict=True):
        machine.vectors = own and _read_vectors(machine.settings, own, reader)


def read_prior(stored: Json) -> Prior:
    return (
        Prior(stored["prior"]["clicks"], stored["prior"]["rows"]) if "prior" in stored else Prior()
    )


def write_level(engine: Engine, schema: Schema | None, writer: Writer) -> Json:
    stored: Json = {"shifts": engine.shifts.tolist()}
    if engine.sample and schema:
        stored["sample"] = {"schedule": engine.sample.schedule._asdict(), "rows": None}
        if rows := engine.sample.rows():
            rows = rows.under(schema)
            facts = {name: rows.facts[name] for name in FACTS.names or ()}
            stored["sample"]["rows"] = writer.chunk(_by_distinct_keys(rows) | facts)
    return stored


def _by_distinct_keys(rows: SampledRows) -> dict[str, np.ndarray]:
    """Return the features with each key, signal and tag stored once."""
    offsets, keys, signals, values = rows.features
    codes, keys, firsts = numbered(keys)
    signals, tags = (np.append(np.uint16(0), each[firsts[1:]]) for each in (signals, rows.tags))
    by_feature = {"offsets": offsets, "codes": codes, "values": values}
    return by_feature | {"keys": keys, "signals": signals, "tags": tags}


def read_level(engine: Engine, schema: Schema, reader: Reader) -> None:
    engine.shifts[:] = reader.manifest.get("shifts", 0)  # Version 1 has none.
    if stored := reader.manifest.get("sample"):
        rows = None
        for chunk in reader.chunks([stored["rows"]] if stored["rows"] else []):
            keys, signals, tags = (chunk[n][chunk["codes"]] for n in ("keys", "signals", "tags"))
            features = FeatureRows(chunk["offsets"].copy(), keys, signals, chunk["values"].copy())
            facts = np.zeros(features.rows, FACTS)
            for name in FACTS.names or ():
                facts[name] = chunk[name]
            rows = SampledRows(features, schema, tags, facts)
        engine.sample = RecentSample(Schedule(**stored["schedule"]), rows)


def read_tags(stored: Json) -> Tags:
    return Tags([None if each is None else tuple(each) for each in stored.get("tags", [])])


def write_upkeep(group: VariantGroup) -> Json:
    """Return the fields of a table's entry that are about its bound and its forgetting."""
    stored: Json = {}
    if group.bound:
        evictions = group.bound.evictions
        stored["evictions"] = {"times": evictions.times, "features": evictions.features}
    if group.forgetting:
        progress = group.forgetting.progress
        stored["forgetting"] = {
            "clock": _write_clock(progress.clock),
            "searched_at": _write_clock(progress.searched_at),
            "next_search": progress.next_search,
            "faded": progress.faded,
        }
    return stored


def read_upkeep(group: VariantGroup, stored: Json) -> None:
    if group.bound:
        group.bound.evictions = Evictions(*map(stored["evictions"].get, ("times", "features")))
    if group.forgetting:
        own = stored["forgetting"]
        clocks = np.array([own["clock"], own["searched_at"]], float)
        group.forgetting.restore(Progress(clocks[0], clocks[1], own["next_search"], own["faded"]))


def _write_clock(clock: np.ndarray) -> list[float | None]:
    return [None if math.isnan(reading) else reading for reading in clock.tolist()]


def write_progress(blend: Blend, portfolio: Portfolio | None, writer: Writer) -> Json:
    """Return what it takes to go on fitting a blend, apart from its frozen members."""
    return {
        "active": blend.active,
        "rows": blend.rows,
        "clicks": blend.clicks,
        "end": blend.end,
        "steps": blend.steps,
        "older": write_array(blend.older, writer),
        "newer": write_array(blend.scored(), writer),
        "auto": portfolio and dataclasses.asdict(portfolio) | {"fields": _as_hex(portfolio.fields)},
    }


def read_progress(blend: Blend, stored: Json, reader: Reader) -> Portfolio | None:
    blend.active, blend.steps = stored["active"], tuple(stored["steps"])
    blend.rows, blend.clicks, blend.end = stored["rows"], stored["clicks"], stored["end"]
    blend.older = read_array(stored["older"], reader)
    blend.newer = [read_array(stored["newer"], reader)]
    if not stored["auto"]:
        return None
    auto = {"favours_first": False, "min_count_among_rare": 1} | stored["auto"]  # As in version 1.
    return Portfolio(**auto | {"fields": [int(seed, 16) for seed in stored["auto"]["fields"]]})


def _write_vectors(vectors: Vectors, writer: Writer) -> Json:
    arrays: dict[str, np.ndarray] = {
        "values": vectors.values[: vectors.count],
        "squares": vectors.squares[: vectors.count],
        "keys": vectors.keys[: vectors.count],
        "r": vectors.r,
        "r_squares": vectors.r_squares,
    }
    stored = {name: write_array(array, writer) for name, array in arrays.items()}
    return stored | {"fields": _as_hex(vectors.fields), "min_count": vectors.min_count}


def _read_vectors(settings: Settings, stored: Json, reader: Reader) -> Vectors:
    vectors = Vectors(settings, stored["min_count"], [int(seed, 16) for seed in stored["fields"]])
    vectors.values, vectors.squares, vectors.keys, vectors.r, vectors.r_squares = (
        read_array(stored[name], reader) for name in ("values", "squares", "keys", "r", "r_squares")
    )
    vectors.count = len(vectors.values)
    return vectors


def _as_hex(seeds: list[int]) -> list[str]:
    return [f"{seed:016x}" for seed in seeds]
