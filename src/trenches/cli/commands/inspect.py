"""trenches inspect"""

import argparse
import dataclasses
import json
from typing import Any

from trenches.cli.common import load_model
from trenches.jobs.export.exporting import NO_NAMES
from trenches.jobs.summary import columns_text, how_taken
from trenches.output.terminal import aligned, size
from trenches.state.file import container
from trenches.stores.locations import size_of

_MOST_FILES, _MOST_COMBINATIONS = 10, 20


def run(args: argparse.Namespace) -> None:
    state, manifest = load_model(args, args.model)
    names, roles = list(state.settings.of_variants), state.engine.roles
    facts = {
        "kind": manifest["kind"],
        "format_version": container.VERSION,
        "digest": manifest["digest"],
        "rows": state.history.rows,
        "features": state.engine.size,
        "table_bytes": state.engine.nbytes,
        "file_bytes": size_of(args.model),
        "variants": {
            name: {
                "nonzero": state.engine.nonzero(number),
                "blend_weight": state.engine.blend_weights().get(name),
                "retired": state.engine.is_retired(number),
            }
            for number, name in enumerate(names)
        },
        "interactions": [
            {"columns": [first, second], "log_odds_deviation": size}
            for first, second, size in state.history.interactions
        ],
        "trees": state.engine.trees.forest.size if state.engine.trees else None,
        "history": [{"columns": own, "share_of_gain": share} for own, share in state.tree_gains()],
        "positions": [
            {"position": at, "odds_ratio": ratio} for at, ratio in state.position_effects()
        ],
        "stages": [
            {"stage": stage, "rows": sums[0], "outcomes": sums[1], "share_of_outcomes": share}
            for stage, (sums, share) in enumerate(
                zip(roles.stages, roles.outcome_shares(), strict=True)
            )
        ],
        "best": names[state.best],
        "calibration": manifest["calibration"],
        "signals": state.history.signals,
        "settings": state.settings.stored(),
        "columns": how_taken(state.schema),
        "files": manifest["history"]["files"],
        "amendments": list(map(dataclasses.asdict, state.history.amendments)),
        "evicted_features": state.engine.evicted,
        "faded_features": state.engine.faded,
        "top": state.weights(state.any_variant(args.variant), args.top).to_pylist(),
    }
    print(json.dumps(facts, allow_nan=False) if args.json else _for_people(facts))


def _for_people(facts: dict[str, Any]) -> str:
    sizes = [
        ["kind", f"{facts['kind']} model, format {facts['format_version']}"],
        ["digest", facts["digest"]],
        ["rows learned", f"{facts['rows']:,}"],
        ["features", f"{facts['features']:,}"],
        ["non-zero", f"{next(iter(facts['variants'].values()))['nonzero']:,}"],
        ["size", f"{size(facts['file_bytes'])} on disk, {size(facts['table_bytes'])} in memory"],
    ]
    for how in "evicted", "faded":
        if count := facts[f"{how}_features"]:
            sizes.append([how, f"{count:,} features"])
    amendments = [
        [f"at row {each['row']:,}" if not number else "", change]
        for each in facts["amendments"]
        for number, change in enumerate(each["changes"])
    ]
    if layer := facts["calibration"]:
        slices = len(layer["variants"][0]["keys"])
        by = layer["column"] and f", by {layer['column']['name']} ({slices:,} with their own curve)"
        sizes.append(["calibration", layer["method"] + (by or "")])
    settings = [
        [name, json.dumps(value, ensure_ascii=False)]
        for name, value in facts["settings"].items()
        if value not in (None, ()) and name != "variants"
    ]
    variants = [
        [
            name,
            f"{facts['variants'][name]['nonzero']:,} non-zero",
            _part_in_blend(facts["variants"][name]),
            "best" if name == facts["best"] else "",
            json.dumps(own, ensure_ascii=False),
        ]
        for name, own in (facts["settings"]["variants"] or {}).items()
    ]
    files = [
        [each["name"], f"{each['rows']:,} rows", "" if each["finished"] else "stopped early"]
        for each in facts["files"][-_MOST_FILES:]
    ]
    top = [
        [f"{each['weight']:+.4f}", each["name"] or f"key {each['key']}"] for each in facts["top"]
    ]
    if facts["kind"] == "serving" and not all(each["name"] for each in facts["top"]):
        top.append(["", NO_NAMES])
    pairs = [
        [f"{each['log_odds_deviation']:.4f}", " * ".join(each["columns"])]
        for each in facts["interactions"]
    ]
    history = [
        [f"{each['share_of_gain']:.1%}", " * ".join(each["columns"])]
        for each in facts["history"][:_MOST_COMBINATIONS]
    ]
    positions = [
        [f"{each['position']:g}", f"{each['odds_ratio']:.3f}"] for each in facts["positions"]
    ]
    stages = [
        [str(each["stage"]), f"{each['share_of_outcomes']:.1%}", f"{each['rows']:,.0f} rows"]
        for each in facts["stages"]
    ]
    sections = {
        "Model": aligned(sizes),
        "Settings": aligned(settings),
        "Variants": aligned(variants, right=[1]),
        "Columns": columns_text(facts["columns"]),
        f"Files learned (the last {len(files)} of {len(facts['files']):,})": aligned(files),
        "Positions (the odds of a click there, over those at the top)": aligned(
            positions, right=[0]
        ),
        "Stages (the share of the outcomes that comes in each)": aligned(stages, right=[0, 1, 2]),
        "Amendments": aligned(amendments),
        "Signals": aligned([[title] for title in facts["signals"]]),
        "Strongest pairs of columns (how far each moves the log-odds)": aligned(pairs, right=[0]),
        f"History (the share of each count in the gain of {facts['trees']} trees)": aligned(
            history, right=[0]
        ),
        "Strongest features": aligned(top, right=[0]),
    }
    return "\n\n".join(
        title + "\n  " + text.replace("\n", "\n  ") for title, text in sections.items() if text
    )


def _part_in_blend(variant: dict[str, Any]) -> str:
    if variant["blend_weight"] is None:
        return ""
    return "retired" if variant["retired"] else f"weight {variant['blend_weight']:.2f}"
