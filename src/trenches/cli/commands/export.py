"""trenches export"""

import argparse
from pathlib import Path

from trenches.cli.common import check_outputs, load_model
from trenches.cli.messages import show_message
from trenches.errors import SettingsError
from trenches.jobs.export.exporting import export, form_of
from trenches.notices import Notices
from trenches.output.terminal import counted, size


def run(args: argparse.Namespace) -> None:
    args.form = form_of(args.output, args.form)
    if str(args.output) == "-" and args.form != "weights":
        raise SettingsError("Only --as weights can go to standard output.")
    check_outputs([args.output], [args.model])
    state = load_model(args, args.model)[0]
    variant = state.variant(args.variant)
    notices = Notices(show_message)
    export(
        state,
        args.output,
        args.form,
        variant,
        notices,
        args.uncertainty,
        args.calibrated,
        args.with_names,
    )
    weights = counted(state.engine.nonzero(variant), "non-zero weight")
    if state.engine.has_pairs(variant):
        weights += " and the factor vectors"
    is_on_disk = isinstance(args.output, Path) and args.output.is_file()
    taken = f", in {size(args.output.stat().st_size)}" if is_on_disk else ""
    show_message("note", f"Wrote {weights} to {args.output}{taken}")
