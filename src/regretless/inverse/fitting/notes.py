"""What a user must know about a fit, in words."""

from collections.abc import Sequence

import numpy as np

from regretless.core.schema import State

_MOST = 5


def notes(names: Sequence[str], learned: State, unbounded: np.ndarray) -> tuple[str, ...]:
    said = []
    if learned["separated_"]:
        running = _some([names[place] for place in np.flatnonzero(unbounded).tolist()], ", ")
        said.append(
            "Some of the expert's choices are perfectly predictable, so the weights run off to "
            f"infinity{running and f' ({running})'}. A weak penalty holds them finite: their "
            "direction tells something, their size does not."
        )
    if not learned["converged_"]:
        said.append(
            f"The search had not converged after {learned['iterations_']:,} steps; "
            "allow more with max_iterations, or give a penalty."
        )
    if len(directions := learned["unidentified_"]):
        described = _some([_direction(names, row) for row in directions], "; ")
        said.append(
            f"The choices are the same whatever is added to the weights along: {described}. "
            "These are not identified; the smallest rewards that fit are given."
        )
    return tuple(said)


def _direction(names: Sequence[str], row: np.ndarray) -> str:
    places = np.flatnonzero(row).tolist()
    if len(places) == 1:
        return names[places[0]]
    return f"({_some([f'{names[place]} {row[place]:+.3g}' for place in places], ', ')})"


def _some(items: list[str], between: str) -> str:
    more = f" and {len(items) - _MOST:,} more" if len(items) > _MOST else ""
    return between.join(items[:_MOST]) + more
