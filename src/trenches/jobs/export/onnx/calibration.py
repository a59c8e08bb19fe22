"""The part of a graph that calibrates. `slices` has each row's curve, and 0 for the overall one."""

import numpy as np

from trenches.calibration.isotonic import Curve
from trenches.calibration.layer import Layer
from trenches.calibration.power import KNEE
from trenches.jobs.export.onnx.graph import Graph
from trenches.metrics.logarithms import MIN_PROBABILITY


def probability_of(graph: Graph, log_odds: str) -> str:
    """ONNX Runtime's Sigmoid loses the digits of a small probability."""
    return graph.op("Div", 1.0, graph.op("Add", graph.op("Exp", graph.op("Neg", log_odds)), 1.0))


def calibrated(graph: Graph, layer: Layer, log_odds: str, slices: str | None) -> str:
    op, curves = graph.op, layer.variants[0].curves
    which = op("Squeeze", slices, np.array([1])) if slices else np.array([0])
    if layer.method == "power":
        scale, power = (op("Gather", each[:, None], which) for each in np.transpose(curves))
        rate = op("Mul", scale, op("Pow", probability_of(graph, log_odds), power))
        excess = op("Add", op("Max", op("Sub", rate, KNEE), 0.0), 1 - KNEE)
        bent = op("Sub", 1.0, op("Div", (1 - KNEE) ** 2, excess))
        found = op("Where", op("Greater", rate, KNEE), bent, rate)
    else:
        log_odds = _shifted(graph, log_odds, curves[:1], np.array([0]))
        if slices:
            log_odds = _shifted(graph, log_odds, [[[0.0], [0.0]], *curves[1:]], which)
        found = probability_of(graph, log_odds)
    return graph.clipped(found, MIN_PROBABILITY, 1 - MIN_PROBABILITY)


def _shifted(graph: Graph, log_odds: str, curves: list[Curve], which: str | np.ndarray) -> str:
    """Add the first knot's shift, and each segment's slope times how far the row is along it."""
    op, longest = graph.op, 1 + max(len(before) for before, _ in curves)
    padded = np.array(
        [np.pad(curve, ((0, 0), (0, longest - len(curve[0]))), "edge") for curve in curves]
    )
    knots, shifts = padded[:, 0], padded[:, 1] - padded[:, 0]
    widths = np.diff(knots)
    slopes = np.diff(shifts) / np.where(widths, widths, 1)
    start, width, slope, first = (
        op("Gather", each, which) for each in (knots[:, :-1], widths, slopes, shifts[:, :1])
    )
    along = graph.clipped(op("Sub", log_odds, start), 0.0, width)
    return op("Add", op("Add", log_odds, first), graph.summed(op("Mul", along, slope), 1))
