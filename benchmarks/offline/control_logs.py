# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["gymnasium", "lightgbm", "regretless"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""Logs of a mediocre player on Gymnasium tasks; each learned policy is then really played.

    uv run benchmarks/offline/control_logs.py cartpole acrobot mountain_car --seeds 5

The peer is fitted Q-iteration (Ernst, Geurts and Wehenkel 2005) on boosted trees, which gives no
interval. `share` is the part of the way from the logged policy's value to a good player's.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass

import gymnasium
import numpy as np
import polars as pl

import regretless as rl

Array = np.ndarray
Player = Callable[[Array], Array]  # observations -> rows × actions
DISCOUNT = 0.99
_TRUTH_ERROR = 2  # of a value that is found by playing 60 episodes


@dataclass(frozen=True)
class Task:
    name: str
    actions: int
    rule: Callable[[Array], Array]  # what the logged player does when it is not random
    randomness: float
    good: float  # the discounted value of a good player
    episodes: int

    def logged(self, seen: Array) -> Array:
        chosen = np.eye(self.actions)[self.rule(seen).astype(int)]
        return (1 - self.randomness) * chosen + self.randomness / self.actions

    def play(
        self, player: Player, episodes: int, seed: int, limit: int | None = None
    ) -> pl.DataFrame:
        """A row for each step. Episodes are cut at `limit`, by default the task's own."""
        rng, steps = np.random.default_rng(seed), []
        envs = [gymnasium.make(self.name, max_episode_steps=limit) for _ in range(episodes)]
        seen = np.array([env.reset(seed=int(rng.integers(2**31)))[0] for env in envs])
        live = np.arange(episodes)
        while len(live):
            chances = player(seen)
            action = (chances.cumsum(axis=1)[:, :-1] < rng.random((len(live), 1))).sum(axis=1)
            after, reward, ended, cut, _ = zip(
                *(envs[k].step(int(a)) for k, a in zip(live, action, strict=True)), strict=True
            )
            steps.append(
                columns(seen).with_columns(
                    episode=live,
                    step=len(steps),
                    action=action,
                    propensity=chances[np.arange(len(live)), action],
                    reward=np.array(reward, float),
                    terminated=np.array(ended),
                )
            )
            goes_on = ~(np.array(ended) | np.array(cut))
            live, seen = live[goes_on], np.array(after)[goes_on]
        return pl.concat(steps).sort("episode", "step")

    def value(self, player: Player, seed: int, episodes: int = 60) -> float:
        """With a limit so far off that under 1% of the future is lost."""
        table = self.play(player, episodes, seed, limit=500)
        return float((table["reward"] * DISCOUNT ** table["step"].to_numpy()).sum() / episodes)


def columns(seen: Array) -> pl.DataFrame:
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(seen.T.astype(float))})


TASKS = {
    "cartpole": Task("CartPole-v1", 2, lambda s: s[:, 2] + 0.3 * s[:, 3] > 0, 0.7, 99.3, 600),
    "acrobot": Task("Acrobot-v1", 3, lambda s: 2 * (s[:, 5] > 0), 0.6, -56.0, 300),
    "mountain_car": Task("MountainCar-v0", 3, lambda s: 2 * (s[:, 1] > 0), 0.35, -63.0, 300),
}


def fitted_q(log: pl.DataFrame, actions: int, rounds: int = 80) -> Player:
    import lightgbm

    seen, taken = log.select(r"^x\d+$").to_numpy(), log["action"].to_numpy()
    reward, ended = log["reward"].to_numpy(), log["terminated"].to_numpy()
    usable = ended | (log["episode"] == log["episode"].shift(-1)).fill_null(False).to_numpy()
    masks = [usable & (taken == a) for a in range(actions)]
    options = {"verbose": -1, "num_threads": 1, "learning_rate": 0.3, "num_leaves": 63}
    sets = [lightgbm.Dataset(seen[mask], reward[mask], params=options) for mask in masks]
    best, models = np.zeros(len(seen)), []
    for _ in range(rounds):
        targets = reward + DISCOUNT * ~ended * np.roll(best, -1)
        pairs = zip(sets, masks, strict=True)
        models = [
            lightgbm.train(options, data.set_label(targets[mask]), 20) for data, mask in pairs
        ]
        best = np.max([model.predict(seen) for model in models], axis=0)
    return lambda s: np.eye(actions)[np.argmax([model.predict(s) for model in models], axis=0)]


def judge(task: Task, seed: int, peer: bool = True) -> dict[str, float]:
    log = task.play(task.logged, task.episodes, seed)
    logged = task.value(task.logged, seed + 1, episodes=200)
    began = time.process_time()
    result = rl.improve(rl.read_log(log), discount=DISCOUNT, seed=seed)
    row = {"rows": len(log), "seconds": time.process_time() - began, "logged": logged}
    true = task.value(lambda seen: result.policy.probabilities(columns(seen)), seed + 2)
    row |= {"true": true, "low": result.value.low, "high": result.value.high}
    row |= {"better": result.verdict == "better", "share": (true - logged) / (task.good - logged)}
    row["covered"] = result.value.low - _TRUTH_ERROR <= true <= result.value.high + _TRUTH_ERROR
    if peer:
        began = time.process_time()
        player = fitted_q(log, task.actions)
        row["peer seconds"] = time.process_time() - began
        row["peer share"] = (task.value(player, seed + 2) - logged) / (task.good - logged)
    return {key: round(float(figure), 3) for key, figure in row.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=1, help="how many, from that one on")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    for name in options.tasks:
        runs = []
        for seed in range(options.seed, options.seed + options.seeds):
            runs.append(judge(TASKS[name], seed, not options.no_peer))
            print(json.dumps({"task": name, "seed": seed} | runs[-1]), flush=True)
        summary = {f"mean {key}": np.mean([run[key] for run in runs]) for key in runs[0]}
        summary["least share"] = min(run["share"] for run in runs)
        print(json.dumps({"task": name} | summary), flush=True)


if __name__ == "__main__":
    main()
