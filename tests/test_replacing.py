"""No output destroys a log, or rows that a model has learned."""

import errno
import gzip
import pickle
import warnings
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import may_warn, write

import trenches
from trenches.output import files


def day(name, rows):
    return write(name, "click,ad\n" + "".join(f"{n % 2},{name}{n % 7}\n" for n in range(rows)))


def kept():
    return {path.name: trenches.load(path)._state.history.rows for path in Path().glob("m.*")}


def frame(name, rows=20):
    return pa.table({"click": [0, 1] * (rows // 2), "ad": [name] * rows})


@pytest.fixture
def months(cli):
    cli("train", day("a.csv", 300), day("b.csv", 200), "-o=m")
    return Path("m").read_bytes()


@pytest.mark.parametrize("flags", [[], ["--checkpoint-every=7"], ["--tune"]])
def test_forgetting_to_resume_keeps_the_model_however_often(cli, months, flags):
    assert "kept as m.previous. " in cli("train", day("c.csv", 30), "-o=m", *flags).err
    assert kept() == {"m.previous": 500}
    assert "kept as m.previous.2. " in cli("train", day("d.csv", 40), "-o=m", *flags).err
    assert kept() == {"m.previous": 500, "m.previous.2": 30}
    assert Path("m.previous").read_bytes() == months


def test_the_largest_copy_comes_first_and_the_smallest_goes(cli):
    for rows in 20, 10, 90, 30, 40, 50, 8:
        said = cli("train", day(f"{rows}.csv", rows), "-o=m").err
    assert "Deleted m.previous" in said
    assert kept()["m.previous"] == 90 and sorted(kept().values()) == [20, 30, 40, 50, 90]


def test_a_file_of_the_users_under_that_name_stays(cli, months):
    write("m.previous", "notes")
    cli("train", "a.csv", "-o=m")
    assert Path("m.previous").read_text() == "notes" and Path("m.previous.2").read_bytes() == months


def test_learning_the_same_rows_or_more_keeps_no_copy(cli, months):
    write("b.csv.gz", gzip.compress(Path("b.csv").read_bytes()))
    for call in (
        "train a.csv b.csv -o m",
        "train b.csv a.csv -o m --alpha=0.3 --passes=3",
        "train a.csv b.csv -o m --checkpoint-every=70",
        "train a.csv b.csv.gz -o m --l1=0",
        "train a.csv --resume m --relearn --passes=2 --validate b.csv --allow=learned "
        "--checkpoint-every=200",
        f"train {day('c.csv', 10)} --resume m",
        f"calibrate m {day('fresh.csv', 400)} -o m",
    ):
        assert "previous" not in cli(*call.split()).err, call
    assert not kept()


def test_a_log_that_has_grown_holds_its_old_rows_and_a_rewritten_one_does_not(cli):
    cli("train", day("a.csv", 50), "-o=m")
    cli("train", day("a.csv", 60), "-o=m")
    assert not kept()
    cli("train", write("a.csv", Path("a.csv").read_text().replace("a.", "b.") + "1,x\n"), "-o=m")
    assert kept() == {"m.previous": 60}


def test_calibrate_and_import_keep_another_model(cli, months):
    cli("train", day("c.csv", 30), "-o=other")
    cli("calibrate", "other", "a.csv", "-o=m")
    cli("import", write("java.txt", "0 0\n0 0\n0 0"), "-o=m")
    assert kept() == {"m.previous": 500, "m.previous.2": 30}


@may_warn("new to the model")
def test_python_knows_its_own_saves_from_another_models():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*previous")
        for _ in range(2):
            model = trenches.Model()
            model.learn(frame("a"))
            model.save("m")
        model.learn(frame("b"), checkpoint="m", checkpoint_every=6)
        model = pickle.loads(pickle.dumps(trenches.load("m")))
        model.learn_one({"ad": "c"}, 1)
        model.save("m")
    assert not kept()
    other = trenches.Model()
    other.learn(frame("z", 60))
    with pytest.warns(trenches.TrenchesWarning, match="kept as m.previous"):
        other.save("m")
    assert kept() == {"m.previous": 41}


def test_a_run_that_fails_leaves_everything(cli, months, monkeypatch):
    cli("train", write("bad.csv", "click,ad\n1,a\nx,b\n"), "-o=m", status=1)

    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "sync", fail)
    cli("train", "a.csv", "-o=m", status=1)
    assert Path("m").read_bytes() == months and not kept()


def test_a_model_beside_its_input_folder_is_kept_out_of_the_way(cli):
    Path("logs").mkdir()
    cli("train", day("old.csv", 20), "-o=logs/_m")
    day("logs/new.csv", 10)
    for _ in range(2):
        assert cli("train", "logs", "-o=logs/_m", "--json").json["rows"] == 10
    assert Path("logs/_m.previous").exists()


def test_an_object_is_kept_too(cli, bucket):
    for name, rows in ("a.csv", 20), ("a.csv", 20), ("b.csv", 50), ("c.csv", 10):
        cli("train", day(name, rows), "-o", bucket / "m")
    cli("train", "a.csv", "--resume", bucket / "m")
    rows = {key: trenches.load(bucket / key)._state.history.rows for key in bucket.keys()}  # noqa: SIM118
    assert rows == {"m": 30, "m.previous": 50, "m.previous.3": 20}
    assert (
        "training model" in cli("export", bucket / "m", "-o", bucket / "m.previous", status=2).err
    )
    log = bucket.put("log", Path("a.csv"))
    assert "a log" in cli("train", "b.csv", "-o", log, status=2).err
