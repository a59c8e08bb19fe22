"""trenches warm"""

import argparse
import time

from trenches.cli.messages import show_message
from trenches.cli.parser import given_settings
from trenches.errors import TrenchesError
from trenches.jit import cache
from trenches.jit.kernels import Compiling
from trenches.output.terminal import counted
from trenches.settings import Settings
from trenches.warming.compiling import compile_unclaimed, helped, is_compiled
from trenches.warming.signatures import listed


def run(args: argparse.Namespace) -> None:
    threads, started = Settings.new(given_settings(args)).thread_count, time.monotonic()
    missing = [each for each in listed() if not is_compiled(each)]
    if not missing:
        print("The kernels are compiled already.")
        return
    if folder := cache.writable_folder():
        show_message(
            "note", f"Compiling {counted(len(missing), 'kernel')}. This takes up to a minute."
        )
        Compiling.is_said = True
        with helped(missing, threads):
            for each in missing:
                compile_unclaimed(each)
            for each in missing:  # This waits for those that a helper is at.
                each.kernel.compile(each.types)
    if not all(map(is_compiled, missing)):
        raise TrenchesError(
            f"Cannot store the kernels in {folder or ' or '.join(map(str, cache.folders()))}. Set "
            "NUMBA_CACHE_DIR to a folder that you can write to, now and when you run Trenches."
        )
    print(
        f"Compiled {counted(len(missing), 'kernel')} into {folder} in {time.monotonic() - started:.0f} s."
    )
