"""Compression, the choice of format, Arrow IPC and folders."""

import datetime
import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import learned, may_warn, read_rows, weights_of, write

import trenches
from trenches.errors import DataError
from trenches.notices import Notices
from trenches.readers.request import Request
from trenches.readers.sources.inputs import sources_of
from trenches.settings import Settings

CSV = b"click,ad\n" + b"1,a\n0,b\n1,c\n" * 50
TABLE = pa.table({"click": [1, 0, 1] * 50, "ad": ["a", "b", "c"] * 50})
PACK = {"gzip": gzip.compress, "zstd": lambda data: pa.compress(data, "zstd", asbytes=True)}


def blocks(path, sparse=None, **settings):
    request = Request(Settings(**settings), Notices(), frozenset(["click"]), sparse=sparse)
    return [block for source in sources_of(path) for block in source.blocks(request)]


@pytest.mark.parametrize("codec", PACK)
def test_compressed_members_are_one_file_and_any_cut_is_refused(codec):
    pack = PACK[codec]
    assert learned(write("log", pack(CSV[:31]) + pack(b"") + pack(CSV[31:]))) == learned(TABLE)
    whole = pack(CSV)
    for size in range(4, len(whole)):
        with pytest.raises(DataError, match="cut short"):
            trenches.Model().learn(write("cut.csv", whole[:size]), skip_bad_rows=True)


@pytest.mark.parametrize("codec", PACK)
def test_a_large_compressed_file_has_every_row_and_a_rising_share(codec):
    text = "click,ad\n" + "".join(f"1,{i * 2654435761 % 2**61:x}\n" for i in range(500_000))
    read = blocks(write("log.csv.gz", PACK[codec](text.encode())))
    shares = [block.share_read for block in read]
    assert sum(map(len, read)) == 500_000
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1


@pytest.mark.parametrize(
    ("name", "text", "form"),
    [
        ("a.VW.GZ", "1 | a", "vw"),
        ("a.svm", "1", "libsvm"),
        ("a.txt", "\n1 |user a b |ad c", "vw"),
        ("a.txt", "-1 2.0 'tag| a b:2", "vw"),
        ("a.txt", "# made by hand\n+1 qid:3 1:0.5 7:1e-3 # x", "libsvm"),
        ("a.txt", "0 1:2:1 3:4:0.5", "libffm"),
        ("a.txt", '\n {"click": 1}', "json"),
        ("a.txt", "click|ad\n1|a b", "table"),
        ("a.txt", "click | the ad\n1 | a b", "table"),
        ("a.txt", "1 day|click|the ad\n0|1|c", "table"),
    ],
)
def test_the_format_is_found(name, text, form):
    header = blocks(write(name, text))[0].header
    assert (header.sparse or ("json" if header.is_open else "table")) == form


@pytest.mark.parametrize("text", ["1 | New York | b\n0 | Rome | c", "1|New York|b\n0|Rome|c"])
def test_bars_without_a_header_are_not_guessed_at(text):
    with pytest.raises(DataError, match=r"--format vw.*--no-header --delimiter pipe"):
        blocks(write("a.txt", text))
    assert blocks("a.txt", header=False, delimiter="|")[0].header.names == ["c0", "c1", "c2"]


def test_the_flag_and_the_model_choose_the_format():
    assert blocks(write("a.csv", "1 | a"), format="vw")[0].header.sparse == "vw"
    assert blocks(write("a.txt", "|user a"), sparse="vw")[0].header.sparse == "vw"


@pytest.mark.parametrize("start", [b"PK\3\4", b"\x04\x22\x4d\x18", b"Obj\1"])
def test_a_binary_format_that_is_not_read_is_refused(start):
    with pytest.raises(DataError, match="binary file, unpack it or save it as CSV"):
        learned(write("a.csv", start + bytes(50)))


@pytest.mark.parametrize(("encoding", "bad"), [("cp1252", b"\x81"), ("utf-16", b"\0\xdc")])
def test_a_bad_byte_in_a_named_encoding_has_its_line(encoding, bad):
    text = "click,ad\r\n" + "1,é\r\n" * 30_000
    with pytest.raises(DataError, match="line 30002: this is not"):
        blocks(write("a.csv", text.encode(encoding) + bad), encoding=encoding)


def test_an_int96_time_may_be_far_off():
    table = pa.table({"click": [1], "until": [datetime.datetime(9999, 12, 31)]})
    pyarrow.parquet.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True)
    assert blocks("a.parquet")[0].array(1).to_pylist() == table["until"].to_pylist()


def test_one_label_with_a_weight_brings_a_warning(cli):
    cli("train", write("a.libsvm", "1 2:1\n0 5:1\n"), "-o", "m")
    assert "label with a weight" in cli("predict", "m", write("b.libsvm", "1:2.5 2:1\n")).err
    assert "weight" not in cli("predict", "m", write("c.libsvm", "1:2.5\n2:1\n")).err


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_ipc(new):
    with new("log", TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=7)
    assert learned("log") == learned(TABLE)
    with pytest.raises(DataError, match="cannot be read as Arrow"):
        learned(write("cut", Path("log").read_bytes()[:-30]))


def test_a_folder_is_read_in_natural_order_with_its_partitions(cli):
    write("logs/hour=10/city=S%C3%A3o%2FP/part-1.csv", "click,ad\n1,d\n")
    write("logs/hour=2/city=__HIVE_DEFAULT_PARTITION__/part-10.csv", "click,ad\n0,b\n")
    write("logs/hour=2/city=__HIVE_DEFAULT_PARTITION__/part-2.csv", "click,ad\n1,a\n")
    write("logs/hour=3/city=x/part-0.parquet", pa.table({"click": [0], "ad": ["c"], "City": ["y"]}))
    write("logs/hour=3/city=x/part-1.parquet", "")
    write("logs/hour=3/city=x/part-2.csv", "click,ad\n")
    for name in "_SUCCESS", ".hidden", "part-0.crc", "_temporary/part-0.csv":
        write(f"logs/{name}", "not data")
    cli("train", "logs", "-o", "m")
    cli("predict", "m", "logs", "--keep", "ad,hour,city", "-o", "p.csv")
    assert [(row["ad"], row["hour"], row["city"]) for row in read_rows("p.csv")] == [
        ("a", "2", ""), ("b", "2", ""), ("c", "3", "y"), ("d", "10", "São/P"),
    ]  # fmt: skip


@may_warn("new to the model")
def test_resuming_a_folder_learns_only_its_new_parts(cli):
    write("logs/day=1/part.csv", CSV)
    cli("train", "logs", "-o", "m", "--l1=0")
    write("logs/day=2/empty.csv", "")
    assert cli("train", "logs", "--resume", "m", "--json").json["rows"] == 0
    write("logs/day=2/part.csv", CSV)
    assert cli("train", "logs", "--resume", "m", "--json").json["rows"] == 150
    assert weights_of("m") == learned("logs")


def test_an_empty_folder_is_an_error(cli):
    write("logs/_SUCCESS", "")
    assert "no data files" in cli("train", "logs", status=1).err
    write("logs/a.csv", "")
    write("logs/b.csv", "click,ad\n")
    assert "no rows in any" in cli("train", "logs", status=1).err


def test_outputs_stay_out_of_an_input_folder(cli):
    write("logs/a.csv", CSV)
    assert "inside the input folder" in cli("train", "logs", "-o", "logs/m", status=2).err
    cli("train", "logs", "-o", "logs/_m")
    cli("predict", "logs/_m", "logs", "-o", "logs/a.csv", status=2)
    assert Path("logs/a.csv").read_bytes() == CSV


def test_gzip_with_a_member_for_each_line_and_padding():
    members = b"".join(map(gzip.compress, CSV.splitlines(keepends=True)))
    assert learned(write("log.gz", members + bytes(40_000))) == learned(TABLE)
    with pytest.raises(DataError, match="damaged"):
        learned(write("log.gz", members + b"1,a\n"))


@pytest.mark.parametrize(
    ("line", "cause"), [("l1 =\u00a00.5", "special space"), ("label = “click”", "curly quotes")]
)
def test_a_pasted_config_names_the_character_at_fault(cli, line, cause):
    config = write("c.toml", f"# Zürich\r\n{line}\r\n")
    assert cause in cli("train", write("a.csv", CSV), "--config", config, status=2).err


@pytest.mark.parametrize("price", ["1.5 kg", "#DIV/0!", "\uff11.\uff15"])
def test_a_cell_that_spoils_a_column_of_numbers_is_named(cli, price):
    path = write("a.csv", f"click,price\n1,0.25\n0,{price}\n1,0.5\n0,2.5\n")
    assert f"line 3, column 'price': '{price}' is not a number" in cli("train", path, status=1).err
