"""Pipes that stay open. Each test waits for an effect, so one that never comes fails it."""

import contextlib
import gzip
import os
import signal
import subprocess
import threading
import time
import zlib
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import COMMAND, learned, may_warn, weights_of, write
from test_formats import CSV, PACK, TABLE, blocks

import trenches
from trenches.notices import Notices
from trenches.readers.request import Request
from trenches.readers.sources.inputs import sources_of
from trenches.settings import Settings

PATIENCE = 120


@contextlib.contextmanager
def running(*arguments):
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, *arguments], 0, None, pipe, pipe, pipe) as process:
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def await_file(name, process):
    while not Path(name).exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


def fifo(*pieces, pause=0.0):
    os.mkfifo("pipe")

    def send():
        with Path("pipe").open("wb") as pipe:
            for piece in pieces:
                pipe.write(piece)
                pipe.flush()
                time.sleep(pause)

    threading.Thread(target=send, daemon=True).start()
    return "pipe"


@pytest.mark.parametrize(("threads", "number"), [("1", signal.SIGINT), ("2", signal.SIGTERM)])
@may_warn("row is a click")
def test_an_idle_stream_is_checkpointed_and_stops_on_a_signal(threads, number):
    flags = ["-o", "m", "--l1=0", "--checkpoint-every=100", "--threads", threads]
    with running("train", "-", *flags) as process:
        process.stdin.write(b"click,ad\n" + b"1,a\n" * 100 + b"0")
        await_file("m", process)
        process.send_signal(number)
        assert process.wait() == 128 + number
    assert weights_of("m") == learned(pa.table({"click": [1] * 100, "ad": ["a"] * 100}))


def test_a_bad_row_leaves_the_checkpoint():
    with running("train", "-", "-o", "m", "--l1=0", "--checkpoint-every=150") as process:
        error = process.communicate(CSV + b"1,a\n2,b\n")[1]
    assert process.returncode == 1
    assert b"standard input, line 153" in error
    assert weights_of("m") == learned(TABLE)


@pytest.mark.long
@pytest.mark.parametrize("form", ["csv", "jsonl", "gzip"])
def test_each_row_is_answered_before_the_next_is_sent(cli, form):
    cli("train", write("a.csv", CSV), "-o", "m")
    expected = trenches.load("m").predict(pa.table({"ad": ["a", "b"]}))
    rows = [b'{"ad":"a"}\n', b'{"ad":"b"}\n'] if form == "jsonl" else [b"ad\na\n", b"b\n"]
    if form == "gzip":
        packer = zlib.compressobj(wbits=31)
        rows = [packer.compress(row) + packer.flush(zlib.Z_SYNC_FLUSH) for row in rows]
    with running("predict", "m", "-") as process:
        process.stdin.write(rows[0])
        assert process.stdout.readline() == b"probability\n"
        assert float(process.stdout.readline()) == expected[0]
        process.stdin.write(rows[1])
        assert float(process.stdout.readline()) == expected[1]


def test_a_title_and_a_header_may_arrive_alone():
    assert learned(fifo(b"March report\n", CSV[:9], CSV[9:], pause=0.35)) == learned(TABLE)


@pytest.mark.parametrize("codec", PACK)
def test_a_compressed_pipe(codec):
    assert learned(fifo(PACK[codec](CSV))) == learned(TABLE)


def test_an_arrow_stream_in_a_pipe():
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=40)
    assert learned(fifo(gzip.compress(sink.getvalue()))) == learned(TABLE)


def test_a_fast_pipe_gives_blocks_larger_than_the_pipe():
    read = blocks(fifo(b"click,ad\n" + (b"1," + b"a" * 97 + b"\n") * 80_000))
    assert sum(map(len, read)) == 80_000
    assert max(map(len, read)) > 2**20 / 100


@pytest.mark.parametrize("start", [b"", PACK["zstd"](CSV)[:-9], b"\xff" * 4 + b"\x40" + bytes(12)])
def test_a_stop_inside_any_reader_is_no_error(start):
    reading, writing = os.pipe()
    os.write(writing, start)
    request = Request(Settings(), Notices())
    threading.Timer(0.4, request.stop.set).start()
    assert list(sources_of(f"/dev/fd/{reading}")[0].blocks(request)) == []
    os.close(reading)
    os.close(writing)
