"""What the commands that read data share."""

import argparse
import json
from pathlib import Path
from typing import Any

from numba.core import event

from trenches.cli.parser import given_settings
from trenches.cli.voice import say
from trenches.errors import SettingsError
from trenches.model import file
from trenches.model.job import Job
from trenches.model.summary import Summary
from trenches.notices import Notices
from trenches.output.files import check_writable
from trenches.readers.sources import sources_of


class _CompileNotice(event.Listener):
    """Numba's first compile is a pause that needs explaining."""

    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            say("note", "Compiling the kernels that this run uses. They are kept for next time.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def check_outputs(outputs: list[Path | None], inputs: list[Any]) -> None:
    taken = {Path(each).resolve() for each in inputs if each not in (None, "-")}
    for path in outputs:
        if path is not None and str(path) != "-":
            if path.resolve() in taken and not path.is_char_device():
                raise SettingsError(
                    f"{path} is used twice in this command, and would be overwritten."
                )
            taken.add(path.resolve())
            check_writable(path)


def scoring_job(args: argparse.Namespace) -> Job:
    sources = sources_of(args.data)
    state = file.load(args.model)[0]
    settings = state.settings.changed(given_settings(args))
    return Job(state, sources, settings, Notices(say), shows_progress=True)


def print_summary(summary: Summary, as_json: bool) -> None:
    print(json.dumps(summary.to_dict(), allow_nan=False) if as_json else summary)
