"""§6: the uncertainty score against the true error, on rows whose labels come from a known model."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import logit

from paper.experiment import Experiment
from paper.experiments.shared_value import SIGNAL_KINDS, rank_correlation
from paper.log import Log
from paper.rows import first_rows
from paper.tuning import control
from trenches import SettingsError

MOST_ROWS = 200_000
LEARNED_SHARE = 0.8
BOOTSTRAP_MODELS = 32
PLOTTED_GROUPS = 20
_SCORE, _SPREAD = "the score", f"the spread of {BOOTSTRAP_MODELS} models"


class Measured(NamedTuple):
    """For each row that was not learned."""

    errors: np.ndarray
    scores: np.ndarray
    spreads: np.ndarray
    """The standard deviation of the bootstrap models' log-odds."""
    correlation_at_beta_1: float
    """A feature never seen scores alpha / beta, so the default beta lets those outweigh the rest."""


@functools.cache
def measured(log: Log) -> Measured:
    if "negative_rate" in log.settings:
        raise SettingsError("its new labels are not thinned, so it takes no negative_rate.")
    table, settings = first_rows(log, MOST_ROWS), control(log).settings
    random = np.random.default_rng(0)
    columns = log.model().learn(table).columns
    signals = [name for name in table.column_names if columns.get(name) in SIGNAL_KINDS]
    if len(signals) < 2:
        raise SettingsError("the truth needs two columns or more, to leave one out.")
    truth = log.model(**settings, without=signals[-1:])
    truth.learn(table)
    true_rates = truth.predict(table)

    (label,) = (name for name, kind in columns.items() if kind == "label")
    clicks = (random.random(len(table)) < true_rates).astype(np.int8)
    table = table.set_column(table.column_names.index(label), label, pa.array(clicks))
    cut = int(len(table) * LEARNED_SHARE)
    learned, fresh = table[:cut], table[cut:]

    def errors_and_scores(**changes: float) -> tuple[np.ndarray, np.ndarray]:
        model = log.model(**settings, **changes)
        model.learn(learned)
        errors = np.abs(logit(model.predict(fresh)) - logit(true_rates[cut:]))
        return errors, model.uncertainty(fresh)

    log_odds = []
    for _ in range(BOOTSTRAP_MODELS):
        resampled = log.model(**settings)
        resampled.learn(learned.take(np.sort(random.integers(cut, size=cut))))  # in time order
        log_odds.append(logit(resampled.predict(fresh)))
    return Measured(
        *errors_and_scores(), np.std(log_odds, axis=0), rank_correlation(*errors_and_scores(beta=1))
    )


def quartiles(errors: np.ndarray, ranked_by: np.ndarray, groups: int) -> np.ndarray:
    """The 25th, 50th and 75th percentiles of error in equal groups, from the lowest rank up."""
    parts = np.array_split(errors[np.argsort(ranked_by, kind="stable")], min(groups, len(errors)))
    return np.transpose([np.percentile(part, [25, 50, 75]) for part in parts])


def run(log: Log) -> dict[str, str]:
    errors, scores, spreads, at_beta_1 = measured(log)
    cells = {"Rows scored": f"{len(errors):,}"}
    for name, values in (_SCORE, scores), (_SPREAD, spreads):
        medians = quartiles(errors, values, 5)[1]
        cells[f"Median error by {name}"] = f"{medians[0]:.3f} to {medians[-1]:.3f}"
        cells[f"Rank correlation of {name}"] = f"{rank_correlation(values, errors):.2f}"
    return cells | {f"Rank correlation of {_SCORE}, beta = 1": f"{at_beta_1:.2f}"}


def plot(logs: Sequence[Log], path: Path) -> None:
    from paper.uncertainty_plot import Panel, draw

    panels = {}
    for log in logs:
        errors, *rankings, _ = measured(log)
        panels[log.name] = Panel(*(quartiles(errors, each, PLOTTED_GROUPS) for each in rankings))
    draw(panels, path)


EXPERIMENT = Experiment(
    "Uncertainty (§6)",
    "Error is the distance from the true log-odds, on relabelled rows that were not learned. "
    "Medians are of the lowest and the highest fifth of rows.",
    {f"Median error by {_SCORE}": "rises", f"Rank correlation of {_SPREAD}": "about the score's"},
    run,
    plot,
)
