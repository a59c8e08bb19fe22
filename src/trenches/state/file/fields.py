"""Converts classes to and from the JSON objects of a model file's manifest."""

from collections.abc import Callable
from typing import Any, NamedTuple

from trenches.errors import quoted

Json = dict[str, Any]


class NewerFormatError(Exception):
    """The file holds something that this release does not know. The message says what."""


class Field(NamedTuple):
    attribute: str
    write: Callable[[Any], Any] = lambda value: value
    read: Callable[[Any], Any] = lambda value: value


class Record:
    """Converts a class to and from a JSON object. Each keyword is `stored_name=attribute`."""

    def __init__(self, cls: type, /, **fields: str | Field) -> None:
        self.cls = cls
        self.fields = {k: Field(v) if isinstance(v, str) else v for k, v in fields.items()}

    def write(self, value: Any) -> Json | None:
        if value is None:
            return None
        return {name: f.write(getattr(value, f.attribute)) for name, f in self.fields.items()}

    def read(self, stored: Json | None) -> Any:
        if stored is None:
            return None
        if unknown := stored.keys() - self.fields.keys():
            raise NewerFormatError(f"the field {quoted(min(unknown))}")
        fields = self.fields.items()
        return self.cls(**{f.attribute: f.read(stored[n]) for n, f in fields if n in stored})

    def many(self, attribute: str, sequence: type = list) -> Field:
        """Return the field for an attribute that holds a sequence of these records."""
        return Field(
            attribute,
            lambda values: list(map(self.write, values)),
            lambda stored: sequence(map(self.read, stored)),
        )
