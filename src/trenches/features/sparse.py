"""The features and targets of a block of sparse text, before crossing."""

import functools
import re

import numpy as np

from trenches import limits
from trenches.errors import quoted
from trenches.features import sparse_kernels, sparse_names
from trenches.features.batch import BaseFeatures, Targets
from trenches.features.cells.faults import Faults
from trenches.features.cells.parsing import NOT_A_LABEL
from trenches.features.cells.rows import ABSENT, FeatureRows, OtherNamespaces
from trenches.features.schema.schema import Schema
from trenches.features.sparse_kernels import LEFT_OUT, LIBFFM, LIBSVM, VW, Namespaces
from trenches.jit.memory import pooled
from trenches.readers.block import Block
from trenches.readers.formats.sparse import BODY, HEAD
from trenches.settings import Settings

_FORMS = {"vw": VW, "libsvm": LIBSVM, "libffm": LIBFFM}
_SHAPES = {VW: "name, name:value or :value", LIBSVM: "index:value", LIBFFM: "field:index:value"}
_PROBLEMS = {
    sparse_kernels.BAD_NUMBER: f"does not give a number within the limit of ±{limits.VALUE:g}.",
    sparse_kernels.BAD_FEATURE: "is not of the form {shape}. Is --format right?",
    sparse_kernels.BAD_LABEL: NOT_A_LABEL,
    sparse_kernels.BAD_WEIGHT: f"is not an importance from 0 to {limits.WEIGHT:g}. A tag must "
    "touch the bar or start with ', and features must follow a bar.",
    sparse_kernels.SURPLUS: "follows the label, importance and base. Features must follow a bar.",
}


def signals_of(planned: Schema) -> Namespaces:
    crossed = {place for cross in planned.crosses for place in cross}
    signals = np.array(
        [
            place + 1 if column.is_feature or place in crossed else LEFT_OUT
            for place, column in enumerate(planned.columns)
        ]
    )
    seeds = np.array([column.seed for column in planned.columns[:-1]], np.uint64)
    order = np.argsort(seeds)
    return Namespaces(seeds[order], signals[[*order, -1]])


class SparseCoder:
    def __init__(self, schema: Schema, form: str, settings: Settings, labelled: bool) -> None:
        self._form, self._spaces = _FORMS[form], signals_of(schema)
        self._last_signal = np.uint16(len(schema.columns))
        self._intercept, self._labelled = settings.has_intercept, labelled

    def code(self, block: Block, faults: Faults) -> BaseFeatures:
        grid, rows = block.grid, len(block)
        assert grid is not None
        heads, problems = self._heads(block)
        sizes = grid.bounds[grid.firsts + BODY + 1] - grid.bounds[grid.firsts + BODY]
        most = int(sizes.sum()) // 2 + 2 * rows
        longest = int(sizes.max(initial=0)) + sparse_kernels.SPARE_STOPS
        # Far less is written than they have room for, and only that takes memory.
        arrays = (pooled(most, each) for each in (np.uint64, np.uint16, np.float64))
        out, origins = FeatureRows(np.zeros(rows + 1, np.int64), *arrays), pooled(most, np.int32)
        unnamed, scratch = (
            sparse_kernels.Unnamed.empty(),
            (pooled(longest, np.int32), pooled(longest, np.uint64)),
        )
        has_values = sparse_kernels.parse_features(
            grid,
            self._form,
            self._spaces,
            unnamed,
            self._intercept,
            scratch,
            out,
            origins,
            problems,
        )
        faults.add(problems[:, 0] != 0, lambda row: self._describe(block, row, *problems[row]))
        features = out.at(slice(out.offsets[-1]), out.offsets)
        features, kept = (features if has_values else features._replace(values=ABSENT)).merged()
        spans = unnamed.spans[1 : unnamed.spans[0, 0] + 1]
        signals = np.minimum(features.signals, self._last_signal)
        others = OtherNamespaces(
            [str(grid.data[start:stop].data, "utf-8") for start, stop in spans],
            features.signals - signals,
        )
        features, origins = (
            features._replace(signals=signals),
            origins if kept is None else origins[kept],
        )
        names = functools.partial(sparse_names.names, grid, self._form, signals, origins)
        base = BaseFeatures(features, names, has_numbers=has_values, targets=Targets(*heads[:2]))
        base.others = others
        base.initial_log_odds = heads[2] if heads[2].any() else None
        if len(features.values):
            place = np.abs(features.values).argmax(keepdims=True)
            largest = abs(features.values[place[0]])
            if largest >= limits.HUGE_NUMBER:
                base.largest[names(place)[0].as_py()] = largest
        return base

    def labels(self, block: Block, faults: Faults) -> np.ndarray:
        heads, problems = self._heads(block)
        faults.add(problems[:, 0] != 0, lambda row: self._describe(block, row, *problems[row]))
        return heads[0]

    def _heads(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        assert block.grid is not None
        heads, problems = np.zeros((3, len(block))), np.empty((len(block), 2), np.int64)
        heads[1] = 1
        sparse_kernels.parse_heads(block.grid, self._form, self._labelled, heads, problems)
        return heads, problems

    def _describe(self, block: Block, row: int, problem: int, place: int) -> str:
        grid = block.grid
        assert grid is not None
        if problem == sparse_kernels.NO_LABEL:
            hint = " A word that touches the first bar is a tag: put a space after the label."
            return "the row has no label, so it can only be predicted." + hint * (self._form == VW)
        start, stop = grid.span(row, HEAD)[0], grid.span(row, BODY)[1]
        column = len(str(grid.data[start:place].data, "utf-8", "replace")) + 1
        word = re.split(rb"[ \t]", grid.data[place:stop][:200].tobytes())[0]
        what = _PROBLEMS[problem].format(shape=_SHAPES[self._form])
        return f"at column {column}, {quoted(str(word, 'utf-8', 'replace'))} {what}"
