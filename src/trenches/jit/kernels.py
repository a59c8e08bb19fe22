"""A kernel: a function that Python calls, compiled for each signature when it is first needed."""

import contextlib
import gc
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from trenches import address_space
from trenches.jit.cache import KernelCache, writable_folder
from trenches.jit.compiler import KernelCompiler

_BYTES_TO_LOAD, _BYTES_TO_COMPILE = 2**25, 2**28


def _say_why_it_pauses() -> None:
    if writable_folder():
        kept = "They are kept for next time; `trenches warm` compiles them all in advance."
    else:
        kept = "To keep them for next time, set NUMBA_CACHE_DIR to a folder that you can write to."
    with contextlib.suppress(OSError):
        print(
            f"note: Compiling the kernels that this run uses. {kept}", file=sys.stderr, flush=True
        )


class Compiling:
    """What this process has compiled, or waited for another process to compile."""

    seconds = 0.0
    is_said = False


class Kernel(CPUDispatcher):
    def __init__(self, function: Callable[..., Any], name: str, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=KernelCompiler)
        self._cache = self.cache = KernelCache(name)

    @property
    def _numba_type_(self) -> Any:
        """Its type for another kernel, which calls it as a helper."""
        self.typingctx.refresh()
        return self.typingctx.resolve_value_type(self.py_func)

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock:
            if tuple(signature) in self.overloads or self.cache.has(signature):
                address_space.require(_BYTES_TO_LOAD)
                return super().compile(signature)
            address_space.require(_BYTES_TO_COMPILE)
            if not Compiling.is_said:
                Compiling.is_said = True
                _say_why_it_pauses()
            started, collects = time.monotonic(), gc.isenabled()
            gc.disable()  # Compiling makes many objects that live until its end.
            try:
                self.targetctx.refresh()  # Slow the first time, so done before any waiting.
                with self.cache.claimed(signature, waits=True):
                    return super().compile(signature)
            finally:
                Compiling.seconds += time.monotonic() - started
                if collects:
                    gc.enable()

    def compile_unless_claimed(self, signature: Any) -> None:
        with self.cache.claimed(signature, waits=False) as is_ours:
            if is_ours:
                super().compile(signature)


# A child that is forked while another thread compiles would wait for that thread for ever.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)
