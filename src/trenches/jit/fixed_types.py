"""Calls a kernel without working out the types of its arguments each time.

Numba takes some microseconds to type a NamedTuple, which is longer than a kernel takes for a row.
"""

from collections.abc import Callable
from typing import Any

import numba


class FixedTypes:
    """Every `call` must have the types of the first, down to each array's dtype. Nothing checks."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self.call: Callable[..., Any] = self._first_call

    def _first_call(self, *arguments: Any) -> Any:
        self.call = self._kernel.compile(tuple(map(numba.typeof, arguments)))
        return self.call(*arguments)
