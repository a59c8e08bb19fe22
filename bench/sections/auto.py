"""The cost of `--auto`, beside one plain model of Vowpal Wabbit's."""

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.peers import vw
from bench.target import Target


def jobs(log: Log) -> list[Job]:
    return [ours.train(log, "CSV", "--auto", called="auto", settings=()), vw.train(log)]


def targets(log: Log, results: Results) -> list[Target]:
    auto, by_vw = map(results.of, jobs(log))
    return [
        Target("auto: time over Vowpal Wabbit's plain run", auto.wall / by_vw.wall, "at most", 1.1),
        Target("auto: peak memory, GB", auto.peak_bytes / 1e9, "at most", 2),
    ]
