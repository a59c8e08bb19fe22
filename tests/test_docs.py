"""The manual's `sh`, `toml` and `python` blocks run, page by page. Its `console` blocks do not."""

import re
import shlex
from pathlib import Path

import pytest
from conftest import simulated
from helpers import write

from trenches.settings.declared import DECLARED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUN = ["tutorial", "training", "accuracy", "variants", "evaluation", "bidding", "python", "signals"]
RUN += ["long-lived"]


@pytest.mark.parametrize("page", RUN)
def test_examples_run(cli, page):
    write("clicks.csv", simulated("ads", 5000))
    write("fresh.csv", simulated("ads", 1000, seed=1))
    blocks = re.findall(
        r"```(sh|toml|python)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S
    )
    assert blocks
    for language, text in blocks:
        if language == "toml":
            write("ctr.toml", text)
        elif language == "python":
            exec(text, {})
        else:
            for line in filter(None, text.replace("\\\n", "").splitlines()):
                command, fails, _ = line.partition(" || ")
                cli(*shlex.split(command, comments=True)[1:], status=int(bool(fails)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "code", page.read_text())
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert heading in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ]


def test_every_setting_is_listed():
    assert re.findall(r"^\| `(\w+)`", (ROOT / "docs/settings.md").read_text(), re.M) == list(
        DECLARED
    )
