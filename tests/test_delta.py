"""Delta tables, written by the `deltalake` package."""

import collections
import json
import shutil
import struct
import zlib
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import learned, read_rows, write
from requirements import peer

import trenches
from trenches.jobs import training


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

    def resume(table="t", **options):
        seen.clear()
        model = trenches.load("m") if Path("m").exists() else trenches.Model()
        model.learn(table, checkpoint="m", **options)
        return sorted(seen)

    monkeypatch.setattr(training, "learn_batch", watching)
    return resume


def vacuum(delta):
    assert delta.DeltaTable("t").vacuum(0, dry_run=False, enforce_retention_duration=False)


def test_only_live_rows_are_read_with_their_partitions(cli, delta, append):
    append(0, 60, partition_by=["site"]), append(60, 90)
    delta.DeltaTable("t").delete("id < 10")
    delta.DeltaTable("t").update({"click": "1"}, predicate="id = 20")
    cli("train", "t", "-o", "m")
    cli("predict", "m", "t", "--keep=id,site,click", "-o", "out.csv")
    found = sorted((int(r["id"]), r["site"], int(r["click"])) for r in read_rows("out.csv"))
    live = delta.DeltaTable("t").to_pyarrow_table().to_pylist()
    assert found == sorted((r["id"], r["site"], r["click"]) for r in live) and len(found) == 80
    partition = next(Path("t").glob("site=s*0*"))
    assert cli("train", partition, "--json").json["rows"] == 26
    assert "Give the table itself" in cli("train", "t/*/*.parquet", status=1).err
    assert "Give the table itself" in cli("train", next(partition.glob("*.parquet"))).err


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
    delta.write_deltalake(
        "t", pa.concat_tables([rows(20, 30), rows(29, 30), rows(50, 52)]), mode="overwrite"
    )
    assert learn() == [29, 50, 51]


def test_new_files_that_were_compacted_and_vacuumed(delta, append, learn):
    def day(number, start):
        table = rows(start, start + 10).append_column("part", pa.repeat(number, 10))
        delta.write_deltalake("t", table, mode="append", partition_by=["part"])

    day(1, 0), learn()
    day(2, 10), day(2, 20), delta.DeltaTable("t").optimize.compact(), vacuum(delta)
    assert learn() == [*range(10, 30)]
    day(2, 30), delta.DeltaTable("t").optimize.compact(), vacuum(delta)
    with pytest.raises(trenches.DataError, match=r"vacuumed.*--relearn"):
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
    write("t/deletion_vector_00000000-0000-0000-0000-000000000000.bin", framed)
    place = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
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
