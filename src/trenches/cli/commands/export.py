"""trenches export"""

import argparse

from trenches.cli.common import check_outputs, load_model
from trenches.cli.messages import say
from trenches.errors import SettingsError
from trenches.jobs.exporting import export
from trenches.notices import Notices
from trenches.output.terminal import counted


def run(args: argparse.Namespace) -> None:
    if str(args.output) == "-" and args.form != "weights":
        raise SettingsError("Only --as weights can go to standard output.")
    check_outputs([args.output], [args.model])
    state = load_model(args, args.model)[0]
    variant = state.variant(args.variant)
    export(state, args.output, args.form, variant, Notices(say), args.uncertainty, args.calibrated)
    say(
        "note",
        f"Wrote {counted(state.engine.nonzero(variant), 'non-zero weight')} to {args.output}",
    )
