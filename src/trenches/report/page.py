"""The report: one HTML file that holds its figures, script and styles, and fetches nothing."""

import base64
import dataclasses
import hashlib
import json
import re
import string
from pathlib import Path
from typing import Any

import numpy as np

from trenches.metrics.figures import Figures, t_quantile
from trenches.metrics.group_ranking import GROUP_METRICS
from trenches.metrics.scoreboard import Scores
from trenches.metrics.verdict import standings, worse_slices
from trenches.output.contents import REPORT, check_content
from trenches.output.files import replacing
from trenches.output.formats import check_name
from trenches.report import wording
from trenches.report.model_facts import ModelFacts
from trenches.stores.locations import Location

_ASSETS = Path(__file__).with_name("assets")
# Each module comes after those that it imports.
_MODULES = """
dom data state address colours filter columns card details meanings paint headings grid
controls slice_table verdict axes plot_cursor plot charts model main
"""
_MOST_INPUTS = 3


def check_report_path(path: Location) -> None:
    check_content(path, REPORT)
    check_name(path, REPORT, "html")


def write_report(
    summary: dict[str, Any], scores: Scores, model: ModelFacts, path: Location
) -> None:
    style, script = _asset("report.css"), _script()
    # "<" is escaped so that no value can end the element that holds it.
    own = {"model": dataclasses.asdict(model), "file": path.name}
    data = json.dumps(_data(summary, scores) | own, allow_nan=False).replace("<", "\\u003c")
    page = string.Template(_asset("report.html")).substitute(
        style=style, script=script, data=data, style_hash=_hash(style), script_hash=_hash(script)
    )
    check_report_path(path)
    with replacing(path) as file:
        file.write(page.encode())


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _script() -> str:
    """Return the modules joined into one script, since a single-file page cannot import."""
    joined = "\n".join(_asset(f"{name}.js") for name in _MODULES.split())
    return re.sub(r"^import [^;]*;\n|^export ", "", joined, flags=re.MULTILINE)


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _data(summary: dict[str, Any], scores: Scores) -> dict[str, Any]:
    names, (ends, losses) = list(summary["variants"]), scores.timeline
    controls = scores.slicings[0].errors.shape[2]
    shown = (
        "rows",
        "click_rate",
        "opening",
        "parts",
        "is_progressive",
        "interrupted",
        "warnings",
        "group",
        "groups",
        "importance",
    )
    weights = [each["blend_weight"] for each in summary["variants"].values()]
    is_training_a_blend = summary["is_progressive"] and any(weights)
    return {name: summary[name] for name in shown} | {
        "inputs": [Path(name).name for name in summary["inputs"][:_MOST_INPUTS]],
        "input_count": len(summary["inputs"]),
        "variants": names,
        "nonzero": [each["nonzero"] for each in summary["variants"].values()],
        "blend_weights": weights,
        "retired": [each["retired"] for each in summary["variants"].values()],
        "group_losses": [[each[m] for m in GROUP_METRICS] for each in summary["variants"].values()],
        "usable_groups": scores.groups and wording.usable_groups(scores.groups),
        "controls": controls,
        "verdicts": [
            _verdict(scores, summary["variants"], n, is_training_a_blend) for n in range(controls)
        ],
        "slicings": list(map(_slicing, scores.slicings)),
        "timeline": {"rows": ends.tolist(), "losses": losses.tolist()},
        "calibration": [[curve.tolist() for curve in pair] for pair in scores.calibration],
        "reliability": [curve.tolist() for curve in scores.reliability],
    }


def _verdict(
    scores: Scores, variants: dict[str, Any], control: int, is_training_a_blend: bool
) -> dict[str, Any]:
    found = standings(scores, control)
    judged = {
        name: standing
        for n, (name, standing) in enumerate(zip(variants, found, strict=True))
        if n == control or not variants[name]["retired"]
    }
    return {
        "lines": wording.verdict(judged, is_training_a_blend),
        "standings": [vars(each) | {"worse_slices": None} for each in found],
        "worse": [_packed(np.array(own), "<u2") for own in worse_slices(scores.slicings, control)],
    }


def _slicing(figures: Figures) -> dict[str, Any]:
    # A margin is the same whichever of two variants is the control, so half of them are left out.
    controls, variants = np.triu_indices(figures.errors.shape[2], 1, figures.errors.shape[3])
    errors = np.concatenate([figures.errors, [figures.auc_errors]])
    margins = 100 * errors[:, :, controls, variants] * t_quantile(figures.freedom)[:, None]
    return {
        "name": figures.slicing,
        "is_hours": figures.is_hours,
        "slices": figures.names,
        "incomplete": np.flatnonzero(~figures.complete).tolist(),
        "counts": _packed(figures.counts, "<f8"),
        "metrics": _packed(figures.metrics, "<f4"),
        "margins": _packed(np.minimum(margins, 6e4), "<f2"),
    }


def _packed(values: np.ndarray, kind: str) -> str:
    return base64.b64encode(values.astype(kind).tobytes()).decode()
