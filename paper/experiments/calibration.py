"""§7: `power` and `isotonic` against no calibration, on rows that neither fitted."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from paper.experiment import Experiment, change
from paper.log import Log, score_of
from paper.rows import first_rows
from paper.tuning import control
from trenches import DataError, Model, SettingsError

MOST_ROWS = 1_000_000
BANDS = 10
# The control has little to correct, so a model that is too sure of itself is tried as well.
ALPHA_FACTORS = {"Control": 1, "8 times alpha": 8}


def run(log: Log) -> dict[str, str]:
    if {"weight", "negative_rate"} & set(log.settings):
        raise SettingsError("it counts each row once, so it takes no weights or thinned log.")
    table, settings = first_rows(log, MOST_ROWS), control(log).settings
    learned, later = table[: len(table) // 2], table[len(table) // 2 :]
    is_fitted = np.random.default_rng(0).random(len(later)) < 0.5
    fitted, scored = later.filter(is_fitted), later.filter(~is_fitted)
    cells: dict[str, str] = {}
    try:
        for name, factor in ALPHA_FACTORS.items():
            model = log.model(**{**settings, "alpha": settings["alpha"] * factor})
            model.learn(learned)
            cells |= {f"{name}: {k}": v for k, v in _compared(model, fitted, scored).items()}
    except DataError as error:
        raise SettingsError(f"it needs more rows. {error}") from None
    return cells


def _compared(model: Model, fitted: pa.Table, scored: pa.Table) -> dict[str, str]:
    order = np.argsort(model.predict(scored, uncalibrated=True), kind="stable")
    bands = [scored.take(np.sort(rows)) for rows in np.array_split(order, min(BANDS, len(order)))]
    plain_loss = score_of(model.evaluate(scored)).log_loss
    predicted, observed = _clicks(model, bands)
    cells = {"none": f"{plain_loss:.4f}, {errors(predicted, observed)}"}
    for method in "power", "isotonic":
        model.calibrate(fitted, method)
        loss = change(score_of(model.evaluate(scored)).log_loss, plain_loss)
        cells[method] = f"{loss}, {errors(*_clicks(model, bands))}"
    return cells | {"clicks at the ends": f"{observed[0]:,.0f}, {observed[-1]:,.0f}"}


def _clicks(model: Model, bands: Sequence[pa.Table]) -> tuple[np.ndarray, np.ndarray]:
    """Predicted and observed, in each band."""
    predicted = [model.predict(band).sum() for band in bands]
    observed = [(model.evaluate(band).click_rate or 0) * len(band) for band in bands]
    return np.array(predicted), np.array(observed)


def errors(predicted: np.ndarray, observed: np.ndarray) -> str:
    """Over all bands, where too many and too few clicks do not cancel; then at each end."""
    overall = np.abs(predicted - observed).sum() / observed.sum()
    low, high = (change(predicted[end], observed[end], 1) for end in (0, -1))
    return f"{overall:.1%}, {low}, {high}"


EXPERIMENT = Experiment(
    "Calibration (§7)",
    "LogLoss or its change; calibration error over all tenths of the predictions; and predicted "
    "against observed clicks in the lowest tenth, then in the highest.",
    {"Control: isotonic": "better than power at both ends"},
    run,
)
