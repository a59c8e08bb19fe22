"""The rows that a join writes: one for each impression, or for each closed stage that it reached."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from trenches.errors import DataError, quoted
from trenches.features.schema.schema import STAGE
from trenches.join.columns import Columns
from trenches.join.database import Database
from trenches.keys.column_names import normal_name

# A stage takes the delays above `after`, up to `upto`.
_ROWS = """
    WITH stages(stage, "after", upto) AS (VALUES {stages})
    SELECT {slots}, stage::TINYINT AS stage, coalesce(delay <= upto, false)::TINYINT AS label
    FROM impressions LEFT JOIN decisions USING (place)
    {answers}
    JOIN stages ON coalesce(delay > "after", true) AND tick <= {until} - upto
    WHERE is_kept IS NOT false AND tick >= {first}
    ORDER BY tick + upto, tick, place
"""
_ANSWERS = "LEFT JOIN (SELECT place AS answer, {slots} FROM clicks) USING (answer)"


class Output(NamedTuple):
    label: str
    stage_ends: tuple[int, ...]
    """In ticks. The last is the wait."""
    is_staged: bool

    def check_names(self, source: str, names: list[str]) -> None:
        """Refuse impressions that have a column of a name that the output adds."""
        taken = set(map(normal_name, names))
        if normal_name(self.label) in taken:
            raise DataError(
                f"{source}: there is a column {quoted(self.label)} already, and the output needs "
                "that name for its label. Give the label another with --label."
            )
        if self.is_staged and STAGE in {*taken, normal_name(self.label)}:
            raise DataError(
                f"{source}: --stages needs the name {quoted(STAGE)}. Rename that column."
            )

    def batches(
        self, database: Database, own: Columns, kept: Columns, first: int, until: int
    ) -> Iterator[pa.RecordBatch]:
        """Yield the stages that have closed by the tick `until`, in the order in which they did."""
        bounds = zip((-1, *self.stage_ends), self.stage_ends, strict=False)
        of_clicks = [f"CASE WHEN delay <= upto THEN {slot} END AS {slot}" for slot in kept.slots]
        query = _ROWS.format(
            stages=", ".join(f"({n}, {a}::BIGINT, {b}::BIGINT)" for n, (a, b) in enumerate(bounds)),
            slots=", ".join([*own.slots, *of_clicks]),
            answers=_ANSWERS.format(slots=", ".join(kept.slots)) if kept.slots else "",
            first=first,
            until=until,
        )
        names = [*own.names, *[STAGE] * self.is_staged, self.label]
        for name in kept.names:
            while normal_name(name) in map(normal_name, names):
                name = f"{self.label}_{name}"
            names.append(name)
        for batch in database.batches(query):
            added = [*[batch["stage"]] * self.is_staged, batch["label"]]
            yield pa.record_batch([*own.unpacked(batch), *added, *kept.unpacked(batch)], names)
