import json
import random

import pytest

import trenches
from trenches.features.auctions import AuctionCoder
from trenches.features.dicts import DictCoder
from trenches.readers.sources.contexts import check_apart
from trenches.serve import bodies
from trenches.serve.auction_json import JsonRequests

PLAIN = [
    b'{"rows": [{"b": -12.5, "a": "x y", "c": true}, {}, {"c":null,"a":0.001,"b":100},{"a":false}]}',
    b'{"context":{"A":"\\u00e9\\ud83d\\ude00\\n\\"","x":1e3}, "rows":[{"w":["p", "q r"],"b":"e\xcc\x81"}]}',
    b'{"rows":[{"a":"\xc3\xa9","x":["y"]},{"w":[]}],"uncertainty":true,"context":{"c":1}}',
]


def lowered(text):
    """Python's booleans as JSON spells them, which is the same value."""
    is_text = isinstance(text, bytes)
    return text.replace(b"True", b"true").replace(b"False", b"false") if is_text else text


@pytest.fixture
def agrees():
    model = trenches.Model(text=["w"], numeric=["n"])
    model.learn([{"click": n, "a": "p", "b": "q", "c": "r", "w": "s", "n": 1} for n in (0, 1)])
    coder = DictCoder(model._state.schema, model._state.settings)
    coder.accept({"x": 1})
    requests, auctions = JsonRequests(coder), AuctionCoder(coder, None)
    requests.accept(["A", "x"])

    def check(body):
        """Whether the scanner took it. Parsing raises if it took what is not valid."""
        found = requests.read(body)
        if found and found.options:  # Only `choose` takes those, once a parser has checked them.
            return False
        if found:
            (text, uncertain, *_), parsed = found, bodies.parsed(body, bodies.Rows)
            check_apart(parsed.rows, parsed.context or {})
            assert uncertain == parsed.uncertainty
            if "n" in parsed.rows[0]:
                assert float(text.text.split(b"\0")[3]) == float(parsed.rows[0]["n"])
            else:
                expected = auctions.text_of_dicts(parsed.rows, parsed.context)
                assert list(map(lowered, text[:3])) == list(map(lowered, expected[:3])), body
                assert parsed.context is None or text.columns == expected.columns
        return bool(found)

    return check


@pytest.mark.parametrize("plain", PLAIN)
def test_altered_bodies_are_spelled_as_parsing_would_or_not_at_all(agrees, plain):
    assert agrees(plain)
    chance, taken = random.Random(0), 0
    for _ in range(40_000):
        body = bytearray(plain)
        for _ in range(chance.randint(1, 3)):
            at, new = chance.randrange(len(body)), b'"\\,:{}[]-.0019e aAbdu\n\0\1\xc3'
            body[at : at + chance.randint(0, 2)] = chance.choices(new, k=chance.randint(0, 2))
        taken += agrees(bytes(body))
    assert taken > 1000
    assert not any(agrees(plain[:size]) for size in range(len(plain)))


@pytest.mark.parametrize("column", [b"a", b"n"])
def test_numbers_are_spelled_as_python_would_or_not_at_all(agrees, column):
    chance = random.Random(0)
    numbers = (chance.choices(b"-.0000001234599e", k=chance.randint(1, 22)) for _ in range(30_000))
    assert sum(agrees(b'{"rows":[{"%b":%b}]}' % (column, bytes(each))) for each in numbers) > 1000


def test_every_escaped_letter_is_decoded(agrees):
    for point in *range(2, 0x900), 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10FFFF:
        assert agrees(json.dumps({"rows": [{"a": f"x{chr(point)}"}]}).encode())


@pytest.mark.parametrize("longest", [0, 3, 20, 150])
def test_a_text_is_split_into_its_cells_or_refused_if_their_number_is_wrong(longest):
    model, chance = trenches.Model(), random.Random(longest)
    model.learn([{"click": n, "a": "p"} for n in (0, 1)])
    coder = DictCoder(model._state.schema, model._state.settings)
    for rows in 1, 63, 64, 65, 128, 500:
        cells = [b"x" * chance.randint(0, longest) for _ in range(rows)]
        text = b"\0".join([*cells, b""])
        ends = [at for at, byte in enumerate(text) if not byte]
        assert coder.grid_of(text, rows).bounds.tolist() == [-1, *ends]
        assert coder.grid_of(text, rows + 1) is None
        assert coder.grid_of(text + bytes(200), rows) is None
