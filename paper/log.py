"""A click log that tries settings, and remembers how each did."""

import dataclasses
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import trenches

Settings = Mapping[str, Any]

VARIANTS_IN_A_PASS = 32  # bounds the table's memory
SIMULATED: dict[str, Settings] = {
    "ads": {"time": "time", "query": "query_id", "text": "query", "cross": "country:ad"},
    "criteo": {"bucket": [f"I{number}" for number in range(1, 14)]},
}


class Score(NamedTuple):
    auc_loss: float
    log_loss: float
    nonzero: int


@dataclasses.dataclass(eq=False)  # so that results can be cached by log
class Log:
    name: str
    paths: Sequence[Path]
    settings: Settings
    """How to read it."""
    held_out: Path | None = None
    _scores: dict[frozenset[Any], Score] = dataclasses.field(default_factory=dict)

    def model(self, **settings: Any) -> trenches.Model:
        return trenches.Model(**{**self.settings, "names": False, "prior": False, **settings})

    def learn(self, **settings: Any) -> trenches.Summary:
        summary = self.model(**settings).learn(self.paths)
        if not summary.variants[summary.best].auc_loss:
            raise trenches.DataError("AucLoss is undefined or 0, so nothing can be compared.")
        return summary

    def scores(self, variants: Sequence[Settings]) -> list[Score]:
        """Progressive scores. The variants that are new share passes."""
        keys = [frozenset(variant.items()) for variant in variants]
        new = [key for key in dict.fromkeys(keys) if key not in self._scores]
        for start in range(0, len(new), VARIANTS_IN_A_PASS):
            named = {f"v{n}": key for n, key in enumerate(new[start : start + VARIANTS_IN_A_PASS])}
            summary = self.learn(variants={name: dict(key) for name, key in named.items()})
            self._scores |= {key: score_of(summary, name) for name, key in named.items()}
        return [self._scores[key] for key in keys]


def score_of(summary: trenches.Summary, variant: str = "default") -> Score:
    found = summary.variants[variant]
    if found.auc_loss is None or found.log_loss is None:
        raise trenches.DataError("AucLoss needs both clicked and unclicked rows.")
    return Score(found.auc_loss, found.log_loss, found.nonzero)


def simulated(shape: str, rows: int, folder: Path) -> Log:
    def written(name: str, rows: int, seed: int) -> Path:
        path = folder / f"{name}.parquet"
        flags = [f"--shape={shape}", f"--rows={rows}", f"--seed={seed}", f"--output={path}"]
        subprocess.run([sys.executable, "-m", "trenches", "simulate", *flags], check=True)
        return path

    held_out = written(f"{shape}-held-out", rows // 2, seed=1)
    return Log(f"simulated {shape}", [written(shape, rows, seed=0)], SIMULATED[shape], held_out)
