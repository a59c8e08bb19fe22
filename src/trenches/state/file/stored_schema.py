"""The names under which a model's schema is stored. They never change."""

from collections.abc import Iterator
from typing import Any

from trenches.features.schema.schema import Column, Schema
from trenches.keys.column_names import normal_name
from trenches.state.file.fields import Field, Json, Record

COLUMN = Record(
    Column,
    name="name",
    kind="kind",
    holds="holds",
    is_feature="is_feature",
    edges=Field("edges", read=tuple),
    scale="scale",
    buckets_fractions="buckets_fractions",
    booleans=Field("booleans", read=tuple),
    pad="pad",
)
SCHEMA = Record(
    Schema,
    label="label",
    weight="weight",
    time="time",
    query="query",
    columns=COLUMN.many("columns", tuple),
    crosses=Field("crosses", read=lambda crosses: tuple(map(tuple, crosses))),
    ignored=Field("ignored", read=tuple),
    sparse="sparse",
    is_open="is_open",
    impressions="impressions",
    reading="reading",
    position="position",
    stage="stage",
)


def digested(column: Json) -> Iterator[Any]:
    """Yield what decides predictions in a stored column."""
    yield column["name"] if column["kind"] == "namespace" else normal_name(column["name"])
    yield from (column["kind"], column["is_feature"])
    if column["holds"] in ("vectors", "weighted items"):
        yield column["holds"]
    if column["kind"] == "categorical":
        yield column["holds"] in ("integers", "fractions")
    yield from (column[name] for name in ("edges", "scale", "buckets_fractions") if name in column)
    if column.get("pad"):
        yield column["pad"]
