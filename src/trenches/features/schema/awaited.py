"""The names in the settings that no row has had yet, in inputs that have no header to tell."""

import fnmatch
from collections.abc import Collection, Iterable

from trenches.errors import SettingsError, listed, quoted, suggestion
from trenches.features.schema import namespaces, roles
from trenches.features.schema.sample import SAMPLE_ROWS
from trenches.features.schema.schema import DEFAULT_NAMESPACE
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.readers.block import Header


class Awaited:
    def __init__(self, patterns: Iterable[str], crosses: Iterable[str] = ()) -> None:
        """The `crosses` have been cut into `patterns` at every colon, even one in a column's name."""
        self._crosses = [f":{normal_name(cross)}:" for cross in crosses]
        self.patterns = list(dict.fromkeys(patterns))
        self.rows = 0
        self._seen: set[str] = set()
        self._header: Header | None = None

    def see(self, header: Header, names: Collection[str], rows: int) -> None:
        """Take some more rows, which have the columns or namespaces `names`."""
        self._header, self.rows = header, self.rows + rows
        new = set(names) - self._seen
        self._seen |= new
        for name in [name for name in new if ":" in name]:
            if any(f":{normal_name(name)}:" in cross for cross in self._crosses):
                new.update(name.split(":"))
        self.patterns = [each for each in self.patterns if not is_among(each, new, header)]

    @property
    def has_typo(self) -> bool:
        """Return whether one of the names is close to another that the rows do have."""
        initials = {name[:1] for name in self._seen}
        return any(each in initials or suggestion(each, self._seen) for each in self.patterns)

    def check_stream(self, notices: Notices) -> None:
        """A stream may never end, so refuse a likely typo early, and warn of any other name."""
        if self.patterns and self.rows >= SAMPLE_ROWS:
            if self.has_typo:
                self.refuse()
            notices.warn(self._text("no row so far"), about="awaited")

    def refuse(self) -> None:
        if self.patterns and self._header:
            raise SettingsError(f"{self._text('no row')} Correct the setting, or leave it out.")

    def _text(self, rows: str) -> str:
        assert self._header is not None
        name, is_sparse = self.patterns[0], self._header.sparse
        shown = sorted(each or DEFAULT_NAMESPACE for each in self._seen)
        return (
            f"{self._header.source}: {rows} has the {'namespace' if is_sparse else 'key'} "
            f"{quoted(name)}, which a setting names.{suggestion(name, shown)} "
            f"{'Namespaces go by their full name:' if is_sparse else 'The keys are'} {listed(shown)}."
        )


def is_among(pattern: str, names: Collection[str], header: Header) -> bool:
    """Return whether a name or a pattern means one of an input's columns or namespaces."""
    if header.sparse:
        is_exact = namespaces.exact_name(pattern) in names or pattern in header
        return is_exact or bool(fnmatch.filter(names, pattern))
    return any(roles.matches(pattern, name) for name in names)
