"""An auction of 500 candidates with 14 columns, and a context of 25: served, in Python, and as ONNX."""

import json
import time
import warnings
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

import trenches
from bench.ours import TRENCHES
from bench.report import table
from bench.serving import models
from bench.serving.parts import REPEATS, Outcome
from bench.serving.peer import COLUMNS, LETTERS
from bench.serving.server import running
from bench.serving.traffic import Traffic
from bench.target import Target

CANDIDATES, SHARED, AUCTIONS = 500, 25, 10
Row = dict[str, Any]


def _auctions(traffic: Traffic) -> list[tuple[Row, list[Row]]]:
    pieces = (traffic.dicts[n * CANDIDATES :][:CANDIDATES] for n in range(AUCTIONS))
    return [
        (
            {k: rows[0][k] for k in COLUMNS[:SHARED]},
            [{k: row[k] for k in COLUMNS[SHARED:]} for row in rows],
        )
        for rows in pieces
    ]


def _milliseconds(works: dict[str, Callable[[int], object]], seconds: int) -> dict[str, float]:
    """Return the median time of each. They take turns, and each is given an auction's number."""
    times: dict[str, list[float]] = {name: [] for name in works}
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for name, work in works.items():
            for number in range(AUCTIONS):
                started = time.perf_counter()
                work(number)
                times[name].append(1e3 * (time.perf_counter() - started))
    return {name: median(own) for name, own in times.items()}


def over_http(traffic: Traffic, seconds: int) -> Outcome:
    import orjson

    auctions = _auctions(traffic)

    def merged(more: Row) -> list[str]:
        return [json.dumps({"rows": [c | row | more for row in rows]}) for c, rows in auctions]

    with (
        running(TRENCHES, "serve", models.small(), "--port=0") as plain,
        running(TRENCHES, "serve", models.calibrated(), "--port=0") as calibrated,
    ):
        kinds = {
            "With a context": (plain, [json.dumps({"context": c, "rows": r}) for c, r in auctions]),
            "Merged rows": (plain, merged({})),
            "Merged, an accent in each row": (plain, merged({"C26": "café"})),
            "Merged, an unused key in each row": (plain, merged({"trace": "a1"})),
            "Merged, calibrated by slice": (calibrated, merged({})),
        }
        rates = [
            [traffic.load_with(*kind, seconds).rate for kind in kinds.values()]
            for _ in range(REPEATS)
        ]
    found = dict(zip(kinds, 1e3 / np.median(rates, axis=0), strict=True))
    bodies = [each.encode() for each in merged({})]
    found |= _milliseconds(
        {"Only parsing the merged rows, with orjson": lambda n: orjson.loads(bodies[n])}, 1
    )
    ratio = found["Merged rows"] / found["With a context"]
    return table(["Request", "Server's time (ms)"], [[k, f"{v:.2f}"] for k, v in found.items()]), [
        Target("An auction's time as merged rows, over with a context", ratio, "at least", 1.8)
    ]


def in_python(traffic: Traffic, seconds: int) -> Outcome:
    """Vowpal Wabbit's text for the context is made once for each auction."""
    import pandas as pd  # type: ignore[import-untyped, unused-ignore]
    import vowpalwabbit  # type: ignore[import-untyped, unused-ignore]

    auctions = [(context, pd.DataFrame(rows)) for context, rows in _auctions(traffic)]
    model = trenches.load(models.small())
    peer = vowpalwabbit.Workspace(arg_list=["-i", str(models.of_peer()), "-t", "--quiet"])

    def ours(number: int) -> Any:
        return model.predict(auctions[number][1], context=auctions[number][0])

    def theirs(number: int) -> Any:
        context, frame = auctions[number]
        start = "| " + "".join(f"{LETTERS[k]}{v} " for k, v in context.items() if v is not None)
        letters = [LETTERS[name] for name in frame]
        return [
            peer.predict(start + " ".join([k + v for k, v in zip(letters, row, strict=True) if v]))
            for row in frame.to_numpy(na_value="").tolist()
        ]

    with warnings.catch_warnings(action="ignore"):
        gap = np.abs(ours(0) - theirs(0)).mean()
    own, other = _milliseconds({"ours": ours, "theirs": theirs}, seconds).values()
    rows = [
        ["Model.predict, with a context", f"{own:.2f}"],
        ["Vowpal Wabbit's binding", f"{other:.2f}"],
    ]
    caption = (
        f"The candidates are a pandas frame. The two predictions differ by {gap:.4f} on average."
    )
    return f"{caption}\n\n{table(['In Python', 'ms'], rows)}", [
        Target("An auction in Python: Vowpal Wabbit's time over ours", other / own, "at least", 10)
    ]


def in_onnx_runtime(traffic: Traffic, seconds: int) -> Outcome:
    import onnxruntime

    model, path, started = (
        trenches.load(models.dense()),
        models.dense().with_suffix(".onnx"),
        time.monotonic(),
    )
    model.export(path, form="onnx")
    exported, options = time.monotonic(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, opened = onnxruntime.InferenceSession(path, options), time.monotonic()
    merged = [[context | row for row in rows] for context, rows in _auctions(traffic)]
    inputs = [
        {k: np.array(["" if r[k] is None else str(r[k]) for r in rows], object) for k in COLUMNS}
        for rows in merged
    ]
    context, rows = _auctions(traffic)[0]
    gap = np.abs(session.run(None, inputs[0])[0] - model.predict(rows, context=context)).max()
    (took,) = _milliseconds({"run": lambda n: session.run(None, inputs[n])}, seconds).values()
    header = [
        "ONNX weights",
        "MB",
        "Export (s)",
        "Opening (s)",
        "An auction (ms)",
        "Largest difference",
    ]
    times = [
        f"{each:.1f}"
        for each in (path.stat().st_size / 1e6, exported - started, opened - exported, took)
    ]
    return table(header, [[f"{len(model.weights()):,}", *times, f"{gap:.0e}"]]), []
