"""Delta tables, written by the `deltalake` package."""

import collections
import datetime
import decimal
import hashlib
import json
import os
import random
import shutil
import struct
import uuid
import zlib
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import learned, may_warn, read_rows, write
from requirements import peer

import trenches
from trenches.jobs import training
from trenches.notices import Notices
from trenches.readers.request import Request
from trenches.readers.sources.inputs import sources_of
from trenches.settings import Settings


@pytest.fixture
def delta():
    return peer("deltalake")


def rows(start, stop):
    ids = range(start, stop)
    return pa.table(
        {"click": [n % 2 for n in ids], "id": ids, "site": [f"s {n % 3}/é%" for n in ids]}
    )


@pytest.fixture
def append(delta):
    return lambda *ids, **options: delta.write_deltalake("t", rows(*ids), mode="append", **options)


@pytest.fixture
def learn(monkeypatch):
    """Resume the model `m` on a table, and return the ids that it learned."""
    seen, learn_batch = [], training.learn_batch

    def watching(state, batch, *others):
        seen.extend(batch.block.array(batch.block.header.index("id")).to_pylist())
        return learn_batch(state, batch, *others)

    def resume(table="t", order=sorted, **options):
        seen.clear()
        model = trenches.load("m") if Path("m").exists() else trenches.Model()
        model.learn(table, checkpoint="m", **options)
        return order(seen)

    monkeypatch.setattr(training, "learn_batch", watching)
    return resume


def scanned(delta):
    """Return the live rows, by deltalake's own query engine."""
    query = delta.QueryBuilder().register("t", delta.DeltaTable("t"))
    return pa.table(query.execute("select * from t"))


def read(table="t"):
    (source,) = sources_of(table)
    return [
        dict(zip(block.header.names, row, strict=True))
        for block in source.blocks(Request(Settings(), Notices()))
        for row in zip(*(array.to_pylist() for array in block.arrays.values()), strict=True)
    ]


def assert_read_as_scanned(delta):
    found, live = read(), scanned(delta).to_pylist()
    assert live and sorted(found, key=repr) == sorted(live, key=repr)


def vacuum(delta):
    assert delta.DeltaTable("t").vacuum(0, dry_run=False, enforce_retention_duration=False)


def test_only_live_rows_are_read_with_their_partitions(cli, delta, append):
    append(0, 60, partition_by=["site"]), append(60, 90)
    delta.DeltaTable("t").delete("id < 10")
    delta.DeltaTable("t").update({"click": "1"}, predicate="id = 20")
    cli("train", "t", "-o", "m")
    cli("predict", "m", "t", "--keep=id,site,click", "-o", "out.csv")
    found = sorted((int(r["id"]), r["site"], int(r["click"])) for r in read_rows("out.csv"))
    live = scanned(delta).to_pylist()
    assert found == sorted((r["id"], r["site"], r["click"]) for r in live) and len(found) == 80
    partition = next(Path("t").glob("site=s*0*"))
    assert cli("train", partition, "--json").json["rows"] == 26
    assert "Give the table itself" in cli("train", "t/*/*.parquet", status=1).err
    assert "Give the table itself" in cli("train", next(partition.glob("*.parquet")), status=1).err


@pytest.mark.parametrize("partition_by", [None, ["site"]])
def test_resuming_learns_what_was_added_across_compactions(delta, append, learn, partition_by):
    append(0, 30, partition_by=partition_by), append(30, 50)
    assert learn() == [*range(50)] and learn() == []
    append(50, 60), delta.DeltaTable("t").optimize.compact(), append(60, 70)
    assert learn() == [*range(50, 70)]
    delta.DeltaTable("t").optimize.compact(), vacuum(delta), append(70, 80)
    delta.DeltaTable("t").create_checkpoint()
    assert learn() == [*range(70, 80)]
    assert learn(relearn=True) == [*range(80)]


def test_rewritten_files_give_only_their_new_rows(delta, append, learn):
    append(0, 30)
    learn()
    delta.DeltaTable("t").delete("id = 3")
    delta.DeltaTable("t").update({"click": "1"}, predicate="id = 4")
    assert learn() == []
    append(30, 40), delta.DeltaTable("t").optimize.compact()
    delta.DeltaTable("t").delete("id in (5, 35)")
    assert learn() == [*range(30, 35), *range(36, 40)]
    merge = delta.DeltaTable("t").merge(rows(38, 44), "s.id = t.id", "s", "t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    assert learn() == [*range(40, 44)]
    more = pa.concat_tables([scanned(delta).cast(rows(0, 1).schema), rows(29, 30), rows(50, 52)])
    delta.write_deltalake("t", more, mode="overwrite")
    assert learn() == [29, 50, 51]
    delta.write_deltalake("t", rows(50, 54), mode="overwrite")
    with pytest.raises(trenches.DataError, match=r"changed learned rows.*relearn=True"):
        learn()
    assert learn(relearn=True) == [*range(50, 54)] and learn() == []


@may_warn("new to the model")
def test_new_files_that_were_compacted_and_vacuumed(delta, append, learn):
    def day(number, start):
        table = rows(start, start + 10).append_column("part", pa.repeat(number, 10))
        delta.write_deltalake("t", table, mode="append", partition_by=["part"])

    day(1, 0), learn()
    day(2, 10), day(2, 20), delta.DeltaTable("t").optimize.compact(), vacuum(delta)
    assert learn() == [*range(10, 30)]
    day(2, 30), delta.DeltaTable("t").optimize.compact(), vacuum(delta)
    with pytest.raises(trenches.DataError, match=r"vacuumed.*relearn=True"):
        learn()
    assert learn(relearn=True) == [*range(40)]


def test_a_run_that_stops_anywhere_learns_each_row_once(delta, append, learn, monkeypatch):
    counts, save = collections.Counter(), training.replacing.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise InterruptedError

    append(0, 25)
    for turn in range(1, 9):
        with monkeypatch.context() as patch, pytest.raises(InterruptedError):
            patch.setattr(training.replacing, "save", save_and_stop)
            learn(checkpoint_every=17)
        assert trenches.load("m")._state.history.rows == 17 * turn
        append(5 + 20 * turn, 25 + 20 * turn)
        delta.DeltaTable("t").optimize.compact()
    counts.update(learn())
    assert sorted(counts) == [*range(17 * 8, 185)] and max(counts.values()) == 1


def test_columns_that_were_added_later_are_missing_in_old_files(delta, append):
    append(0, 20)
    user = pa.array([{"city": "Lyon"}] * 10)
    delta.write_deltalake(
        "t", rows(20, 30).append_column("user", user), mode="append", schema_mode="merge"
    )
    cities = pa.array([None] * 20 + ["Lyon"] * 10)
    assert learned("t") == learned(rows(0, 30).append_column("user.city", cities))


def commit(version, *actions):
    write(f"t/_delta_log/{version:020}.json", "\n".join(map(json.dumps, actions)))


def deletion_vector(deleted):
    """Write one as the Delta protocol lays it out, around a Roaring bitmap of one container."""
    bitmap = struct.pack(f"<IIHHI{len(deleted)}H", 12346, 1, 0, len(deleted) - 1, 16, *deleted)
    data = struct.pack("<IQI", 1681511377, 1, 0) + bitmap
    framed = b"\1" + struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
    number = len(list(Path("t").glob("*.bin")))  # Up to 9, it is its own spelling in Z85.
    write(f"t/deletion_vector_{uuid.UUID(int=number)}.bin", framed)
    place = {"storageType": "u", "pathOrInlineDv": f"{number:020}", "offset": 1}
    return place | {"sizeInBytes": len(data), "cardinality": len(deleted)}


def test_deletion_vectors_and_renamed_columns(cli, delta, learn):
    names = {"click": "long", "id": "long", "site": "string"}
    mapping = "delta.columnMapping."
    fields = [
        {"name": name, "type": kind, "nullable": True}
        | {"metadata": {f"{mapping}id": n, f"{mapping}physicalName": f"col-{n}"}}
        for n, (name, kind) in enumerate(names.items(), 1)
    ]
    features = ["deletionVectors", "columnMapping"]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": features, "writerFeatures": features}
    metadata = {"id": "t", "format": {"provider": "parquet", "options": {}}}
    metadata |= {"schemaString": json.dumps({"type": "struct", "fields": fields})}
    metadata |= {"partitionColumns": ["site"]}
    metadata |= {"configuration": {f"{mapping}mode": "name", f"{mapping}maxColumnId": "3"}}

    def added(name, *ids):
        table = rows(*ids).drop_columns("site").rename_columns(["col-1", "col-2"])
        size = write(f"t/{name}", table).stat().st_size
        own = {"path": name, "size": size, "partitionValues": {"col-3": "web"}}
        return own | {"modificationTime": 1, "dataChange": True, "stats": '{"numRecords": 10}'}

    first, second = added("a.parquet", 0, 10), added("b.parquet", 10, 20)
    gone = {"deletionVector": deletion_vector([2, 3])}
    commit(0, {"protocol": protocol}, {"metaData": metadata}, {"add": first | gone})
    assert learn() == [0, 1, *range(4, 10)]
    commit(1, {"add": second})
    commit(2, {"commitInfo": {"operation": "DELETE"}}, {"remove": second}, {"add": second | gone})
    assert learn() == [10, 11, *range(14, 20)]
    assert_read_as_scanned(delta)
    assert {
        line.split(",")[0] for line in cli("predict", "m", "t", "--keep=site").out.split()[1:]
    } == {"web"}


def test_a_table_in_a_store_is_resumed(delta, append, learn, bucket):
    append(0, 30, partition_by=["site"])
    assert learn(bucket.put_folder("t", "t")) == [*range(30)]
    append(30, 40), delta.DeltaTable("t").optimize.compact()
    assert learn(bucket.put_folder("t", "t")) == [*range(30, 40)]


def test_a_log_that_was_cleaned_up_is_refused(delta, append, learn):
    append(0, 10), learn(), append(10, 20), append(20, 30)
    delta.DeltaTable("t").create_checkpoint()
    for version in 0, 1:
        Path(f"t/_delta_log/{version:020}.json").unlink()
    with pytest.raises(trenches.DataError, match="no longer goes back to version 0"):
        learn()


def test_a_bad_row_is_named_by_its_file(cli, delta):
    delta.write_deltalake("t", pa.table({"click": [0, 1, 7], "ad": ["a"] * 3}))
    assert ".parquet, row 3, column 'click'" in cli("train", "t", status=1).err


@may_warn("row is a click")
def test_a_table_is_known_across_a_new_id_and_a_restore(delta, append, learn):
    append(0, 30), learn()
    wider = rows(30, 31).append_column("new", pa.array([1]))
    merge = delta.DeltaTable("t").merge(wider, "s.id = t.id", "s", "t", merge_schema=True)
    merge.when_not_matched_insert_all().execute()
    assert learn() == [30]
    delta.DeltaTable("t").delete(), delta.DeltaTable("t").restore(1)
    assert learn() == []
    delta.DeltaTable("t").delete(), append(0, 5, schema_mode="merge")
    with pytest.warns(trenches.TrenchesWarning, match="added in their place"):
        assert learn() == [*range(5)]
    shutil.rmtree("t"), append(0, 5)
    with pytest.warns(trenches.TrenchesWarning, match="made anew"):
        learn()


def test_a_partition_has_one_spelling_in_the_first_run_and_later(delta):
    model = trenches.Model(categorical="f", ignore="id,site", l1=0)
    for _ in range(2):
        table = rows(0, 4).append_column("f", pa.array([0.1] * 4, pa.float32()))
        delta.write_deltalake("t", table, mode="append", partition_by=["f"])
        assert model.learn("t").features == 2
    assert learned(Path("t").rename("t é"))


def field(name, kind, number=None):
    mapping = {
        "delta.columnMapping.id": number,
        "delta.columnMapping.physicalName": f"col-{number}",
    }
    return {"name": name, "type": kind, "nullable": True, "metadata": mapping if number else {}}


FIELDS = [field("click", "long"), field("id", "long"), field("site", "string")]


def create(*adds, fields=FIELDS, partitions=(), mapping=None, features=()):
    """Write version 0 as another writer would."""
    features = ["deletionVectors", *features, *["columnMapping"] * bool(mapping)]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": features, "writerFeatures": features}
    metadata = {"id": "t", "format": {"provider": "parquet", "options": {}}}
    metadata |= {"schemaString": json.dumps({"type": "struct", "fields": fields})}
    metadata |= {"partitionColumns": list(partitions)}
    metadata |= {"configuration": {"delta.columnMapping.mode": mapping} if mapping else {}}
    commit(0, {"protocol": protocol}, {"metaData": metadata}, *({"add": each} for each in adds))


def data_file(name, table, partition=None, **options):
    path = Path("t", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    add = {"path": quote(name), "size": path.stat().st_size, "partitionValues": partition or {}}
    stats = json.dumps({"numRecords": len(table)})
    return add | {"modificationTime": 1, "dataChange": True, "stats": stats}


def less(file, *deleted):
    return file | {"deletionVector": deletion_vector(deleted)}


def change(version, operation, removed, added, /, **parameters):
    info = {"commitInfo": {"operation": operation, "operationParameters": parameters}}
    flag = {"dataChange": operation != "OPTIMIZE"}
    removes = [{"remove": each | flag} for each in removed]
    commit(version, info, *removes, *({"add": each | flag} for each in added))


@pytest.mark.parametrize("in_store", [False, True])
def test_a_deletion_vector_belongs_to_one_file_of_a_name(delta, learn, request, in_store):
    one, other = (
        data_file(
            f"site={site}/part-0.parquet", rows(n, n + 4).drop_columns("site"), {"site": site}
        )
        for site, n in (("a %20é", 0), ("b", 4))
    )
    create(less(one, 1), other, partitions=["site"])
    assert_read_as_scanned(delta)
    table = request.getfixturevalue("bucket").put_folder("t", "t") if in_store else "t"
    assert learn(table) == [0, *range(2, 8)]


def test_changes_by_deletion_vector_are_followed(delta, learn):
    a, b, c = (data_file(f"{n}.parquet", rows(n, n + 4)) for n in (0, 4, 8))
    create(a), learn()
    change(1, "WRITE", [], [b])
    change(2, "UPDATE", [b], [less(b, 0), data_file("updated.parquet", rows(50, 51))])
    assert learn() == [5, 6, 7, 50]
    change(3, "MERGE", [a], [less(a, 0, 1), data_file("same.parquet", rows(0, 2))])
    assert learn() == []
    change(4, "WRITE", [], [c]), change(5, "DELETE", [c], [shorter := less(c, 0)])
    change(6, "OPTIMIZE", [shorter], [data_file("compacted.parquet", rows(9, 12))])
    assert learn() == [9, 10, 11]
    d = data_file("d.parquet", rows(12, 14))
    change(7, "WRITE", [], [d]), change(8, "DELETE", [d], [])
    change(9, "RESTORE", [], [d], version=7)
    assert learn() == [12, 13]
    assert_read_as_scanned(delta)


@may_warn("row is a click")
def test_a_rewrite_in_other_physical_types_adds_no_rows(delta, learn):
    def table(stop, number, unit):
        times = pa.repeat(pa.scalar(datetime.datetime(2025, 1, 1), unit), stop)
        bids = pa.repeat(pa.scalar(0.1, pa.float32()), stop).cast(number)
        return rows(0, stop).append_column("at", times).append_column("bid", bids)

    old = table(4, pa.float32(), pa.timestamp("ns"))
    old = data_file("a.parquet", old, use_deprecated_int96_timestamps=True)
    create(old, fields=[*FIELDS, field("at", "timestamp"), field("bid", "double")]), learn()
    new = data_file("b.parquet", table(5, pa.float64(), pa.timestamp("us", "UTC")))
    change(1, "MERGE", [old], [new])
    assert learn() == [4]


@pytest.mark.parametrize(("mode", "prefix"), [("name", "col-"), ("id", "col-"), ("id", "other-")])
def test_mapped_columns_are_found_at_any_depth(delta, mode, prefix):
    def stored(number, kind):
        return pa.field(f"{prefix}{number}", kind, metadata={"PARQUET:field_id": str(number)})

    def item(number):
        return {"type": "struct", "fields": [field("ad", "string", number)]}

    seen = {"type": "array", "elementType": item(3), "containsNull": True}
    by_site = {"type": "map", "keyType": "string", "valueType": item(5), "valueContainsNull": True}
    schema = [stored(1, pa.int64()), stored(2, pa.list_(pa.struct([stored(3, pa.string())])))]
    schema.append(stored(4, pa.map_(pa.string(), pa.struct([stored(5, pa.string())]))))
    columns = [[1, 2, 3], [[("a",), None], None, []], [None, [("k", ("b",))], []]]
    file = data_file("a.parquet", pa.table(columns, schema=pa.schema(schema)), {"col-6": "7"})
    fields = [field("id", "long", 1), field("seen", seen, 2), field("by_site", by_site, 4)]
    create(
        less(file, 2), fields=[*fields, field("day", "long", 6)], partitions=["day"], mapping=mode
    )
    assert read() == [
        {"id": 1, "seen": [{"ad": "a"}, None], "by_site": None, "day": 7},
        {"id": 2, "seen": None, "by_site": [("k", {"ad": "b"})], "day": 7},
    ]
    if prefix == "col-":  # The engine looks for physical names in both modes.
        assert_read_as_scanned(delta)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("decimal(4,2)", "1.50", decimal.Decimal("1.50")),
        ("double", "1e-07", 1e-7),
        ("boolean", "true", True),
        ("date", "2025-01-02", datetime.date(2025, 1, 2)),
        ("timestamp", "2025-01-02 03:00:00", datetime.datetime(2025, 1, 2, 3, tzinfo=datetime.UTC)),
        ("long", None, None),
    ],
)
def test_a_partition_is_chosen_by_its_typed_value(delta, kind, text, value):
    folder = f"p={quote(text or '__HIVE_DEFAULT_PARTITION__')}"
    files = [data_file(f"{folder}/a.parquet", rows(0, 1), {"p": text})]
    files.append(data_file("Xy/b.parquet", rows(1, 2), {"p": text}))
    files.append(data_file("Xy/c.parquet", rows(2, 3), {"p": None if text else "1"}))
    create(*files, fields=[*FIELDS, field("p", kind)], partitions=["p"])
    assert {row["id"]: row["p"] for row in read(f"t/{folder}")} == {0: value, 1: value}
    assert_read_as_scanned(delta)
    with pytest.raises(trenches.DataError, match="Give the table itself"):
        read("t/Xy")


def test_a_variant_column_is_no_feature(cli, delta):
    variants = pa.array([{"metadata": b"\1\0\0", "value": b"\x0c\xff"}] * 4)
    file = data_file("a.parquet", rows(0, 4).append_column("extra", variants))
    create(file, fields=[*FIELDS, field("extra", "variant")], features=["variantType"])
    assert "variant 'extra'" in cli("train", "t").err
    assert learned("t") == learned(rows(0, 4))


def test_rows_come_oldest_first_though_compacted(delta, append, learn):
    for start in range(0, 40, 5):
        append(start, start + 5)
    delta.DeltaTable("t").create_checkpoint()
    assert learn(order=list) == [*range(40)]
    append(40, 45), append(45, 50), delta.DeltaTable("t").optimize.compact(), append(50, 55)
    assert learn(order=list) == [*range(40, 55)]


def test_a_stored_position_within_a_version_is_followed(delta):
    create(data_file("a.parquet", rows(0, 4)))
    change(1, "WRITE", [], [data_file(f"{n}.parquet", rows(n, n + 4)) for n in (8, 4)])
    files = hashlib.sha256(b"['4.parquet', '8.parquet']").hexdigest()[:16]
    position = {"id": "t", "root": "elsewhere", "folder": "", "version": 0, "reading": 1, "rows": 5}
    (source,) = sources_of("t")
    source.resume_from({"t": position | {"files": files}}, Notices())
    (block,) = source.blocks(Request(Settings(), Notices()))
    assert block.array(1).to_pylist() == [9, 10, 11]
    with pytest.raises(trenches.DataError, match="--relearn"):
        source.resume_from({"t": position | {"files": "other"}}, Notices())


def test_a_forked_child_gets_one_clear_error(append):
    append(0, 4)
    child = os.fork()
    if not child:
        try:
            read()
        except trenches.DataError as error:
            write("error", str(error))
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert "'spawn'" in Path("error").read_text()


@pytest.mark.long
@may_warn("added in their place", "values that are new to the model")
@pytest.mark.parametrize("has_feed", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_any_history_gives_each_new_row_once_or_stops(delta, learn, seed, has_feed):
    """A row keeps its id for life, and the query engine says which are live."""
    draw, count = random.Random(seed), 6

    def live():
        return {row["id"]: row["edits"] for row in scanned(delta).to_pylist()}

    def table_of(ids, edits):
        ids = pa.array(ids, pa.int64())
        return rows(0, count).take(ids).append_column("edits", pa.array(edits, pa.int64()))

    delta.write_deltalake(
        "t",
        table_of(range(count), [0] * count),
        partition_by=["site"] if seed % 2 else None,
        configuration={"delta.enableChangeDataFeed": str(has_feed).lower()},
    )
    known, since, may_stop = set(learn()), 0, False
    for turn in range(1, 17):
        table, before = delta.DeltaTable("t"), live()
        some = draw.sample(sorted(before), min(len(before), draw.randint(1, 3)))
        chosen, old = f"id in ({', '.join(map(str, [-1, *some]))})", known.intersection(some)
        action = draw.choice(
            ["append", "append", "delete", "update", "merge", "restore", "compact"]
        )
        fresh, count = [*range(count, count + 3)], count + 3
        if action == "append":
            delta.write_deltalake("t", table_of(fresh, [0] * 3), mode="append")
        elif action == "delete":
            table.delete(chosen)
        elif action == "update":
            table.update({"edits": str(turn)}, predicate=chosen)
            may_stop |= 0 < len(old) < len(some)
        elif action == "merge":
            edits = draw.choice([[before[n] for n in some], [turn] * len(some)])
            merge = table.merge(table_of(some + fresh, edits + [0] * 3), "s.id = t.id", "s", "t")
            merge.when_matched_update_all().when_not_matched_insert_all().execute()
            may_stop |= turn in edits and bool(old) and (not has_feed or len(old) < len(some))
        elif action == "restore" and table.version():
            target = draw.randrange(max(0, since - 1), table.version() + 1) % table.version()
            table.restore(target)
            may_stop |= target < since
        else:
            table.optimize.compact()
        if draw.random() < 0.4 or turn == 16:
            stored, now = Path("m").read_bytes(), set(live())
            try:
                assert learn() == sorted(now - known)
            except trenches.DataError as error:
                assert (
                    may_stop and "relearn=True" in str(error) and Path("m").read_bytes() == stored
                )
                assert learn(relearn=True) == sorted(now)
            known, since, may_stop = known | now, delta.DeltaTable("t").version(), False


def test_relearning_gets_past_a_stop_after_a_new_id(delta, append, learn):
    append(0, 5), learn()
    wider = rows(4, 6).append_column("new", pa.array([1, 1]))
    merge = delta.DeltaTable("t").merge(wider, "s.id = t.id", "s", "t", merge_schema=True)
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    with pytest.raises(trenches.DataError, match=r"enableChangeDataFeed.*relearn=True"):
        learn()
    assert learn(relearn=True) == [*range(6)] and learn() == []
