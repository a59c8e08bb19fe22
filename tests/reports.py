"""Opens reports in Chromium, and reads what they show."""

import re
import shutil

import numpy as np
import pyarrow as pa
import pytest
from requirements import peer, unavailable

from trenches import Model

VARIANTS = {"control": {}, "blind": {"without": ["country"]}, "sparse": {"l1": 20}}
AWKWARD = [
    "</script>",
    "<!--<script>",
    "<img src=x>",
    "=1+1",
    "$data",
    "点击率",
    "long " * 99 + "value",
]
METRICS = {
    "LogLoss": "log_loss",
    "SquaredError": "squared_error",
    "AucLoss": "auc_loss",
    "Click ratio": "click_ratio",
}


def clicks_log(rows=12_000):
    """BR has the most rows and FR the most clicks."""
    rng = np.random.default_rng(0)
    country, ad = rng.choice(3, rows, p=[0.15, 0.55, 0.3]), rng.integers(0, 8, rows)
    return {
        "click": rng.random(rows) < np.array([0.25, 0.05, 0.4])[country] * (0.4 + ad / 5),
        "country": np.array(["AU", "BR", "FR"])[country],
        "device": rng.choice(["phone", "tablet"], rows, p=[0.7, 0.3]),
        "ad": ad,
        "time": np.datetime64("2025-01-06T00:00:00") + np.arange(rows) * 4 * 3600 // rows,
    }


def learn(log, **settings):
    return Model(**settings).learn(pa.table(log))


def learn_sliced(variants):
    return learn(clicks_log(), time="time", slice=["country", "device"], variants=variants)


@pytest.fixture(scope="session")
def sliced():
    return learn_sliced(VARIANTS)


@pytest.fixture(scope="module")
def browser():
    playwright = peer("playwright.sync_api")
    names = "chromium", "chromium-browser", "google-chrome"
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        unavailable("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )


@pytest.fixture(scope="module")
def tabs(browser):
    return browser.new_context(viewport={"width": 1280, "height": 900}, has_touch=True)


@pytest.fixture
def show(tabs, tmp_path):
    """Opens a summary's report. No test may cause a console message or a request."""
    page, path = tabs.new_page(), tmp_path / "report.html"
    complaints, requests = [], []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def opened(summary):
        summary.report(path)
        page.goto("about:blank")
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert complaints == []
    assert {url.partition("#")[0] for url in requests} == {path.as_uri()}


def show_parts(page):
    with page.expect_event("load"):
        page.get_by_role("button", name="Show the parts").click()
    return page


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def rows_of(page, selector):
    return page.eval_on_selector_all(
        f"{selector} tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def slice_table(page):
    if not page.locator("#slice-table table").count():
        page.click("#slice-list summary")
        page.wait_for_selector("#slice-table table")
    head, *rows = rows_of(page, "#slice-table")
    return {row[0]: dict(zip(head, row, strict=True)) for row in rows}


def headings(page):
    return texts(page, "#headings .slice")[1:]


def box_of(page, name):
    return page.locator(f"#headings .slice[title='{name}']").bounding_box()


def cell_at(page, name, variant):
    """A point on the canvas inside the cell, clear of its number."""
    canvas = page.locator("#cells").bounding_box()
    row = page.locator("#row-names > div", has_text=variant).bounding_box()
    return {"x": box_of(page, name)["x"] - canvas["x"] + 4, "y": row["y"] - canvas["y"] + 4}


def colour_of(page, name, variant):
    # From a copy, since Chromium warns when one canvas is read often.
    return page.evaluate(
        """({x, y}) => {
          const pen = new OffscreenCanvas(1, 1).getContext("2d");
          pen.drawImage(document.getElementById("cells"), -Math.round(x), -Math.round(y));
          return [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)];
        }""",
        cell_at(page, name, variant),
    )


def warmth(page, name, variant):
    red, _, blue = colour_of(page, name, variant)
    return red - blue


def numbers(text):
    return [float(each) for each in re.findall(r"[-+]?\d+\.\d+", text)]


def cost(row):
    """The LogLoss that a variant adds to a slice, at the least."""
    return (
        row["rows"] * row["log_loss"] * row["log_loss_change_low"] / (100 + row["log_loss_change"])
    )


def curves(page, chart):
    return page.eval_on_selector_all(f"{chart} g[aria-label]", "all => all.map(g => g.ariaLabel)")
