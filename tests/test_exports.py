"""An output has the format that its name says, replaces only its own kind, and leaks nothing."""

import bz2
import gzip
import lzma
from pathlib import Path

import onnx
import pandas as pd
import pyarrow as pa
import pytest
from helpers import read_rows, write
from pyarrow import feather

import trenches

LOG = "click,user\n" + "1,hunter2\n0,ann\n" * 200


@pytest.fixture(autouse=True)
def model(cli, _in_a_scratch_folder):
    cli("train", write("log.csv", LOG), "-o=m")
    cli("import", write("java.txt", "0 0\n0 0\n0 0"), "-o=plain")


WRITERS = {
    "results": [
        "predict m log.csv --keep click -o",
        "predict m log.csv --uncertainty -o",
        "explain m log.csv -o",
        "importance m fresh.csv -o",
        "evaluate m log.csv --metrics",
        "train log.csv --predictions",
        "export m --as weights -o",
    ],
    "report": ["train log.csv --report"],
    "exported": ["export m -o", "export m --as onnx -o"],
    "three lines": ["export plain --as three-line -o"],
    "simulated": ["simulate --rows 5 -o", "simulate --rows 5 --shape criteo -o"],
}


@pytest.mark.parametrize("kind", WRITERS)
def test_an_output_replaces_its_own_kind_and_nothing_else(cli, kind):
    feather.write_feather(pa.table({"click": [1], "user": ["a"]}), "feather")
    others = [Path("feather"), write("trained", Path("m").read_bytes()), write("text", LOG)]
    others += [write("packed", gzip.compress(LOG.encode())), write("vw", "1 |u a\n")]
    before = [path.read_bytes() for path in others]
    write("out", ""), write("fresh.csv", "click,user\n0,ann\n1,bob\n")
    for call in WRITERS[kind] * 2:
        cli(*call.split(), "out")
    for call in WRITERS[kind]:
        for path in others:
            assert "so it is not replaced" in cli(*call.split(), path, status=2).err
    assert [path.read_bytes() for path in others] == before


@pytest.mark.parametrize("name", ["log.feather", "log", "old.model"])
def test_a_model_does_not_replace_a_log(cli, name):
    feather.write_feather(pa.table({"click": [1]}), name)
    assert "is a log" in cli("train", "log.csv", "-o", name, status=2).err
    assert "is a log" in cli("serve", "m", "--learn", "--state=s", "--publish", name, status=2).err
    with pytest.raises(trenches.SettingsError, match="is a log"):
        trenches.load("m").save(name)
    assert feather.read_table(name).num_rows == 1


def test_no_serving_model_replaces_a_training_model(cli):
    cli("export", "m", "-o=live")
    write("m.jsonl", Path("m").read_bytes())
    for call in (
        "calibrate live log.csv -o m",
        "serve plain --learn --state s --publish m",
        "serve plain --learn --state s --joined m.jsonl",
    ):
        assert "model, so it is not replaced" in cli(*call.split(), status=2).err
    with pytest.raises(trenches.SettingsError, match="training model"):
        trenches.load("live").save("m")


READERS = {
    "p.csv.bz2": lambda name: pd.read_csv(bz2.open(name)),  # noqa: SIM115
    "p.CSV.XZ": lambda name: pd.read_csv(lzma.open(name)),  # noqa: SIM115
    "p.tsv.zst": lambda name: pd.read_csv(pa.input_stream(name, "zstd"), sep="\t"),
    "p.tsv.csv": pd.read_csv,
    "p.jsonl.gz": lambda name: pd.read_json(name, lines=True),
    "p.feather": pd.read_feather,
    "p.arrows": lambda name: pa.ipc.open_stream(name).read_pandas(),
    "p.orc": pd.read_orc,
}


@pytest.mark.parametrize("name", READERS)
def test_a_table_has_the_format_that_its_name_says(cli, name):
    for _ in range(2):
        cli("predict", "m", "log.csv", "--keep=user", "-o", name)
    found = READERS[name](name)
    assert list(found["user"]) == ["hunter2", "ann"] * 200
    assert list(found["probability"]) == pytest.approx(trenches.load("m").predict("log.csv"))


def test_the_name_chooses_the_form_of_an_export(cli):
    trenches.load("m").export("x.onnx")
    onnx.checker.check_model("x.onnx")
    cli("export", "m", "-o=w.csv")
    assert "user=ann" in [row["name"] for row in read_rows("w.csv")]


@pytest.mark.parametrize(
    "call",
    [
        "train log.csv -o x.onnx",
        "train log.csv -o x.model.gz",
        "train log.csv --report x.pdf",
        "train log.csv --metrics x.xlsx",
        "predict m log.csv -o x.parquet.gz",
        "predict m log.csv -o x.csv.lz4",
        "export m --as serving -o x.onnx",
        "export m --as onnx -o x.csv",
        "export plain --as three-line -o x.csv",
    ],
)
def test_a_name_that_cannot_be_true_is_refused(cli, call):
    assert "written as" in cli(*call.split(), status=2).err
    assert not list(Path().glob("x.*"))


def test_weights_are_refused_unless_they_are_the_whole_model(cli, ads):
    log = write("ads.parquet", ads[:3000].select(["click", "ad", "country"]))
    write("both.toml", '[variants.pairs]\ninteractions = "fm"\n[variants.linear]\nl1 = 0.5\n')
    cli("train", log, "-o=both", "--config=both.toml", "--calibrate=power")
    said = cli("export", "both", "-o=w.csv", status=2).err
    assert "say --uncalibrated --variant linear." in said
    cli("export", "both", "-o=w.csv", "--uncalibrated", status=2)
    cli("export", "both", "-o=w.csv", "--variant=linear", status=2)
    cli("export", "both", "-o=w.csv", "--uncalibrated", "--variant=linear")


def test_ids_are_kept_exactly_and_formulas_are_counted(cli):
    ids = ["-12ab", "-a_b-c", "-1.5", "-1+2", "=A1", "-a(1)"]
    write("new.csv", "id,user\n" + "".join(f"{each},ann\n" for each in ids))
    said = cli("predict", "m", "new.csv", "--keep=id", "-o=p.csv").err
    assert [row["id"] for row in read_rows("p.csv")] == [*ids[:3], *(f"'{s}" for s in ids[3:])]
    assert "changed 3 values of 'id'" in said


def test_a_serving_model_holds_no_values_unless_asked(cli):
    cli("train", "log.csv", "-o=m", "--calibrate=power", "--calibrate-by=user", "--slice=user")
    cli("export", "m", "-o=live")
    cli(
        "calibrate",
        "live",
        write("fresh.csv", LOG.replace("1,h", "0,h", 9)),
        "--by=user",
        "-o=again",
    )
    for name in "live", "again":
        assert not any(text in Path(name).read_bytes() for text in (b"hunter2", b"log.csv"))
    assert "user=hunter2" in cli("explain", "live", "log.csv").out
    assert "--names" in cli("inspect", "live").out
    assert "--names" in cli("export", "live", "-o=w.csv", "--uncalibrated").err
    assert "that it came from" in cli("export", "live", "-o=x.onnx", status=2).err
    cli("export", "m", "-o=live", "--names")
    assert "user=hunter2" in cli("inspect", "live").out
