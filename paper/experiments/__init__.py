"""Every experiment, in the order of the report. A new one is a file, and a line here."""

from paper.experiments import (
    calibration,
    counts,
    inclusion,
    logs,
    precision,
    rates,
    rules,
    shared_value,
    subsampling,
    uncertainty,
    unhelpful,
)

EXPERIMENTS = {
    "logs": logs.EXPERIMENT,
    "rules": rules.EXPERIMENT,
    "rates": rates.EXPERIMENT,
    "inclusion": inclusion.EXPERIMENT,
    "precision": precision.EXPERIMENT,
    "shared_value": shared_value.EXPERIMENT,
    "counts": counts.EXPERIMENT,
    "subsampling": subsampling.EXPERIMENT,
    "uncertainty": uncertainty.EXPERIMENT,
    "calibration": calibration.EXPERIMENT,
    "unhelpful": unhelpful.EXPERIMENT,
}
