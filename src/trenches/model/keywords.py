"""Respells messages for Python, where a setting is a keyword and not a flag."""

import functools
import re
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from trenches.errors import DataError, TrenchesError
from trenches.settings.declared import CHECKS, DECLARED

_P = ParamSpec("_P")
_T = TypeVar("_T")

_SWITCHES = {name for name, field in DECLARED.items() if isinstance(field.default, bool)}
_SWITCHES |= {"amend", "relearn", "tune", "uncalibrated", "uncertainty", "skip_bad_rows"}
_KEYWORDS = {*DECLARED, *_SWITCHES, "as", "candidates", "grid", "validate", "variant"}
_WORDS = "|".join(
    [*CHECKS, "COLUMN", "epoch", "fm", "jsonl", "pipe", "serving", "space", "vw", "yes"]
)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_FLAG = re.compile(
    rf"--([a-z][a-z\d-]*)(?:[ =]({_QUOTED}|(?:{_WORDS})\b|[.,](?= |$)|\d+\b)|=(\S*[^\s.]))?"
)
# Users' own text is quoted, and stays as it is. So do the flags of `join`, which is only a command.
_PHRASE = re.compile(
    rf"(?<!\w)(?:{_QUOTED})|join --\S+|(?<![^\s(])(?P<flags>{_FLAG.pattern}(?: {_FLAG.pattern})*)"
)
_COMMANDS = {
    "trenches calibrate": "Model.calibrate",
    "give trenches train --amend": "let --amend learn",
}


def with_keywords(text: str) -> str:
    for command, method in _COMMANDS.items():
        text = text.replace(command, method)
    return _PHRASE.sub(_respelled, text)


def _respelled(phrase: re.Match[str]) -> str:
    if not phrase["flags"]:
        return phrase[0]
    keywords = ", ".join(map(_keyword, _FLAG.finditer(phrase["flags"])))
    return f"trenches.load(path, {keywords})" if "amend=True" in keywords else keywords


def _keyword(flag: re.Match[str]) -> str:
    name, value = flag[1].replace("-", "_"), flag[2] or flag[3]
    if name.removeprefix("no_") not in _KEYWORDS:
        return flag[0]
    if name.startswith("no_"):
        return f"{name.removeprefix('no_')}=False"
    name = "form" if name == "as" else name
    if value is None:
        return f"{name}=True" if name in _SWITCHES else f"`{name}`"
    is_literal = value[0] in "'\"" or value.isdigit() or value == "COLUMN"
    return f"{name}={value if is_literal else repr(value)}"


def names_keywords(method: Callable[_P, _T]) -> Callable[_P, _T]:
    """Respell the message of any of our errors that the method raises."""

    @functools.wraps(method)
    def call(*args: _P.args, **keywords: _P.kwargs) -> _T:
        try:
            return method(*args, **keywords)
        except TrenchesError as error:
            error.args = (with_keywords(str(error)),)
            if isinstance(error, DataError):
                error.reason = with_keywords(error.reason)
            raise

    return call
