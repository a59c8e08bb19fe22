"""A source that is no file is resumed through the contract alone."""

import pyarrow as pa
import pytest

import trenches
from trenches.jobs.resume.resumption import Resumption
from trenches.notices import Notices
from trenches.readers.request import Request
from trenches.readers.sources.frames import Frame
from trenches.readers.sources.source import Identity
from trenches.settings import Settings
from trenches.state.history import History


class Log(Frame):
    def __init__(self, ads):
        super().__init__(pa.table({"ad": list(ads)}))
        self.ads = ads

    def identity(self):
        return Identity("log://ads", self.size, lambda size: self.ads[:size])


def learn(history, ads, rows=None):
    """Learn all the new rows, or stop after some. Return how many were skipped."""
    resumption = Resumption(history, [Log(ads)], False, Request(Settings(), Notices()))
    if not resumption.sources:
        return len(ads)
    (source,) = resumption.sources
    skipped = resumption.skips.get(source, 0)
    read = sum(map(len, source.blocks(Request(Settings(), Notices()))))
    resumption.advance(source, rows or read - skipped)
    if rows is None:
        resumption.finish(source)
    return skipped


def test_only_new_rows_are_learned():
    history = History()
    assert learn(history, "abcde", rows=2) == 0
    with pytest.raises(trenches.DataError, match="row 2 differs"):
        learn(history, "axcde")
    assert learn(history, "abcdx") == 2
    assert learn(history, "abcdx") == 5
    assert learn(history, "abcdxyz") == 5
