"""The manual's `sh`, `toml` and `python` blocks run, page by page. Its `console` blocks do not."""

import ast
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import simulated
from helpers import may_warn, write
from requirements import peer
from test_public_surface import flags

from trenches.cli.parser import build_parser
from trenches.settings.declared import DECLARED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The daily loop has a test of its own, and the others show only `make`.
WITHOUT_EXAMPLES = {"README", "daily", "benchmark", "paper", "code", "limits"}
WITH_EXAMPLES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.long] if page.stem == "cluster" else [])
    for page in PAGES
    if page.stem not in WITHOUT_EXAMPLES
]


@pytest.mark.parametrize("page", WITH_EXAMPLES)
@may_warn("is missing in|have shifted too")
def test_examples_run(cli, serve, page):
    write("clicks.csv", simulated("ads", 5000))
    write("fresh.csv", simulated("ads", 1000, seed=1))
    blocks = re.findall(r"```(sh|toml|python)\n(.*?)```", page.read_text(), re.S)
    assert blocks
    for language, text in blocks:
        if language == "toml":
            write("ctr.toml", text)
        elif language == "python":
            exec(text, {})
        for line in filter(None, text.replace("\\\n", "").splitlines()) if language == "sh" else ():
            command, fails, _ = line.partition(" || ")
            program, *arguments = shlex.split(command, comments=True)
            if arguments[0] == "serve":  # On a free port, which takes the place of the page's.
                port = serve(*arguments[1:-1]).port
            elif program == "trenches":
                cli(*arguments, status=int(bool(fails)))
            elif program == "curl":
                arguments[1] = re.sub(r"localhost:\d+", f"127.0.0.1:{port}", arguments[1])
                subprocess.run(["curl", "--fail", "--noproxy", "*", *arguments], check=True)
            else:
                subprocess.run(["bash", "-c", line], check=True)


@pytest.mark.long
def test_the_notebook_runs():
    notebook = peer("nbformat").read(ROOT / "examples/from_frame_to_report.ipynb", 4)
    peer("nbclient").NotebookClient(notebook, timeout=300).execute()
    assert '"importance": [{' in Path("report.html").read_text()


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


# The flags of other programs that messages and pages name.
OTHERS = {"--long", "--http2", "--help", "--ftrl", "--ftrl_alpha", "--ftrl_beta", "--loss_function"}


def test_every_flag_that_a_message_or_a_page_names_exists():
    known = OTHERS | {word for line in flags(build_parser()) for word in line.split()}
    texts = {
        page.name: page.read_text() for page in PAGES if page.stem not in ("benchmark", "paper")
    }
    # Its table begins with Vowpal Wabbit's flags.
    texts["switching.md"] = re.sub(r"(?m)^\|[^|]*", "", texts["switching.md"])
    for path in (ROOT / "src").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        strings = (
            n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)
        )
        texts[str(path)] = "\n".join(strings)
    named = {
        (name, flag)
        for name, text in texts.items()
        for flag in re.findall(r"(?<![\w-])--[a-z][\w-]+", text)
    }
    assert len(named) > 200 and sorted(each for each in named if each[1] not in known) == []
