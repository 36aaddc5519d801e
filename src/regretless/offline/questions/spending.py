"""What actions spend, what a policy spends, and what each budget would gain."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from regretless.core.intervals import Estimate, Mean
from regretless.features.table.design import Design
from regretless.models.blend import Blend
from regretless.models.linear.effects import Effects
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge import anchors
from regretless.offline.judge.baseline import group_starts
from regretless.offline.judge.critics import Critic, Ridges, fit_critics
from regretless.offline.judge.interval import Uncertain
from regretless.offline.judge.lstd import Following
from regretless.offline.judge.protocol import Candidate
from regretless.offline.judge.sequential import SequentialJudge
from regretless.offline.learn.budget import Pricing, Spending, spent_by
from regretless.offline.learn.proposal import Proposal
from regretless.offline.logged import LoggedPolicy
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions.outcomes import judge_of, linear_models, predicted
from regretless.offline.questions.question import SPEND_BY_ACTION, SPENT, Question
from regretless.offline.questions.rivals import difference
from regretless.offline.questions.scores import clipped_ratios, corrected
from regretless.policies.tilt import Tilt

_POINTS, _SEQUENTIAL_POINTS = 11, 4  # of the curve; in a sequential log each costs LSTD solves
_BEYOND = 1.25  # the curve goes so far past what the policy wants, to show that it is flat
_MOST_NEGATIVE = 0.15  # share of the visits
_DRAWS = 4_000

progress = logging.getLogger("regretless")


def spending_of(log: PreparedLog, question: Question) -> Spending | None:
    """None if the question names no spend. One that differs from row to row is modelled."""
    if question.spend is None:
        return None
    progress.info("Pricing the actions")
    width = len(log.state.view.features.layout.groups)
    if (means := question.fixed_spend(log.head)) is not None:
        model = Effects.constant(means - means.min(), width)
        return Spending(Blend(model), Column(_repeated, means), means)
    spent = Column(_extra, SPENT)
    models = linear_models(log, log.state.design, spent)
    if isinstance(question.spend, str):
        expected = Column(corrected, spent, Column(predicted, log.state.design, models), log.logged)
    else:
        expected = Column(_extra, SPEND_BY_ACTION)
    means = log.pilot.sum(_action_sums, expected) / log.pilot.sum(len)
    lowered = Effects.constant(np.full(len(means), -means.min()), width)
    return Spending(Blend.mean([*models.values()]) + Blend(lowered), expected, means)


def pricing_of(log: PreparedLog, tilts: dict[int, Tilt], spending: Spending) -> Pricing:
    """`tilts` are the folds' policies with no regard to a budget."""
    judge, parts = log.judge, (tilts, log.state.design, log.logged, spending)
    if not isinstance(judge, SequentialJudge):
        return Pricing(*parts, _starts, False)
    critics = judge.critics
    priors = {k: replace(c, balancing=c.balancing[:1]) for k, c in critics.logged.items()}
    return Pricing(
        *parts, partial(_visits, critics.design, critics.ridges, priors, log.logged), True
    )


def mean_spend(
    log: PreparedLog, spending: Spending, candidate: Candidate, shift: float, level: float
) -> Estimate:
    """What a decision of the policy spends. The final one spent `shift` more on a sample.

    In a sequential log it is the discounted spend over the discounted number of decisions.
    """
    if log.critic is None:
        sums = log.data.sum(_spend_sums, candidate.probabilities, spending.expected)
        mean = Mean.of(*sums)
        spend = Uncertain(replace(mean, extra_variance=mean.standard_error**2)).estimate(level)
    else:
        pricing = pricing_of(log, {}, spending)
        guess, each = log.pilot.run(_visited_spend, pricing, candidate.probabilities)
        judge = judge_of(log, Column(_excess_spend, guess), [candidate.probabilities])
        excess = judge.judge(replace(candidate, lead=0.0)).value.estimate(level)
        spend = Estimate(
            guess, guess + min(excess.low / each, 0), guess + max(excess.high / each, 0)
        )
    return Estimate(spend.value, spend.low + min(shift, 0), spend.high + max(shift, 0))


def budget_curve(
    log: PreparedLog,
    pricing: Pricing,
    own: tuple[float, Uncertain] | None,
    baseline: Uncertain | None,
    spend: Estimate,
    level: float,
) -> pl.DataFrame:
    """The gain of the policy that each budget would give, with a band that holds for all at once.

    `own` is the budget that was asked for, with the gain of its policy. `baseline` is the gain of
    the baseline, unless that is the logged policy, over which both gains are. `spend` is that
    of the policy that was learned.
    """
    least, wanted = log.pilot.run(pricing.span)
    dearest = max(float(pricing.spending.means.max()), wanted)
    if own is not None and own[0] > dearest:  # no policy could spend it
        own = None
    if pricing.is_sequential:  # close together where the curve is steep
        budgets = least + (wanted - least) * np.linspace(0, 1, _SEQUENTIAL_POINTS) ** 2
    else:
        reach = _BEYOND * (max(wanted, own[0] if own else wanted) - least)
        most = min(least + reach, dearest) if reach > 0.02 * (dearest - least) else dearest
        budgets = np.linspace(least, most, _POINTS)
    aims = sorted({float(f"{each:.12g}") for each in budgets})
    schedule = {
        spent if pricing.is_sequential else aim: prices
        for aim, (prices, spent) in zip(aims, log.pilot.run(pricing.schedule, aims), strict=True)
    }
    # The folds disagree most about whom to treat when about half of those who gain can be.
    middle = schedule[min(schedule, key=lambda place: abs(place - (least + wanted) / 2))]
    if own is not None:  # the policy itself takes the place of the nearest point, but not the first
        others = sorted(schedule)[own[0] > min(schedule) :]
        schedule.pop(min(others, key=lambda place: abs(place - own[0]), default=own[0]), None)

    tilts = {k: price.built_into(pricing.tilts[k], pricing.spending) for k, price in middle.items()}
    typical = Proposal.cross_fitted(tilts, log.pilot, log.state.design, log.logged).candidate
    # Past what is wanted, all prices are alike, and are judged once.
    keys = {place: tuple(prices.items()) for place, prices in schedule.items()}
    candidates = {
        key: replace(typical, probabilities=pricing.policy(dict(key)), by_fold=None)
        for key in keys.values()
    }
    found = dict(zip(candidates, log.judge.judge_all([*candidates.values()]), strict=True))
    points = {place: found[key].gain for place, key in keys.items()}
    if pricing.is_sequential:
        points = _with_spend_error(points, (spend.high - spend.low) / 2 / ndtri((1 + level) / 2))
    points |= dict(filter(None, [own]))
    if baseline is not None:
        points = {place: difference(gain, baseline) for place, gain in points.items()}
    return curve_of(points, level)


def _with_spend_error(points: dict[float, Uncertain], error: float) -> dict[float, Uncertain]:
    """A policy's spend over time is only estimated, which moves its gain by the curve's slope."""
    places = sorted(points)
    if len(places) < 2 or not np.isfinite(error):
        return points
    slopes = np.gradient([points[place].mean.value for place in places], places)
    widened = {}
    for place, slope in zip(places, slopes, strict=True):
        mean = points[place].mean
        variance = mean.extra_variance + float(slope * error) ** 2
        widened[place] = replace(points[place], mean=replace(mean, extra_variance=variance))
    return widened


def curve_of(points: dict[float, Uncertain], level: float) -> pl.DataFrame:
    """From each budget's gain."""
    points = dict(sorted(points.items()))
    gains = [*points.values()]
    each = pointwise_level([gain.mean for gain in gains], level)
    band = [gain.estimate(each) for gain in gains]
    ends = {name: [getattr(point, name) for point in band] for name in ("value", "low", "high")}
    return pl.DataFrame({"budget": [*points], **ends}).rename({"value": "gain"})


def pointwise_level(means: list[Mean], level: float) -> float:
    """The level at which each of these correlated means needs an interval, for all to hold at once.

    It comes from the largest of their standard scores (Montiel Olea and Plagborg-Møller 2019).
    """
    errors = np.array([mean.errors for mean in means])
    covariance = errors @ errors.T + np.diag([mean.extra_variance for mean in means])
    sizes = np.sqrt(covariance.diagonal())
    if not (np.isfinite(sizes).all() and sizes.any()):
        return 1 - (1 - level) / len(means)
    sizes[sizes == 0] = 1.0
    spreads, axes = np.linalg.eigh(covariance / np.outer(sizes, sizes))
    draws = np.random.default_rng(0).standard_normal((_DRAWS, len(means)))
    largest = abs(draws @ (axes * np.sqrt(spreads.clip(0))).T).max(axis=1)
    bounds = ndtri((1 + level) / 2), ndtri(1 - (1 - level) / 2 / len(means))
    # Too few draws lie beyond a very high level, so that gets Bonferroni's bound.
    score = np.quantile(largest, level) if (1 - level) * _DRAWS >= 20 else bounds[1]
    return float(2 * ndtr(np.clip(score, *bounds)) - 1)


def _starts(pilot: Folds, policy: Column[np.ndarray] | None) -> list[np.ndarray]:
    return pilot.each(lambda batch: batch.steps.start)


def _visits(
    design: Column[Design],
    ridges: Ridges,
    priors: dict[int, Critic],
    logged: LoggedPolicy,
    pilot: Folds,
    policy: Column[np.ndarray] | None,
) -> list[np.ndarray]:
    """How often the policy meets each row's state, discounted: the critics' W."""
    if policy is None:
        return pilot.each(lambda batch: batch.steps.reach * batch.steps.own)
    ratios = Column(clipped_ratios, logged, policy)
    guesses = Column(anchors.policy_anchors, ratios, 1)
    critics = fit_critics(
        pilot, Following(design, ratios, pilot.total), guesses, ridges, True, priors
    )

    def visits(batch: Batch) -> np.ndarray:
        parts = batch[design], batch.steps, batch[ratios], batch[guesses]
        return critics[batch.fold].visits(*parts)[0] * (batch.steps.weights > 0)

    weights = pilot.each(visits)
    # No true weight is negative. A few such balance the features, but many make any mean wild.
    every = np.concatenate(weights)
    is_unstable = -every[every < 0].sum() > _MOST_NEGATIVE * every.sum()
    return [own.clip(0) for own in weights] if is_unstable else weights


def _visited_spend(
    pilot: Folds, pricing: Pricing, policy: Column[np.ndarray]
) -> tuple[float, float]:
    """The spend of a decision, and the discounted number of decisions for each start."""
    spent, visits = pricing.spent(pilot, policy)
    return spent, float(np.concatenate(visits).sum()) / pilot.total.starts or 1.0


def _spend_sums(
    batch: Batch, policy: Column[np.ndarray], expected: Column[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    spent = batch.steps.start * spent_by(batch, policy, expected)
    return batch.steps.by_group(spent), group_starts(batch)


def _excess_spend(batch: Batch, usual: float) -> np.ndarray:
    return batch.extras[SPENT] - usual


def _repeated(batch: Batch, means: np.ndarray) -> np.ndarray:
    return np.broadcast_to(means, (len(batch), len(means)))


def _extra(batch: Batch, name: str) -> np.ndarray:
    return batch.extras[name]


def _action_sums(batch: Batch, expected: Column[np.ndarray]) -> np.ndarray:
    return batch[expected].sum(axis=0)
