"""The processor time of a first use, with an empty cache, and of the same call once it is cached.

python benchmarks/compiled/first_use.py [CASE ...]
"""

import os
import subprocess
import sys
import tempfile

SETUP = """
import time, numpy as np, regretless as rl
from scipy import sparse
rl.value, rl.regression, rl.inverse, rl.bandits, rl.explore, rl.envs
rng = np.random.default_rng(0)
x, y = rng.random((2001, 20)), rng.random(2000)
ones = sparse.csr_array(x < 0.2, dtype=float)
data, ones = rl.Transitions(x[:-1], y, x[1:]), rl.Transitions(ones[:-1], y, ones[1:])
began = time.process_time()
"""
CASES = {
    "TD.fit": "rl.value.TD(passes=1).fit(data).predict(x)",
    "TD.fit, sparse": "rl.value.TD(passes=1).fit(ones).weights_",
    "TD.update": "td = rl.value.TD(); [td.update(x[0], 1.0, x[1]) for _ in 'ab']; td.predict(x[0])",
    "GTD2.fit": "rl.value.GTD2(passes=1).fit(data).predict(x)",
    "ILSTD.fit": "rl.value.ILSTD(passes=1).fit(data).predict(x)",
    "LSTD.fit": "rl.value.LSTD().fit(data).predict(x)",
    "LeastSquares.fit": "rl.regression.LeastSquares().fit(x[1:], y).predict(x)",
    "SVRG.fit": "rl.regression.SVRG().fit(x[1:], y).predict(x)",
    "LikelihoodIRL.fit": "rl.inverse.LikelihoodIRL(rl.envs.riverswim(20), x[:20, :3])"
    ".fit(np.arange(2000) % 20, 1 * (y < 0.7))",
    "LinUCB": "b = rl.bandits.LinUCB(); b.learn(b.choose(x[:5]), 1.0)",
    "MDP.solve": "rl.envs.riverswim(20).solve(0.9)",
    "explore.simulate": "rl.explore.simulate(rl.explore.UCRL(), rl.envs.riverswim(6), 100)",
}


def seconds(case: str, cache: str) -> float:
    script = f"{SETUP}{CASES[case]}\nprint(time.process_time() - began)"
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


if __name__ == "__main__":
    print("| call | first use, s | cached, s |\n| --- | --- | --- |")
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as cache:
            print(
                f"| {case} | {seconds(case, cache):.1f} | {seconds(case, cache):.2f} |", flush=True
            )
