"""Saves and loads a model. Features are stored sorted by key, whatever the table's layout."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from trenches import address_space
from trenches.engine.members import Members
from trenches.engine.scorer import Scorer, ServingTable
from trenches.engine.variant_group import VariantGroup
from trenches.engine.variants import Engine
from trenches.engine.vocabulary.compact_roots import CompactRoots
from trenches.engine.vocabulary.tags import TAG
from trenches.errors import ModelFileError, StoreError
from trenches.output.files import replacing
from trenches.settings import Settings
from trenches.state.file import container, engine_state, manifest, records, stored_trees
from trenches.state.file.fields import Json, NewerFormatError
from trenches.state.names import Names
from trenches.state.state import State
from trenches.stores.locations import Location

_NAMES_IN_CHUNK = 2**18
_WORDS_IN_CHUNK = 2**21


def save(state: State, path: Location) -> str:
    """Replace the file atomically, and return the digest. For a user's path, see `replacing.save`."""
    with replacing(path) as file:
        return write(state, file)


def load(
    path: Location, with_tables: bool = True, threads: int | None = None
) -> tuple[State, Json]:
    try:
        with path.open("rb") as file:
            return read(file, str(path), with_tables, threads)
    except OSError as error:
        raise ModelFileError(f"{path}: {error.strerror}.") from None
    except StoreError as error:
        raise ModelFileError(str(error)) from None


def digest_of(path: Location) -> str:
    with path.open("rb") as file:
        return container.Reader(file, str(path)).manifest["digest"]


def write(state: State, file: BinaryIO, written: tuple[int, Json] | None = None) -> str:
    """Write the model and return its digest.

    In a cluster the shards write the table. `written` is then its end offset and manifest entry.
    """
    writer = container.Writer(file, threads=state.settings.thread_count)
    table: Json = {}
    if written:  # The first writer has written the header.
        writer, table = container.Writer(file, written[0]), written[1]
    with state.lock:
        state.fit()
        state.prune_names()
        tables = [_write_table(part, writer, table) for part in state.engine.parts]
        names = writer.chunks(_name_chunks(state.names))
        engine = _write_engine(state.engine, writer)
        engine |= engine_state.write_level(state.engine, state.schema, writer)
        stored = manifest.describe(state, tables, names, engine, writer)
        writer.finish(stored)
        state.saved_as.add(stored["digest"])
    return stored["digest"]


def read(
    file: BinaryIO, name: str, with_tables: bool = True, threads: int | None = None
) -> tuple[State, Json]:
    """Return the model and its manifest. `name` stands for the file in error messages."""
    reader = container.Reader(file, name, address_space.affordable_threads(threads or 2))
    try:
        attributes = manifest.restore(reader)
    except NewerFormatError as unknown:
        raise ModelFileError(
            f"{name}: it has {unknown}, which this Trenches does not know. Upgrade Trenches."
        ) from None
    engine = _read_engine(attributes["settings"], reader, with_tables)
    engine_state.read_level(engine, attributes["schema"], reader)
    names = _names_from(reader.chunks(reader.manifest["names"]))
    if with_tables:
        reader.finish()
    saved_as = {reader.manifest["digest"]}
    return State(engine=engine, names=names, saved_as=saved_as, **attributes), reader.manifest


def _read_engine(settings: Settings, reader: container.Reader, with_tables: bool) -> Engine:
    tables, is_serving = reader.manifest["tables"], reader.manifest["kind"] == "serving"
    sizes = [table["features"] if with_tables else 0 for table in tables]
    engine = Engine.serving(settings, sizes) if is_serving else Engine.learning(settings, sizes)
    engine.roles.positions = reader.manifest.get("positions", [])
    alike = [1.0] * len(engine.roles.positions)
    engine.roles.position_rows = reader.manifest.get("position_rows", alike)
    engine.roles.stages = reader.manifest.get("stages", [])
    engine.members.tags = engine_state.read_tags(reader.manifest)
    for member in reader.manifest.get("retired", []):
        engine.members.retire(member)
    if with_tables:
        stored_trees.read(engine, settings.buckets_per_octave, reader)
        _read_members(engine.members, reader.manifest, reader)
    else:
        engine.members.prior = engine_state.read_prior(reader.manifest)
    if with_tables and (blend := engine.blend):
        blend.weights = np.array(reader.manifest["blend"])
        if progress := reader.manifest.get("blending"):
            engine.portfolio = engine_state.read_progress(blend, progress, reader)
            if frozen := progress["frozen"]:
                variants = [engine.members.settings[member] for member in blend.active]
                blend.frozen = Members(variants, True, [t["features"] for t in frozen["tables"]])
                _read_members(blend.frozen, frozen, reader)
    return engine


def _read_members(members: Members, stored: Json, reader: container.Reader) -> None:
    for part, table in zip(members.parts, stored["tables"], strict=True):
        _read_table(part, table, reader)
    engine_state.read_members(members, stored, reader)


def _write_engine(engine: Engine, writer: container.Writer) -> Json:
    """Write what it holds besides its tables, and return those fields of the manifest."""
    stored, blend = engine_state.write_members(engine.members, writer), engine.blend
    if engine.roles.positions or engine.roles.stages:
        stored |= {"positions": engine.roles.positions, "stages": engine.roles.stages}
        stored["position_rows"] = engine.roles.position_rows
    if blend:
        stored["blend"] = blend.weights.tolist()
        stored["retired"] = engine.members.retired
        stored |= stored_trees.write(engine, writer)
    if blend and engine.groups:
        frozen = blend.frozen and (
            {"tables": [_write_table(part, writer, {}) for part in blend.frozen.parts]}
            | engine_state.write_members(blend.frozen, writer)
        )
        stored["blending"] = engine_state.write_progress(blend, engine.portfolio, writer)
        stored["blending"]["frozen"] = frozen
    return stored


def _write_table(part: Scorer, writer: container.Writer, written: Json) -> Json:
    stored = dict(written) or records.write(part.table, writer)
    if isinstance(part, ServingTable) and part.compact_roots:
        stored["uncertainty"] = records.write(part.compact_roots.table, writer)
    if isinstance(part, VariantGroup):
        stored = {"rows": part.rows, "nonzero": part.tallies} | stored
        stored |= engine_state.write_upkeep(part)
        if part.bloom:
            words = part.bloom.filters.words
            pieces = np.split(words, range(_WORDS_IN_CHUNK, len(words), _WORDS_IN_CHUNK))
            chunks = [writer.chunk({"word": piece}) for piece in pieces]
            stored["filters"] = part.bloom.to_json() | {"words": chunks}
    return stored


def _read_table(part: Scorer, stored: Json, reader: container.Reader) -> None:
    for chunk in records.read(stored, reader):
        part.table.insert(chunk)
    if isinstance(part, ServingTable) and "uncertainty" in stored:
        roots = CompactRoots(part.families[0].settings.beta, stored["uncertainty"]["features"])
        part.compact_roots = roots
        for chunk in records.read(stored["uncertainty"], reader):
            roots.table.insert(chunk)
    if isinstance(part, VariantGroup):
        part.rows = stored["rows"]
        part.has_untagged = TAG in part.table and not part.table.column(TAG)[1:].all()
        part.restore_tallies(stored["nonzero"])
        engine_state.read_upkeep(part, stored)
        if part.bloom:
            words = [chunk["word"] for chunk in reader.chunks(stored["filters"]["words"])]
            part.bloom.restore(stored["filters"], np.concatenate(words))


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
