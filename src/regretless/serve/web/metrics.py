"""The server's figures in Prometheus' text format."""

import math
import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import accumulate

from regretless.serve.monitoring import Watch

CONTENT_TYPE = (b"content-type", b"text/plain; version=0.0.4; charset=utf-8")

_EDGES = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, math.inf)  # seconds


class Histogram:
    """Counts of durations."""

    def __init__(self) -> None:
        self.counts, self.total = [0] * len(_EDGES), 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(_EDGES, seconds)] += 1
        self.total += seconds


def exposition(watch: Watch, refused: Mapping[int, int], commits: Histogram) -> str:
    """The store's counts, which every worker gives alike, and then this worker's own."""
    outcomes = ("rewarded", "defaulted", "late", "repeated")
    rewards = {f'{{outcome="{name}"}}': getattr(watch, name) for name in outcomes}
    gain = {f'{{part="{part}"}}': value for part, value in vars(watch.gain).items()}
    worker = f'worker="{os.getpid()}"'
    refusals = {f'{{{worker},status="{status}"}}': count for status, count in refused.items()}
    times: dict[str, float] = {
        f'_bucket{{{worker},le="{_number(edge)}"}}': count
        for edge, count in zip(_EDGES, accumulate(commits.counts), strict=True)
    }
    times |= {f"_sum{{{worker}}}": commits.total, f"_count{{{worker}}}": sum(commits.counts)}
    families = [
        _family("decisions_total", "counter", "Decisions stored.", {"": watch.decisions}),
        _family("rewards_total", "counter", "Rewards, by what became of them.", rewards),
        _family("awaited", "gauge", "Decisions that await a reward.", {"": watch.awaited}),
        _family("model_version", "gauge", "The version that is serving.", {"": watch.serving}),
        _family("gain", "gauge", "The gain over the control, with its interval.", gain),
        _family("refused_total", "counter", "Requests that got an error.", refusals),
        _family("commit_seconds", "histogram", "Time to store a batch of requests.", times),
    ]
    return "".join(line for family in families for line in family)


def _family(name: str, kind: str, help: str, samples: Mapping[str, float]) -> Iterator[str]:
    yield f"# HELP regretless_{name} {help}\n# TYPE regretless_{name} {kind}\n"
    for labels, value in samples.items():
        yield f"regretless_{name}{labels} {_number(value)}\n"


def _number(value: float) -> str:
    return {math.inf: "+Inf", -math.inf: "-Inf"}.get(value) or str(value)
