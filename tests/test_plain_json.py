import random

import pytest

import trenches
from trenches.features.dicts import DictHasher
from trenches.serve.http.bodies import Rows
from trenches.serve.http.plain_json import JsonSpeller
from trenches.state.file import model_file

PLAIN = (
    b'{"rows": [{"b": -12.5, "a": "x y", "c": true}, {}, {"c":null,"a":0.001,"a":false,"b":100}]}'
)


@pytest.fixture
def hasher(tmp_path):
    model = trenches.Model()
    model.learn([{"click": n, "a": "p", "b": "q", "c": "r"} for n in (0, 1)])
    model.save(tmp_path / "m")
    state = model_file.load(tmp_path / "m")[0]
    return DictHasher(state.schema, state.settings)


def agrees(hasher, body):
    """Whether the short cut took it. Parsing raises if it took what is not valid."""
    if found := JsonSpeller(hasher.names).spelled(body):
        rows = Rows.model_validate_json(body).rows
        assert found == (hasher.spelled(rows, learning=False), len(rows)), body
    return bool(found)


def test_altered_bodies_are_spelled_as_parsing_would_or_not_at_all(hasher):
    assert agrees(hasher, PLAIN)
    chance, taken = random.Random(0), 0
    for _ in range(50_000):
        body = bytearray(PLAIN)
        for _ in range(chance.randint(1, 3)):
            at, new = chance.randrange(len(body)), b'"\\,:{}[]-.0019e aAb\n\0\1\xc3'
            body[at : at + chance.randint(0, 2)] = chance.choices(new, k=chance.randint(0, 2))
        taken += agrees(hasher, bytes(body))
    assert taken > 1000
    assert not any(agrees(hasher, PLAIN[:size]) for size in range(len(PLAIN)))


def test_numbers_are_spelled_as_python_would_or_not_at_all(hasher):
    chance = random.Random(0)
    numbers = (chance.choices(b"-.000000123459", k=chance.randint(1, 22)) for _ in range(50_000))
    assert sum(agrees(hasher, b'{"rows":[{"a":%s}]}' % bytes(each)) for each in numbers) > 1000
