"""A model's state in its file: logical, in chunks by key range, never the table's memory image."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from trenches.calibration.layer import Layer
from trenches.calibration.recent import Recent
from trenches.engine.scorer import FixedWeights, Scorer
from trenches.engine.table.table import Table
from trenches.engine.uncertainty import CompactRoots
from trenches.engine.variant_group import VariantGroup
from trenches.engine.variants import Engine
from trenches.errors import ModelFileError, SettingsError
from trenches.keys import feature_keys
from trenches.keys.column_names import normal_name
from trenches.output.files import check_writable, replacing
from trenches.schema.schema import CATEGORICAL, NAMESPACE, Column, Schema
from trenches.settings import Settings
from trenches.settings.declared import FORMATS, names_columns
from trenches.state.file import container
from trenches.state.history import History
from trenches.state.names import Names
from trenches.state.state import State

Manifest = dict[str, Any]
_NAMES_IN_CHUNK = 2**18
_WORDS_IN_CHUNK = 2**21
_DATA_SUFFIXES = {
    f".{name}"
    for name in (*FORMATS, "txt", "json", "ndjson", "gz", "zst", "toml", "dat", "db", "sqlite")
}


def save(state: State, path: Path) -> str:
    """Returns its digest."""
    with replacing(path) as file:
        return write(state, file)


def load(path: Path, with_tables: bool = True) -> tuple[State, Manifest]:
    try:
        with path.open("rb") as file:
            return read(file, str(path), with_tables)
    except OSError as error:
        raise ModelFileError(f"{path}: {error.strerror}.") from None


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return container.Reader(file, str(path)).manifest["digest"]


def check_replaceable(path: Path) -> None:
    """`train -o *.csv` must not cost the user a log."""
    check_writable(path)
    if path.is_file() and path.stat().st_size and path.suffix.lower() in _DATA_SUFFIXES:
        with path.open("rb") as file:
            if not container.is_model(file):
                raise SettingsError(f"{path} is not a model, so it is not replaced by one.")


def write(state: State, file: BinaryIO, written: tuple[int, Manifest] | None = None) -> str:
    """If others have `written` the table's chunks, that is where they end and what they are."""
    writer, table = container.Writer(file), written[1] if written else {}
    if written:
        writer = container.Writer(file, written[0])
    with state.lock:
        manifest: Manifest = {
            "kind": "serving" if state.is_serving else "training",
            "keys": feature_keys.VERSION,
            "settings": state.settings.stored(),
            "schema": state.schema and state.schema.to_json(),
            "history": dataclasses.asdict(state.history),
            "tables": [_write_table(part, writer, table) for part in state.engine.parts],
            "names": [writer.chunk(chunk) for chunk in _name_chunks(state.names)],
            "calibration": state.layer and state.layer.to_json(),
            "recent": state.recent and state.recent.to_json(writer.chunk),
        }
    writer.finish(manifest | {"digest": (digest := _digest(manifest))})
    return digest


def read(file: BinaryIO, name: str, with_tables: bool = True) -> tuple[State, Manifest]:
    reader = container.Reader(file, name)
    manifest: Manifest = reader.manifest | {"version": container.VERSION}
    settings = Settings().changed(manifest["settings"])
    sizes = [table["features"] * with_tables for table in manifest["tables"]]
    is_serving = manifest["kind"] == "serving"
    engine = Engine.serving(settings, sizes[0]) if is_serving else Engine.learning(settings, sizes)
    for part, stored in zip(engine.parts, manifest["tables"], strict=True):
        if with_tables:
            _read_table(part, stored, reader)
    names = _names_from(reader.chunks(manifest["names"]))
    layer = manifest["calibration"] and Layer.from_json(manifest["calibration"])
    variants = len(settings.of_variants)
    recent = manifest["recent"] and Recent.from_json(manifest["recent"], variants, reader.chunks)
    if with_tables:
        reader.finish()
    schema = manifest["schema"] and Schema.from_json(manifest["schema"])
    history = History.from_json(manifest["history"])
    return State(settings, engine, schema, names, history, layer, recent), manifest


def _write_slots(table: Table, writer: container.Writer) -> Manifest:
    return {
        "features": table.size,
        "state": [
            {"first_key": f"{span.first:016x}", "last_key": f"{span.last:016x}"}
            | writer.chunk({name: table.column(name)[slots] for name in table.column_types})
            for span, slots in table.ranges()
        ],
    }


def _write_table(part: Scorer, writer: container.Writer, written: Manifest) -> Manifest:
    stored = dict(written) or _write_slots(part.table, writer)
    if isinstance(part, FixedWeights) and part.roots:
        stored["uncertainty"] = _write_slots(part.roots.table, writer)
    if isinstance(part, VariantGroup):
        stored = {"rows": part.rows, "nonzero": part.tallies} | stored
        if part.bloom:
            words = part.bloom.filters.words
            pieces = np.split(words, range(_WORDS_IN_CHUNK, len(words), _WORDS_IN_CHUNK))
            chunks = [writer.chunk({"word": piece}) for piece in pieces]
            stored["filters"] = part.bloom.to_json() | {"words": chunks}
    return stored


def _read_table(part: Scorer, stored: Manifest, reader: container.Reader) -> None:
    for chunk in reader.chunks(stored["state"]):
        part.table.insert(chunk)
    if isinstance(part, FixedWeights) and "uncertainty" in stored:
        part.roots = CompactRoots(part.views[0].settings.beta, stored["uncertainty"]["features"])
        for chunk in reader.chunks(stored["uncertainty"]["state"]):
            part.roots.table.insert(chunk)
    if isinstance(part, VariantGroup):
        part.rows = stored["rows"]
        part.restore_tallies(stored["nonzero"])
        if part.bloom:
            words = [chunk["word"] for chunk in reader.chunks(stored["filters"]["words"])]
            part.bloom.restore(stored["filters"], np.concatenate(words))


def _digest(manifest: Manifest) -> str:
    """Of what decides predictions: not of names, nor of where the rows came from."""
    schema = manifest["schema"] or {"columns": [], "crosses": []}
    columns = [Column(**column) for column in schema["columns"]]
    taken = [
        [c.name if c.kind == NAMESPACE else normal_name(c.name), c.kind, c.is_feature]
        + [c.in_numbers] * (c.kind == CATEGORICAL)
        for c in columns
    ]
    settings = {
        name: value for name, value in manifest["settings"].items() if not names_columns(name)
    }
    parts = [
        settings,
        taken,
        schema["crosses"],
        manifest["calibration"],
        [chunk["sha256"] for table in manifest["tables"] for chunk in table["state"]],
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _name_chunks(names: Names) -> Iterator[container.Columns]:
    named, texts = names.sorted()
    for start in range(0, len(named), _NAMES_IN_CHUNK):
        stop = min(start + _NAMES_IN_CHUNK, len(named))
        ends = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :][start : stop + 1]
        text = np.frombuffer(texts.buffers()[2], np.uint8)[ends[0] : ends[-1]]
        yield {"key": named[start:stop], "length": np.diff(ends).astype("<u4"), "text": text}


def _names_from(chunks: Iterator[container.Columns]) -> Names:
    read = list(chunks)
    if not read:
        return Names()
    named, lengths, text = (np.concatenate([c[n] for c in read]) for n in ("key", "length", "text"))
    ends = np.concatenate([[0], lengths.cumsum(dtype=np.int64)])
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(text)]
    return Names(named, pa.Array.from_buffers(pa.large_binary(), len(named), buffers))
