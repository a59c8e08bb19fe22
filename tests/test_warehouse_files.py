"""Files as warehouses write them: other containers, types, separators and spellings."""

import bz2
import datetime
import decimal
import json
import lzma
import re
import struct
import uuid
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.orc
import pytest
from helpers import learned, may_warn, read_rows, weights_of, write
from requirements import peer

import trenches
from trenches.readers.formats.compression import zstd

STORED = Path(__file__).with_name("stored")
N = 200
CLICKS, ADS = [int(n % 3 == 0) for n in range(N)], [f"a{n % 7}" for n in range(N)]
PLAIN = pa.table({"click": CLICKS, "ad": ADS})


def having(**columns):
    return pa.table({"click": CLICKS, "ad": ADS, **columns})


def lines(header, line):
    return "\n".join([*[header] * bool(header), *(line(n, CLICKS[n]) for n in range(N))]) + "\n"


def long_zstd(data):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return packer.compress(data) + packer.flush()


PACKERS = {"bz2": bz2.compress, "xz": lzma.compress, "deflate": zlib.compress, "zst": long_zstd}
PACKERS["zlib"] = lambda data: zlib.compress(data, 1)


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_are_read_whole_or_refused(cli, suffix):
    text, pack = write("log.csv", PLAIN).read_bytes(), PACKERS[suffix]
    assert learned(write(f"log.csv.{suffix}", pack(text[:500]) + pack(text[500:]))) == learned(
        PLAIN
    )
    for damaged in pack(text)[:-9], pack(text) + b"junk" * 9:
        said = cli("train", write(f"bad.csv.{suffix}", damaged), "--skip-bad-rows", status=1).err
        assert "cut short or damaged" in said


@may_warn("row is a click")
def test_orc_is_known_by_its_bytes_and_a_header_that_starts_so_is_not(cli):
    for compression in "uncompressed", "zlib", "snappy", "zstd":
        pyarrow.orc.write_table(PLAIN, "000000_0", compression=compression)
        assert learned("000000_0") == learned(PLAIN)
    assert "ORCID=x" in learned(write("log", "ORCID,click\nx,1\nx,1\n"))
    cut = write("cut.orc", Path("000000_0").read_bytes()[:-20])
    assert "cannot be read as ORC" in cli("train", cut, status=1).err


def test_files_joined_end_to_end(cli):
    with Path("two.arrows").open("wb") as file:
        for part in PLAIN[:80], PLAIN[80:].select(["ad", "click"]):
            with pa.ipc.new_stream(file, part.schema) as stream:
                stream.write_table(part)
    assert learned("two.arrows") == learned(PLAIN)
    twice = write("two.parquet", 2 * write("one.parquet", PLAIN).read_bytes())
    assert "joined end to end" in cli("train", twice, status=1).err


NOISE = np.random.default_rng(0).bytes(3000)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("part-0", struct.pack("<QI", 30, 0x9A7B3C01) + b"\n" + NOISE),
        ("log.csv.snappy", b"\0\0\1\0" + NOISE),
        ("000000_0", b"SEQ\6" + NOISE),
        ("log.csv", NOISE),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_binary_file_is_refused(cli, name, content):
    said = cli("train", write(name, content), status=1).err
    assert "binary file" in said


def test_hive_text(cli):
    bids = [None if n % 5 == 0 else n % 7 + 0.5 for n in range(N)]
    cells = ["\\N" if bid is None else bid for bid in bids]
    expected = learned(having(bid=bids))
    assert (
        learned(write("a.csv", lines("click,ad,bid", lambda n, y: f"{y},{ADS[n]},{cells[n]}")))
        == expected
    )
    assert learned(having(bid=list(map(str, cells)))) == expected
    write("hive/000000_0", lines(None, lambda n, y: f"{y}\1a,b,c,{n % 7}\1{cells[n]}"))
    assert "--no-header" in cli("train", "hive", status=1).err
    columns = cli("train", "hive", "--no-header", "--json").json["columns"]
    assert columns == {"c0": "label", "c1": "categorical", "c2": "bucket"}


def test_missing_applies_in_every_form_but_not_to_labels(cli):
    ages = [None if n % 4 == 0 else n % 9 + 20 for n in range(N)]
    cities = [None if n % 5 == 0 else f"c{n % 3}" for n in range(N)]
    expected = learned(having(age=ages, city=cities))
    table = having(age=[age or -1 for age in ages], city=[city or " ?" for city in cities])
    table = table.set_column(0, "click", pa.array([2 * y - 1 for y in CLICKS]))
    floats = table.set_column(2, "age", table["age"].cast(pa.float64()))
    coded = table.set_column(3, "city", table["city"].dictionary_encode())
    for data in table, floats, coded, write("a.csv", table), table.to_pylist():
        assert learned(data, missing=["?", -1]) == expected
    model = trenches.Model(missing="?,-1", l1=0)
    model.learn(table[:20])
    for row in table[20:].to_pylist():
        model.learn_one(row, row["click"])
    assert weights_of(model) == expected
    cli("train", "a.csv", "--missing", "-1,?", "-o", "m")
    with pytest.raises(trenches.SettingsError, match="missing"):
        trenches.load("m", missing="?")


@may_warn("has not learned them all", "is missing in|have shifted too", "row is a click")
def test_a_model_from_before_reads_cells_as_it_did():
    old, new = trenches.load(STORED / "training-1.model"), trenches.Model(l1=0)
    rows = json.loads((STORED / "expected.json").read_text())["rows"]
    new.learn(rows)
    for model in old, new:
        model.learn([row | {"country": "\\N"} for row in rows] * 200)
        model.save("m")
        assert ("country=\\N" in weights_of("m")) == (model is old)
        alike = [model.predict_one(rows[0] | {"country": cell}) for cell in ("\\N", None)]
        assert (alike[0] == alike[1]) == (model is new)


def test_a_uuid_is_its_text(cli):
    peer("duckdb")
    ids = [uuid.UUID(int=(n % 6 + 1) * 7**40) for n in range(N)]
    typed, texts = pa.array([each.bytes for each in ids], pa.uuid()), list(map(str, ids))
    assert learned(write("a.parquet", having(user=typed))) == learned(having(user=texts))
    cli("train", "a.parquet", "-o", "m")
    assert texts[0] in cli("predict", "m", "a.parquet", "--keep=user").out
    write("shown.parquet", pa.table({"id": typed[:6], "time": [1_700_000_000] * 6}))
    write("clicks.csv", f"id,time\n{texts[1]},1700000001\n")
    cli(
        "join",
        "shown.parquet",
        "clicks.csv",
        "-o",
        "out.csv",
        "--on=id",
        "--time=time",
        "--until=2024-01-01",
    )
    assert [row["id"] for row in read_rows("out.csv") if row["click"] == "1"] == [texts[1]]


HALVES = [decimal.Decimal(n % 4) / 2 for n in range(N)]
SPANS = [datetime.timedelta(seconds=n % 4) for n in range(N)]
DAYS = [datetime.date(2024, 3, n % 4 + 1) for n in range(N)]
MOMENTS = [datetime.datetime(2024, 3, 1, n % 4, 0, 0, 500_000) for n in range(N)]


@pytest.mark.parametrize(
    "arrays",
    [
        [pa.array(HALVES, pa.decimal128(20, scale)) for scale in (1, 2, 10)]
        + [pa.array(map(float, HALVES))],
        [pa.array(SPANS, pa.duration(unit)) for unit in ("s", "ms", "ns")],
        [
            pa.array(DAYS, pa.date32()),
            pa.array(DAYS, pa.date64()),
            pa.array(DAYS).cast(pa.timestamp("ns")),
        ],
        [
            pa.array(MOMENTS, pa.timestamp(unit, zone))
            for unit, zone in (("ms", None), ("ns", "UTC"))
        ],
        [
            pa.array([m.time() for m in MOMENTS], kind)
            for kind in (pa.time32("ms"), pa.time64("ns"))
        ],
        [pa.array(CLICKS[::-1]).cast(pa.bool_()), pa.array(CLICKS[::-1], pa.bool8())],
    ],
    ids=lambda arrays: str(arrays[0].type),
)
def test_one_value_is_one_feature_in_every_type_and_unit(arrays):
    first, *others = (learned(having(x=each), categorical="x") for each in arrays)
    assert all(each == first for each in others)


def nested():
    users = [
        None if n % 9 == 0 else {"city": f"c{n % 5}", "home": {"floor": n % 4}} for n in range(N)
    ]
    tags = [{"os": f"o{n % 2}"} | ({"new": "yes"} if n > 150 else {}) for n in range(N)]
    pairs = pa.array([list(each.items()) for each in tags], pa.map_(pa.string(), pa.string()))
    rows = [{"click": CLICKS[n], "ad": ADS[n], "user": users[n], "tags": tags[n]} for n in range(N)]
    return having(user=users, tags=pairs), write("a.jsonl", "\n".join(map(json.dumps, rows)))


@may_warn("is missing in|have shifted too")
def test_structs_and_maps_are_the_columns_of_json_lines(cli):
    table, as_json = nested()
    expected = learned(as_json, cross="user.city:tags.os")
    assert "user.home.floor=2" in expected and "tags.new=yes" in expected
    frames = (
        peer("polars").from_arrow(table),
        table.to_pandas(),
        table.to_pylist(),
        write("a.parquet", table),
    )
    for data in table, [table[:100], table[100:]], *frames:
        assert learned(data, cross="user.city:tags.os") == expected
    assert learned(table, ignore="user,tags") == learned(PLAIN)
    assert "warning" not in cli("train", "a.parquet", "-o", "m").err
    cli("predict", "m", "a.parquet", "--keep=user,tags.os", "-o", "out.parquet")
    assert pyarrow.parquet.read_table("out.parquet").column_names == [
        "user",
        "tags.os",
        "probability",
    ]
    cli("predict", "m", write("early.parquet", table[:100]))
    assert (
        "no column 'ad'"
        in cli("predict", "m", write("b.parquet", table.drop_columns("ad")), status=1).err
    )
    model = trenches.load("m")
    assert list(map(model.predict_one, table.to_pylist()[:20])) == pytest.approx(
        model.predict(table)[:20]
    )
    cli("evaluate", "m", "a.parquet", "--against=m", "--slice=user.city")


def test_a_list_of_structs_is_that_of_json_lines():
    table = having(seen=[[{"z": n % 3, "a": "x"}] for n in range(N)])
    assert learned(table) == learned(
        write("a.jsonl", "\n".join(map(json.dumps, table.to_pylist())))
    )


def test_rows_with_few_of_many_keys_are_learned_as_dense_rows_are(monkeypatch):
    monkeypatch.setattr("trenches.readers.formats.json_lines._CELLS_IN_BLOCK", 2**15)
    monkeypatch.setattr("trenches.readers.tables.CELLS_IN_BLOCK", 2**14)
    chance, cells = np.random.default_rng(0), ["x", "e\u0301", 7, 0.5, True]
    keys = [chance.integers(250 + n // 2, size=4).tolist() for n in range(600)]
    tags = [{f"k{key}": cells[key % 5] for key in own} for own in keys]
    rows = [
        {"click": n % 2, "m": own} | ({"v": [0.5, n]} if n % 200 == 199 else {})
        for n, own in enumerate(tags)
    ]
    write("a.jsonl", "\n".join(map(json.dumps, rows)))
    pairs = [[(key, str(cell)) for key, cell in own.items()] for own in tags]
    table = pa.table({"click": [row["click"] for row in rows], "v": [row.get("v") for row in rows]})
    table = table.append_column("m", pa.array(pairs, pa.map_(pa.string(), pa.string())))
    found = learned("a.jsonl"), learned(table)
    monkeypatch.setattr("trenches.readers.scattered.FEWEST_COLUMNS", 10**6)
    assert found[0] == found[1] == learned("a.jsonl") == learned(table) and "v.1" in found[0]


def test_a_list_of_fractions_is_a_number_for_each_place(cli, serve):
    vectors = np.random.default_rng(0).random((N, 3)).round(3) * (np.arange(N) % 4 > 0)[:, None]
    spread = having(**{f"v.{place}": vectors[:, place] for place in range(3)})
    expected = learned(spread, numeric="v.*")
    spark = [
        {"type": 0, "size": 3, "indices": np.flatnonzero(v).tolist(), "values": v[v > 0].tolist()}
        if n % 2
        else {"type": 1, "size": None, "indices": None, "values": v.tolist()}
        for n, v in enumerate(vectors)
    ]
    table = having(v=vectors.tolist())
    as_json = write("a.jsonl", "\n".join(map(json.dumps, table.to_pylist())))
    fixed = having(v=pa.array(vectors.tolist(), pa.list_(pa.float64(), 3)))
    for data in (
        write("a.parquet", table),
        as_json,
        fixed,
        having(v=spark),
        having(v=spark).to_pandas(),
        table.to_pylist(),
    ):
        assert learned(data) == pytest.approx(expected)
    as_text = write("a.csv", having(v=[str(each) for each in vectors.tolist()]))
    assert learned(as_text, numeric="v") == pytest.approx(expected)
    assert "v=0.637" not in expected and "v=3" in learned(having(v=[[3, n % 2] for n in range(N)]))
    cli("train", "a.parquet", "-o", "m", "--l1=0")
    model, row = trenches.load("m"), table.drop_columns("click").to_pylist()[1]
    found = [model.predict_one(row), *serve("m").post("predict", rows=[row])["probabilities"]]
    assert found == pytest.approx([model.predict(table)[1]] * 2)
    said = cli("predict", "m", write("b.csv", 'ad,v\na,"[0.1, 2]"\na,"[0.1, x]"\n'), status=1).err
    assert "line 3, column 'v'" in said


@pytest.mark.parametrize(("separator", "typed"), [("^", "^"), ("|", "|"), ("\2", r"\x02")])
@may_warn("is missing in|have shifted too")
def test_the_suggested_separator_splits_items(cli, separator, typed):
    items = [[f"i{n % 9}", f"j{n % 11}", f"k{n % 13}"] for n in range(N)]
    write("a.csv", having(history=list(map(separator.join, items))))
    assert f"--text 'history' --separator '{typed}'" in cli("train", "a.csv").err
    said = cli("train", "a.csv", "--text=history", f"--separator={typed}", "--l1=0", "-o", "m").err
    assert weights_of("m") == learned(having(history=items)) and "lists of items" not in said
    model = trenches.load("m")
    alike = separator.join(items[0]), items[0]
    assert len({model.predict_one({"history": each}) for each in (*alike, None)}) == 2


def test_the_calendar_follows_the_zone_and_its_summer_time(cli, serve):
    pandas = peer("pandas")
    times = pandas.date_range("2024-03-28", periods=N, freq="47min", tz="UTC")
    local = times.tz_convert("Europe/Paris")
    by_hand = having(**{"time.hour": local.hour.to_numpy(), "time.weekday": list(local.day_name())})
    settings = {"time": "at", "calendar": "hour,weekday", "time_zone": "europe/paris"}
    expected, table = learned(by_hand, cross="time.hour:ad"), having(at=pa.array(times))
    seconds = having(at=[int(each.timestamp()) for each in times])
    for data in table, write("a.csv", table), seconds, seconds.to_pylist():
        assert learned(data, cross="time.hour:ad", **settings) == expected
    cli("train", "a.csv", "-o", "m", "--time=at", "--calendar=hour", "--l1=0", "--slice=time.hour")
    row, model = {"ad": ADS[5], "at": times[5].isoformat()}, trenches.load("m")
    found = [model.predict_one(row), *serve("m").post("predict", rows=[row])["probabilities"]]
    assert found == pytest.approx([model.predict(table)[5]] * 2) and found[0] != model.predict_one(
        {"ad": ADS[5]}
    )
    assert "no column 'at'" in cli("predict", "m", write("b.csv", PLAIN), status=1).err
    assert "warning" not in cli("train", "--resume=m", "--amend", "--calendar=hour,weekday").err
    cli("train", write("c.csv", table[:50]), "--resume=m", "--relearn")
    assert "time.weekday=Thursday" in weights_of("m")


def hours_of(cli, cell, *flags, status=0):
    write("a.csv", lines("click,ad,time", lambda n, y: f"{y},a,{cell(n)}"))
    done = cli("train", "a.csv", "--time=time", "--metrics=metrics.csv", *flags, status=status)
    return (
        done.err
        if status
        else {row["slice"] for row in read_rows("metrics.csv") if row["slicing"] == "hour"}
    )


def test_no_packed_time_lands_in_an_absurd_year(cli):
    for fraction in "123", "123456":
        assert hours_of(cli, lambda n, f=fraction: f"2024030110{n % 60:02}00{f}") == {
            "2024-03-01 10:00"
        }
    for cell in "240301100000", "2403011000":
        (advice,) = re.findall(
            r"Say (--time-format \S+),", hours_of(cli, lambda _, c=cell: c, status=1)
        )
        assert hours_of(cli, lambda _, c=cell: c, *advice.split()) == {"2024-03-01 10:00"}
    said = hours_of(cli, lambda n: 1_700_000_000 if n != 50 else 20240301100000123, status=1)
    assert "line 52, column 'time'" in said and "after the year 2100" in said


def test_sparks_escaped_quotes(cli):
    for title in '{}" screen, "new"', 'a"{}', 'c:\\{}\\, "x"':
        titles = [title.format(n % 5) for n in range(N)]
        escaped = [each.replace("\\", "\\\\").replace('"', '\\"') for each in titles]
        write("a.csv", lines("click,ad,title", lambda n, y, e=escaped: f'{y},{ADS[n]},"{e[n]}"'))
        assert "--backslash-escapes" in cli("train", "a.csv", status=int("," in title)).err
        cli("train", "a.csv", "--backslash-escapes", "--l1=0", "-o", "m")
        assert weights_of("m") == learned(having(title=titles))
    paths = write("b.csv", having(path=["c:\\"] * N, other=ADS))
    assert "backslash" not in cli("train", paths).err


def test_both_ways_to_settle_stray_quotes_work(cli):
    write(
        "a.csv", lines("click,title", lambda n, y: f"{y}," + {3: '"big', 6: 'small"'}.get(n, "x"))
    )
    said = cli("train", "a.csv", status=1).err
    for advice, rows in ("--no-quotes", N), ("--quotes yes", N - 3):
        assert (
            advice in said and cli("train", *advice.split(), "a.csv", "--json").json["rows"] == rows
        )


@may_warn("row is a click")
def test_text_of_other_tools(cli):
    words = lines(None, lambda n, y: f"{2 * y - 1} | {ADS[n]}" + " b c" * (n > 0))
    assert learned(write("words.txt", words)) == learned(write("words.vw", words))
    assert "--format vw" in cli("train", write("b.txt", "1 |a\n-1 |b\n"), status=1).err
    said = cli("train", write("slots.txt", "click:0 dense:0.1 1:6\n" * 3), status=1).err
    assert "is not known" in said and "--label" not in said
    assert "--delimiter space" in cli("train", write("c.txt", "click ad\n1 a\n"), status=1).err
    assert "site^url:http://x:80/a" in learned(write("d.vw", "1 |site url:http://x:80/a b\n"))


@pytest.mark.parametrize(
    ("name", "line", "said"),
    [
        ("a.vw", "{y} |user=u{n} |ad=a{n}", "touches its bar"),
        ("a.vw", "{y} | a b # row {n}", "no comments"),
        ("a.vw", "{y} {n} | a b", "read as its weight"),
        ("a.vw", "{y} | user:2{n}0 a", "read as quantities"),
        ("a.libsvm", "{y} 1:6 1:7 2:1", "repeats an index"),
        ("a.libffm", "{y} {n}:0:1 7:1:1", "more fields than indices"),
    ],
)
def test_a_line_that_another_tool_reads_otherwise_brings_a_warning(cli, name, line, said):
    assert said in cli("train", write(name, lines(None, lambda n, y: line.format(n=n, y=y)))).err


def test_real_sparse_text_brings_no_such_warning(cli, real):
    for name, form in ("vowpal-wabbit/rcv1_small.dat", "vw"), ("libsvm/a9a.t", "libsvm"):
        assert "warning" not in cli("train", real / name, "--format", form).err


def test_rows_without_a_header_may_lack_their_label(cli):
    write("train.tsv", lines(None, lambda n, y: f"{y}\t{ADS[n]}\tb{n % 3}"))
    write("test.tsv", lines(None, lambda n, y: f"{ADS[n]}\tb{n % 3}"))
    for flags in [], ["--ignore=c2"]:
        cli("train", "train.tsv", "--no-header", "-o", "m", *flags)
        bare = cli("predict", "m", "test.tsv", "--no-header")
        assert (
            bare.out == cli("predict", "m", "train.tsv", "--no-header").out
            and "moved by one" in bare.err
        )


def test_partitions_above_the_given_folder_count_if_the_model_has_them(cli):
    for number, site in enumerate("ab"):
        write(f"run=1/logs/site={site}/part.csv", PLAIN[100 * number : 100 * number + 100])
    assert "run" not in cli("train", "run=1/logs", "-o", "m", "--l1=0", "--json").json["columns"]
    expected = cli("predict", "m", "run=1/logs").out.split()[101:]
    for name in "run=1/logs/site=b", "run=1/logs/site=b/part.csv":
        assert cli("predict", "m", name).out.split()[1:] == expected


def test_what_warehouses_leave_beside_an_export_is_passed_over():
    write("export/manifest.json/0000_part_00.done", write("log.csv", PLAIN).read_bytes())
    left = "manifest q.csv.metadata q-manifest.csv a/manifest.json manifest.checksum export_info_a.json"
    for name in [
        *left.split(),
        "symlink.txt",
        "part.md5",
        "part_.gstmp",
        "schema.json",
        "_committed_1",
    ]:
        write(f"export/{name}", '{"entries": []}')
    assert learned("export") == learned(PLAIN) == learned(Path("export").rename("base_20240301"))


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("transactional Hive", "data/day=1/delete_delta_0000002_0000002_0000/bucket_00000"),
    ],
)
def test_a_table_that_keeps_old_rows_is_refused_by_name(cli, form, mark):
    write("table/data/day=1/part.parquet", PLAIN), write(f"table/{mark}", "x")
    for name in "table", "table/data/day=1", ".", "table/data/*":
        assert f"{form} table" in cli("train", name, status=1).err


def test_a_registry_may_have_an_at_sign_in_its_path(cli):
    peer("sqlalchemy")
    Path("me@work").mkdir()
    cli("signals", "scan", write("log.csv", PLAIN), "--registry=me@work/signals.db")
    assert Path("me@work/signals.db").exists()
