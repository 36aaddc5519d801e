"""Mathematical functions that vectorise in kernels, where the C library's would not."""

import numpy as np

from regretless.compiled.kernel import inline


@inline
def exponentiate(exponents: np.ndarray) -> None:
    """Replace each x in [−50, 0] by exp(x), as the 256th power of Taylor's series for exp(x / 256).

    From −20 up, that is as exact as float32. At −50 the relative error is 3 × 10⁻⁵.
    """
    for k in range(len(exponents)):
        x = np.float64(exponents[k]) * (1 / 256)
        power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
        for _ in range(8):
            power *= power
        exponents[k] = power
