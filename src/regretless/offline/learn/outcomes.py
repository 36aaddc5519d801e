"""Model the reward of one-step decisions: a main effect of the state, and each action's contrast.

    r = centre + scale × (g(x) + τ(x, a)) + noise

The main effect is usually far the larger and the more tangled, and it says nothing of which action
to take. So it is fitted first, on all actions together, and τ is fitted on what it leaves.
"""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from regretless.features.table.design import Design, Term
from regretless.models.blend import Blend
from regretless.models.flexible import Boosting, Examples, KernelRidge, RandomTrees, UserRegressor
from regretless.models.linear.effects import Effects
from regretless.models.linear.regression import Regression, Solver
from regretless.models.linear.ridge import FirstRidge, fit_hierarchical_ridge
from regretless.models.linear.spike_and_slab import fit_spike_and_slab, noise_inflation
from regretless.models.one_best import OneBestAction
from regretless.models.smooth import SmoothKernelRidge, fit_smooth
from regretless.models.stacking import ByFold, Stack
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.learn.weighting import deconfounding_weights
from regretless.offline.logged import LoggedPolicy, observations

_STRONG = 0.015  # share of the variance that contrasts explain, below which local models are noise
# Among more, the best actions are the few with large effects, which one slab shrinks too far.
_MANY_ACTIONS = 10
_STRONG_PRODUCTS = 6

progress = logging.getLogger("regretless")


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each fold's models were fitted on the other folds."""

    centre: float
    scale: float
    main_effect: Column[np.ndarray]  # g
    contrasts: ByFold  # τ, on the policy's features
    noise: float  # the standard deviation of a row's residual, in units of `scale`

    def predictions(self, design: Column[Design]) -> Column[np.ndarray]:
        """The reward of each row and action."""
        return Column(_predictions, self, design)


@dataclass(frozen=True, eq=False)
class _PilotFit:
    outcomes: Outcomes
    weights: Column[np.ndarray] | None  # of the rows
    solvers: list[tuple[Solver, float]]  # of the linear members of the stack, with their weights
    flexible: ByFold  # the rest of the stack


def fit_outcomes(
    data: Folds,
    pilot: Folds,
    state: Column[Design],
    causes: Column[Design],
    logged: LoggedPolicy,
    regressor: Any,
) -> Outcomes:
    """The contrasts see the `state`. The main effect sees the `causes`, which may be more."""
    progress.info("Modelling the reward")
    units = data.total.reward_mean, data.total.reward_spread
    fit = pilot.run(_fit_on_pilot, state, causes, logged, units, regressor)
    if data is pilot:
        return fit.outcomes

    progress.info("Learning on %s rows", f"{data.total.rows:,}")
    data.keep([fit.outcomes.main_effect])
    rewards = Column(_standard_rewards, *units)
    target = Column(_less, rewards, fit.outcomes.main_effect, Column(_taken, state, fit.flexible))
    regression = Regression(data, partial(observations, state, fit.weights), logged.actions)
    contrasts, total = fit.flexible, sum(share for _, share in fit.solvers)
    for solver, share in fit.solvers if total else [(fit_hierarchical_ridge, 1.0)]:
        if share:
            linear, part = _linear(regression, target, solver), share / (total or 1.0)
            contrasts = {fold: contrasts[fold] + linear[fold] * part for fold in contrasts}
    return replace(fit.outcomes, contrasts=contrasts)


def _fit_on_pilot(
    pilot: Folds,
    state: Column[Design],
    causes: Column[Design],
    logged: LoggedPolicy,
    units: tuple[float, float],
    regressor: Any,
) -> _PilotFit:
    rewards, count = Column(_standard_rewards, *units), logged.actions
    regression = Regression(pilot, partial(observations, state, None), count)
    pooled = regression.pooled()
    if causes is not state:
        pooled = Regression(pilot, partial(observations, causes, None), count).pooled()
    main_effect = _fit_main_effect(pilot, pooled, causes, rewards, logged, regressor)

    target = Column(_less, rewards, main_effect)
    inflation = np.mean(pilot.each(lambda b: noise_inflation(b[state].dense, b[target])), axis=0)
    sparse: Solver = partial(fit_spike_and_slab, inflation=inflation)
    members: list[Solver] = [sparse, fit_hierarchical_ridge]
    if logged.places is not None:
        members[0] = partial(fit_smooth, logged.places)
    elif count > _MANY_ACTIONS:
        members = [fit_hierarchical_ridge]
    first = _linear(regression, target, members[0])
    weights = deconfounding_weights(
        pilot, logged, Column(_less, target, Column(_taken, state, first))
    )
    if weights is not None:
        regression = Regression(pilot, partial(observations, state, weights), count)
        first = _linear(regression, target, members[0])

    # Members are compared on how they vary with the state, so each action's level is set aside.
    levels = {fold: _levels(pilot, state, model) for fold, model in first.items()}
    varying = Column(_less, target, Column(_taken, state, levels))
    chances = dict(zip(pilot.groups, pilot.each(logged.probabilities), strict=True))
    stack = Stack(_examples(pilot, state, varying, weights, count), chances)
    stack.start({fold: first[fold] + levels[fold] * -1 for fold in first})
    for solver in members[1:]:
        other = _linear(regression, target, solver)
        stack.offer({fold: other[fold] + levels[fold] * -1 for fold in other})
    linear_members = len(stack.members)
    stack.try_family(Boosting() if logged.places is None else SmoothKernelRidge(logged.places))
    if regressor is not None:
        stack.try_family(UserRegressor(regressor))
    if stack.explained > _STRONG and logged.places is None:
        stack.try_family(RandomTrees())
        stack.try_family(kernel := KernelRidge())
        if kernel.landmarks is not None:
            whole_rewards = _examples(pilot, state, rewards, weights, count)
            stack.try_family(OneBestAction(kernel.landmarks), whole_rewards, levels)
    solvers = list(zip(members, stack.weights[:linear_members], strict=False))

    contrasts = {fold: model + levels[fold] for fold, model in stack.models().items()}
    squares, rows = pilot.sum(_squares, Column(_less, target, Column(_taken, state, contrasts)))
    outcomes = Outcomes(*units, main_effect, contrasts, (squares / rows) ** 0.5)
    return _PilotFit(outcomes, weights, solvers, stack.models(linear_members))


def _fit_main_effect(
    pilot: Folds,
    pooled: Regression[Batch],
    design: Column[Design],
    rewards: Column[np.ndarray],
    logged: LoggedPolicy,
    regressor: Any,
) -> Column[np.ndarray]:
    """g, fitted on the rewards less each action's mean effect, which g would otherwise absorb."""
    solver = FirstRidge()
    plain = Column(_main_effect, design, _linear(pooled, rewards, solver))
    effects = _mean_effects(pilot, Column(_less, rewards, plain), logged)
    target = Column(_less, rewards, Column(_by_action, effects))
    linear = _linear(pooled, target, solver)

    left = Column(_less, target, Column(_main_effect, design, linear))
    stack = Stack(_examples(pilot, design, left, None, 1))
    stack.start({fold: model * 0.0 for fold, model in linear.items()})
    stack.try_family(Boosting())
    if logged.is_estimated:
        # What g misses is then bias. A smooth fit takes away the slopes by which trees would find
        # a sharp interaction, so they also get the rewards as they are, and its best products.
        richer = Column(_with_strong_products, design, Blend.mean([*linear.values()]).linear)
        stack.try_family(Boosting(), _examples(pilot, richer, target, None, 1), linear)
    if regressor is not None:
        stack.try_family(UserRegressor(regressor))
    return Column(_main_effect, design, {k: linear[k] + m for k, m in stack.models(1).items()})


def _with_strong_products(batch: Batch, design: Column[Design], model: Effects) -> Design:
    """The design, with the products of columns that weigh most in `model` among its axes."""
    layout = batch[design].layout
    products = np.flatnonzero(layout.terms == Term.INTERACTION)
    strongest = products[np.argsort(-abs(model.dense[0, products]))[:_STRONG_PRODUCTS]]
    return replace(batch[design], layout=replace(layout, axes=np.append(layout.axes, strongest)))


def _mean_effects(pilot: Folds, residuals: Column[np.ndarray], logged: LoggedPolicy) -> np.ndarray:
    """Regress the residuals on the action's own surprise, 1[a] − b(a | x) (Robinson 1988)."""
    gram, moments, squares, rows = pilot.sum(_surprise_sums, residuals, logged.informed)
    noise, counts = squares / rows + 1e-12, gram.diagonal() + 1e-9
    signal = max((moments**2 / counts - noise).sum() / counts.sum(), 1e-9 * noise)
    return np.linalg.solve(gram + (noise / signal + 1e-3) * np.eye(len(gram)), moments)


def _surprise_sums(
    batch: Batch, residuals: Column[np.ndarray], logged: Column[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, float, int]:
    surprises, errors = -batch[logged], batch[residuals]
    surprises[np.arange(len(batch)), batch.steps.actions] += 1
    return (surprises.T @ surprises).astype(float), errors @ surprises, errors @ errors, len(batch)


def _linear(regression: Regression[Batch], target: Column[np.ndarray], solver: Solver) -> ByFold:
    fits = regression.cross_fit(target, dict.fromkeys(regression.grams, solver))
    return {fold: Blend(fit.predictor) for fold, fit in fits.items()}


def _levels(pilot: Folds, design: Column[Design], model: Blend) -> Blend:
    """The model's mean for each action, as a constant model."""
    sums, rows = pilot.sum(
        lambda batch: (model(batch[design]).sum(axis=0, dtype=float), len(batch))
    )
    return Blend(Effects.constant(sums / rows, model.linear.dense.shape[1]))


def _examples(
    pilot: Folds,
    design: Column[Design],
    target: Column[np.ndarray],
    weights: Column[np.ndarray] | None,
    count: int,
) -> dict[int, Examples]:
    def examples(batch: Batch) -> Examples:
        rows = observations(design, weights, batch)
        return Examples(rows.design, rows.actions * (count > 1), batch[target], rows.weights, count)

    return dict(zip(pilot.groups, pilot.each(examples), strict=True))


def _standard_rewards(batch: Batch, centre: float, scale: float) -> np.ndarray:
    return (batch.steps.rewards - centre) / scale


def _less(batch: Batch, first: Column[np.ndarray], *others: Column[np.ndarray]) -> np.ndarray:
    return batch[first] - sum(batch[other] for other in others)


def _by_action(batch: Batch, effects: np.ndarray) -> np.ndarray:
    return effects[batch.steps.actions]


def _main_effect(batch: Batch, design: Column[Design], models: ByFold) -> np.ndarray:
    return models[batch.fold](batch[design])[:, 0].astype(float)


def _taken(batch: Batch, design: Column[Design], models: ByFold) -> np.ndarray:
    return batch.steps.taken(models[batch.fold](batch[design]))


def _squares(batch: Batch, residuals: Column[np.ndarray]) -> tuple[float, int]:
    return batch[residuals] @ batch[residuals], len(batch)


def _predictions(batch: Batch, outcomes: Outcomes, design: Column[Design]) -> np.ndarray:
    standard = outcomes.contrasts[batch.fold](batch[design]) + batch[outcomes.main_effect][:, None]
    return outcomes.centre + outcomes.scale * standard
