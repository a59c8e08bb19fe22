import random

import pytest

import trenches
from trenches.features.dicts import DictCoder
from trenches.serve.http.bodies import Rows
from trenches.serve.plain_json import JsonRows
from trenches.state.file import model_file

PLAIN = (
    b'{"rows": [{"b": -12.5, "a": "x y", "c": true}, {}, {"c":null,"a":0.001,"b":100},{"a":false}]}'
)


@pytest.fixture
def coder(tmp_path):
    model = trenches.Model()
    model.learn([{"click": n, "a": "p", "b": "q", "c": "r"} for n in (0, 1)])
    model.save(tmp_path / "m")
    state = model_file.load(tmp_path / "m")[0]
    return DictCoder(state.schema, state.settings)


def agrees(coder, body):
    """Whether the short cut took it. Parsing raises if it took what is not valid."""
    if found := JsonRows(coder.names).as_text(body):
        rows = Rows.model_validate_json(body).rows
        assert found == (coder.as_text(rows, learning=False), len(rows)), body
    return bool(found)


def test_altered_bodies_are_spelled_as_parsing_would_or_not_at_all(coder):
    assert agrees(coder, PLAIN)
    chance, taken = random.Random(0), 0
    for _ in range(50_000):
        body = bytearray(PLAIN)
        for _ in range(chance.randint(1, 3)):
            at, new = chance.randrange(len(body)), b'"\\,:{}[]-.0019e aAb\n\0\1\xc3'
            body[at : at + chance.randint(0, 2)] = chance.choices(new, k=chance.randint(0, 2))
        taken += agrees(coder, bytes(body))
    assert taken > 1000
    assert not any(agrees(coder, PLAIN[:size]) for size in range(len(PLAIN)))


def test_numbers_are_spelled_as_python_would_or_not_at_all(coder):
    chance = random.Random(0)
    numbers = (chance.choices(b"-.000000123459", k=chance.randint(1, 22)) for _ in range(50_000))
    assert sum(agrees(coder, b'{"rows":[{"a":%s}]}' % bytes(each)) for each in numbers) > 1000
