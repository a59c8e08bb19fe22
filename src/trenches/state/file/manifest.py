"""The names under which a model is stored. `docs/model-file.md` describes them.

Stored names never change. To rename an attribute, change only its side of the tables below.
"""

import hashlib
import json
from typing import Any

import numpy as np

from trenches.calibration.aggregates import Aggregates
from trenches.calibration.layer import Fitted, Layer
from trenches.calibration.recent import Recent
from trenches.errors import SettingsError, quoted
from trenches.keys import feature_keys
from trenches.settings import Settings
from trenches.state.file import container
from trenches.state.file.fields import Field, Json, NewerFormatError, Record
from trenches.state.file.stored_history import HISTORY
from trenches.state.file.stored_schema import COLUMN, SCHEMA, digested
from trenches.state.state import State

_PREDICTING = "prior", "shifts", "vectors", "blend", "trees", "positions"
# The schema records the effect of these, so they stay out of the digest.
_COLUMN_SETTINGS: Json = {
    **dict.fromkeys(["label", "weight", "time", "time_format", "query", "position", "stage"]),
    **dict.fromkeys(["slice", "ignore", "categorical", "bucket", "numeric", "text", "cross"], ()),
}
# What a setting means where a file of version 1 leaves it out, whatever the default is today.
FORMAT_1_SETTINGS: Json = _COLUMN_SETTINGS | {
    **{"buckets_per_octave": 2, "prior": False, "history": False},
    **{"rule": "ftrl", "rate": "gradients", "rate_power": 0.5, "min_count": 10},
    **{"alpha": 0.1, "beta": 0.1, "l1": 1.0, "l2": 1.0, "intercept": True, "variants": None},
    **{"without": (), "dropout": 0.0, "bags": 1, "normalize": None, "hash_bits": None},
    **{"inclusion": None, "precision": "float64", "shared_value": False, "names": True},
    **{"subsample": 1.0, "negative_rate": 1.0, "calibrate": None, "calibrate_by": None, "seed": 0},
}


_LAYER = Record(
    Layer,
    method="method",
    column=Field("column", COLUMN.write, COLUMN.read),
    by_stage="by_stage",
    variants=Record(Fitted, keys="keys", curves="curves").many("variants"),
)


def describe(
    state: State, tables: list[Json], names: list[Json], engine: Json, writer: container.Writer
) -> Json:
    """Return the manifest of a model whose tables, names and other `engine` state have been written."""
    manifest = {
        "kind": "serving" if state.is_serving else "training",
        "keys": feature_keys.VERSION,
        "settings": state.settings.stored(),
        "schema": SCHEMA.write(state.schema),
        "history": HISTORY.write(state.history),
        "tables": tables,
        "names": names,
        "calibration": _LAYER.write(state.layer),
        "recent": state.recent and _write_recent(state.recent, writer),
        **engine,
    }
    return manifest | {"digest": _digest(manifest)}


def restore(reader: container.Reader) -> Json:
    """Return the attributes of the stored `State`, except its engine and names."""
    manifest = reader.manifest
    if manifest["keys"] != feature_keys.VERSION:
        raise NewerFormatError(f"keys of version {manifest['keys']}")
    settings = _read_settings(manifest["settings"])
    recent = manifest["recent"]
    return {
        "settings": settings,
        "schema": SCHEMA.read(manifest["schema"]),
        "history": HISTORY.read(manifest["history"]),
        "layer": _LAYER.read(manifest["calibration"]),
        "recent": recent and _read_recent(recent, len(settings.of_variants), reader),
    }


def _read_settings(stored: Json) -> Settings:
    names = set(stored).union(*(stored["variants"] or {}).values())
    if unknown := names - Settings().stored().keys():
        raise NewerFormatError(f"the setting {quoted(min(unknown))}")
    try:
        return Settings().changed(FORMAT_1_SETTINGS | stored)
    except SettingsError as error:
        raise NewerFormatError(f"settings ({str(error).rstrip('.')})") from None


def _write_recent(recent: Recent, writer: container.Writer) -> Json:
    stretches = []
    for each in recent.older, recent.newer:
        keys, cells = np.array(list(each.slots), np.uint64), np.flatnonzero(each.sums)
        chunk = writer.chunk({"key": keys, "cell": cells, "sum": each.sums.reshape(-1)[cells]})
        stretches.append(chunk | {"names": each.names[1:]})
    column = COLUMN.write(recent.column)
    return {"rows": recent.rows, "end": recent.end, "column": column, "stretches": stretches}


def _read_recent(stored: Json, variants: int, reader: container.Reader) -> Recent:
    both, entries = (Aggregates(variants), Aggregates(variants)), stored["stretches"]
    for each, entry, chunk in zip(both, entries, reader.chunks(entries), strict=True):
        each.column = COLUMN.read(stored["column"])
        for key, name in zip(chunk["key"].tolist(), entry["names"], strict=True):
            each.slot_of(key, name)
        each.sums.reshape(-1)[chunk["cell"]] = chunk["sum"]
    return Recent(*both, stored["rows"], stored["end"])


def _digest(manifest: Json) -> str:
    """Return a hash of what decides predictions. Feature names and the history are left out."""
    schema = manifest["schema"] or {"columns": [], "crosses": []}
    parts = [
        {k: value for k, value in manifest["settings"].items() if k not in _COLUMN_SETTINGS},
        [list(digested(column)) for column in schema["columns"]],
        schema["crosses"],
        manifest["calibration"],
        [chunk["sha256"] for table in manifest["tables"] for chunk in table["state"]],
    ]
    parts += [_without_offsets(manifest[k]) for k in _PREDICTING if k in manifest]
    parts += [t["forgetting"]["clock"] for t in manifest["tables"] if "forgetting" in t]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _without_offsets(stored: Any) -> Any:
    """Where a chunk lies depends on the names before it, which are no part of the digest."""
    if isinstance(stored, dict):
        return {name: _without_offsets(value) for name, value in stored.items() if name != "offset"}
    return list(map(_without_offsets, stored)) if isinstance(stored, list) else stored
