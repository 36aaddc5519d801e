"""Normal draws for Thompson sampling, which needs hundreds for one decision.

They are windows on one shuffled table of quantiles. The window depends on the rewards learned, not
on the decisions made, so between two rewards the policy is one fixed distribution and the
probability that it reports is exact.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from regretless.bandits.compiling import inlined
from regretless.compiled.vectors import LANES, load, splat, store
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.rows.ops import draw

SAMPLES, MOST_SAMPLES = 128, 4096
_SIZE = 2**15
_STRIDE = 4 * LANES  # divides MOST_SAMPLES, so no stride leaves the table


def checked_samples(samples: Any) -> int:
    if check_count("samples", samples, least=1) > MOST_SAMPLES:
        raise InputError(f"samples is {samples}; give at most {MOST_SAMPLES}")
    return int(samples)


def normal_table(seed: int) -> np.ndarray:
    quantiles = np.random.default_rng(seed).permutation(ndtri((np.arange(_SIZE) + 0.5) / _SIZE))
    return np.append(quantiles, quantiles[:MOST_SAMPLES])


@inlined
def window(state: Any, source: int) -> int:
    """Where the normals of this `source` of doubt start in the table."""
    return draw(~state.seed + state.learned, source, _SIZE)


@inlined
def add_normals(table: np.ndarray, state: Any, source: int, scale: float, out: np.ndarray) -> None:
    """out += scale × standard normals, which are the same for the same `source` of doubt."""
    start = np.uint64(window(state, source))
    for sample in range(len(out)):
        out[sample] += scale * table[start + np.uint64(sample)]


@inlined
def sample_rows(count: int, width: int) -> np.ndarray:
    """Rows for `mix_normals` to fill in order, with room for it to run past the last."""
    return np.empty(count * width + _STRIDE)[: count * width].reshape(count, width)


@inlined
def mix_normals(
    table: np.ndarray,
    starts: np.ndarray,
    loadings: np.ndarray,
    mean: float,
    scale: float,
    out: np.ndarray,
) -> None:
    """out = mean + scale × Σ loadings[k] × the window at starts[k], written in whole strides."""
    for first in range(0, len(out), _STRIDE):
        a = b = c = d = splat(0.0)
        for k in range(len(loadings)):
            start, loading = starts[k] + first, splat(loadings[k])
            a, b = a + loading * load(table, start), b + loading * load(table, start + LANES)
            c = c + loading * load(table, start + 2 * LANES)
            d = d + loading * load(table, start + 3 * LANES)
        for part, sums in enumerate((a, b, c, d)):
            store(out, first + part * LANES, splat(mean) + splat(scale) * sums)
