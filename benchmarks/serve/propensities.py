"""Whether the logged propensities are the actions' frequencies, with two workers and reloads.

    uv run --all-extras benchmarks/serve/propensities.py

A seeded bandit learns beside a fixed control. It is swapped for another and rolled back, and the
server is restarted, again and again. If the propensities are true, the mean of 1{action} /
propensity is 1 for each action; `z` is its distance from that in standard errors.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from serve.servers import Server

import regretless as rl

ARMS, CLIENTS = ["a", "b", "c", "d"], 8


def play(server: Server, count: int) -> None:
    def visit(_: int) -> None:
        client, rng = server.client(), np.random.default_rng()
        for _ in range(count // CLIENTS):
            x = rng.normal()
            made = client.post("/decide", {"context": {"x": x}}).body
            reward = (made["action"] == "bc"[x > 0]) + rng.normal()
            assert client.post("/reward", {"id": made["id"], "reward": reward}).status == 200

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(visit, range(CLIENTS)))


def main() -> None:
    options = harness.options(__doc__, ["all"], starts=3, decisions=2_000)
    with tempfile.TemporaryDirectory() as folder:
        model, store = Path(folder, "model.rl"), Path(folder, "decisions.db")
        rl.bandits.FastLinUCB(arms=ARMS, exploration=0.3, seed=options.seed).save(model)
        arguments = model, "--store", store, "--workers", 2, "--control", "a", "--holdout", 0.1
        for _ in range(options.starts):
            with Server(*arguments) as server, rl.Decider(None, store) as decider:
                play(server, options.decisions)
                decider.swap(rl.bandits.EpsilonGreedy(arms=ARMS, exploration=0.5, seed=1))
                play(server, options.decisions)
                decider.rollback()
        log = rl.read_log(store)
    terms = (log.actions[:, None] == np.arange(len(ARMS))) / log.propensities[:, None]
    means, errors = terms.mean(axis=0), terms.std(axis=0) / len(log) ** 0.5
    rows = zip(ARMS, np.bincount(log.actions), means, (means - 1) / errors, strict=True)
    harness.table(["action", "taken", "mean of 1 / propensity", "z"], rows)


if __name__ == "__main__":
    main()
