import json
import random

import pyarrow as pa
import pytest
from helpers import learned, may_warn, write
from hypothesis import given
from hypothesis import strategies as st
from test_formats import blocks

import trenches
from trenches.errors import DataError
from trenches.features.cells.arrays import as_text
from trenches.features.schema.sample import Lookahead, take_sample
from trenches.notices import Notices
from trenches.readers.formats import json_lines
from trenches.readers.formats.json_blocks import Scanner
from trenches.readers.request import Request
from trenches.readers.sources.inputs import sources_of
from trenches.settings import Settings


def jsonl(*rows):
    return write("log.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def give_up(scanner, lines, takes_text):
    return None, lines


def columns(path):
    (block,) = blocks(path)
    return {name: block.array(i).to_pylist() for i, name in enumerate(block.header.names)}


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([2**64 + 1, 2**64 + 2], ["18446744073709551617", "18446744073709551618"]),
        ([2**53 + 1, 1.0], ["9007199254740993", "1"]),
        (["2024-03-01", "2024-03-01T10:00:00Z"], ["2024-03-01", "2024-03-01 10:00:00"]),
        ([7, "7", 7.0, "007", True, None, float("nan")], ["7", "007", "true"]),
        ([["a b", 1], "c", [], None, [2**70]], ["a b", "1", "c", str(2**70)]),
        ([[None], []], []),
        (["\ud800", "e\u0301"], ["\\ud800", "é"]),
    ],
)
@may_warn("row is a click")
def test_values_keep_their_meaning(values, names):
    weights = learned(jsonl(*({"click": 1, "x": value} for value in values)), prior=False)
    assert set(weights) == {"(intercept)", *(f"x={name}" for name in names)}


def test_a_messy_file_equals_the_clean_table():
    text = '\ufeff{"click":1,"u":{"id":1}}\r\n\r\n  \n {"CLICK":0,"u":null,"Ad":"a"} \n{"click":1,"ad":"b"}'
    table = pa.table({"click": [1, 0, 1], "u.id": [1, None, None], "Ad": [None, "a", "b"]})
    assert learned(write("log.json", text)) == learned(table)


ROWS = st.fixed_dictionaries(
    {"click": st.booleans()},
    optional={
        "n": st.none() | st.integers(-(2**63), 2**63 - 1),
        "x": st.floats(allow_nan=False),
        "s": st.text('aé"\\\n{', max_size=3) | st.dates().map(str),
        "l": st.none() | st.lists(st.none() | st.dates().map(str), max_size=2),
        "o": st.none() | st.fixed_dictionaries({}, optional={"k": st.integers(0, 3)}),
    },
)


@given(st.lists(ROWS, min_size=1, max_size=6))
def test_the_scanner_and_the_parser_agree(rows):
    path = jsonl(*rows)
    scanned = columns(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Scanner, "block", give_up)
        assert columns(path) == scanned


def test_ordinary_rows_are_scanned(monkeypatch):
    monkeypatch.delattr(json_lines._Reader, "_parsed")
    rows = [{"t": "2024-01-01", "x": 1, "l": [], "n": None}, {"x": 0.5, "l": [1], "o": {"k": "a"}}]
    assert columns(jsonl(*rows)) == {
        "t": ["2024-01-01", None], "x": [1, 0.5], "l": [[], [1]], "n": [None, None], "o.k": [None, "a"],
    }  # fmt: skip


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"click": 1, "ad": "a', "not valid JSON"),
        ('{"click": 1}{"click": 0}', "not valid JSON"),
        ("[1]", "must be a JSON object"),
        ('{"click": 1, "ad": 1, "AD": 2}', "twice"),
        ('{"click": 2}', "not a label"),
        ('{"a":' * 33 + "1" + "}" * 33, "limit of 32"),
        ('{"a":' * 50_000 + "1" + "}" * 50_000, "limit of 32"),
    ],
    ids=range(7),
)
@may_warn("Bad rows skipped")
def test_a_bad_line_is_named_or_skipped(line, cause):
    path = write("log.jsonl", f'{{"click": 1, "ad": "a"}}\n\n{line}\n{{"click": 0}}\n')
    with pytest.raises(DataError, match=f"line 3.*{cause}"):
        learned(path)
    summary = trenches.Model().learn(path, skip_bad_rows=True)
    assert (summary.rows, summary.skipped_rows) == (2, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('[{"click": 1}]', "one JSON array"), ('{\n  "click": 1\n}', "over several lines")],
)
def test_a_json_document_is_named(text, cause):
    with pytest.raises(DataError, match=cause):
        learned(write("log.json", text))


def test_a_key_for_each_row_meets_the_limit():
    with pytest.raises(DataError, match="limit of 20,000 columns"):
        blocks(jsonl(*({f"k{i}": 1, f"j{i}": 1} for i in range(10_001))))


def test_a_file_with_too_many_keys_is_refused_before_its_first_block():
    path = write(
        "a.jsonl", "\n".join(json.dumps({"click": 1, f"k{i}": "a"}) for i in range(21_000))
    )
    with pytest.raises(DataError, match="limit of 20,000 columns"):
        next(sources_of(path)[0].blocks(Request(Settings(), Notices())))


def test_the_sample_joins_late_keys_and_changed_types():
    early, late = {"click": 1, "x": 1, "pad": "p" * 200}, {"click": 0, "x": "a", "tags": ["t"]}
    first, *rest = blocks(jsonl(*[early] * 2000, late))
    again = Lookahead(iter(rest))
    sample = take_sample(first, again, "click", wait=True)
    assert sample.header.names == ["click", "x", "pad", "tags"]
    assert as_text(sample.array(1)).to_pylist() == ["1"] * 2000 + ["a"]
    assert sample.array(3).to_pylist() == [None] * 2000 + [["t"]]
    assert next(again).header.names == sample.header.names


@pytest.mark.parametrize("key", ["click", "w", "t"])
def test_a_list_as_label_weight_or_time_is_a_bad_row(cli, key):
    good = {"click": 1, "w": 2, "t": 1710317730, "a": "x"}
    path = write("a.jsonl", "\n".join(map(json.dumps, [good, good | {key: [1, "y"]}, good])))
    flags = "--weight=w", "--time=t", "--time-format=epoch"
    assert "line 2" in cli("train", path, *flags, status=1).err
    assert cli("train", path, *flags, "--skip-bad-rows", "--json").json["rows"] == 2


def test_ids_as_keys_draw_a_warning(cli):
    path = jsonl({"click": 1} | {f"k{i}": None for i in range(2001)}, {"click": 0, "a": "x"})
    assert "more than 2,000 different keys" in cli("train", path).err


@may_warn("Bad rows skipped")
def test_plain_lines_are_split_as_the_parsers_read_them(monkeypatch):
    chance = random.Random(0)
    cells = [
        '"a"',
        '" b "',
        '"7"',
        "7",
        "-7",
        "7.0",
        "0.25",
        "true",
        "null",
        '""',
        '"NA"',
        "1" * 20,
    ]
    odd = ["1.50", "1e3", '"\\u0061"', '"é"', "-0", '"x","k0":1', "[1]", "01", '"a"}{']

    def line(number):
        own = [*cells, *odd] if number % 97 == 96 else cells
        keys = chance.sample(range(6), chance.randrange(7))
        pairs = [f'"k{key}"{chance.choice([":", " : "])}{chance.choice(own)}' for key in keys]
        return "{" + ", ".join([f'"click":{number % 2}', *pairs]) + chance.choice(["}\n", " }\r\n"])

    path, scans, scan = write("a.jsonl", "".join(map(line, range(3000)))), [], Scanner.block
    monkeypatch.setattr(json_lines, "_ROWS_IN_BLOCK", 40)
    monkeypatch.setattr(Scanner, "block", lambda *own: scans.append(scan(*own)) or scans[-1])
    found = learned(path, skip_bad_rows=True, text="k*")
    assert 30 < sum(block is not None for block, _ in scans) < len(scans)
    monkeypatch.setattr(Scanner, "block", give_up)
    assert found == learned(path, skip_bad_rows=True, text="k*")


@pytest.mark.long
@may_warn("Bad rows skipped")
def test_bad_cells_among_very_many_keys_are_named_or_skipped(monkeypatch):
    rows = [{"click": n % 2, f"k{n % 300}": n / 7, f"t{n % 250}": f"v{n % 3}"} for n in range(900)]
    rows[700]["k100"] = "dear"
    path, settings = jsonl(*rows), {"bucket": "k*", "cross": "k1:t1"}
    with pytest.raises(DataError, match=r"line 701, column 'k100'.*'dear' is not a number"):
        learned(path, **settings)
    packed = learned(path, skip_bad_rows=True, **settings)
    monkeypatch.setattr("trenches.readers.scattered.FEWEST_COLUMNS", 10**6)
    assert packed == learned(path, skip_bad_rows=True, **settings)
