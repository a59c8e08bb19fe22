"""Fits trees with XGBoost, starting from the frozen blend's log-odds."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from trenches.engine.history.forest import DEPTH, LEAVES, Forest
from trenches.engine.history.sample import Rows
from trenches.errors import TrenchesError

_BINS, _ROWS_BINNED = 64, 8192
# One thread gives the same trees on any machine.
_PARAMETERS = {
    "objective": "binary:logistic",
    "tree_method": "hist",
    "max_bin": _BINS,
    "max_depth": DEPTH,
    "learning_rate": 0.15,
    "reg_lambda": 300,
    "min_child_weight": 10,
    "colsample_bytree": 0.5,
    "nthread": 1,
}
_MOST_TREES, _PATIENCE = 100, 10
_FEWEST_OF_A_LABEL = 100
_SHARE_HELD_OUT, _BLOCKS = 0.2, 48
_SURE = 2.5
"""In standard errors: a smaller gain on the held-out rows gives no trees."""


class Boosted(NamedTuple):
    forest: Forest
    gain: float = 0.0
    """The share by which it lowered the LogLoss of the held-out stretches."""


def boosted(rows: Rows, allowed: np.ndarray, uses_all_rows: bool) -> Boosted:
    """Fit trees on the `allowed` inputs, as many as help on the last stretches.

    With `uses_all_rows`, they are then fitted again, on those stretches too.
    """
    labels, stretches = rows.facts["label"], rows.facts["stretch"]
    if min(np.count_nonzero(labels), np.count_nonzero(labels < 1)) < _FEWEST_OF_A_LABEL:
        return Boosted(Forest.of(0))
    cut = int(np.searchsorted(stretches, stretches[int(len(labels) * (1 - _SHARE_HELD_OUT))]))
    if not cut:
        return Boosted(Forest.of(0))
    # XGBoost starts OpenMP threads even so. They end with the thread that started them, and would
    # otherwise hang a process that is forked later.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_boosted, _library(), rows, cut, allowed, uses_all_rows).result()


def _boosted(
    xgboost: Any, rows: Rows, cut: int, allowed: np.ndarray, uses_all_rows: bool
) -> Boosted:
    labels, log_odds = rows.facts["label"], rows.centred_log_odds()
    inputs = rows.inputs.take(allowed, axis=1).astype(np.float32)

    # Finding the bins takes longer than the trees do, so it has only some of the rows.
    some = np.ascontiguousarray(inputs[:: 1 + len(inputs) // _ROWS_BINNED])
    bins = xgboost.QuantileDMatrix(some, max_bin=_BINS, nthread=1)

    def matrix(part: slice, bins_of: Any) -> Any:
        given = {"weight": rows.facts["weight"][part], "base_margin": log_odds[part]}
        return xgboost.QuantileDMatrix(
            inputs[part], labels[part], ref=bins_of, max_bin=_BINS, nthread=1, **given
        )

    early, late = matrix(slice(cut), bins), slice(cut, None)
    booster = xgboost.train(
        _PARAMETERS,
        early,
        _MOST_TREES,
        evals=[(matrix(late, early), "late")],
        early_stopping_rounds=_PATIENCE,
        verbose_eval=False,
    )
    forest = forest_of(booster[: booster.best_iteration + 1], allowed)
    gain, sureness = _held_out_gain(
        rows.facts[late], log_odds[late], forest.score(rows.inputs[late])
    )
    if sureness < _SURE or gain <= 0:
        return Boosted(Forest.of(0))
    if uses_all_rows:
        trees = math.ceil(forest.size * len(labels) / cut)  # More rows bear more trees.
        booster = xgboost.train(_PARAMETERS, matrix(slice(None), early), trees)
        forest = forest_of(booster, allowed)
    strength = 1 - (1.5 / sureness) ** 2  # Thin evidence shrinks the trees towards nothing.
    return Boosted(forest._replace(values=strength * forest.values), gain)


def _library() -> Any:
    try:
        import xgboost
    except (ImportError, ValueError) as error:  # Its own error is a ValueError.
        raise TrenchesError(
            f"The trees of history need XGBoost, which does not load: {str(error).strip()}\n"
            "Install what it lacks (on macOS: brew install libomp), or train with --no-history."
        ) from None
    return xgboost


def _held_out_gain(
    facts: np.ndarray, log_odds: np.ndarray, added: np.ndarray
) -> tuple[float, float]:
    """Return the share of the LogLoss that is saved, and how surely the trees follow the errors.

    The second is in standard errors. Neighbouring rows err together, so it is found from how much
    one block of rows differs from the next.
    """
    labels, weights = facts["label"], facts["weight"]
    before, after = (
        (weights * (np.logaddexp(0, each) - labels * each)).sum()
        for each in (log_odds, log_odds + added)
    )
    products = weights * (labels - 1 / (1 + np.exp(-log_odds))) * added
    blocks = np.array([block.sum() for block in np.array_split(products, _BLOCKS)])
    error = math.sqrt(_BLOCKS * (np.diff(blocks) ** 2).mean() / 2)
    return float(1 - after / before), float(blocks.sum() / error) if error else 0.0


def forest_of(booster: Any, inputs: np.ndarray) -> Forest:
    """Return the trees of a booster that was given these `inputs`."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    forest = Forest.of(len(trees))
    for number, tree in enumerate(trees):
        _copy_node(tree, 0, inputs, Forest(*(each[number] for each in forest)), 1)
    return forest


def _copy_node(
    tree: dict[str, Any], source: int, inputs: np.ndarray, out: Forest, node: int
) -> float:
    """Copy a node and all below it, and return its value."""
    left, right = tree["left_children"][source], tree["right_children"][source]
    if left < 0:
        value = float(np.float32(tree["split_conditions"][source]))
        if node < LEAVES:
            _copy_node(tree, source, inputs, out, 2 * node)
    else:
        out.inputs[node] = inputs[tree["split_indices"][source]]
        # XGBoost sends a row to the left if its input is below the condition.
        out.thresholds[node] = math.ceil(tree["split_conditions"][source]) - 1
        out.gains[node] = tree["loss_changes"][source]
        share = tree["sum_hessian"][left] / tree["sum_hessian"][source]
        value = share * _copy_node(tree, left, inputs, out, 2 * node)
        value += (1 - share) * _copy_node(tree, right, inputs, out, 2 * node + 1)
    out.values[node] = value
    return value
