"""Sharing a view, finding slices and reading plots, on a desktop in light and a phone in dark."""

from itertools import combinations
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pytest
from helpers import may_warn, write
from reports import (
    AWKWARD,
    cell_at,
    clicks_log,
    cost,
    headings,
    learn,
    rows_of,
    show_parts,
    slice_table,
    texts,
    warmth,
)

import trenches

CONTROLS = "all => all.map(each => each.type === 'checkbox' ? each.checked : each.value)"


def reload(page):
    """The browser hears of a new address a moment after the page, and reloads the one it knows."""
    address = page.evaluate("location.href")
    page.wait_for_url(lambda url: url == address)
    page.reload()


@pytest.fixture(params=[(1280, "light"), (390, "dark")], ids=["desktop", "phone"])
def view(request, show):
    width, theme = request.param

    def opened(summary):
        page = show(summary)
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=theme)
        reload(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    return opened


def seen(page):
    controls = page.eval_on_selector_all("select, input", CONTROLS)
    return controls, page.inner_text("main"), page.eval_on_selector("#cells", "c => c.toDataURL()")


def in_window(page, selector):
    box = page.locator(selector).bounding_box()
    return box["x"] >= 0 and box["x"] + box["width"] <= page.viewport_size["width"]


def cut(page, selector):
    return page.eval_on_selector_all(
        selector, "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.textContent)"
    )


@pytest.fixture(scope="module")
def sites():
    """Of 3,000 sites most have a row or two. The variant `blind` is worse on the 30 large ones."""
    chance = np.random.default_rng(0)
    site = np.concatenate([chance.integers(0, 30, 30_000), np.arange(30, 3000)])
    chance.shuffle(site)
    log = {"click": chance.random(len(site)) < np.where(site % 2, 0.5, 0.05), "site": site}
    variants = {"control": {}, "blind": {"without": ["site"]}}
    return learn(log, categorical=["site"], slice=["site"], variants=variants)


@pytest.mark.long
def test_the_address_and_back_keep_a_view_chosen_by_keyboard(view, sliced):
    page = view(sliced)
    default = seen(page)
    for control in "control", "theme", "slicing", "width", "sort", "clock", "scale":
        page.press(f"#{control}", "ArrowDown")
    for box in "#mute", "#metrics label:nth-of-type(3) input", "#series label:nth-of-type(2) input":
        page.press(box, "Space")
    page.press("#slice-list summary", "Enter")
    page.locator("#pattern").press_sequentially("country = FR, BR")
    page.press("#zoom", "ArrowRight")
    page.press("#range", "ArrowLeft")
    page.wait_for_url("**range=*")
    chosen, address = seen(page), page.url
    assert chosen != default
    page.goto("about:blank")
    page.go_back()
    assert seen(page) == chosen
    page.goto("about:blank")
    page.goto(address)
    assert seen(page) == chosen
    page.evaluate(
        "location.hash = 'zoom=99&metrics=x&control=__proto__&sort=7&range=NaN&theme=red'"
    )
    page.wait_for_selector("#slice-table", state="hidden")
    assert seen(page) == default


def test_users_text_stays_text_in_the_address(show):
    names = [*AWKWARD[:3], "a&b=c#d%", "constructor"]
    page = show(learn(clicks_log(500), slice=["country"], variants={name: {} for name in names}))
    for place, name in enumerate(names[1:], 1):
        page.select_option("#control", str(place))
        page.fill("#pattern", name)
        reload(page)
        assert (page.input_value("#control"), page.input_value("#pattern")) == (str(place), name)
    page.goto(page.url.partition("#")[0] + "#pattern=" + quote("(<img src=x>"))
    page.wait_for_selector("#problem:has-text('<img src=x>')")
    assert page.locator("img").count() == 0


@pytest.mark.long
def test_the_costliest_slices_lead_by_name_and_all_are_reachable(view, sites):
    page = view(sites)
    page.select_option("#sort", label="Worst first for blind")
    rows = [row for row in sites.metrics().to_pylist()[2:] if row["log_loss_change_low"]]
    expected = [row["slice"] for row in sorted(rows, key=cost, reverse=True)]
    assert len(headings(page)) >= 2 and headings(page) == expected[: len(headings(page))]
    count = sites.variants["blind"].worse_slice_count
    assert count > 20 and "number of slices tested" in page.inner_text("#verdict")
    page.get_by_role("button", name=f"and {count - 2} more").press("Enter")
    assert len(more := texts(page, "#more-slices button")) == count - 2
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert texts(page, "#details strong") == [more[1]] and in_window(page, "#details")


@pytest.mark.long
def test_the_chosen_metric_sorts(view):
    """Without `side`, the rate in "shifted" is wrong but its order is right. In "mixed" neither is."""
    chance = np.random.default_rng(0)
    part, ad, side = chance.integers(0, 2, (3, 20_000))
    part &= chance.random(20_000) < 0.3
    rate = np.where(part, 0.7 + 0.25 * ad, 0.03 + 0.06 * ad + 0.12 * side)
    log = {"click": chance.random(20_000) < rate, "part": np.where(part, "shifted", "mixed")}
    log |= {"ad": ad, "side": np.where(part, 2, side)}
    variants = {"control": {}, "blind": {"without": ["side"]}}
    page = view(learn(log, ignore=["part"], slice=["part"], variants=variants))
    page.select_option("#sort", label="Worst first for blind")
    assert headings(page) == ["shifted", "mixed"] and warmth(page, "shifted", "blind") > 30
    page.get_by_label("AucLoss").press("Space")
    page.get_by_label("LogLoss", exact=True).press("Space")
    assert headings(page) == ["mixed", "shifted"] and "AucLoss" in page.text_content("#order")


@pytest.mark.long
def test_the_chosen_metric_mutes(view, sites):
    """Within one site, neither variant can rank."""
    page = view(sites)
    page.select_option("#sort", label="Worst first for blind")
    page.fill("#range", "-2")
    page.fill("#pattern", worst := headings(page)[0])
    assert warmth(page, worst, "blind") > 100
    page.get_by_label("AucLoss").press("Space")
    page.get_by_label("LogLoss", exact=True).press("Space")
    assert abs(warmth(page, worst, "blind")) < 25


@pytest.mark.long
def test_the_filter_takes_what_a_person_types(view):
    log = clicks_log(3000)
    log["country"] = np.resize(["DE", "MX", "SWEDEN", "[1, 2)"], 3000)
    page = view(learn(log, time="time", slice=["country", "device"]))
    slice_table(page)
    hour = "hour = 2025-01-06 02:00"
    for typed, meant in {
        "country = MX": ["country = MX"],
        ' Country:"mx" ': ["country = MX"],
        "DE": ["country = DE"],
        "de, mx": ["country = DE", "country = MX"],
        "[1, 2)": ["country = [1, 2)"],
        "device": ["device = phone", "device = tablet"],
        "tab": ["device = tablet"],
        "^(sw|ph)": ["country = SWEDEN", "device = phone"],
        "device = DE": [],
        "2:00": [hour],
        "hour = 2": [hour],
        "2025-01-06T02:15": [hour],
    }.items():
        page.fill("#pattern", typed)
        assert list(slice_table(page))[1:] == meant, typed


@pytest.mark.long
def test_plots_give_values_to_mouse_finger_and_keys(view, sliced):
    page = view(sliced)
    page.select_option("#scale", "absolute")
    rows = [row for row in sliced.metrics().to_pylist() if row["slice"] == "2025-01-06 03:00"]
    expected = sorted([row["variant"], f"{row['log_loss']:.5f}"] for row in rows)
    plot = page.locator("#time-chart svg")
    right = {"x": plot.bounding_box()["width"] - 40, "y": 100}
    for point in (
        lambda: plot.hover(position=right),
        lambda: plot.tap(position=right),
        lambda: plot.press("End"),
    ):
        point()
        assert texts(page, "#details strong") == ["Hour (UTC): 2025-01-06 03:00"]
        assert sorted(rows_of(page, "#details")[1:]) == expected and in_window(page, "#details")
        page.keyboard.press("Escape")
        assert page.is_hidden("#details")
    page.keyboard.press("Tab")
    assert "Non-zero weights: " in page.inner_text("#details")
    page.mouse.move(0, 0)
    page.tap("#cells", position=cell_at(page, "BR", "blind"))
    assert in_window(page, "#details") and not cut(page, "#details")
    page.locator("#reliability-chart").scroll_into_view_if_needed()
    card, chart = (page.locator(each).bounding_box() for each in ("#details", "#reliability-chart"))
    assert card["y"] + card["height"] < chart["y"]
    page.tap("text=Predicted against observed")
    assert page.is_hidden("#details")


@pytest.mark.long
def test_names_hours_and_dots_are_readable(view):
    log = clicks_log(6000) | {"time": np.datetime64("2025-01-06T00:00:00") + np.arange(6000) * 40}
    variants = {f"the_nightly_model_for_the_home_page_l1_{n}_v2": {"l1": n / 9} for n in range(9)}
    page = view(learn(log, time="time", variants=variants))
    names = page.locator("#row-names strong")
    assert len(set(names.all_text_contents())) == 9 and not cut(page, "#row-names strong")
    assert all(each.bounding_box()["height"] <= 39 for each in names.all())
    assert "01-06" in " ".join(texts(page, "#headings .group")) and "00" in headings(page)
    assert not cut(page, "#headings div")
    boxes = [each.bounding_box() for each in page.locator("#size-chart .label").all()]
    assert len(boxes) == 9
    for a, b in combinations(boxes, 2):
        assert abs(a["y"] - b["y"]) > 12 or abs(a["x"] - b["x"]) > min(a["width"], b["width"])


def test_one_hour_and_groups_without_a_click(view):
    log = clicks_log(4000) | {"time": np.datetime64("2025-01-06T07:00:00") + np.arange(4000) // 2}
    log["click"] &= log["country"] != "BR"
    page = view(learn(log, time="time", allow="leak"))
    page.select_option("#clock", "hour")
    assert [each for each in texts(page, "#time-chart text") if "-" in each] == ["2025-01-06 07:00"]
    page.locator("#reliability-chart svg").press("Home")
    assert rows_of(page, "#details")[1] == ["default", "0%"]


def test_the_table_pages_through_thousands_of_slices(view, sites):
    page = view(sites)
    first = slice_table(page)
    page.press("#next-page", "Enter")
    assert page.text_content("#page") == "101 to 200 of 2,002"
    assert len(first) == 100 and not set(first) & set(slice_table(page))


@may_warn("so it fits those rows")
def test_the_hint_of_evaluate_works(show, cli):
    write("a.csv", pa.table(clicks_log(500)))
    cli("train", "a.csv", "-o=m")
    hint = show(trenches.load("m").evaluate("a.csv")).text_content("#problem")
    (flag,) = (word for word in hint.split() if word.startswith("--"))
    assert "Sliced by country" in cli("evaluate", "m", "a.csv", flag, "country").out


@pytest.mark.long
def test_groups_importance_the_blend_pairs_and_amendments(view):
    log = pa.table(clicks_log(24_000))
    model = trenches.Model(time="time", blend=True, variants={"a": {}, "b": {"interactions": "fm"}})
    model.learn(log[:12_000])
    model.save("m")
    model = trenches.load("m", amend=True, cross=["country:ad"])
    page = show_parts(view(model.learn(log[12_000:20_000])))
    assert "After 12,000 rows" in page.inner_text("#amendments")
    page.select_option("#clock", "rows")
    assert texts(page, "#time-chart .mark") == texts(page, "#blend-chart .mark") == ["amended"]
    summary = model.evaluate(log[20_000:], group="time", importance=True)
    page = show_parts(view(summary))
    page.locator("#blend-chart svg").press("End")
    weights = {name: float(weight) for name, weight in rows_of(page, "#details")[1:]}
    assert weights == pytest.approx({n: summary.variants[n].blend_weight for n in "ab"}, abs=1e-3)
    assert [row[0] for row in rows_of(page, "#importance")[1:]] == ["country", "ad", "device"]
    assert len(rows_of(page, "#interactions")) == 4
    own = {row[0]: row for row in rows_of(page, "#group-ranking")}["b"]
    assert own[1] == f"{summary.variants['b'].group_auc_loss:.5f}" and " to " in own[4]


@pytest.mark.long
def test_a_bad_pattern_in_the_address_leaves_the_rest_of_the_page(view, sliced):
    page = view(sliced)
    for typed, message in ("(fd", "Invalid regular expression"), ("*fd", "No slice matches"):
        page.fill("#pattern", typed)
        reload(page)
        assert message in page.text_content("#problem") and page.is_visible("#time-chart svg")
        page.fill("#pattern", "FR")
        assert headings(page) == ["FR"]


@pytest.mark.long
def test_the_address_keeps_the_scroll_the_cell_and_the_page(view, sites):
    page = view(sites)
    slice_table(page)
    page.click("#next-page")
    page.fill("#zoom", "2")
    for key in "PageDown", "PageDown", "PageDown", "ArrowDown":
        page.press("#scroller", key)
    page.wait_for_function("() => location.hash.includes('scroll=')")
    page.wait_for_timeout(400)

    def shown():
        return headings(page), page.inner_text("#details"), page.text_content("#page")

    chosen, address = shown(), page.url
    assert "blind" in chosen[1] and chosen[2].startswith("101 to")
    page.goto("about:blank")
    page.goto(address)
    assert shown() == chosen and page.is_visible("#details")


def test_the_filter_takes_several_terms_wildcards_and_a_number_in_a_bucket(show):
    log = clicks_log(3000) | {"id": np.resize([85, 851, 8, 185, 58], 3000)}
    log["price"] = np.resize([1.1, 5.3, 70.7], 3000)
    page = show(learn(log, categorical="id", bucket="price", slice=["ad", "id", "price"]))
    slice_table(page)
    for typed, meant in {
        "ad = 1, ad = 4": {"ad = 1", "ad = 4"},
        "ad=1,2; id = 8": {"ad = 1", "ad = 2", "id = 8"},
        "ad = 1 or id = 58": {"ad = 1", "id = 58"},
        "id = 85*": {"id = 85", "id = 851"},
        "id = *85, 5?": {"id = 85", "id = 185", "id = 58"},
    }.items():
        page.fill("#pattern", typed)
        assert set(list(slice_table(page))[1:]) == meant, typed
    page.fill("#pattern", "price = 5.3")
    (bucket,) = headings(page)
    low, high = map(float, bucket.strip("[)").split(","))
    assert low <= 5.3 < high


def test_the_first_view_names_the_largest_slices_of_each_slicing(view):
    log = clicks_log(9000) | {"site": np.random.default_rng(0).integers(0, 1000, 9000)}
    page = view(learn(log, categorical="site", slice=["site", "country"]))
    sizes = {title: int(row["Rows"].replace(",", "")) for title, row in slice_table(page).items()}
    largest = max(rows for title, rows in sizes.items() if title.startswith("site"))
    assert sizes[f"site = {headings(page)[0]}"] == largest
    assert not cut(page, "#headings .slice") and "Pick one slicing" in page.text_content("#order")
    page.press("#scroller", "End")
    assert {"BR", "FR"} <= set(headings(page))
    page.select_option("#slicing", "1")
    assert sizes[f"site = {headings(page)[0]}"] == largest


def test_row_names_stay_when_a_table_is_swiped(show, sliced):
    page = show(sliced)
    page.set_viewport_size({"width": 390, "height": 800})
    slice_table(page)
    for table in "#standings", "#slice-table":
        page.eval_on_selector(table, "table => table.scrollLeft = 5000")
        assert page.eval_on_selector(table, "table => table.scrollLeft") > 100
        name = f"{table} tbody tr:nth-child(2) td:first-child"
        assert in_window(page, name) and page.locator(f"{name} span").bounding_box()["height"] < 25


@pytest.mark.long
def test_every_cell_has_enough_contrast(view, sliced):
    page = view(sliced)
    page.evaluate("""() => {
      window.pairs = [];
      const pens = CanvasRenderingContext2D.prototype, { fillRect, fillText } = pens;
      let fill;
      pens.fillRect = function (...all) { fill = this.fillStyle; fillRect.apply(this, all); };
      pens.fillText = function (...all) { pairs.push([fill, this.fillStyle]); fillText.apply(this, all); };
    }""")
    page.get_by_label("Click ratio").check()
    for tenths in range(0, 21):
        page.fill("#range", f"{tenths / 10:g}")

    def luminance(colour):
        channels = np.frombuffer(bytes.fromhex(colour[1:]), np.uint8) / 255
        linear = np.where(
            channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4
        )
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    pairs = {tuple(sorted(map(luminance, pair))) for pair in page.evaluate("pairs")}
    assert len(pairs) > 20 and min(light / dark for dark, light in pairs) >= 4.5


def test_worst_first_for_the_control_shows_its_figure(show, sliced):
    page = show(sliced)
    page.select_option("#sort", label="Worst first for control")
    assert "control: Click ratio" in slice_table(page)["All rows"]
    assert "Click ratio" in page.inner_text("#row-names")


def test_a_comparison_says_whose_importance_it_is(show):
    log = pa.table(clicks_log()).drop_columns("time")
    old, new = trenches.Model(ignore="country"), trenches.Model()
    old.learn(log[:6000]), new.learn(log[:6000])
    page = show(new.evaluate(log[6000:], against={"old": old}, importance=True))
    assert page.text_content("#importance h2") == "What each column is worth to model"
    assert "model ranks" in page.inner_text("#verdict") and page.is_hidden("#no-importance")


def test_titles_differ_and_one_row_is_singular(show, sites, sliced):
    title = show(sliced).title()
    page = show(sites)
    assert page.title() != title
    page.press("#scroller", "End")
    assert "1 row, " in page.inner_text("#details")
