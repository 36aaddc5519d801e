"""Move the logged policy toward better actions, as far as the evidence goes."""

from dataclasses import dataclass

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.storage import stored
from regretless.features.table.design import Design
from regretless.offline.advantage import Doubt
from regretless.offline.data.steps import Steps
from regretless.regression.evidence import Effects


@stored("offline.Tilt")
@dataclass(frozen=True, eq=False)
class Tilt:
    """With b the logged policy, and z an action's advantage less its standard error,

        π maximises  Σ π z − (caution / 2) Σ π² / b,    so that    π = b × max(0, z − μ) / caution.

    The second sum is the variance of the weights that will judge π. So π stays near b where
    nothing is known, shuns actions that the log rarely tries, and is greedy where much is known.
    """

    advantages: Effects  # in units of `scale`, so that float32 holds any reward
    scale: float
    doubt: Doubt
    floors: np.ndarray  # for each action, the least b at which it counts as tried
    caution: float
    exploration: float

    def __call__(self, design: Design, chances: np.ndarray) -> np.ndarray:
        """Actions × rows, as is `chances`, which is b."""
        return design.by_chunk(
            lambda rows, chunk: self._move(chunk, chances[:, rows]), len(chances)
        )

    def _move(self, design: Design, logged: np.ndarray) -> np.ndarray:
        tried = logged * (logged >= np.minimum(self.floors[:, None], logged.max(axis=0)))
        scores = self.advantages(design) - np.sqrt(self.doubt(design, logged))
        for block, seen in self.doubt.decisive.items():
            # Only actions seen in the very cell count. Where there are none, b stays.
            vouched = logged * (design.blocks[block] @ seen).T.astype(bool)
            known = vouched.any(axis=0)
            tried, scores = np.where(known, vouched, tried), scores * known
        tried /= tried.sum(axis=0)
        if scores.shape != tried.shape:
            raise ValueError("the policy's parts do not fit each other")
        _fill(scores, tried, self.caution)
        return (1 - self.exploration) * scores + self.exploration * tried


def taken(chances: np.ndarray, steps: Steps) -> np.ndarray:
    """Of actions × rows, each row's entry for the logged action."""
    places = steps.actions * np.int64(len(steps)) + np.arange(len(steps))
    return chances.ravel().take(places).astype(float)


@kernel
def _fill(scores: np.ndarray, chances: np.ndarray, caution: float) -> None:
    """Replace the scores by π. μ rises as the actions below it drop out (Michelot 1986)."""
    count, rows = scores.shape
    best = np.full(rows, -np.inf, np.float32)
    for a in range(count):
        for i in range(rows):
            best[i] = max(best[i], scores[a, i] if chances[a, i] > 0 else best[i])
    for a in range(count):
        for i in range(rows):
            scores[a, i] -= best[i]
    level = np.full(rows, -np.inf, np.float32)
    mass, total = np.empty(rows, np.float32), np.empty(rows, np.float32)
    for _ in range(count):
        mass[:], total[:] = 0, -caution
        for a in range(count):
            for i in range(rows):
                chance = chances[a, i] if scores[a, i] > level[i] else np.float32(0)
                mass[i] += chance
                total[i] += chance * scores[a, i]
        moved = 0
        for i in range(rows):
            risen = total[i] / mass[i]
            moved += risen > level[i]
            level[i] = max(level[i], risen)
        if not moved:
            break
    total[:] = 0
    for a in range(count):
        for i in range(rows):
            scores[a, i] = chances[a, i] * max(scores[a, i] - level[i], np.float32(0))
            total[i] += scores[a, i]
    for a in range(count):
        for i in range(rows):
            scores[a, i] /= total[i]
