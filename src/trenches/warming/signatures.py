"""The kernels that ordinary jobs call, and the types that they call them with.

`signatures.jsonl` has a line for each, in the order of their first use. `make signatures` writes it.
"""

import dataclasses
import importlib
import json
from pathlib import Path
from typing import Any, Self

from numba import types

from trenches.jit.kernels import Kernel

LISTING = Path(__file__).with_name("signatures.jsonl")


@dataclasses.dataclass(frozen=True)
class Signature:
    job: str
    """The first job that needs it."""
    kernel_name: str
    arguments: list[Any]

    @classmethod
    def of(cls, job: str, kernel_name: str, argument_types: Any) -> Self:
        return cls(job, kernel_name, list(map(_described, argument_types)))

    @property
    def kernel(self) -> Kernel:
        return _imported(self.kernel_name)

    @property
    def types(self) -> tuple[Any, ...]:
        return tuple(map(_type_of, self.arguments))

    @property
    def line(self) -> str:
        return json.dumps(dataclasses.astuple(self)) + "\n"


def listed() -> list[Signature]:
    return [Signature(*json.loads(line)) for line in LISTING.read_text().splitlines()]


def _imported(name: str) -> Any:
    module, _, member = name.rpartition(".")
    return getattr(importlib.import_module(module), member)


def _described(kind: Any) -> Any:
    """Return a Numba type as JSON: a text for a number or an array, and an object for a NamedTuple."""
    if isinstance(kind, types.BaseNamedTuple):
        made = kind.instance_class
        return {f"{made.__module__}.{made.__name__}": list(map(_described, kind))}
    if isinstance(kind, types.BaseTuple):
        return list(map(_described, kind))
    if isinstance(kind, types.Array):
        return (
            f"{kind.dtype} {kind.ndim} {kind.layout} {'writable' if kind.mutable else 'read-only'}"
        )
    return str(kind)


def _type_of(described: Any) -> Any:
    if isinstance(described, dict):
        ((name, fields),) = described.items()
        if len(fields) != len(_imported(name)._fields):
            raise AttributeError(f"{name} has other fields than those listed.")
        return types.BaseTuple.from_types(list(map(_type_of, fields)), _imported(name))
    if isinstance(described, list):
        return types.BaseTuple.from_types(list(map(_type_of, described)))
    name, *shape = described.split()
    element = getattr(types, "boolean" if name == "bool" else name)
    return (
        types.Array(element, int(shape[0]), shape[1], shape[2] != "writable") if shape else element
    )
