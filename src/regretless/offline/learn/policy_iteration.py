"""Learn a policy by pessimistic policy iteration, with LSTD as the critic.

Five policies are learned side by side, each without one fold. A fold's rows are weighted by the
policy that did not see them, so the critics never credit a policy with its own luck.

Where a row or two settle an action's worth, there is little luck, and a mean of five policies can
walk in circles. Each is then valued by itself, and a sixth, `NO_FOLD`, is learned from all rows.
"""

import itertools
import logging
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.features.table.design import Design
from regretless.models.blend import Blend
from regretless.models.linear.regression import NO_FOLD, LinearFit, Regression
from regretless.models.linear.ridge import fit_ridge
from regretless.models.smooth import fit_smooth
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge.averaging import averaged_value
from regretless.offline.judge.critics import UNDERSMOOTHING, centred_returns
from regretless.offline.judge.lstd import Following, ValueFunction, bellman_errors
from regretless.offline.judge.sequential import Critics
from regretless.offline.learn.proposal import held_out_tilted, tilted
from regretless.offline.learn.weighting import deconfounding_weights
from regretless.offline.logged import LoggedPolicy, observations
from regretless.policies.tilt import AdvantageVariance, Tilt

_MOST_ROUNDS, _MOST_FURTHER_ROUNDS = 20, 3
_SETTLED = 0.02  # the share of decisions that a last round may still change
_MOST_RATIO = 100.0
_CAUTION = 1.25  # standard errors of a mean Bellman error
_PESSIMISM = 0.7  # standard errors that are taken off each advantage
_FIRST_PACE = 0.5  # of the way from the last values to the new ones
_ASTRAY = 0.5  # standard deviations of the returns

progress = logging.getLogger("regretless")


class _Round(NamedTuple):
    """Where policy iteration stands. Each entry is for the fold that was held out."""

    tilts: dict[int, Tilt]
    fits: dict[int, LinearFit]

    @property
    def is_exact(self) -> bool:
        """Whether a row or two settle an action's worth in a cell, as in a maze."""
        return any(tilt.variance and tilt.variance.seen for tilt in self.tilts.values())


@dataclass(eq=False)
class PolicyIteration:
    """The policy sees `design`. The `critics` may see more."""

    design: Column[Design]
    critics: Critics
    logged: LoggedPolicy
    exploration: float

    def run(self, data: Folds, pilot: Folds) -> dict[int, Tilt]:
        """Iterate on the pilot, and then go on for a few rounds on all of a large log."""
        critics, level = self.critics, data.total.level
        returns = partial(centred_returns, level)
        self.ridge = UNDERSMOOTHING * critics.regression.pooled().fit(returns).ridge
        regression = critics.regression
        if self.design is not critics.design:
            regression = self._regression(pilot, None)
        priors = self._logged_values(pilot)
        first = self._improve(pilot, regression, priors, None)
        residuals = Column(_residuals, self.design, critics.design, priors, first.tilts)
        if (weights := deconfounding_weights(pilot, self.logged, residuals)) is not None:
            regression = self._regression(pilot, weights)
            first = self._improve(pilot, regression, priors, None)
        if first.is_exact:
            following = critics.following
            priors[NO_FOLD] = following.solve(following.equations(pilot), NO_FOLD, self.ridge)
            first = self._improve(pilot, regression, priors, None)
        self._on_pilot = regression, dict(priors)
        last = self._iterate(pilot, pilot, regression, priors, first, _MOST_ROUNDS)
        if data is not pilot:
            priors |= {fold: critic.value for fold, critic in critics.logged.items()}
            regression = self._regression(data, weights)
            last = self._iterate(data, pilot, regression, priors, last, _MOST_FURTHER_ROUNDS)
        return last.tilts

    def charged_round(
        self,
        policy: Column[np.ndarray],
        charges: Column[np.ndarray],
        earlier: dict[int, ValueFunction] | None,
    ) -> tuple[dict[int, Tilt], dict[int, ValueFunction]]:
        """After `run`, one more round on the pilot, for a policy that pays `charges` in each row.

        The advantages count the charges that follow a decision, but not its own.
        """
        (regression, priors), critics = self._on_pilot, self.critics
        ratios = Column(_clipped_ratios, self.logged, policy)
        following = Following(critics.design, ratios, critics.data.total)
        paid = critics.pilot.sum_by_group(_charge_sums, following, charges)
        equations = {
            fold: sums._replace(rewards=sums.rewards - paid[fold])
            for fold, sums in following.equations(critics.pilot).items()
        }
        values = {k: following.solve(equations, k, self.ridge, priors[k]) for k in priors}
        if earlier is not None:
            values = {k: _between(earlier[k], values[k], _FIRST_PACE) for k in values}
        return self._improve(critics.pilot, regression, values, None).tilts, values

    def _iterate(
        self,
        data: Folds,
        pilot: Folds,
        regression: Regression[Batch],
        priors: dict[int, ValueFunction],
        current: _Round,
        rounds: int,
    ) -> _Round:
        is_exact, values, moved, tried = NO_FOLD in priors, priors, np.inf, [current]
        pace = 1.0 if is_exact else _FIRST_PACE
        policy = Column(held_out_tilted, self.design, self.logged, current.tilts)
        for number in itertools.count(1):
            progress.info("Learning on %s rows, round %d", f"{data.total.rows:,}", number)
            if is_exact:
                found = self._evaluate_each(data, current.tilts, priors)
            else:
                found = self._evaluate(data, policy, priors)
            values = {fold: _between(values[fold], found[fold], pace) for fold in found}
            current = self._improve(data, regression, values, current if number > 1 else None)
            tried.append(current)
            before, policy = (
                policy,
                Column(held_out_tilted, self.design, self.logged, current.tilts),
            )
            moved, last = _share_changed(pilot, before, policy), moved
            # Among cells that are laws to themselves, one wrong turn in a rare cell is a trap.
            if moved < (_SETTLED / 100 if is_exact else _SETTLED) or number == rounds:
                break
            if number > 1 and moved > max(0.8 * last, _SETTLED):
                pace /= 2  # policies cycle: average their values, to settle between them
        return self._last_sound(tried) if data is pilot else current

    def _last_sound(self, rounds: list[_Round]) -> _Round:
        """The last round's policy, unless the averaging critics find an earlier one far better.

        Those are too coarse to learn from, but they do notice when LSTD has led the policy astray.
        """
        critics = self.critics
        if critics.cells is None:
            return rounds[-1]
        policies = (Column(held_out_tilted, self.design, self.logged, r.tilts) for r in rounds)
        ratios = [Column(_clipped_ratios, self.logged, policy) for policy in policies]
        values = [averaged_value(critics.pilot, critics.cells, ratio) for ratio in ratios]
        best = int(np.argmax(values))
        return rounds[best if values[best] - values[-1] > _ASTRAY * critics.return_spread else -1]

    def _regression(self, data: Folds, weights: Column[np.ndarray] | None) -> Regression[Batch]:
        return Regression(data, partial(observations, self.design, weights), self.logged.actions)

    def _logged_values(self, pilot: Folds) -> dict[int, ValueFunction]:
        following = self.critics.following
        equations = following.equations(pilot)
        return {fold: following.solve(equations, fold, self.ridge) for fold in equations}

    def _evaluate(
        self, data: Folds, policy: Column[np.ndarray], priors: dict[int, ValueFunction]
    ) -> dict[int, ValueFunction]:
        """The policies' values, shrunk toward those of the logged policy."""
        ratios = Column(_clipped_ratios, self.logged, policy)
        following = Following(self.critics.design, ratios, self.critics.data.total)
        equations = following.equations(data)
        return {k: following.solve(equations, k, self.ridge, priors[k]) for k in priors}

    def _evaluate_each(
        self, data: Folds, tilts: dict[int, Tilt], priors: dict[int, ValueFunction]
    ) -> dict[int, ValueFunction]:
        """As `_evaluate`, but each policy weights the very rows that it was learned from."""
        values: dict[int, ValueFunction] = {}
        for fold, tilt in tilts.items():
            policy = Column(tilted, self.design, self.logged, tilt)
            values |= self._evaluate(data, policy, {fold: priors[fold]})
        return values

    def _improve(
        self,
        data: Folds,
        regression: Regression[Batch],
        values: dict[int, ValueFunction],
        earlier: _Round | None,
    ) -> _Round:
        """Split the Bellman errors into the actions' advantages, and tilt toward the better."""
        scale = self.critics.data.total.reward_spread
        places = self.logged.places
        solver = fit_ridge if places is None else partial(fit_smooth, places)
        solvers = {k: partial(solver, earlier=earlier and earlier.fits[k].dense) for k in values}
        errors = Column(bellman_errors, self.critics.design, values, scale)
        fits, tilts = regression.cross_fit(errors, solvers), {}  # type: ignore[arg-type]
        for fold, fit in fits.items():
            caution = _CAUTION * (fit.noise / data.total.rows) ** 0.5 + 1e-9
            variance = AdvantageVariance.mean([AdvantageVariance.of(fit)], _PESSIMISM**2)
            floors = self.logged.floors
            tilts[fold] = Tilt(
                Blend(fit.effects), scale, variance, floors, caution, self.exploration
            )
        return _Round(tilts, fits)


def _between(old: ValueFunction, new: ValueFunction, share: float) -> ValueFunction:
    return ValueFunction(old.weights + share * (new.weights - old.weights), new.total)


def _charge_sums(batch: Batch, following: Following, charges: Column[np.ndarray]) -> np.ndarray:
    return batch[following.design].sum_rows(following.weights(batch) * batch[charges])


def _share_changed(pilot: Folds, before: Column[np.ndarray], after: Column[np.ndarray]) -> float:
    return pilot.sum(_change, before, after) / pilot.total.rows / 2


def _change(batch: Batch, before: Column[np.ndarray], after: Column[np.ndarray]) -> float:
    return float(abs(batch[before] - batch[after]).sum())


def _clipped_ratios(batch: Batch, logged: LoggedPolicy, policy: Column[np.ndarray]) -> np.ndarray:
    return logged.ratios(batch, batch[policy]).clip(max=_MOST_RATIO)


def _residuals(
    batch: Batch,
    design: Column[Design],
    critic: Column[Design],
    values: dict[int, ValueFunction],
    tilts: dict[int, Tilt],
) -> np.ndarray:
    steps, tilt = batch.steps, tilts[batch.fold]
    errors = steps.bellman_errors(values[batch.fold](batch[critic])) / tilt.scale
    return errors - steps.taken(tilt.advantages(batch[design]))
