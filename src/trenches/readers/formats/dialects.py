"""Warns where the first lines of sparse text may have been written to mean something else."""

import re
from collections import defaultdict
from collections.abc import Iterator

from trenches.errors import quoted
from trenches.notices import Notices
from trenches.readers.chunks import Chunks

_SNIFFED_BYTES, _FEWEST_LINES = 2**15, 10
_FEWEST_IDS, _LEAST_ID = 5, 100


def warn_of_dialect(chunks: Chunks, form: str, notices: Notices) -> None:
    text = str(next(chunks.peek()).data[:_SNIFFED_BYTES].data, "utf-8", "ignore")
    lines = [line for line in text.rpartition("\n")[0].splitlines() if line.strip()]
    find = {"vw": _of_vw, "libsvm": _of_libsvm, "libffm": _of_libffm}[form]
    for doubt in find(lines if form == "vw" else [line.partition("#")[0] for line in lines]):
        notices.warn(f"{chunks.source}: {doubt}", about=doubt)


def _of_vw(lines: list[str]) -> Iterator[str]:
    rows = [line.split("|") for line in lines]
    spaces = [each.split() for row in rows for each in row[1:] if each[:1].strip()]
    filled = {words[0].partition(":")[0] for words in spaces if words[1:]}
    bare = [words[0] for words in spaces if words[0].partition(":")[0] not in filled]
    if name := next((each for each in bare if re.search("[=:]", each) or not filled), None):
        yield (
            f"{quoted(name)} touches its bar, so it is the name of a namespace, and gives no feature. "
            "If it is a feature, put a space after the bar."
        )
    if any(re.search(r"\|.*\s#(\s|$)", line) for line in lines):
        yield "what follows # is read as features. Vowpal Wabbit text has no comments."
    heads = [row[0].split() for row in rows if row[0].endswith(" ")]
    seconds = [words[1] for words in heads if len(words) > 1]
    if len(set(seconds)) == len(lines) >= _FEWEST_LINES and all(map(str.isdecimal, seconds)):
        yield (
            "the second number of each line is read as its weight. If it is an id, make it a tag: "
            "start it with '."
        )
    words = (
        word for row in rows for each in row[1:] for word in each.split()[bool(each[:1].strip()) :]
    )
    yield from _of_ids([word.split(":") for word in words], "write name=value")


def _of_libsvm(lines: list[str]) -> Iterator[str]:
    rows = [[word.split(":") for word in line.split() if word[:4] != "qid:"] for line in lines]
    rows = [row for row in rows if row]
    if rows and all(len(row[0]) == 2 and row[0][0] in ("0", "1", "-1", "+1") for row in rows):
        yield (
            f"{quoted(':'.join(rows[0][0]))} is read as a feature, but may be a label with a weight, "
            "as in XGBoost's label:weight. If so, remove the colon and the weight from each line."
        )
    if any(len({word[0] for word in row[1:]}) < len(row) - 1 for row in rows):
        yield (
            "a line repeats an index, and its values are summed. If the words are slot:id, write "
            "them as libffm: slot:id:1."
        )
    yield from _of_ids([word for row in rows for word in row], "write it as libffm, field:id:1")


def _of_libffm(lines: list[str]) -> Iterator[str]:
    words = [word.split(":") for line in lines for word in line.split() if word.count(":") == 2]
    fields, indices = ({word[part] for word in words} for part in (0, 1))
    longest = max((len(line.split()) for line in lines), default=0)
    if len(lines) >= _FEWEST_LINES and len(fields) > 3 * max(len(indices), longest):
        yield "its words are read as field:index:value, but there are far more fields than indices."


def _of_ids(words: list[list[str]], remedy: str) -> Iterator[str]:
    """Find a name whose values look like ids: whole, varied and large."""
    values = defaultdict(set)
    for name, *value in words:
        values[name].update(value)
    for name, own in values.items():
        are_whole = len(own) >= _FEWEST_IDS and all(re.fullmatch("[0-9]{1,30}", v) for v in own)
        if are_whole and sorted(map(int, own))[len(own) // 2] >= _LEAST_ID:
            yield (
                f"the whole numbers after {quoted(name + ':')} are read as quantities. If they are "
                f"ids, {remedy}."
            )
            return
