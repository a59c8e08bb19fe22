"""The short way for one row gives exactly what the general way gives."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import may_warn, weights_of

import trenches
from trenches.engine.plain_linear import MOST_KEYS, PlainLinear
from trenches.notices import Notices
from trenches.serve.served import Served
from trenches.serve.traffic import Traffic
from trenches.state.file.model_file import digest_of

COLUMNS = {"weight": "w", "bucket": "size", "numeric": "x", "text": "words", "l1": 0.3}
PLAIN = [{}, {"cross": "ad:words"}, {"cross": "words:words"}, {"negative_rate": 0.2},
         {"intercept": False}, {"names": False}, {"prior": False}]  # fmt: skip
OTHERS = [{"rule": "rda"}, {"precision": "q2.13"}, {"normalize": "l2"}, {"inclusion": "bloom:1"},
          {"variants": {"a": {}, "b": {"alpha": 1}}}, {"bags": 2}, {"hash_bits": 9},
          {"interactions": "fm"}]  # fmt: skip


def made_up(count):
    draw = np.random.default_rng(0)
    return [
        {
            "click": int(draw.random() < 0.3),
            "w": float(draw.choice([0, 1, 1, 1, 2.5])),
            "id": f"é{draw.integers(10**6)}",
            "ad": None if i % 7 == 3 else int(draw.integers(30)),
            "size": int(draw.integers(1000)),
            "x": float(draw.normal()),
            "words": " ".join(draw.choice(list("abcdefghijk"), 3)),
        }
        for i in range(count)
    ]


def started(rows, **settings):
    model = trenches.Model(**COLUMNS | settings)
    model.learn(pa.Table.from_pylist(rows[:20]))
    return model


def predict_and_learn(model, rows):
    predicted = []
    for row in rows:
        predicted.append(model.predict_one(row))
        model.learn_one(row, row["click"])
    return predicted


@pytest.mark.long
@pytest.mark.parametrize("settings", PLAIN, ids=str)
def test_it_predicts_and_saves_as_the_general_way_does(settings, monkeypatch):
    rows = made_up(2000)  # Enough for the table to grow, and for waiting names to be added.
    short = started(rows, **settings)
    assert short._single_rows._rows.linear
    monkeypatch.setattr(PlainLinear, "of", lambda *_: None)
    general = started(rows, **settings)
    assert predict_and_learn(short, rows[20:]) == predict_and_learn(general, rows[20:])
    short.save("short")
    general.save("general")
    assert digest_of(Path("short")) == digest_of(Path("general"))
    assert short.weights() == general.weights()


@pytest.mark.parametrize("settings", [*PLAIN[:2], *OTHERS], ids=str)
def test_single_rows_equal_a_table_across_saves_and_pickles(settings):
    rows = made_up(1500)
    single, whole = started(rows, **settings), started(rows, **settings)
    assert bool(single._single_rows._rows.linear) == (settings in PLAIN)
    predict_and_learn(single, rows[20:500])
    single.save("model")
    predict_and_learn(single := trenches.load("model"), rows[500:1000])
    predict_and_learn(single := pickle.loads(pickle.dumps(single)), rows[1000:])
    whole.learn(table := pa.Table.from_pylist(rows[20:]))
    assert single.weights() == whole.weights()
    assert single._state.nonzero() == whole._state.nonzero()
    assert [single.predict_one(row) for row in rows[20:99]] == whole.predict(table)[:79].tolist()


@may_warn("is missing in|have shifted too")
def test_a_dict_may_change_between_predicting_and_learning():
    model = trenches.Model(l1=0, intercept=False)
    model.learn_one({"a": "x", "b": "x", "tags": ["p"]}, 1)
    for row, change in [
        ({"a": "y"}, lambda row: row.update(a="z")),
        ({"a": "v"}, lambda row: row.update(b=row.pop("a"))),
        ({"a": "u"}, lambda row: row.update(b="u")),
        ({"tags": []}, lambda row: row["tags"].append("q")),
    ]:
        model.predict_one(row)
        change(row)
        model.learn_one(row, 1)
    assert set(weights_of(model)) == {"a=x", "b=x", "tags=p", "a=z", "b=v", "a=u", "b=u", "tags=q"}


@pytest.mark.parametrize("words", range(MOST_KEYS - 3, MOST_KEYS))
@may_warn("row is a click")
def test_a_row_may_fill_or_exceed_the_buffers(words):
    row = {"click": 1, "words": " ".join(f"w{i}" for i in range(words))}
    single, whole = (trenches.Model(text="words", l1=0, alpha=0.001) for _ in range(2))
    predict_and_learn(single, [row] * 3)
    whole.learn([row] * 3)
    assert single.predict_one(row) == whole.predict([row])[0]
    assert single.weights() == whole.weights()


@may_warn("new to the model", "too few to correct")
def test_a_calibration_applies_and_a_request_gets_what_a_table_gets():
    rows = made_up(400)
    model, table = started(rows, l1=0), pa.Table.from_pylist(rows)
    asked = [{"ad": row["ad"], "words": row["words"]} for row in rows[:20]]
    for _ in "before calibrating", "after":
        expected = [model.predict_one(row, variant="default") for row in asked]
        assert [model.predict_one(row) for row in asked] == expected
        for state in model._state, model._state.for_serving(0):
            served = Served(state, "", None, True, Notices())
            bodies = [json.dumps({"rows": [row]}).encode() for row in asked]
            assert [
                served.answer_plain(body, Traffic())["probabilities"][0] for body in bodies
            ] == expected
        model.calibrate(table, "power")


def test_every_weight_has_its_name_while_other_threads_learn():
    model = trenches.Model(l1=0, intercept=False)
    model.learn_one({"id": "first"}, 1)

    def work(thread):
        for i in range(600):
            predict_and_learn(model, [{"id": f"{thread}-{i}", "click": 1}])
            if i % 50 == 0:
                assert pickle.loads(pickle.dumps(model)).weights()["name"].null_count == 0

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    weights = weights_of(model)
    assert len(weights) == 1801
    assert set(weights.values()) == {weights["id=first"]}
