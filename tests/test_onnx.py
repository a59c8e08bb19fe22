"""ONNX Runtime gives what `predict` gives."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from helpers import ADS, may_warn, read_probabilities, write
from key_spec import canonical

import trenches
from trenches.state.names import Names


def run(frame, path="m.onnx"):
    graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    assert {each.domain for each in graph.opset_import} == {"", "ai.onnx.ml"}
    session, given = onnxruntime.InferenceSession(path), {}
    for each in session.get_inputs():
        assert each.shape == ["N"]
        if each.type == "tensor(double)":
            given[each.name] = frame[each.name].to_numpy(float, na_value=np.nan)
        else:
            texts = ["" if pd.isna(v) else canonical(str(v)) or "" for v in frame[each.name]]
            given[each.name] = np.array(texts, object)
    return session.run(["probability"], given)[0]


def with_gaps(frame, columns):
    """Some values become missing, and some unseen."""
    frame, chance = frame.reset_index(drop=True), np.random.default_rng(0)
    for name in columns:
        is_number = pd.api.types.is_numeric_dtype(frame[name])
        frame[name] = frame[name].astype(object)
        frame.loc[chance.random(len(frame)) < 0.05, name] = -987654 if is_number else "unseen"
        frame.loc[chance.random(len(frame)) < 0.05, name] = None
    return frame


CROSSES = ["country:ad", "query:ad:bid", "bid:position", "bid:bid", "ad:ad", "query:note"]


@pytest.mark.parametrize(
    "settings",
    [
        {"cross": CROSSES, "buckets_per_octave": 3, "negative_rate": 0.3, "prior": True},
        {"cross": CROSSES, "numeric": ["bid"], "ignore": ["position"], "intercept": False},
        {"text": [], "normalize": "l2", "numeric": ["bid"], "interactions": "fm"},
        {"text": [], "normalize": "l1", "without": ["device"], "dropout": 0.1},
        {"interactions": "fwfm", "l1": 50, "factors": 9, "numeric": ["bid"]},
        {"interactions": "ffm", "factors": 3, "fields": ["ad", "query", "bid", "country"]},
        {"calibrate": "isotonic", "calibrate_by": "Country", "l1": 200, "missing": ["-987654"]},
        {"calibrate": "power", "calibrate_by": "device", "ignore": ["device"]},
        {"calibrate": "isotonic", "calibrate_by": "bid", "numeric": ["bid"]},
        {"calibrate": "power", "half_life": 5000, "max_features": 300},
    ],
    ids=str,
)
@may_warn("is missing in|have shifted too")
def test_a_graph_holds_all_of_a_model(ads, settings):
    frame = ads.to_pandas()
    frame["ad"] = frame["ad"].str.replace("1", " & country=é\n.")
    frame["note"] = np.where(frame["position"] > 1, "a=b & c", "a=b")
    frame.loc[::9, "country"] = None
    model = trenches.Model(**ADS | {"l1": 0.1, "text": ["query", "note"]} | settings)
    model.learn(frame[:20_000])
    model.export("serving", names=True)
    trenches.load("serving").export("m.onnx", form="onnx")
    rows = with_gaps(frame[20_000:22_000], ["ad", "bid", "country", "device", "query"])
    if "numeric" in settings:
        rows["bid"] = rows["bid"].replace(-987654, -3)
    assert run(rows) == pytest.approx(model.predict(rows), abs=1e-6)
    empty = rows[:1].assign(query=None, note=None)
    assert run(empty) == pytest.approx(model.predict(empty), abs=1e-6)


def test_numbers_at_the_edges_of_buckets():
    edges = np.ldexp(
        1 + np.arange(7) / 7, np.array([-1022, -40, -1, 0, 1, 3, 29, 90])[:, None]
    ).ravel()
    values = np.r_[edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf), 0, 5e-324]
    frame = pd.DataFrame({"x": np.r_[values, -values], "y": "a"})
    model = trenches.Model(bucket=["x"], cross=["x:y"], buckets_per_octave=7, l1=0)
    model.learn(frame.assign(click=np.random.default_rng(0).random(len(frame)) < 0.5))
    model.export("m.onnx", form="onnx")
    assert run(frame) == pytest.approx(model.predict(frame), abs=1e-7)


@pytest.mark.long
@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize("log", ["avazu/train.csv", "open-bandit/men.csv"])
def test_on_the_real_logs(real, cli, log, auto):
    frame = pd.read_csv(real / log, dtype={"id": str}).drop(
        columns=["id", "timestamp"], errors="ignore"
    )
    frame = frame.loc[:, ~frame.columns.str.startswith("Unnamed")]
    frame[:-3000].to_csv("train.csv", index=False)
    first, *_, last = columns = [name for name in frame if name != "click"]
    number = "C14" if "C14" in frame else "item_id"
    flags = [f"--cross={first}:{last},{number}:{last}", f"--bucket={number}", "--negative-rate=0.5"]
    cli("train", "train.csv", "-o=m", *(["--auto"] if auto else [*flags, "--calibrate=isotonic"]))
    cli("export", "m", "-o=m.onnx", "--as=onnx")
    (rows := with_gaps(frame[-3000:], columns)).to_csv("rows.csv", index=False)
    cli("predict", "m", "rows.csv", "-o=p.csv")
    assert run(rows) == pytest.approx(read_probabilities("p.csv"), abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "values", "said"),
    [
        ({"names": False}, ["a", "b"], "names = false"),
        ({"hash_bits": 8}, ["a", "b"], "hash_bits"),
        ({"text": ["x"], "cross": ["x:x"]}, ["a c", "b"], "'x:x'"),
        ({"text": ["x"], "normalize": "l1"}, ["a c", "b"], "normalize"),
        ({}, [[0.5, 1.5], [0.25, 2.5]], "lists of numbers in 'x'"),
        ({}, [b"\xff", b"b"], "not plain text"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused_by_name(settings, values, said):
    model = trenches.Model(l1=0, **settings)
    model.learn(pa.table({"click": [1, 0], "x": values}))
    with pytest.raises(trenches.SettingsError, match=said):
        model.export("m.onnx", form="onnx")
    assert not Path("m.onnx").exists()


def test_sparse_text_and_vectors_without_names_are_refused(cli):
    cli("train", write("a.vw", "1 |u a\n-1 |u b\n"), "-o=m")
    assert "vw rows" in cli("export", "m", "-o=m.onnx", "--as=onnx", status=2).err
    model = trenches.Model(interactions="fm", l1=99)
    model.learn([{"click": n, "a": n, "b": n} for n in (0, 1)])
    model.export("m.onnx", form="onnx")
    model._state.names = Names()  # As earlier releases left features that had only a vector.
    model.save(old := "old")
    assert "Train it again" in cli("export", old, "-o=m.onnx", "--as=onnx", status=2).err


def raw(**columns):
    given = {name: np.array(texts, object) for name, texts in columns.items()}
    return onnxruntime.InferenceSession("m.onnx").run(None, given)[0]


@pytest.mark.parametrize("settings", [{}, {"cross": ["flag:id"], "normalize": "l2"}], ids=str)
def test_the_usual_spellings_agree_with_predict(settings):
    model = trenches.Model(l1=0, categorical=["id"], **settings)
    ids = [42, 0, -7, 2**53 + 2]
    model.learn(pa.table({"click": [1, 0, 1, 1] * 9, "flag": [True, False] * 18, "id": ids * 9}))
    model.export("m.onnx")
    rows = {
        "flag": ["True", "TRUE", "true", "False", "FALSE", "1", "no", "nan", ""],
        "id": ["42.0", "42.00", "-7.0", "0.0", "-0.0", "042", "NA", "NaN", str(ids[3])],
    }
    assert raw(**rows) == pytest.approx(model.predict(pa.table(rows)), abs=1e-6)


def test_items_with_spaces_are_refused_and_the_advice_works(cli):
    lists = [["new york", "a|b", "7"], ["york"]]
    log = write("a.parquet", pa.table({"click": [1, 0] * 9, "seen": lists * 9}))
    cli("train", log, "-o=m")
    said = cli("export", "m", "-o=m.onnx", status=2).err
    assert "'new york'" in said and "--text seen --separator '^'" in said
    cli("train", log, "-o=m", "--text", "seen", "--separator", "^")
    cli("export", "m", "-o=m.onnx")
    expected = trenches.load("m").predict(log)[[0, 1, 0]]
    found = raw(seen=["new york^a|b^7", "york", "new york ^ a|b^7.0"])
    assert found == pytest.approx(expected, abs=1e-6)
