"""Reports of counts, as ad platforms export them."""

import pyarrow as pa
import pyarrow.csv
import pytest
from helpers import learned, read_rows, weights_of, write

COUNTS = {"label": "Clicks", "impressions": "Impressions"}
FLAGS = ["--label=Clicks", "--impressions=Impressions"]
ROWS = [(f"g{n % 7}", n % 5, 100 + n * 37 % 91) for n in range(40)]


def report(rows, name="report.csv", title=""):
    lines = "".join(",".join(map(str, row)) + "\n" for row in rows)
    return write(name, f"{title}Group,Clicks,Impressions\n{lines}")


def total(title, rows=ROWS):
    return title, sum(row[1] for row in rows), sum(row[2] for row in rows)


WITH_TOTALS = {
    "last": [*ROWS, total("Total")],
    "first": [total("Grand total"), *ROWS],
    "blank": [*ROWS[:9], total(""), *ROWS[9:]],
    "any title": [*ROWS, total("Yhteensä")],
    "thousands": [*ROWS, ("Total", total("")[1], f'"{total("")[2]:,}"')],
    "several": [
        *ROWS,
        total("Total: Account"),
        total("Total: Search", ROWS[:9]),
        ("Total: Video", 0, 0),
    ],
    "filtered": [*ROWS, total("Total: Account", ROWS * 2)],
    "subtotals": [
        *ROWS[:9],
        total("A Total", ROWS[:9]),
        *ROWS[9:],
        total("B Total", ROWS[9:]),
        total("Total"),
    ],
}


@pytest.mark.parametrize("way", WITH_TOTALS)
def test_totals_are_left_out(way):
    expected = learned(report(ROWS), **COUNTS)
    table = pyarrow.csv.read_csv(report(WITH_TOTALS[way]))
    forms = [write("a.parquet", table), table.to_pandas(), table.to_reader()]
    for data in ["report.csv", *(forms if way != "thousands" else [])]:
        assert learned(data, **COUNTS) == expected


@pytest.mark.parametrize(
    "rows",
    [
        [("a", 1, 100), ("b", 1, 100)],
        [("a", 1, 100), ("b", 2, 200), ("c", 3, 300)],
        [*ROWS, total("g1")],
        [*ROWS, ("Total", 500, 90_000), ("Total: Recall", 1, 50), ("", 2, 70)],
    ],
)
def test_a_true_row_is_kept(cli, rows):
    assert cli("train", report(rows), *FLAGS, "--json").json["rows"] == len(rows)


def test_a_total_above_many_blocks_is_noted_once_learned_never_and_scored(cli):
    rows = [("Total", 1, 50), *ROWS * 800]
    path = report([total("Total", rows), *rows])
    ran = cli("train", path, *FLAGS, "-o", "m", "--json")
    assert ran.json["rows"] == len(rows)
    assert "line 2: this row sums others" in ran.err
    before = weights_of("m")
    assert cli("train", path, "--resume", "m", "--json").json["rows"] == 0
    assert weights_of("m") == before
    cli("predict", "m", path, "-o", "p.csv")
    assert len(read_rows("p.csv")) == len(rows) + 1


def test_blank_clicks_are_none(cli):
    blank = report([(group, clicks or "", shown) for group, clicks, shown in ROWS], "blank.csv")
    expected = learned(report(ROWS), **COUNTS)
    table = pa.csv.read_csv(blank)
    for data in blank, table, table.to_pandas():
        assert learned(data, **COUNTS) == expected
    assert "is not a count" in cli("train", report([("a", "n/a", 5)]), *FLAGS, status=1).err


@pytest.mark.parametrize("title", ["Report for March\n", 'Ads\n"March 1, 2024"\nAccount,Acme\n\n'])
def test_a_title_does_not_change_the_advice(cli, title):
    plain = cli("train", report(ROWS), status=1).err
    assert cli("train", report(ROWS, title=title), status=1).err.endswith(plain)
