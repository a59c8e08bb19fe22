"""The names under which a model's history is stored. They never change."""

from trenches.state.file.fields import Field, Record
from trenches.state.history import Amendment, History, LearnedFile

_LEARNED_FILE = Record(
    LearnedFile,
    name="name",
    size="size",
    fingerprint="fingerprint",
    rows="rows",
    finished="finished",
    marks="marks",
    cursor="cursor",
    digests=Field("digests", is_optional=True),
    unlabelled=Field("unlabelled", is_optional=True),
    learned_last_row=Field("learned_last_row", is_optional=True),
)
HISTORY = Record(
    History,
    rows="rows",
    rows_read="rows_read",
    rows_reread=Field("rows_reread", is_optional=True),
    last_query="last_query",
    losses="losses",
    files=_LEARNED_FILE.many("files"),
    tables=_LEARNED_FILE.many("tables")._replace(is_optional=True),
    served="served",
    signals="signals",
    latest_time="latest_time",
    weighted_shares="weighted_shares",
    interactions=Field("interactions", is_optional=True),
    column_counts=Field("column_counts", is_optional=True),
    blend_weights=Field("blend_weights", is_optional=True),
    positions=Field("positions", is_optional=True),
    amendments=Record(Amendment, row="row", changes="changes")
    .many("amendments")
    ._replace(is_optional=True),
)
