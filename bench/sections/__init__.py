"""The benchmark's sections. To add one, write a module with these two functions and list it."""

from typing import Protocol

from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.sections import (
    auto,
    capacity,
    cluster,
    deciding,
    defaults,
    ffm,
    long_life,
    predict,
    python,
    remote,
    scaling,
    serial,
    shapes,
    slices,
    stages,
    startup,
    train,
    variants,
)
from bench.target import Target


class Section(Protocol):
    def jobs(self, log: Log) -> list[Job]: ...

    def targets(self, log: Log, results: Results) -> list[Target]: ...


SECTIONS: dict[str, Section] = {
    "train": train,
    "defaults": defaults,
    "serial": serial,
    "shapes": shapes,
    "predict": predict,
    "python": python,
    "variants": variants,
    "auto": auto,
    "ffm": ffm,
    "long_life": long_life,
    "remote": remote,
    "slices": slices,
    "deciding": deciding,
    "stages": stages,
    "cluster": cluster,
    "capacity": capacity,
    "scaling": scaling,
    "startup": startup,
}
