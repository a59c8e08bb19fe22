"""Delimited text as people save it."""

import csv
import io

import pyarrow as pa
import pyarrow.csv
import pytest
from helpers import learned, may_warn, write
from hypothesis import given, settings
from hypothesis import strategies as st

import trenches
from trenches.notices import Notices
from trenches.readers.chunks import Chunks
from trenches.readers.formats.delimited import read_delimited
from trenches.readers.request import Request
from trenches.settings import Settings

CELL = st.text('ab1 ,;\t"\n\ré漢', max_size=12) | st.text("abc012", max_size=80)


def read_cells(data, piece, **options):
    stream = io.BytesIO(data)
    chunks = Chunks(lambda out: stream.readinto(out[:piece]), "test", "utf-8")
    rows = []
    for block in read_delimited(chunks, "test", Request(Settings(**options), Notices())):
        assert not block.faults
        rows += zip(
            *(block.array(i).to_pylist() for i in range(len(block.header.names))), strict=True
        )
    return rows


@given(
    rows=st.lists(st.tuples(CELL, CELL, CELL), min_size=1, max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    piece=st.sampled_from([1, 7, 100, 10**6]),
    final_newline=st.booleans(),
)
@settings(max_examples=400)
def test_the_tokenizer_equals_arrows(rows, delimiter, ending, quoting, piece, final_newline):
    lines = []
    for row in [("a", "b", "c"), *rows]:
        csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(row)
        lines.append(text.getvalue().removesuffix("\r\n"))
    data = (ending.join(lines) + ending * final_newline).encode()
    theirs = pyarrow.csv.read_csv(
        io.BytesIO(data),
        parse_options=pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(column_types=dict.fromkeys("abc", pa.string())),
    )
    expected = [tuple(cell.strip() for cell in row.values()) for row in theirs.to_pylist()]
    assert read_cells(data, piece, delimiter=delimiter, quotes=True) == expected


CLEAN = "click,city,price,n\n1,Orléans,1234.5,1200\n0,Oslo,0.25,3\n1,Oslo,2.75,3\n"
SEMICOLONS = "click;city;price;n\n1;Orléans;1234,5;1200\n0;Oslo;0,25;3\n1;Oslo;2,75;3,0\n"
SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "quoted decimal commas": "".join(
        f'"{line}"\n' for line in SEMICOLONS.replace(";", '","').split()
    ),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,,\n",
    "title": "Clicks, March\n\nExported:,yesterday\n" + CLEAN,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "spaces": CLEAN.replace(",", " , ").replace("Oslo", '"Oslo"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "unnamed index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "labels as words": CLEAN.replace("\n1,", "\nYes,").replace("\n0,", "\nFALSE,"),
    "labels as numbers": CLEAN.replace("\n1,", "\n1.0,").replace("\n0,", "\n-1,"),
    "label in capitals": CLEAN.replace("click", " CLICK "),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_gives_the_same_model(way):
    assert learned(write("saved.csv", SAVED[way])) == learned(write("clean.csv", CLEAN))


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_another_encoding_needs_its_flag(encoding, line):
    write("a.csv", CLEAN.replace("é", "é" if line == 2 else "e").encode(encoding))
    with pytest.raises(trenches.DataError, match=f"line {line}: .*`encoding`"):
        learned("a.csv")
    write("a.csv", CLEAN.encode(encoding))
    assert learned("a.csv", encoding=encoding) == learned(write("clean.csv", CLEAN))


def test_a_comma_that_could_be_either_mark_is_refused():
    write("a.csv", 'click,n\n0,7\n1,"1,250"\n')
    with pytest.raises(trenches.DataError, match=r"line 3, column 'n'.*decimal="):
        learned("a.csv")
    assert "n=1250" in learned("a.csv", decimal=".")
    assert "n=[1, 1.5)" in learned("a.csv", decimal=",")
    assert "n=1,250" in learned("a.csv", categorical="n")


def test_no_header():
    write("a.tsv", "1\tx\t\n0\ty\t5\n")
    with pytest.raises(trenches.DataError, match="header=False"):
        learned("a.tsv")
    assert set(learned("a.tsv", header=False)) == {"(intercept)", "c1=x", "c1=y", "c2=5"}


@may_warn("Bad rows skipped", "row is a click")
def test_quotes_inside_a_cell_are_text_and_a_stray_one_swallows_no_rows():
    write("a.tsv", 'click\tq\n1\t5" screen\n1\t"best" shoes\n1\t"open\n1\tplain\n1\t"x"\n')
    names = set(learned("a.tsv", skip_bad_rows=True))
    assert names == {"(intercept)", 'q=5" screen', 'q="best" shoes', "q=plain", "q=x"}


def test_an_unlabelled_row_with_every_cell_empty_is_predicted():
    model = trenches.Model()
    model.learn(write("a.csv", CLEAN))
    assert len(model.predict(write("b.csv", "city,price,n\n,,\n\nOslo,1,1\n"))) == 2


MIDNIGHT = 1711843200  # 2024-03-31


@pytest.mark.parametrize(
    ("spelled", "time_format"),
    [
        ("2024-03-31", None),
        ("2024-03-31T02:00:00+02:00", None),
        ("2024-03-31 00:00:00.000 UTC", None),
        ("1711843200", None),
        ("1711843200000", None),
        ("31/03/2024 00:00", None),
        ("3/31/2024", None),
        ("31 Mar 2024", None),
        ("24033100", "%y%m%d%H"),
    ],
)
def test_times(spelled, time_format):
    model = trenches.Model(time="t", time_format=time_format)
    model.learn(write("a.csv", f"click,t\n1,\n0,{spelled}\n"))
    assert model._state.history.latest_time == MIDNIGHT


@pytest.mark.parametrize(
    ("spelled", "advice"),
    [("01/02/2024", "%d/%m/%Y"), ("14102100", "%y%m%d%H"), ("45352.5", "serial")],
)
def test_an_ambiguous_time_is_refused(spelled, advice):
    with pytest.raises(trenches.DataError, match=f"line 2, column 't'.*{advice}"):
        learned(write("a.csv", f"click,t\n1,{spelled}\n"), time="t")


@pytest.mark.parametrize("delimiter", "\t,")
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("last", ['0,tv 12",US', '0,tv,US"'])
def test_stray_quotes_do_not_swallow_rows(delimiter, ending, last):
    text = ending.join(["click,q,c", '1,"red shoes,FR', "0,b,US", "", "0,c,US", last, "0,z,US"])
    path = write("a.txt", text.replace(",", delimiter))
    with pytest.raises(trenches.DataError, match=r"line 2: .*quotes=False.*quotes="):
        trenches.Model(skip_bad_rows=True).learn(path)
    assert trenches.Model(quotes=False).learn(path).rows == 5
    assert 'q="red shoes' in learned(path, quotes=False)
    if last.endswith("US"):
        assert trenches.Model(quotes=True).learn(path).rows == 2


def test_a_cell_of_several_lines_that_are_not_rows_needs_no_flag():
    assert "q=a,b\nc" in learned(write("a.csv", 'click,q,c\n1,"a,b\nc",FR\n0,d,US\n'))


@pytest.mark.parametrize(("header", "flags"), [("click,a\n", []), ("", ["--no-header"])])
def test_a_missing_header_is_named(cli, header, flags):
    cli("train", write("a.csv", header + "1,x\n0,y\n"), "-o", "m", *flags)
    assert "--no-header" in cli("predict", "m", write("b.csv", "1,x\n0,y\n"), status=1).err
