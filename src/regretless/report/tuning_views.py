"""What a report shows of a study: its tree, and how its answer improved."""

import heapq
from dataclasses import dataclass

import numpy as np

from regretless.core.intervals import Estimate
from regretless.tune.model.recommend import recommend
from regretless.tune.search import cells
from regretless.tune.search.tree import SettingTree
from regretless.tune.space import Real, SearchAxis, label
from regretless.tune.trials import Result


@dataclass(frozen=True)
class Cell:
    """A node of the tree. `median` is of the trials that gave a final score, if any did."""

    depth: int
    condition: str
    trials: int
    failed: int
    median: float | None
    holds_best: bool


def top_cells(result: Result, cuts: int = 12) -> list[Cell]:
    """The most visited part of the tree over all trials, each cell before its children."""
    space, history = result.study.space, result.study.history()
    tree = SettingTree(space.grid, exploration=0.0)
    # By ranks, so that one wild score does not decide the first cuts.
    ranks = np.unique(history.with_failures_as_worst(), return_inverse=True)[1]
    tree.replace(history.points, ranks.astype(float))
    opened, waiting = set[int](), [(0, 0)]
    while waiting and len(opened) < cuts:
        node = heapq.heappop(waiting)[1]
        if child := tree.links[node, cells.CHILD]:
            opened.add(node)
            for each in (child, child + 1):
                heapq.heappush(waiting, (-tree.links[each, cells.COUNT], each))
    points = np.vstack((history.points, space.point(result.params)))
    is_final = ~np.isin(np.arange(history.count), history.stopped)

    def walk(node: int, depth: int, condition: str, inside: np.ndarray) -> list[Cell]:
        scores = result.study.sign * history.scores[inside[:-1]]
        good = scores[~np.isnan(scores) & is_final[inside[:-1]]]
        median = float(np.median(good)) if len(good) else None
        found = [
            Cell(depth, condition, len(scores), int(np.isnan(scores).sum()), median, inside[-1])
        ]
        if node in opened:
            axis, child = tree.links[node, [cells.AXIS, cells.CHILD]]
            cut, unordered = tree.sums[node, cells.CUT], space.unordered[axis]
            upper = points[:, axis] != cut if unordered else points[:, axis] > cut
            below = float(cut if unordered else points[inside & ~upper, axis].max())
            first, second = _conditions(space.axes[axis], below, unordered)
            found += walk(child, depth + 1, first, inside & ~upper)
            found += walk(child + 1, depth + 1, second, inside & upper)
        return found

    return walk(0, 0, "all settings", np.ones(len(points), bool))


def _conditions(axis: SearchAxis, place: float, unordered: bool) -> tuple[str, str]:
    value = label(axis.setting(place))
    text = f"{value:.4g}" if isinstance(axis.parameter, Real) else str(value)
    first, second = ("=", "≠") if unordered else ("≤", ">")
    return f"{axis.name} {first} {text}", f"{axis.name} {second} {text}"


def progress(result: Result, stops: int = 8) -> dict[int, Estimate]:
    """The estimate that the study would have given after so many finished trials."""
    study, whole = result.study, result.study.history()
    counts = set(np.geomspace(min(10, whole.count), whole.count, stops).round().astype(int)[:-1])
    parts = {count: whole.first(count) for count in sorted(counts)}
    curve = {
        count: recommend(study.space.grid, part, result.level).signed(study.sign)
        for count, part in parts.items()
        if part.completed
    }
    return curve | {whole.count: result.estimate}
