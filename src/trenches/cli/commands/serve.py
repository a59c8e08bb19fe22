"""trenches serve"""

import argparse
import dataclasses
import os
from typing import Any

from trenches.cli.common import check_outputs, remember_seconds, stage_ends
from trenches.cli.messages import show_message
from trenches.cli.parser import given_settings
from trenches.errors import SettingsError, missing_extra
from trenches.output import contents
from trenches.process import FAILED
from trenches.serve.options import Options
from trenches.settings import Settings
from trenches.state.file import replacing


def run(args: argparse.Namespace) -> int:
    with missing_extra("serve"):
        from trenches.serve.running import serve

    args.remember = remember_seconds(args)
    _check(args)
    settings = Settings.new(given_settings(args))
    given: dict[str, Any] = vars(args) | {"window": settings.window, "allow": settings.allow}
    given |= {
        "explore": settings.explore,
        "stage_ends": stage_ends(args),
        "is_staged": bool(args.stages),
    }
    options = Options(**{field.name: given[field.name] for field in dataclasses.fields(Options)})
    token = os.environ.get("TRENCHES_TOKEN")
    if token is not None and not token.strip():
        raise SettingsError("TRENCHES_TOKEN is set, but empty.")
    return 0 if serve(options, token and token.strip(), show_message) else FAILED


def _check(args: argparse.Namespace) -> None:
    if args.learn != bool(args.state):
        raise SettingsError("--learn and --state DIR go together.")
    if not args.learn and (args.publish or args.joined):
        raise SettingsError("--publish and --joined need --learn.")
    if args.learn and args.processes > 1:
        raise SettingsError(
            "A learner is one process. Let it --publish, and serve that file with --processes."
        )
    own = [args.state / name for name in ("checkpoint.model", "log.sqlite")] if args.state else []
    if args.state:
        args.state.mkdir(parents=True, exist_ok=True)
    check_outputs([args.publish, args.joined], [args.model, *own])
    if args.joined:  # It is added to.
        contents.check_content(args.joined, "labelled rows", contents.DATA)
    if args.publish:
        replacing.check_replaceable(args.publish, is_serving=True)
