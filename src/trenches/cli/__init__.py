"""The `trenches` command. Each command is a module in `commands/`, imported only when it is run."""

import atexit
import importlib
import signal
import sys
from collections.abc import Callable, Sequence

from trenches import address_space
from trenches.cli.messages import show_message
from trenches.cli.parser import parse
from trenches.errors import MissingExtraError, SettingsError, TrenchesError
from trenches.output.terminal import discard, size
from trenches.process import (
    FAILED,
    SIGNALLED,
    WRONG_CALL,
    exit_at_once,
    prepare_process,
    resume_collecting,
)

_BYTES_OF_LIBRARIES = 550 * 2**20
_ONLY_PRINT = ("predict", "explain", "export", "inspect")
"""These commands succeed even if the pipe that they write to closes early."""


def main() -> None:
    prepare_process()
    status = None
    atexit.register(lambda: exit_at_once(status))  # Registered first, so it runs last.
    status = run(sys.argv[1:], resume_collecting)
    sys.exit(status)


def run(arguments: Sequence[str], on_imported: Callable[[], None] = lambda: None) -> int:
    args = parse(arguments)
    try:
        address_space.require(_BYTES_OF_LIBRARIES)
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
        most = address_space.limit()
        show_message(
            "error", "Out of memory." + (f" `ulimit -v` allows {size(most)}." if most else "")
        )
    except KeyboardInterrupt:
        return SIGNALLED + signal.SIGINT
    return FAILED
