"""One dict at a time, pickling and threads."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from helpers import ADS, may_warn, weights_of

import trenches


def one_by_one(rows, **settings):
    model = trenches.Model(**settings)
    for row in rows:
        model.learn_one(row, row["click"])
    return model


def test_dicts_give_what_a_table_gives(ads):
    settings = ADS | {"l1": 0.1, "buckets_per_octave": 2}  # Else the first rows decide the buckets.
    log, whole = ads.slice(0, 3000), trenches.Model(**settings)
    whole.learn(log)
    rows = log.to_pylist()
    single = one_by_one(rows, **settings)
    assert weights_of(single) == weights_of(whole)
    assert [single.predict_one(row) for row in rows[:50]] == whole.predict(log)[:50].tolist()
    assert single.predict(rows).tolist() == whole.predict(log).tolist()


@may_warn("row is a click")
def test_keys_may_be_left_out_come_late_or_be_spelled_another_way():
    rows = [
        {"a": "x"},
        {"A ": "x", "tags": ["p q", 3, 3]},
        {"b": np.int64(4), "a": None},
        {"b": 4.0},
    ]
    model = trenches.Model(l1=0, cross="a:b", prior=False)
    assert model.predict_one({"a": "x"}) == 0.5
    for row in [*rows, {"a": "x", "b": "4"}] * 2:
        model.learn_one(row, True)
    assert set(weights_of(model)) == {
        "(intercept)",
        "a=x",
        "b=4",
        "tags=p q",
        "tags=3",
        "a=x & b=4",
    }
    model.learn(pa.table({"clicked": [1], "a": ["y"], "b": [1], "tags": [["z"]]}))
    assert "a=y" in weights_of(model)


@may_warn("row is a click")
def test_a_model_of_a_table_does_not_take_up_new_keys():
    model = trenches.Model(l1=0, prior=False)
    model.learn(pa.table({"click": [1], "a": ["x"]}))
    for _ in range(2):
        model.learn_one({"a": "y", "id": 7}, 1)
    assert set(weights_of(model)) == {"(intercept)", "a=x", "a=y"}


@pytest.mark.parametrize(
    ("row", "label", "weight", "message"),
    [
        ({"x": 1}, 2, None, "'2' is not a label"),
        ({"x": 1}, None, None, "not a label"),
        ({"x": 1}, 1, -1, "not a weight"),
        ({"x": 1, "w": float("nan")}, 1, None, "not a weight"),
        ({"x": float("inf")}, 1, None, "column 'x'"),
        ({"x": "abc"}, 1, None, "column 'x'"),
        ({"x": [1]}, 1, None, "column 'x'"),
        ({"id": 1e20}, 1, None, "too large"),
        ({"id": {"a": 1}}, 1, None, "column 'id'"),
        ({"id": 1, "ID": 2}, 1, None, "twice"),
        ("id", 1, None, "not a dict"),
    ],
)
def test_a_bad_dict_changes_nothing(row, label, weight, message):
    model = one_by_one([{"click": 1, "x": 0.5, "id": 1}], numeric="x", weight="w", l1=0)
    before = weights_of(model)
    with pytest.raises(trenches.DataError, match=message):
        model.learn_one(row, label, weight)
    assert weights_of(model) == before


def test_numbers_that_stay_far_above_the_first_are_refused():
    model = trenches.Model(numeric="x")
    for number in range(1000):
        model.learn_one({"x": 1e6 if number == 500 else 0.5}, number % 2)
    with pytest.raises(trenches.DataError, match="far larger than in the first rows"):
        for number in range(100):
            model.learn_one({"x": 1e6}, number % 2)


def test_a_pickle_goes_on_as_its_source_does(ads):
    model = pickle.loads(pickle.dumps(trenches.Model(**ADS, passes=2)))
    model.learn(ads.slice(0, 2000))
    copy = pickle.loads(pickle.dumps(model))
    for each in model, copy:
        each.learn(ads.slice(2000, 2000))
    assert weights_of(copy) == weights_of(model)


@may_warn("row is a click")
def test_threads_may_share_a_model():
    model = trenches.Model(l1=0, intercept=False, prior=False, allow=["shift"])
    model.learn_one({"id": "first"}, 1)

    def work(thread):
        ids = [f"{thread}-{i}" for i in range(1500)]
        for each in ids[:500]:
            model.learn_one({"id": each}, 1)
            assert model.predict_one({"id": each}) > 0.5
        model.learn(pa.table({"click": [1] * 1000, "id": ids[500:]}))
        model.save(f"m{thread}")
        return model.predict(pa.table({"id": ids}))

    with ThreadPoolExecutor(4) as pool:
        predicted = np.concatenate(list(pool.map(work, range(4))))
    assert set(predicted) == {model.predict_one({"id": "first"})}
    assert len(weights_of(model)) == 6001
