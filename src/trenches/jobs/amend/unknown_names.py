"""Refuses an amendment that names a column which neither the model nor its data has."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from trenches.errors import SettingsError, quoted, suggestion
from trenches.features.resolver import names_in
from trenches.features.schema.awaited import is_among
from trenches.jobs.context import JobContext
from trenches.readers.block import Header
from trenches.readers.sources.source import Source
from trenches.settings.declared import is_stored
from trenches.state.state import State


def headers_of(
    state: State, given: Mapping[str, Any], sources: Sequence[Source]
) -> Iterator[Header] | None:
    """Return the sources' columns or namespaces, which are read on demand, or None for a stream."""
    if any(source.is_stream for source in sources):
        return None
    options = {name: value for name, value in given.items() if not is_stored(name)}
    resolver = JobContext(state, sources, state.settings.changed(options)).resolver(True)

    def headers() -> Iterator[Header]:
        for source in sources:
            for block in resolver.with_derived_columns(source.blocks(resolver.request)):
                header = block.header
                yield Header(names_in(block), header.source, sparse=header.sparse)
                if not (header.is_open or header.sparse):
                    break

    return headers()


def check_unknown(
    unknown: Mapping[str, str],
    known: Sequence[str],
    headers: Iterable[Header] | None,
    can_wait: bool,
) -> None:
    """`unknown` has the setting of each name that the model lacks. The data may bring it.

    Where the data's `headers` are not known yet, a new feature's name passes if the run that learns
    the data `can_wait` for it, and it does not look like a typo.
    """
    absent = dict(unknown)
    for header in headers if headers and absent else ():
        absent = {n: own for n, own in absent.items() if not is_among(n, header.names, header)}
        if not absent:
            break
    for name, setting in absent.items():
        hint = suggestion(name, known)
        text = f"{setting} names {quoted(name)}, which is none of the model's columns or crosses"
        if headers is not None:
            raise SettingsError(f"{text}, and is not in any data that is given.{hint}")
        if hint or setting == "ignore" or not can_wait:
            raise SettingsError(
                f"{text}.{hint} If it is new, give trenches train --amend a file that has it."
            )
