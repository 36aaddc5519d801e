"""Objectives for tuners, on the unit cube, scaled to have minimum 0 and mean 1.

A seed shuffles and mirrors the axes. The tuner was developed on `MAIN` and `MORE`, with seeds from
1000 on. Nothing was developed or set on `HELD_OUT`. Those named "bent" have each axis raised to a
random power, so that a tuner cannot profit from what happens to lie in the middle of the ranges.
"""

from collections.abc import Callable

import numpy as np
from scipy.stats import ortho_group, qmc

Function = Callable[[np.ndarray], np.ndarray]

NOISE = 0.1
MAIN = ("branin", "hartmann6", "garland", "rotated_bowl7", "hartmann6_in_20")
MORE = ("ackley5", "styblinski4", "rosenbrock4", "michalewicz3", "kinked10")
HELD_OUT = ("camel2", "rastrigin3", "levy6", "stairs5", "ridge8")
SETS = {"main": MAIN, "more": MORE, "held-out": HELD_OUT}
SETS["bent"] = tuple(f"bent-{name}" for name in ("hartmann6", "hartmann6_in_20", *HELD_OUT))

_HARTMANN_SCALES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def _hartmann6(x: np.ndarray) -> np.ndarray:
    distances = (_HARTMANN_SCALES * (x[..., None, :6] - _HARTMANN_CENTRES) ** 2).sum(-1)
    return 3.32236801141552 - np.exp(-distances) @ np.array([1.0, 1.2, 3.0, 3.2])


def _branin(x: np.ndarray) -> np.ndarray:
    u, v = 15 * x[..., 0] - 5, 15 * x[..., 1]
    valley = v - 5.1 * (u / (2 * np.pi)) ** 2 + 5 * u / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * (1 + np.cos(u))


def _garland(rng: np.random.Generator) -> Function:
    shift, peak = rng.random(), np.pi / 6

    def garland(x: np.ndarray) -> np.ndarray:
        u = (x[..., 0] + shift) % 1
        return 4 * peak * (1 - peak) - u * (1 - u) * (4 - np.sqrt(np.abs(np.sin(60 * u))))

    return garland


def _bowl(rng: np.random.Generator) -> Function:
    """A 7-dimensional quadratic with condition number 100."""
    centre = rng.uniform(0.2, 0.8, 7)
    axes = ortho_group.rvs(7, random_state=rng) * np.geomspace(1, 10, 7)
    return lambda x: (((x - centre) @ axes) ** 2).sum(-1)


def _ackley(x: np.ndarray) -> np.ndarray:
    z = 15 * x - 5
    funnel = 20 * np.exp(-0.2 * np.sqrt((z**2).mean(-1)))
    return 20 + np.e - funnel - np.exp(np.cos(2 * np.pi * z).mean(-1))


def _styblinski(x: np.ndarray) -> np.ndarray:
    z = 10 * x - 5
    return ((z**4 - 16 * z**2 + 5 * z) / 2 + 39.16616570377142).sum(-1)


def _rosenbrock(x: np.ndarray) -> np.ndarray:
    z = 4 * x - 2
    return np.log1p((100 * (z[..., 1:] - z[..., :-1] ** 2) ** 2 + (1 - z[..., :-1]) ** 2).sum(-1))


def _michalewicz(x: np.ndarray) -> np.ndarray:
    z = np.pi * x
    return 2.7603947 - (np.sin(z) * np.sin(np.arange(1, 4) * z**2 / np.pi) ** 20).sum(-1)


def _kinked(x: np.ndarray) -> np.ndarray:
    """Ten parameters of falling importance, two of them best at an end of their range."""
    best = np.array([0.3, 1.0, 0.62, 0.15, 0.0, 0.8, 0.45, 0.7, 0.25, 0.55])
    return np.abs(x - best) @ 0.7 ** np.arange(10)


def _camel(x: np.ndarray) -> np.ndarray:
    u, v = 4 * x[..., 0] - 2, 2 * x[..., 1] - 1
    return 1.0316284535 + (4 - 2.1 * u**2 + u**4 / 3) * u**2 + u * v + 4 * (v**2 - 1) * v**2


def _rastrigin(x: np.ndarray) -> np.ndarray:
    z = 8 * x - 2.7
    return (z**2 + 10 * (1 - np.cos(2 * np.pi * z))).sum(-1)


def _levy(x: np.ndarray) -> np.ndarray:
    w = 4 * x - 2.6
    waves = w[..., :-1] ** 2 * (1 + 10 * np.sin(np.pi * w[..., :-1] + 1) ** 2)
    last = w[..., -1] ** 2 * (1 + np.sin(2 * np.pi * w[..., -1]) ** 2)
    return np.sin(np.pi * w[..., 0]) ** 2 + waves.sum(-1) + last


def _stairs(x: np.ndarray) -> np.ndarray:
    """Flat treads, as when a score counts mistakes."""
    return np.floor(9 * np.abs(x - np.array([0.2, 0.7, 0.35, 0.85, 0.6]))).sum(-1)


def _ridge(x: np.ndarray) -> np.ndarray:
    """A sharp valley along the diagonal, whose floor slopes gently."""
    along = x.mean(-1, keepdims=True)
    return np.sqrt(((x - along) ** 2).sum(-1)) + 3 * (along[..., 0] - 0.7) ** 2


def objective(name: str, seed: int) -> tuple[int, Function]:
    """The dimension, and the noiseless function of a point or a batch of them."""
    rng = np.random.default_rng([seed, 1000])
    d, raw = {
        "branin": (2, _branin),
        "hartmann6": (6, _hartmann6),
        "garland": (1, _garland(rng)),
        "rotated_bowl7": (7, _bowl(rng)),
        "hartmann6_in_20": (20, _hartmann6),
        "ackley5": (5, _ackley),
        "styblinski4": (4, _styblinski),
        "rosenbrock4": (4, _rosenbrock),
        "michalewicz3": (3, _michalewicz),
        "kinked10": (10, _kinked),
        "camel2": (2, _camel),
        "rastrigin3": (3, _rastrigin),
        "levy6": (6, _levy),
        "stairs5": (5, _stairs),
        "ridge8": (8, _ridge),
    }[name.removeprefix("bent-")]
    order, flipped = rng.permutation(d), rng.random(d) < 0.5
    powers = 2 ** rng.uniform(-1, 1, d) if name.startswith("bent-") else 1
    mean = raw(qmc.Sobol(d, scramble=False).random_base2(14) ** powers).mean()

    def function(x: np.ndarray) -> np.ndarray:
        moved = np.asarray(x)[..., order]
        return raw(np.where(flipped, 1 - moved, moved) ** powers) / mean

    return d, function


def errors(seed: int, count: int, noise: float) -> np.ndarray:
    """The noise of each trial in turn, the same for every tuner."""
    return np.random.default_rng([seed, 1]).normal(0, noise, count)
