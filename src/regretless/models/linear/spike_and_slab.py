"""Sparse Bayesian regression of the differences between actions, by Gibbs sampling.

Each standardised feature has an effect for each action. Those effects are all zero (the spike), or
normal with one of a few variances (the slabs), and each kind of term learns how often each holds.
Where effects are faint and few, this finds them far better than a ridge does.
"""

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.features.table.design import Term
from regretless.models.linear.ridge import DenseFit, DenseSums

# The spike and the slabs, as multiples of the sampling variance of one action's effect.
_VARIANCES = np.array([0.0, 2.0, 8.0, 32.0, 256.0])
_EXPECTED_TERMS = {Term.MAIN: 1.5, Term.CURVE: 1.5, Term.FINE_CURVE: 0.3, Term.INTERACTION: 0.7}
_PRIOR_TERMS = 2.0  # the weight of that expectation, in terms found
_SWEEPS, _WARM_UP = 200, 40
_SHARED_RIDGE = 1e-3  # per row


def noise_inflation(dense: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """For each feature, how many times the usual noise falls on the rows that it stresses.

    This is the ratio of White's variance of its effect to the plain one, and at least 1. Without
    it a few large rewards, such as the biggest purchases, pass for an effect.
    """
    squares = np.square(dense - dense.mean(axis=0))
    noise = np.square(residuals, dtype=np.float32)
    return (noise @ squares / (noise.mean() * squares.sum(axis=0) + 1e-30)).clip(1).astype(float)


def fit_spike_and_slab(sums: DenseSums, inflation: np.ndarray) -> DenseFit:
    """The posterior mean of each action's difference from the others."""
    grams, total, terms = sums.grams, sums.total, sums.layout.terms
    pooled = grams.sum(axis=0)
    means = pooled[0] / total
    spreads = np.sqrt((pooled.diagonal() / total - means**2).clip(1e-4))
    # Features times this matrix have mean 0 and variance 1, apart from the constant.
    standard = np.diag(1 / spreads)
    standard[0] = np.append(1, -means[1:] / spreads[1:])
    grams, moments = standard.T @ grams @ standard, sums.moments @ standard

    # What all actions share is taken out with hardly any shrinkage, so that it fakes no difference.
    ridge = _SHARED_RIDGE * total * np.eye(len(means))
    shared = np.linalg.solve(grams.sum(axis=0) + ridge, moments.sum(axis=0))
    noise = sums.squares / total + 1e-12
    moments = (moments - grams @ shared) / noise

    variances = _VARIANCES * noise * len(grams) / total
    rng = np.random.default_rng(0)
    weights = _sample(
        grams / noise, moments, inflation, terms, variances, _prior_counts(terms), rng
    )
    return DenseFit(weights @ standard.T, np.zeros(len(means)), np.ones(len(means)))


def _prior_counts(terms: np.ndarray) -> np.ndarray:
    """For each kind of term, the Dirichlet prior on the spike and the slabs."""
    counts = np.zeros((len(Term), len(_VARIANCES)))
    counts[Term.CONSTANT, 2:] = 1
    for term, expected in _EXPECTED_TERMS.items():
        chance = min(0.5, expected / max(int((terms == term).sum()), 1))
        counts[term] = _PRIOR_TERMS / (len(_VARIANCES) - 1)
        counts[term, 0] = _PRIOR_TERMS * (1 - chance) / chance
    return counts


@kernel
def _sample(
    grams: np.ndarray,
    left: np.ndarray,
    inflation: np.ndarray,
    terms: np.ndarray,
    variances: np.ndarray,
    counts: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """`grams` and the moments `left` are in units of the noise. Overwrites `left` and `counts`.

    For one feature let d be an action's Gram entry, s its moment given all other features, v the
    prior variance and h = 1 / (1 + v d). With a flat prior on an effect c that all actions share,

        ln evidence = (Σ ln h − ln Σ d h + Σ v h s² + (Σ h s)² / Σ d h) / 2,
        c = Σ h s / Σ d h,    an action's effect ~ N(v h (s − d c), v h).
    """
    (actions, width), slabs = left.shape, len(variances)
    weights, mean = np.zeros((actions, width)), np.zeros((actions, width))
    slab_of, occam = np.zeros(width, np.int64), np.zeros((width, slabs))
    odds, common = np.zeros(slabs), np.zeros(slabs)
    d, s, drawn = np.zeros(actions), np.zeros(actions), np.zeros(actions)
    for j in range(width):
        counts[terms[j], 0] += 1
        for q in range(slabs):
            for a in range(actions):
                occam[j, q] -= np.log1p(variances[q] * abs(grams[a, j, j]) / inflation[j])
    for sweep in range(_SWEEPS):
        for j in range(width):
            counts[terms[j], slab_of[j]] -= 1
            for a in range(actions):
                d[a] = abs(grams[a, j, j]) / inflation[j] + 1e-9
                s[a] = left[a, j] / inflation[j] + d[a] * weights[a, j]
            best = -np.inf
            for q, v in enumerate(variances):
                precision = moment = explained = 0.0
                for a in range(actions):
                    h = 1 / (1 + v * d[a])
                    precision += d[a] * h
                    moment += s[a] * h
                    explained += v * h * s[a] ** 2
                common[q] = moment / precision
                odds[q] = (occam[j, q] - np.log(precision) + explained + moment * common[q]) / 2
                odds[q] += np.log(counts[terms[j], q] + 1e-300)
                best = max(best, odds[q])
            total = 0.0
            for q in range(slabs):
                odds[q] = np.exp(odds[q] - best)
                total += odds[q]
            chosen, remaining = 0, rng.random() * total
            for q, v in enumerate(variances):
                chosen, remaining = q if remaining >= 0 else chosen, remaining - odds[q]
                share = (sweep >= _WARM_UP) * odds[q] / total / (_SWEEPS - _WARM_UP)
                for a in range(actions):
                    mean[a, j] += share * v * (s[a] - d[a] * common[q]) / (1 + v * d[a])
            if chosen or slab_of[j]:
                centre = mass = 0.0
                for a in range(actions):
                    variance = variances[chosen] / (1 + variances[chosen] * d[a])
                    drawn[a] = variance * (s[a] - d[a] * common[chosen])
                    drawn[a] += np.sqrt(variance) * rng.standard_normal()
                    centre, mass = centre + d[a] * drawn[a], mass + d[a]
                for a in range(actions):
                    change = drawn[a] - centre / mass - weights[a, j]
                    weights[a, j] += change
                    for other in range(width):
                        left[a, other] -= change * grams[a, j, other]
            slab_of[j] = chosen
            counts[terms[j], chosen] += 1
    return mean
