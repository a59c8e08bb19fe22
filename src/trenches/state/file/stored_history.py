"""The names under which a model's history is stored. They never change."""

from trenches.state.file.fields import Record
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
    digests="digests",
    unlabelled="unlabelled",
    learned_last_row="learned_last_row",
)
HISTORY = Record(
    History,
    rows="rows",
    rows_read="rows_read",
    rows_reread="rows_reread",
    last_query="last_query",
    losses="losses",
    files=_LEARNED_FILE.many("files"),
    tables=_LEARNED_FILE.many("tables"),
    served="served",
    signals="signals",
    latest_time="latest_time",
    weighted_shares="weighted_shares",
    interactions="interactions",
    column_counts="column_counts",
    blend_weights="blend_weights",
    positions="positions",
    notes_said="notes_said",
    amendments=Record(Amendment, row="row", changes="changes").many("amendments"),
)
