"""Saves a model under a user's name, and never loses the rows that the file there has learned."""

import contextlib
from collections.abc import Callable, Sequence
from typing import BinaryIO

from trenches.errors import StoreError, TrenchesError
from trenches.notices import Notices
from trenches.output import contents
from trenches.output.files import check_writable, replacing
from trenches.output.formats import check_name
from trenches.output.terminal import counted
from trenches.readers.sources.files import File
from trenches.readers.sources.source import Source
from trenches.state.file import model_file, previous
from trenches.state.file.fields import Json, NewerFormatError
from trenches.state.file.stored_history import HISTORY
from trenches.state.history import History, LearnedFile
from trenches.state.state import State
from trenches.stores.locations import Location, location


def check_replaceable(path: Location, is_serving: bool = False) -> None:
    """Raise now, before any work is done, what saving a model there would raise."""
    check_writable(path)
    _replaced_manifest(path, is_serving)


def check_is_no_training_model(path: Location, what: str) -> None:
    if previous.training_manifest(path):
        raise contents.refusal(path, "a training model", what)


def save(
    state: State,
    path: Location,
    notices: Notices,
    coming: Sequence[Source] = (),
    write: Callable[[BinaryIO], object] | None = None,
) -> None:
    """Replace the file atomically. If it has learned rows that this model has not, keep a copy.

    A checkpoint gives its run's inputs as `coming`, and their rows count as learned. A cluster
    gives its own way to `write` the model.
    """
    old, copy = _replaced_manifest(path, state.is_serving), None
    try:
        with replacing(path) as file:
            if write:
                write(file)
            else:
                model_file.write(state, file)
            if old and _would_lose_rows(old, state, coming):
                copy = previous.keep_copy(path)
    except (OSError, StoreError):
        with contextlib.suppress(OSError, TrenchesError):
            if old and copy and model_file.digest_of(path) == old["digest"]:
                previous.remove(copy)
        raise
    if old and copy:
        with contextlib.suppress(OSError, StoreError):  # Credentials may allow no deleting.
            copy = previous.tidy(path, copy, notices)
        notices.note(
            f"{path} had learned {counted(old['history']['rows'], 'row')}, and this model has not "
            f"learned them all, so it is kept as {copy}. To learn on from a model, use --resume, or "
            "trenches.load."
        )


def _replaced_manifest(path: Location, is_serving: bool) -> Json | None:
    """Return the manifest of the training model that a save would replace, if it may."""
    if is_serving:
        check_is_no_training_model(path, "a serving model")
    old = None if is_serving else previous.training_manifest(path)
    if old is None:  # A model keeps the name that it has.
        contents.check_content(path, contents.MODEL, *([contents.ONNX] if is_serving else []))
        check_name(path, contents.MODEL, "model")
    return old


def _would_lose_rows(stored: Json, state: State, coming: Sequence[Source]) -> bool:
    if stored["digest"] in state.saved_as:
        return False
    try:
        old, new = HISTORY.read(stored["history"]), state.history
    except NewerFormatError:
        return True
    # Rows from a pipe, a frame or a server leave no record by which to know them again.
    others = _rows_outside_files(old)
    has_same_positions = bool(old.positions) and old.positions == new.positions
    if others > 0 and not (has_same_positions and others == _rows_outside_files(new)):
        return True
    lost = _not_among(old.files, new.files)
    # A file that has grown since is known only by reading its start again.
    names = {file.name for file in lost}
    grown = [file.name for file in new.files if file.name in names and file.finished]
    with contextlib.suppress(OSError, TrenchesError):
        for source in [*coming, *(File(location(name)) for name in grown)] if lost else []:
            lost = [file for file in lost if not _is_start_of(file, source)]
    return bool(lost)


def _rows_outside_files(history: History) -> int:
    return history.rows_read - history.rows_reread - sum(file.rows for file in history.files)


def _not_among(files: list[LearnedFile], others: list[LearnedFile]) -> list[LearnedFile]:
    """Return the files that none of the others equals, by its bytes or in any format by its rows."""
    by_rows = {(file.rows, *file.digests) for file in others if file.digests}
    by_bytes = {(file.size, file.fingerprint): file.rows for file in others}
    return [
        file
        for file in files
        if by_bytes.get((file.size, file.fingerprint), 0) < file.rows
        and (file.rows, *file.digests) not in by_rows
    ]


def _is_start_of(file: LearnedFile, source: Source) -> bool:
    found = source.identity()
    if found is None or found.size < file.size:
        return False
    is_candidate = found.size == file.size or found.name == file.name
    return is_candidate and found.fingerprint(file.size) == file.fingerprint
