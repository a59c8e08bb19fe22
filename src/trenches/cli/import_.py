"""trenches import"""

import argparse

from trenches.cli.common import check_outputs, chosen_settings
from trenches.cli.voice import say
from trenches.errors import SettingsError
from trenches.model import file, three_line
from trenches.notices import Notices
from trenches.output.terminal import counted
from trenches.settings import Settings


def run(args: argparse.Namespace) -> None:
    given = chosen_settings(args)
    if given.get("intercept"):
        raise SettingsError("A three-line model has no intercept.")
    check_outputs([args.output], [args.file, args.config])
    file.check_replaceable(args.output)
    state = three_line.read(args.file, Settings.new(given), Notices(say))
    file.save(state, args.output)
    say("note", f"Wrote {counted(len(state.trained_schema.columns), 'column')} to {args.output}")
