"""Sets up a process of our own, so that it starts and ends quickly. The Python interface does not."""

import contextlib
import gc
import os
import signal
import sys

from trenches import address_space

FAILED, WRONG_CALL, SIGNALLED = 1, 2, 128
"""Exit codes. After a signal, the code is SIGNALLED plus the signal's number."""


class _HideUnused:
    """Keeps Arrow from importing pandas, and Numba from importing SciPy's BLAS.

    Those imports would double the start-up time, and neither library has a switch for them.
    """

    def find_spec(self, name: str, *_: object) -> None:
        # Calibration imports scipy.optimize, which does need scipy.linalg.
        if name == "pandas" or (name == "scipy.linalg" and "scipy.optimize" not in sys.modules):
            raise ModuleNotFoundError(name, name=name)


def prepare_process() -> None:
    # Nothing here needs BLAS, whose threads would start regardless of --threads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if address_space.limit():  # The other pools reserve far more than they use.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    sys.meta_path.insert(0, _HideUnused())
    gc.disable()  # Imports create many objects, and no garbage.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(SIGNALLED + number))
    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def resume_collecting() -> None:
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()


def exit_at_once(status: int | None) -> None:
    """Skip the interpreter's clean-up, which would free Numba's objects one by one."""
    if status is not None:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
