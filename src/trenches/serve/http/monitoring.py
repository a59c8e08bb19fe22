"""Prometheus metrics."""

import functools
import os
import time
from collections.abc import Callable, Collection, Iterator

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trenches.jobs.column_shifts import EMPTY, ROWS
from trenches.serve.status import Status
from trenches.serve.traffic import Traffic

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_COUNTERS = {
    "rows_learned": "Impressions learned.",
    "clicks_learned": "Impressions learned as clicks.",
    "late_clicks": "Clicks that came after their window.",
    "refused": "Impressions from replicas that the learner could not take.",
    "repeats": "Impressions and clicks that were sent again.",
    "learner_restarts": "Times that the learner ended and was started again.",
    "evicted_features": "Features that max_features has evicted in the model's life.",
    "faded_features": "Features that have faded away under half_life in the model's life.",
}
_GAUGES = {
    "features": "Features in the learner's table.",
    "pending": "Impressions not yet learned.",
    "orphan_clicks": "Clicks whose impression has not come within the wait.",
    "window_log_loss": "Progressive LogLoss of the recent rows.",
    "click_ratio": "Predicted over observed clicks, in the rows that were learned last.",
    "model_age_seconds": "Time since the served model was written, or last learned.",
    "learner_lag_seconds": "How long a labelled impression has waited to show in predictions.",
}


class Monitor:
    def __init__(
        self,
        status: Callable[[], Status],
        traffic: Traffic,
        training_counts: Callable[[], dict[str, list[float]]],
    ) -> None:
        self._traffic, self._training_counts = traffic, training_counts
        self._status, self._registry = status, CollectorRegistry()
        self._registry.register(self)
        own: CollectorRegistry | None = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            own = None
            MultiProcessCollector(self._registry)
        self.rows = Counter("trenches_rows_predicted", "Rows scored.", registry=own)
        self._seconds = Histogram(
            "trenches_request_seconds",
            "Time to answer.",
            ["route", "status"],
            buckets=_SECONDS,
            registry=own,
        )

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"trenches_{name}", meaning, getattr(status, name))
        for name, meaning in _GAUGES.items():
            value = getattr(status, name)
            if value is not None:
                yield GaugeMetricFamily(f"trenches_{name}", meaning, value)
        yield GaugeMetricFamily("trenches_problems", "Those of /v1/status.", len(status.problems))
        mean, missing, unseen = self._traffic.shares()
        if mean is not None:
            yield GaugeMetricFamily("trenches_mean_prediction", "Of the recent requests.", mean)
        counts = self._training_counts()
        usual = {
            name: counts[name][EMPTY] / counts[name][ROWS] for name in missing if name in counts
        }
        for name, meaning, shares in (
            ("missing_share", "Recent rows without a value in the column.", missing),
            ("missing_share_in_training", "The same in the last rows of training.", usual),
            ("unseen_share", "The column's recent values that the model does not hold.", unseen),
        ):
            family = GaugeMetricFamily(f"trenches_column_{name}", meaning, labels=["column"])
            for column, share in shares.items():
                family.add_metric([column], share)
            yield family

    def exposition(self) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    def around(self, app: ASGIApp, routes: Collection[str]) -> ASGIApp:
        observer = functools.cache(lambda *labels: self._seconds.labels(*labels).observe)

        async def timed(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.perf_counter()

            async def sending(message: Message) -> None:
                await send(message)
                if message["type"] == "http.response.start":
                    route = scope["path"] if scope["path"] in routes else "other"
                    observer(route, message["status"])(time.perf_counter() - started)

            await app(scope, receive, sending)

        return timed
