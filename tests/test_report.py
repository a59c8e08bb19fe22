"""The report, as a reader meets it in Chromium."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import may_warn
from reports import (
    AWKWARD,
    METRICS,
    VARIANTS,
    box_of,
    cell_at,
    clicks_log,
    colour_of,
    cost,
    curves,
    headings,
    learn,
    learn_sliced,
    numbers,
    rows_of,
    show_parts,
    slice_table,
    texts,
    warmth,
)
from requirements import unavailable

from trenches import Model

ROOT = Path(__file__).parents[1]


def assert_shows(page, summary, control):
    shown = slice_table(page)
    for row in summary.metrics().to_pylist():
        title = "All rows" if row["slicing"] == "overall" else f"{row['slicing']} = {row['slice']}"
        cells = shown[title]
        assert (cells["Rows"], cells["Clicks"]) == (f"{row['rows']:,}", f"{row['clicks']:,}")
        for label, metric in METRICS.items():
            if row["variant"] == control or metric == "click_ratio":
                expected, rounding = [row[metric]], 6e-4 if metric == "click_ratio" else 6e-6
            else:
                ends = [row.get(f"{metric}_change{end}") for end in ("", "_low", "_high")]
                expected = [end for end in ends if end is not None]
                # Margins are stored with 11 significant bits.
                rounding = 0.0051 + (max(expected) - min(expected)) / 2**11
            # The report alone gives AucLoss an interval, an approximate one.
            found = numbers(cells[f"{row['variant']}: {label}"])[: 1 if label == "AucLoss" else 3]
            assert found == pytest.approx(expected, abs=rounding), (title, row["variant"], label)


def test_figures_and_intervals_equal_the_summary_under_each_control(show, sliced):
    page = show(sliced)
    page.select_option("#slicing", "every")
    for label in METRICS:
        page.get_by_label(label, exact=True).check()
    assert_shows(page, sliced, "control")
    assert page.text_content("h1") in " ".join(str(sliced).split())

    page.select_option("#control", label="sparse")
    reordered = learn_sliced({"sparse": VARIANTS["sparse"]} | VARIANTS)
    assert_shows(page, reordered, "sparse")
    assert page.text_content("h1") in " ".join(str(reordered).split())
    assert texts(page, "#row-names strong")[0] == "sparse (control)"


def test_slices_are_picked_by_menu_or_pattern(show, sliced):
    page = show(sliced)
    assert texts(page, "#headings .group") == ["overall", "country", "device"]
    page.select_option("#slicing", label="device (2)")
    assert headings(page) == ["phone", "tablet"]
    page.select_option("#slicing", label="All columns and hours")
    assert texts(page, "#headings .group")[-1] == "hour, 2025-01-06"
    page.fill("#pattern", "country=(fr|au)")
    assert headings(page) == ["FR", "AU"]
    page.fill("#pattern", "country=(")
    assert "Invalid regular expression" in page.text_content("#problem")
    assert headings(page) == ["FR", "AU"]
    page.fill("#pattern", "nowhere")
    assert (page.text_content("#problem"), headings(page)) == ("No slice matches.", [])


def test_columns_are_sized_sorted_and_zoomed(show, sliced):
    page = show(sliced)
    page.select_option("#slicing", label="country (3)")
    rows = [row for row in sliced.metrics().to_pylist() if row["slicing"] == "country"]
    blind = {row["slice"]: row for row in rows if row["variant"] == "blind"}

    def widths():
        return np.array([box_of(page, name)["width"] for name in blind])

    for choice, count in ("impressions", "rows"), ("clicks", "clicks"), ("equal", None):
        page.select_option("#width", choice)
        sizes, found = np.array([row.get(count, 1) for row in blind.values()]), widths()
        assert found / found.sum() == pytest.approx(sizes / sizes.sum(), abs=0.01)

    page.select_option("#width", "impressions")
    for label, order in [
        ("By name", ["AU", "BR", "FR"]),
        ("By click rate", ["FR", "AU", "BR"]),
        ("Worst first for blind", sorted(blind, key=lambda name: -cost(blind[name]))),
        ("Widest first", ["BR", "FR", "AU"]),
    ]:
        page.select_option("#sort", label=label)
        assert headings(page) == order

    page.fill("#zoom", "3")
    assert headings(page) == ["BR"]
    page.hover("#cells")
    page.mouse.wheel(20_000, 0)
    page.wait_for_selector("#headings .slice[title='AU']")
    page.fill("#zoom", "4")
    assert "BR" not in headings(page)
    page.press("#zoom", "Home")
    assert headings(page) == ["BR", "FR", "AU"]


def test_colours_follow_the_change_the_range_and_noise(show, sliced):
    page = show(sliced)
    strong = warmth(page, "BR", "blind")
    page.fill("#range", "2")
    assert 30 < warmth(page, "BR", "blind") < strong - 30
    assert "100% worse" in page.text_content("#legend")
    page.select_option("#control", label="blind")
    assert warmth(page, "BR", "sparse") < -30


def test_changes_within_noise_are_muted(show):
    variants = {"control": {}, "other": {"without": ["device"]}}
    summary = learn_sliced(variants)
    quiet = next(
        row
        for row in summary.metrics().to_pylist()
        if row["variant"] == "other"
        and row["log_loss_change_low"] < 0 < row["log_loss_change_high"]
    )
    page = show(summary)
    page.fill("#range", "-2")
    muted = abs(warmth(page, quiet["slice"], "other"))
    page.press("#mute", "Space")
    assert muted < 25 < abs(warmth(page, quiet["slice"], "other"))
    assert "within noise" not in page.text_content("#legend")


def test_metrics_stack_and_one_always_stays(show, sliced):
    page = show(sliced)
    height = page.locator("#cells").bounding_box()["height"]
    page.get_by_label("LogLoss", exact=True).click()
    assert page.get_by_label("LogLoss", exact=True).is_checked()
    page.get_by_label("Click ratio").check()
    assert texts(page, "#row-names small") == ["LogLoss\nClick ratio"] * 3
    assert page.locator("#cells").bounding_box()["height"] > 1.8 * height
    assert "too few clicks predicted" in page.text_content("#legend")


def test_a_cell_gives_details_to_mouse_and_finger(show, sliced):
    page = show(sliced)
    page.hover("#cells", position=cell_at(page, "FR", "blind"))
    assert texts(page, "#details strong") == ["country = FR"]
    head, log_loss, *_ = rows_of(page, "#details")
    assert head[1:3] == ["blind", "control"]
    page.hover("h1")
    assert page.is_hidden("#details")
    assert log_loss[3] == slice_table(page)["country = FR"]["blind: LogLoss"]
    page.tap("#cells", position=cell_at(page, "AU", "sparse"))
    assert "country = AU" in page.inner_text("#details")
    assert page.is_visible("#details")


def test_the_keyboard_reaches_every_control_and_cell(show, sliced):
    page = show(sliced)
    page.click("#slice-list summary")
    page.wait_for_selector("#slice-table table")
    page.reload()
    page.evaluate("addEventListener('focusin', ({target}) => target.dataset.reached = true)")
    controls = ":is(select, input, button, summary, [tabindex]):visible"
    for _ in range(page.locator(controls).count() + 1):
        page.keyboard.press("Tab")
    assert page.locator(f"{controls}:not([data-reached])").count() == 0
    page.keyboard.press("Escape")

    for key, title, variant in [
        ("ArrowRight", "country = BR", "control"),
        ("ArrowDown", "country = BR", "sparse"),
        ("End", "device = tablet", "sparse"),
        ("ArrowLeft", "device = phone", "sparse"),
        ("PageUp", "All rows", "sparse"),
        ("PageDown", "device = tablet", "sparse"),
        ("ArrowUp", "device = tablet", "control"),
        ("Home", "All rows", "control"),
    ]:
        page.press("#scroller", key)
        assert texts(page, "#details :is(strong, th:nth-child(2))") == [title, variant]
    page.keyboard.press("Escape")
    assert page.is_hidden("#details")


def test_a_worse_slice_leads_to_its_cell(show, sliced):
    page = show(sliced)
    page.fill("#pattern", "nowhere")
    first, second = page.locator("#verdict tr", has_text="blind").locator("button").all()[:2]
    for button, use in (first, first.click), (second, lambda: second.press("Enter")):
        use()
        assert page.is_visible("#details")
        shown = texts(page, "#details :is(strong, th:nth-child(2))")
        assert shown == [button.text_content(), "blind"]


def test_curves_follow_their_controls(show, sliced):
    page = show(sliced)
    assert page.locator("#size-chart g[aria-label] circle").count() == 3
    assert len(page.get_attribute("#time-chart polyline", "points").split()) == 4
    assert "Change in LogLoss against Hour" in page.get_attribute("#time-chart svg", "aria-label")
    page.select_option("#clock", "rows")
    page.select_option("#scale", "absolute")
    assert page.get_attribute("#time-chart svg", "aria-label") == "LogLoss against Rows seen"
    page.locator("#series").get_by_label("blind").uncheck()
    assert curves(page, "#time-chart") == ["control", "sparse"]
    assert curves(page, "#reliability-chart") == ["", "control", "sparse"]


def test_hours_with_few_clicks_are_pooled(show):
    log = clicks_log(4800) | {"time": np.datetime64("2025-01-06T00:00:00") + np.arange(4800) * 36}
    page = show(learn(log, time="time"))
    assert "Time (UTC), 3 hours in each point" in texts(page, "#time-chart text")
    assert len(page.get_attribute("#time-chart polyline", "points").split()) == 16


def test_the_theme_follows_the_system_or_the_menu(show, sliced):
    page = show(sliced)
    assert min(colour_of(page, "BR", "control")) > 200
    page.select_option("#theme", "dark")
    dark = colour_of(page, "BR", "control")
    assert max(dark) < 60
    page.emulate_media(color_scheme="dark")
    page.select_option("#theme", "light")
    assert min(colour_of(page, "BR", "control")) > 200
    page.select_option("#theme", label="System")
    assert colour_of(page, "BR", "control") == dark


def test_awkward_names_show_as_text_and_fit_a_phone(show):
    log = clicks_log(2100)
    log["</script>"] = np.resize(AWKWARD, 2100)
    variants = {name: {"l1": place} for place, name in enumerate(AWKWARD)}
    page = show(learn(log, time="time", slice=["</script>"], variants=variants))
    assert sorted(headings(page)) == sorted(AWKWARD)
    assert set(slice_table(page)) == {"All rows", *(f"</script> = {name}" for name in AWKWARD)}
    assert texts(page, "#control option") == [*AWKWARD[:-1], AWKWARD[-1][:32] + "…"]
    assert sorted(texts(page, "#verdict td:first-child")) == sorted(AWKWARD)
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_empty_and_one_class_slices_have_a_dash_and_a_reason(show):
    log = clicks_log(2000)
    log["weight"] = (log["country"] != "AU").astype(float)
    log["click"] &= log["country"] != "BR"
    page = show(
        learn(log, time="time", weight="weight", slice=["country"], variants=VARIANTS, allow="leak")
    )
    page.get_by_label("AucLoss", exact=True).check()
    shown = slice_table(page)
    assert set(list(shown["country = AU"].values())[3:]) == {"– no weight"}
    for variant in VARIANTS:
        assert shown["country = BR"][f"{variant}: AucLoss"] == "– no clicks"
        assert numbers(shown["country = BR"][f"{variant}: LogLoss"])
    assert not re.search("NaN|Infinity|undefined", page.inner_text("main"))


def test_one_variant_without_slices(show):
    summary = learn(clicks_log(2000), ignore=["time"])
    page = show(summary)
    assert str(summary).startswith(page.text_content("h1"))
    assert "--against" in page.inner_text("#verdict")
    assert "--importance" in page.inner_text("#no-importance")
    assert "within noise" in page.text_content("#legend")
    assert "--slice" in page.text_content("#problem")
    assert all(map(page.is_hidden, ["#control", "#slicing", "#range", "#scale", "#series"]))


def test_twenty_variants_by_two_thousand_slices(show):
    log = clicks_log(40_000) | {"site": np.arange(40_000) % 2000}
    variants = {f"v{place}": {"l1": place} for place in range(20)}
    page = show(learn(log, ignore=["time"], slice=["site"], variants=variants))
    assert Path("report.html").stat().st_size < 10e6
    assert "site (2,000)" in texts(page, "#slicing option")
    page.select_option("#sort", "name")
    page.press("#scroller", "End")
    assert texts(page, "#details strong") == ["site = 1999"]


def test_past_32_variants_intervals_are_against_the_first(show):
    variants = {f"v{place:02}": {"l1": place} for place in range(34)}
    page = show(learn(clicks_log(3000), ignore=["time"], slice=["country"], variants=variants))
    assert len(texts(page, "#row-names strong")) == 34
    assert len(numbers(slice_table(page)["All rows"]["v33: LogLoss"])) == 3
    page.select_option("#control", label="v01")
    assert page.text_content("h1") == "There are no intervals against v01."
    assert len(numbers(slice_table(page)["All rows"]["v33: LogLoss"])) == 1
    assert warmth(page, "all", "v33") > 30


def test_the_script_and_styles_pass_the_linter():
    biome = shutil.which("biome") or shutil.which(ROOT / "build/node/node_modules/.bin/biome")
    if not biome:
        unavailable("biome is not installed")
    command = [biome, "check", "--error-on-warnings"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@may_warn("so it fits those rows")
def test_reliability_before_and_after_calibration(tabs):
    log = pa.table(clicks_log())
    model = Model(ignore=["country", "time"], calibrate="isotonic", calibrate_by="country")
    page = tabs.new_page()
    for summary in model.learn(log), model.evaluate(log):
        summary.report("report.html")
        page.goto(Path("report.html").resolve().as_uri())
        titles = curves(page, "#reliability-chart")
        assert titles[1:] == ["default, before calibration", "default, after calibration"]
        assert "Click ratio" in page.inner_text("#row-names")


def test_a_blends_weights_are_shown(show, sliced):
    assert "Blend weight" not in rows_of(show(sliced), "#verdict")[0]
    blended = learn(clicks_log(), time="time", variants=VARIANTS, blend=True)
    head, *rows = rows_of(show_parts(show(blended)), "#verdict")
    shown = {row[0]: row[head.index("Blend weight")] for row in rows}
    weights = {name: f"{blended.variants[name].blend_weight:.3f}" for name in VARIANTS}
    assert shown == {"blend": ""} | weights
