"""The check `learned`: rows that a model has learned cannot tell how good it is."""

from collections.abc import Sequence

from trenches.checks.stopping import Guard
from trenches.readers.request import Request
from trenches.readers.sources.frames import Frame
from trenches.readers.sources.source import Source
from trenches.state.history import History
from trenches.state.repeated_rows import find_repeats


def check_learned(
    guard: Guard,
    history: History,
    sources: Sequence[Source],
    request: Request,
    remedy: str,
    model: str = "The model",
) -> None:
    """Fail if the model with this history has learned one of the sources, whole or in part."""
    if not guard.is_watching("learned") or not (history.files or history.tables):
        return
    recognised = history.recognise(sources)
    learned = [source for source, (_, old) in recognised.items() if old]
    if not learned:
        readable = [each for each in sources if each in recognised or isinstance(each, Frame)]
        repeats = find_repeats(readable, [*history.files, *history.tables], request)
        learned = [*repeats.rows, *repeats.similar]
    if learned:
        seen = f"{model} has learned {learned[0].name}, so it fits those rows better than new ones."
        guard.fail("learned", seen, remedy)
