"""The body of `GET /v1/status`."""

from pydantic import BaseModel


class Status(BaseModel):
    model: str
    rows_learned: int = 0
    clicks_learned: int = 0
    pending: int = 0
    late_clicks: int = 0
    orphan_clicks: int = 0
    repeats: int = 0
    refused: int = 0
    features: int | None = None
    evicted_features: int = 0
    faded_features: int = 0
    window_log_loss: float | None = None
    click_ratio: float | None = None
    model_age_seconds: float | None = None
    learner_lag_seconds: float | None = None
    learner_pid: int | None = None
    learner_restarts: int = 0
    problems: list[str] = []
