"""What each column of a log holds, in bounded memory, and how that differs from the last scan."""

import dataclasses
from typing import Any

import numpy as np

from trenches.errors import DataError
from trenches.features.batch import Batch
from trenches.jobs.context import JobContext
from trenches.jobs.stream import BatchStream
from trenches.signals.index import RETIRED, Version
from trenches.signals.registry import Registry

_SMALLEST_KEYS = 4096
_COVERAGE_STEP, _CARDINALITY_FACTOR = 0.05, 2

Scan = dict[str, Any]


@dataclasses.dataclass
class _Tally:
    rows: int = 0
    smallest: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.uint64))

    @property
    def bound(self) -> int:
        return int(self.smallest[-1]) if len(self.smallest) == _SMALLEST_KEYS else 2**64 - 1

    @property
    def cardinality(self) -> int:
        """Keys are uniform, so the smallest few tell how many there are, to about 2%."""
        is_exact = len(self.smallest) < _SMALLEST_KEYS
        return len(self.smallest) if is_exact else round((_SMALLEST_KEYS - 1) * 2**64 / self.bound)


def scan(job: JobContext) -> dict[str, Scan]:
    resolver, tallies = job.resolver(labelled=False, learns=True), {}  # type: ignore[var-annotated]
    stream = BatchStream(job.sources, resolver)
    with stream.batches() as items:
        for _, batch, *_ in items:
            if batch is not None:
                stream.counts.add_batch(batch)
                _add(
                    batch,
                    [tallies.setdefault(name, _Tally()) for name in batch.schema.signal_names],
                )
    stream.counts.report(job.notices)
    rows, columns = stream.counts.rows, resolver.schema.columns if resolver.schema else ()
    return {
        c.name: {
            "kind": c.kind,
            "coverage": own.rows / rows,
            "cardinality": own.cardinality,
            "rows": rows,
        }
        for c in columns
        if c.is_feature and (own := tallies[c.name])
    }


def _add(batch: Batch, tallies: list[_Tally]) -> None:
    if batch.schema.sparse:
        raise DataError("Sparse text has no columns to scan: add its namespaces as signals.")
    offsets, keys, signals, _ = batch.base.features
    is_first = np.append(signals != np.roll(signals, 1), True)
    is_first[offsets] = True
    counts = np.bincount(signals[is_first[:-1]], minlength=len(tallies))
    small = np.flatnonzero(keys < np.array([each.bound for each in tallies], np.uint64)[signals])
    small = small[np.argsort(signals[small], kind="stable")]
    groups = np.split(
        keys[small], np.bincount(signals[small], minlength=len(tallies)).cumsum()[:-1]
    )
    for tally, count, own in zip(tallies, counts.tolist(), groups, strict=True):
        tally.rows += count
        tally.smallest = np.union1d(tally.smallest, own)[:_SMALLEST_KEYS]


def annotate(registry: Registry, scans: dict[str, Scan]) -> list[dict[str, Any]]:
    """Proposes the new columns."""
    index, found = registry.index, []
    earlier = {
        each.title: each for each in index.versions() if each.scan and each.status != RETIRED
    }
    for column, now in scans.items():
        version = index.in_column(column)
        if is_new := version is None:
            version = registry.add(
                column, "Found by a scan.", column=column, kind=now["kind"] or "categorical"
            )
        assert version is not None
        found.append(
            _line(version, now, is_new, _changes(version.scan, now) if version.scan else [])
        )
        registry.update(version, scan=now)
    # A log that has few of the signals scanned before is another log.
    absent = earlier.keys() - {line["signal"] for line in found}
    gone = [earlier[title] for title in sorted(absent)] if 2 * len(absent) <= len(earlier) else []
    nothing = {"kind": None, "coverage": 0.0, "cardinality": 0, "rows": 0}
    return found + [
        _line(each, nothing, False, ["not in this log"])
        for each in gone
        if each.column not in scans
    ]


def _line(version: Version, scan: Scan, is_new: bool, changes: list[str]) -> dict[str, Any]:
    return {
        "signal": version.title,
        "column": version.column,
        **scan,
        "new": is_new,
        "changes": changes,
    }


def _changes(old: Scan, new: Scan) -> list[str]:
    changes = [f"kind was {old['kind']}"] * (old["kind"] != new["kind"])
    if abs(new["coverage"] - old["coverage"]) > _COVERAGE_STEP:
        changes.append(f"coverage was {old['coverage']:.0%}")
    growth, longer = (new["cardinality"] + 1) / (old["cardinality"] + 1), new["rows"] / old["rows"]
    # More rows bring more values, at most in proportion.
    if not min(1, longer) / _CARDINALITY_FACTOR < growth < max(1, longer) * _CARDINALITY_FACTOR:
        changes.append(f"cardinality was {old['cardinality']:,}")
    return changes
