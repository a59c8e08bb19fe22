"""The features and targets of a block of sparse text, before crossing."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.cells.faults import Faults
from trenches.errors import quoted
from trenches.features import assembly, sparse_kernels, sparse_names
from trenches.features.rows import Features, Targets
from trenches.features.sparse_kernels import LEFT_OUT, LIBFFM, LIBSVM, VW, Namespaces
from trenches.features.tabular import Findings
from trenches.jit.memory import pooled
from trenches.readers.block import Block
from trenches.readers.formats.sparse import BODY, HEAD
from trenches.schema.schema import Schema
from trenches.settings import Settings

_FORMS = {"vw": VW, "libsvm": LIBSVM, "libffm": LIBFFM}
_SHAPES = {VW: "name, name:value or :value", LIBSVM: "index:value", LIBFFM: "field:index:value"}
_PROBLEMS = {
    sparse_kernels.BAD_NUMBER: f"does not give a number within the limit of ±{limits.VALUE:g}.",
    sparse_kernels.BAD_FEATURE: "is not of the form {shape}. Is --format right?",
    sparse_kernels.BAD_LABEL: "is not a label. Labels are 1/0, 1/-1, true/false or yes/no.",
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


class SparseText:
    def __init__(self, schema: Schema, form: str, settings: Settings, labelled: bool) -> None:
        self._form, self._spaces = _FORMS[form], signals_of(schema)
        self._intercept, self._labelled = settings.has_intercept, labelled

    def hash(self, block: Block, faults: Faults) -> tuple[Features, Findings]:
        grid, rows = block.grid, len(block)
        assert grid is not None
        findings = Findings()
        heads, problems = self._heads(block)
        findings.targets = Targets(heads[0], heads[1])
        findings.bases = heads[2] if heads[2].any() else None

        sizes = grid.bounds[grid.firsts + BODY + 1] - grid.bounds[grid.firsts + BODY]
        longest = int(sizes.max(initial=0))
        features = Features.empty(rows, int(sizes.sum()) // 2 + 2 * rows, valued=True, traced=True)
        stops = pooled(longest + sparse_kernels.SPARE_STOPS, np.int32)
        tails = pooled(len(stops), np.uint64)
        seen = np.full(max(4096, 1 << longest.bit_length()), -1, np.int32)
        has_values, has_repeats = sparse_kernels.parse_features(
            grid, self._form, self._spaces, self._intercept, stops, tails, seen, features, problems
        )
        faults.add(problems[:, 0] != 0, lambda row: self._describe(block, row, *problems[row]))
        features = features.trimmed() if has_values else features._replace(values=None).trimmed()
        findings.has_numbers = has_values
        if has_repeats:
            features = assembly.without_repeats(assembly.completed(features))
        if features.values is not None and len(features.values):
            place = np.abs(features.values).argmax(keepdims=True)
            if (largest := abs(features.values[place[0]])) >= limits.HUGE_NUMBER:
                findings.largest[self.names(block, features, {}, place)[0].as_py()] = largest
        return features, findings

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

    def names(
        self, block: Block, features: Features, items: Mapping[int, pa.Array], places: np.ndarray
    ) -> pa.Array:
        assert block.grid is not None
        return sparse_names.names(block.grid, self._form, features, places)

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
