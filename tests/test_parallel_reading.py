"""The rows read, and the first error, are the same at any thread count and chunk size."""

import json
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import write

import trenches
from trenches.notices import Notices
from trenches.readers import chunks, tables
from trenches.readers.formats import json_lines
from trenches.readers.read_ahead import ReadAhead
from trenches.readers.request import Request
from trenches.readers.sources.inputs import sources_of
from trenches.settings import Settings

ROWS = 300
# A chunk that starts inside one of these seems to have a doubtful quote, or an open one.
NOTES = ["plain", "w\n" * 9 + "1,2,", '\na\r\n",b', "e\u0301\n\n", 'x\n"",y\nz', "long\n" * 60]
TEXTS = {
    "a.csv": "click,n,note\r\n"
    + "".join(
        '{},{},"{}"\r\n'.format(n % 2, n, NOTES[n % 6].replace('"', '""')) for n in range(ROWS)
    ),
    "a.vw": "".join(f"{n % 2} 't{n}|a x{n} e\u0301\r\n" + "\n" * (n % 3) for n in range(ROWS)),
    "a.jsonl": "".join(
        json.dumps({"click": n % 2, "note": NOTES[n % 6], f"k{n // 100}": n}) + "\n"
        for n in range(ROWS)
    ),
}


@pytest.fixture
def read(monkeypatch):
    def rows_of(name, threads, size, **settings):
        monkeypatch.setattr(chunks, "_FIRST_OF_FILE", size)
        monkeypatch.setattr(json_lines, "_CHUNK_BYTES", size)
        monkeypatch.setattr(tables, "CELLS_IN_BLOCK", size // 8)
        pool, rows = ReadAhead(threads), []
        request = Request(Settings(**settings), Notices(), frozenset(["click"]), pool=pool)
        try:
            for block in sources_of(name)[0].blocks(request):
                assert not block.faults
                columns = [block.array(i).to_pylist() for i in range(len(block.header.names))]
                for place, *cells in zip(block.places.tolist(), *columns, strict=True):
                    rows.append((place, [cell for cell in cells if cell is not None]))
        finally:
            pool.close()
        return rows

    return rows_of


@pytest.mark.parametrize("threads", [1, 2, 9])
@pytest.mark.parametrize("name", TEXTS)
def test_text_reads_alike(read, name, threads):
    write(name, TEXTS[name].encode())
    whole = read(name, 1, 2**20)
    assert len(whole) == ROWS
    if name == "a.csv":
        assert [cells[2] for _, cells in whole[:6]] == [
            note.replace("e\u0301", "é").strip() for note in NOTES
        ]
    for size in 16, 17, 41, 100, 1000:
        assert read(name, threads, size) == whole


@pytest.mark.parametrize("threads", [1, 2, 9])
def test_the_first_error_is_the_one_raised(read, threads):
    good = b"1,a\n" * 200
    write("a.csv", b"click,ad\n" + good + b'1,"a\n0,b"\n' + good + b"1,\xff\n" + good)
    for size in 16, 41, 500:
        for options, line in ({}, 202), ({"quotes": True}, 404):
            with pytest.raises(trenches.DataError) as raised:
                read("a.csv", threads, size, **options)
            assert (raised.value.file, raised.value.line) == ("a.csv", line)


@pytest.mark.parametrize("threads", [1, 2, 9])
def test_parquet_columns_stay_in_step(read, threads):
    columns = {
        "click": [n % 2 for n in range(ROWS)],
        "few": [f"value {n % 3}" for n in range(ROWS)],
        "many": [f"value {n}" for n in range(ROWS)],
        "nested": [{"a": n, "b": [str(n)]} for n in range(ROWS)],
    }
    pq.write_table(pa.table(columns), "a.parquet", row_group_size=70)
    expected = list(enumerate(map(list, zip(*columns.values(), strict=True)), 1))
    for size in 120, 1000, 2**20:
        assert read("a.parquet", threads, size) == expected


@pytest.mark.parametrize("threads", [1, 5])
def test_one_thread_starts_no_other_and_none_outlives_an_error(monkeypatch, threads):
    write("a.csv", "click,ad\n" + "1,a\n0,b\n" * 50_000 + "x,c\n" + "1,a\n" * 900_000)
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda self: (started.append(self), start(self)))
    with pytest.raises(trenches.DataError, match="line 100002"):
        trenches.Model(threads=threads, allow="leak").learn("a.csv")
    assert bool(started) == (threads > 1)
    assert not any(thread.is_alive() for thread in started if thread.daemon)
