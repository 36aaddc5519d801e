"""Move the logged policy toward better actions, as far as the evidence goes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.schema import Array, Field, ListOf, Maybe, Number, Schema, State, expect
from regretless.core.storage import Stored, stored
from regretless.features.table.design import Design
from regretless.models.blend import Blend
from regretless.models.linear.regression import LinearFit
from regretless.models.linear.ridge import switched_on
from regretless.parallel.threads import spread

KEEP_LOGGED = 1e30  # a caution at which no advantage moves the policy
_LIFT = 0.1
_NONE_VOUCHED = np.zeros((0, 0), np.float32)


@stored("offline.Doubt")
@dataclass(frozen=True, eq=False)
class AdvantageVariance(Stored):
    """The posterior variance of each action's own advantage.

    The exact variance of the dense part costs features² for each row and action. Its mean over
    the states, scaled by how rare the action is here, costs nothing.
    """

    _SCHEMA: ClassVar[Schema] = {
        "dense": Array(np.floating, "actions"),
        "prior": float,
        "blocks": ListOf(Array(np.floating, None, "actions"), make=tuple),
        "decisive": Field("seen", dict[int, np.ndarray]),
    }

    dense: np.ndarray  # for each action: mean variance × the action's overall rate
    prior: float  # no variance of the dense part exceeds this
    blocks: tuple[np.ndarray, ...]  # each features × actions
    seen: dict[int, np.ndarray]  # from a block's place to its `BlockFit.seen`, where it has one

    @classmethod
    def of(cls, fit: LinearFit) -> Self:
        on = switched_on(fit.sums.grams, fit.dense.ridge)
        grams, ridge = fit.sums.grams[:, on][:, :, on], fit.dense.ridge[on]
        spread = grams.sum(axis=0) * fit.noise / fit.sums.total
        means = np.einsum("aij,ji->a", np.linalg.inv(grams + np.diag(ridge)), spread)
        return cls(
            means * (grams[:, 0, 0] + 1) / fit.sums.total,
            float(spread.diagonal() @ (1 / ridge)),
            tuple(block.variances for block in fit.blocks),
            {k: block.seen for k, block in enumerate(fit.blocks) if block.seen is not None},
        )

    @classmethod
    def mean(cls, parts: Sequence[Self], factor: float = 1.0) -> Self:
        """Their mean, times a factor. An action is seen in a cell if any of them saw it."""
        blocks = zip(*(part.blocks for part in parts), strict=True)
        common = set.intersection(*(set(part.seen) for part in parts))
        return cls(
            factor * np.mean([part.dense for part in parts], axis=0),
            factor * float(np.mean([part.prior for part in parts])),
            tuple(factor * np.mean(block, axis=0) for block in blocks),
            {k: np.any([part.seen[k] for part in parts], axis=0) for k in sorted(common)},
        )

    def __call__(self, design: Design, logged: np.ndarray) -> np.ndarray:
        """Rows × actions, given the logged policy's probabilities."""
        dense, *blocks = self._single
        variance = dense / (logged + np.float32(1e-12))
        np.minimum(variance, np.float32(self.prior), out=variance)
        for block, weights in zip(design.blocks, blocks, strict=True):
            block.add_times(weights, variance, power=2)
        return variance

    @cached_property
    def _single(self) -> list[np.ndarray]:
        return [np.ascontiguousarray(part, np.float32) for part in (self.dense, *self.blocks)]


def _from_format_1(fields: State) -> State:
    return fields | {"advantages": Blend(fields["advantages"]), "lifts_rare_actions": False}


@stored("offline.Tilt", upgrades=[_from_format_1])
@dataclass(frozen=True, eq=False)
class Tilt(Stored):
    """With b the logged policy, and z an action's advantage less any standard error,

        π maximises  Σ π z − (caution / 2) Σ π² / b,    so that    π = b × max(0, z − μ) / caution.

    The second sum is the variance of the weights that will judge π. So π stays near b where
    nothing is known, shuns actions that the log rarely tries, and is greedy where much is known.
    The share `exploration` of its decisions is left to b, in which rare actions are first lifted to
    a tenth. Without that, they would fade from one generation of policies to the next.
    """

    _SCHEMA: ClassVar[Schema] = {
        "advantages": Blend,
        "scale": Number(float),
        "doubt": Field("variance", Maybe(AdvantageVariance)),
        "floors": Array(np.float32, None, least=0),
        "caution": Number(float, 1e-12),
        "exploration": Number(float, 0, 1),
        "lifts_rare_actions": bool,
    }

    advantages: Blend  # in units of `scale`, so that float32 holds any reward
    scale: float
    variance: AdvantageVariance | None
    floors: np.ndarray  # for each action, the least b at which it counts as tried
    caution: float
    exploration: float
    lifts_rare_actions: bool = True

    def __call__(self, design: Design, logged: np.ndarray) -> np.ndarray:
        """Rows × actions in float64, from `logged`, which is b."""
        return self.given(self.advantages(design), design, logged)

    def given(self, scores: np.ndarray, design: Design, logged: np.ndarray) -> np.ndarray:
        """As a call, but for these advantages, a float32 array that may be changed."""
        vouched = _NONE_VOUCHED
        if self.variance is not None:
            scores -= np.sqrt(self.variance(design, logged))
            for block, seen in self._seen.items():
                # Only actions seen in the very cell count. Where there are none, b stays.
                here = np.zeros_like(logged)
                design.blocks[block].add_times(seen, here)
                here = logged * (here != 0)
                known = here.any(axis=1, keepdims=True)
                vouched = np.where(known, here, vouched if len(vouched) else np.float32(0))
                scores *= known
        if scores.shape != logged.shape or len(self.floors) != logged.shape[1]:
            raise ValueError("the policy's parts do not fit each other")
        out = np.empty(logged.shape)
        options = self.floors, self.caution, self.exploration, self.lifts_rare_actions
        parts = scores, logged, vouched, *options
        spread(lambda i, j: tilt_rows(*parts, i, j, out), len(out), cost=20 * len(self.floors))
        return out

    def check_fits(self, width: int, block_widths: list[int], actions: int) -> None:
        """Refuse a loaded tilt that was not made for these features and actions."""
        self.advantages.check_fits(width, block_widths, actions)
        expect(len(self.floors) == actions, "the floors")
        if (variance := self.variance) is not None:
            expect(len(variance.dense) == actions, "a variance")
            expect([len(block) for block in variance.blocks] == block_widths, "a variance")
            for block, seen in variance.seen.items():
                expect(0 <= block < len(block_widths), "a block")
                expect(seen.shape == (block_widths[block], actions), "a block")

    @cached_property
    def _seen(self) -> dict[int, np.ndarray]:
        seen = self.variance.seen if self.variance else {}
        return {block: np.ascontiguousarray(pairs, np.float32) for block, pairs in seen.items()}


@kernel
def tilt_rows(
    scores: np.ndarray,
    logged: np.ndarray,
    vouched: np.ndarray,
    floors: np.ndarray,
    caution: float,
    exploration: float,
    lifts_rare_actions: bool,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    """μ rises as the actions below it drop out (Michelot 1986)."""
    count = scores.shape[1]
    tried, explored = np.empty(count), np.empty(count)
    # The least that a policy like this one gives an action. Where b is rarer still, exploration
    # gives way, so that its weights stay small.
    least = exploration * _LIFT / (1 + _LIFT * count) + 1e-30
    for i in range(first, last):
        likeliest = vouched_mass = 0.0
        for a in range(count):
            likeliest = max(likeliest, logged[i, a])
            vouched_mass += vouched[i, a] if len(vouched) else 0.0
        tried_mass, explored_mass, best = 0.0, 0.0, -np.inf
        for a in range(count):
            b = logged[i, a]
            tried[a] = vouched[i, a] if vouched_mass else b * (b >= min(floors[a], likeliest))
            # An action that a maze's cell has never seen may lead where nothing is known.
            is_lifted = lifts_rare_actions and (tried[a] > 0 or not vouched_mass)
            explored[a] = max(b, _LIFT * min(b / least, 1.0)) if is_lifted else tried[a]
            tried_mass, explored_mass = tried_mass + tried[a], explored_mass + explored[a]
            best = max(best, scores[i, a]) if tried[a] else best
        mu, risen = -np.inf, -1e300
        while risen > mu:
            mu, mass, total = risen, 0.0, -caution * tried_mass
            for a in range(count):
                if scores[i, a] - best > mu:
                    mass += tried[a]
                    total += tried[a] * (scores[i, a] - best)
            risen = total / mass
        total = 0.0
        for a in range(count):
            out[i, a] = tried[a] * max(scores[i, a] - best - mu, 0.0)
            total += out[i, a]
        for a in range(count):
            out[i, a] *= (1 - exploration) / total
            out[i, a] += exploration * explored[a] / explored_mass
