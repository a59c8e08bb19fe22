"""The `trenches` command. Each command is a module in `commands/`, imported only when it is run."""

import atexit
import contextlib
import gc
import importlib
import os
import platform
import signal
import sys
from collections.abc import Callable, Sequence

from trenches.cli.exit_codes import FAILED, SIGNALLED, WRONG_CALL
from trenches.cli.messages import show_message
from trenches.cli.parser import parse
from trenches.errors import MissingExtraError, SettingsError, TrenchesError
from trenches.output.terminal import discard

_ONLY_PRINT = ("predict", "explain", "export", "inspect")
"""These commands succeed even if the pipe that they write to closes early."""


def main() -> None:
    _prepare_process()
    status = None
    atexit.register(lambda: _exit_at_once(status))  # Registered first, so it runs last.
    status = run(sys.argv[1:], _resume_collecting)
    sys.exit(status)


def run(arguments: Sequence[str], on_imported: Callable[[], None] = lambda: None) -> int:
    args = parse(arguments)
    try:
        command = importlib.import_module(f"trenches.cli.commands.{args.module}")
        on_imported()
        status = command.run(args)
        sys.stdout.flush()
        return status or 0
    except (TrenchesError, MissingExtraError) as error:
        show_message("error", str(error))
        return WRONG_CALL if isinstance(error, SettingsError) else FAILED
    except BrokenPipeError as error:
        discard(sys.stdout)
        if args.module in _ONLY_PRINT:
            return 0
        if error.filename:
            show_message(
                "error", f"{error.filename}: its reader has gone, so the job was not finished."
            )
        return SIGNALLED + signal.SIGPIPE
    except OSError as error:
        show_message(
            "error", f"{error.filename}: {error.strerror}." if error.filename else str(error)
        )
    except MemoryError:
        show_message("error", "Out of memory.")
    except KeyboardInterrupt:
        return SIGNALLED + signal.SIGINT
    return FAILED


def _resume_collecting() -> None:
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()


def _exit_at_once(status: int | None) -> None:
    """Skip the interpreter's clean-up, which would free Numba's objects one by one."""
    if status is not None:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status)


class _HideUnused:
    """Keeps Arrow from importing pandas, and Numba from importing SciPy's BLAS.

    Those imports would double the start-up time, and neither library has a switch for them.
    """

    def find_spec(self, name: str, *_: object) -> None:
        # Calibration imports scipy.optimize, which does need scipy.linalg.
        if name == "pandas" or (name == "scipy.linalg" and "scipy.optimize" not in sys.modules):
            raise ModuleNotFoundError(name, name=name)


def _prepare_process() -> None:
    # Nothing here needs BLAS, whose threads would start regardless of --threads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if sys.platform == "linux" and platform.machine() == "x86_64":
        # Arrow's other pool holds on to a tenth more memory while it reads Parquet.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
    sys.meta_path.insert(0, _HideUnused())
    gc.disable()  # Imports create many objects, and no garbage.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(SIGNALLED + number))
    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
