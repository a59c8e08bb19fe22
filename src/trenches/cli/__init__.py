"""The `trenches` command. Each command is a module here, imported only when it is run."""

import contextlib
import gc
import importlib
import os
import platform
import signal
import sys
from collections.abc import Sequence

from trenches.cli.messages import say
from trenches.cli.parser import parse
from trenches.errors import MissingExtraError, SettingsError, TrenchesError
from trenches.output.terminal import discard

FAILED, WRONG_CALL, SIGNALLED = 1, 2, 128
_ONLY_PRINT = ("predict", "explain", "export", "inspect")
"""Nothing is lost if their reader leaves early."""


def main() -> None:
    _prepare_process()
    status = run(sys.argv[1:])
    gc.freeze()  # Collecting Numba's objects at exit takes a tenth of a second.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    args = parse(arguments)
    try:
        status = importlib.import_module(f"trenches.cli.commands.{args.module}").run(args)
        sys.stdout.flush()
        return status or 0
    except (TrenchesError, MissingExtraError) as error:
        say("error", str(error))
        return WRONG_CALL if isinstance(error, SettingsError) else FAILED
    except BrokenPipeError as error:
        discard(sys.stdout)
        if args.module in _ONLY_PRINT:
            return 0
        if error.filename:
            say("error", f"{error.filename}: its reader has gone, so the job was not finished.")
        return SIGNALLED + signal.SIGPIPE
    except OSError as error:
        say("error", f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        say("error", "Out of memory.")
    except KeyboardInterrupt:
        return SIGNALLED + signal.SIGINT
    return FAILED


class _HideUnused:
    """Arrow and Numba import these if they are installed, which doubles the start-up time."""

    def find_spec(self, name: str, *_: object) -> None:
        # Numba only looks for BLAS. Our own use of SciPy always begins with its solvers.
        if name == "pandas" or (name == "scipy.linalg" and "scipy.optimize" not in sys.modules):
            raise ModuleNotFoundError(name, name=name)


def _prepare_process() -> None:
    # Nothing here needs BLAS, whose threads would start regardless of --threads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if sys.platform == "linux" and platform.machine() == "x86_64":
        # Arrow's other pool holds on to a tenth more memory while it reads Parquet.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
    sys.meta_path.insert(0, _HideUnused())
    gc.set_threshold(100_000)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(SIGNALLED + number))
    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
