"""The file of labelled rows, which holds each impression once even if the server is killed."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from trenches.errors import SettingsError
from trenches.features.schema.schema import PROPENSITY, Schema
from trenches.jobs.dict_rows import weight_of
from trenches.keys.column_names import normal_name
from trenches.output.files import sync
from trenches.readers.sources.dicts import Row, as_line
from trenches.serve.online.log import Log, StorageError


class JoinedFile:
    """The log records the file's length after each write. Anything past that is written again."""

    def __init__(self, path: Path, log: Log, schema: Schema) -> None:
        suffixes = [".vw"] if schema.sparse else [".jsonl", ".ndjson", ".json"]
        if path.suffix.lower() not in suffixes:
            form = "Vowpal Wabbit text" if schema.sparse else "JSON Lines"
            raise SettingsError(
                f"--joined writes {form}, so give it a name that ends in {suffixes[0]}."
            )
        self._path, self._log, self._schema = path.resolve(), log, schema
        if log.totals.joined[0] != str(self._path):
            self._record(path.stat().st_size if path.exists() else 0, log.totals.joined[2])

    def append(self, rows: Sequence[Row], labels: Sequence[int], before: int) -> None:
        """Append the rows not yet written. `before` is the number of impressions before them."""
        _, length, written = self._log.totals.joined
        new = list(zip(rows, labels, strict=True))[max(0, written - before) :]
        if new:
            text = memoryview("".join(self._line(*each) + "\n" for each in new).encode())
            with self._path.open("a+b", buffering=0) as file:
                surplus = os.pread(file.fileno(), len(text), length)
                # If the file was moved or replaced, keep what the new one holds.
                if file.tell() < length or surplus != text[: len(surplus)]:
                    length = file.tell()
                    self._record(length, written)
                file.truncate(length)
                try:
                    while text:
                        text = text[file.write(text) :]
                    sync(file.fileno())
                    self._record(os.fstat(file.fileno()).st_size, before + len(rows))
                except (OSError, StorageError):
                    file.truncate(length)  # Leave no half line: the user may now move the file.
                    raise

    def _record(self, length: int, last: int) -> None:
        with self._log.transaction() as totals:
            totals.joined = str(self._path), length, last

    def _line(self, row: Row, label: int) -> str:
        """Return a line from which `train --resume` learns the same as the server does."""
        schema = self._schema
        if schema.sparse:
            return f"{2 * label - 1} {as_line(row, 1)}"
        own: dict[str, object] = {schema.label or "click": label}
        own |= {schema.weight: weight_of(row, schema.weight)} if schema.weight else {}
        left_out = {
            *map(normal_name, own),
            *(normal_name(schema.columns[i].name) for i in schema.unsettled),
        }
        given = {normal_name(key): key for key in row if row[key] is not None}
        own |= {
            name: None
            for name in (schema.time, schema.query)
            if name and normal_name(name) not in given
        }
        for name, key in given.items():
            is_known = name in schema.known_names or name == PROPENSITY
            if name not in left_out and (is_known or not schema.is_open):
                own[key] = row[key]
        return json.dumps(own, ensure_ascii=False, separators=(",", ":"))
