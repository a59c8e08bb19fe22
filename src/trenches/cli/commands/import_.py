"""trenches import"""

import argparse

from trenches.cli.common import check_outputs, chosen_settings
from trenches.cli.messages import show_message
from trenches.errors import SettingsError
from trenches.notices import Notices
from trenches.output.terminal import counted
from trenches.settings import Settings
from trenches.state.file import replacing, three_line


def run(args: argparse.Namespace) -> None:
    given = chosen_settings(args)
    if given.get("intercept"):
        raise SettingsError("A three-line model has no intercept.")
    check_outputs([args.output], [args.file, args.config])
    replacing.check_replaceable(args.output)
    notices = Notices(show_message)
    state = three_line.read(args.file, Settings.new(given | {"intercept": False}), notices)
    replacing.save(state, args.output, notices)
    show_message(
        "note", f"Wrote {counted(len(state.trained_schema.columns), 'column')} to {args.output}"
    )
