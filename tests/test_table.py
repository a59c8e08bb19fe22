"""The table keeps every record as it grows, in place or into new room."""

import numpy as np
import pytest

from trenches.engine import table as tables


def grown(keys):
    table = tables.Table([[("z", "<u8")], [("n", "<u2")]])
    for part in np.array_split(keys, 40):
        table.insert({"key": part, "z": ~part, "n": part.astype(np.uint16)})
    return table


def assert_holds(table, keys):
    slots = table.find(keys)
    assert table.size == np.count_nonzero(table.column("key")) == len(keys)
    assert np.array_equal(table.column("z")[slots], ~keys)
    assert np.array_equal(table.column("n")[slots], keys.astype(np.uint16))
    assert not table.column("n")[table.column("key") == 0].any()


@pytest.mark.parametrize("highest", [2**64, 2**56], ids=["spread", "crowded"])
@pytest.mark.parametrize("piece", [16, 1000, 2**16])
def test_growing_keeps_every_record(monkeypatch, piece, highest):
    monkeypatch.setattr(tables, "_PIECE", piece)
    keys = np.random.default_rng(0).integers(1, highest, 12_000, np.uint64)
    assert_holds(grown(keys), keys)


def test_it_grows_without_addresses_to_spare(monkeypatch):
    monkeypatch.setattr(tables, "_RESERVE", 2**40)
    keys = np.random.default_rng(0).integers(1, 2**64, 3000, np.uint64)
    assert_holds(grown(keys), keys)
