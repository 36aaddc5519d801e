# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["regretless", "vowpalwabbit==9.11.*"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""A decision from plain dicts, beside Vowpal Wabbit from the same dicts.

    uv run benchmarks/bandits/decide.py

A context has five numbers and five labels. `arms` has 30 names, against --cb_explore. `items`
offers 30 of 300 dicts, each with an id, two labels and two numbers, against --cb_explore_adf; and
`list` ranks three of those, against --ccb_explore_adf. Each dict is new, as if parsed from a
request. VW's time includes writing the dicts as its text, and drawing from its probabilities.
`reward` is the mean chance of a click, over the second half.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import json
import random
from bisect import bisect
from itertools import accumulate

import numpy as np
from vowpalwabbit import Workspace

import regretless as rl

ACTIONS, LIST, TOPICS, BLOCK = 30, 3, 6, 50
SETTINGS = {
    "arms": f"--cb_explore {ACTIONS} --epsilon 0.1",
    "items": "--cb_explore_adf --epsilon 0.05 -q sa",
    "list": "--ccb_explore_adf --epsilon 0.05 -q sa",
}

Request = tuple[dict, list[dict] | None]
Picks = list[tuple[int, float]]  # the place and probability of each slot's action


def requests(case: str, count: int, rng: np.random.Generator) -> list[Request]:
    items = [
        {"id": f"n{i}", "topic": f"v{i % TOPICS}", "section": f"s{rng.integers(4)}"}
        | {"length": round(rng.random(), 3), "age": int(rng.integers(9))}
        for i in range(10 * ACTIONS)
    ]
    made = []
    for _ in range(count):
        context = {f"x{j}": round(rng.normal(), 3) for j in range(5)}
        context |= {f"c{j}": f"v{rng.integers(TOPICS)}" for j in range(5)}
        offer = [items[i] for i in rng.permutation(len(items))[:ACTIONS]]
        made.append(json.loads(json.dumps([context, None if case == "arms" else offer])))
    return made


def click_chance(request: Request, place: int) -> float:
    context, items = request
    topic = items[place]["topic"] if items else f"v{place % TOPICS}"
    return 0.1 + 0.5 * (topic == context["c0"])


class Ours:
    def __init__(self, case: str, seed: int) -> None:
        arms = [f"a{arm}" for arm in range(ACTIONS)] if case == "arms" else None
        self.bandit, self.is_list = rl.bandits.FastLinUCB(arms=arms, seed=seed), case == "list"

    def decide(self, context: dict, items: list[dict] | None) -> tuple[Picks, list]:
        decide = self.bandit.decide
        choices = decide(context, items, k=LIST) if self.is_list else [decide(context, items)]
        return [(choice.index, choice.probability) for choice in choices], choices

    def learn(self, picks: Picks, choices: list, rewards: list[float]) -> None:
        for choice, reward in zip(choices, rewards, strict=True):
            self.bandit.learn(choice, reward)


def words(record: dict) -> str:
    return " ".join([f"{k}={v}" if type(v) is str else f"{k}:{v}" for k, v in record.items()])


class Wabbit:
    def __init__(self, case: str, seed: int) -> None:
        self.vw, self.case = Workspace(f"--quiet {SETTINGS[case]}"), case
        self.random = random.Random(seed).random

    def decide(self, context: dict, items: list[dict] | None) -> tuple[Picks, list]:
        if self.case == "list":
            lines = [f"ccb action |a {words(item)}" for item in items]
            lines = [f"ccb shared |s {words(context)}", *lines, *["ccb slot |"] * LIST]
            return [slot[0] for slot in self.vw.predict(lines)], lines
        lines = [f"|s {words(context)}"]
        if items:
            lines = [f"shared {lines[0]}", *[f"|a {words(item)}" for item in items]]
        chances = self.vw.predict(lines if items else lines[0])
        edges = list(accumulate(chances))
        place = bisect(edges, self.random() * edges[-1])
        return [(place, chances[place])], lines

    def learn(self, picks: Picks, lines: list, rewards: list[float]) -> None:
        for slot, ((place, chance), reward) in enumerate(zip(picks, rewards, strict=True)):
            if self.case == "list":
                lines[slot - LIST] = f"ccb slot {place}:{-reward}:{chance} |"
            elif self.case == "items":
                lines[1 + place] = f"0:{-reward}:{chance} {lines[1 + place]}"
            else:
                lines = f"{place + 1}:{-reward}:{chance} {lines[0]}"
        self.vw.learn(lines)


def measure(case: str, rounds: int, seed: int) -> list[object]:
    """The learners take turns, a block of decisions and then their rewards."""
    rng = np.random.default_rng(seed)
    learners = {"vw": Wabbit(case, seed), "FastLinUCB": Ours(case, seed)}
    blocks = {name: [] for name in learners}
    for _ in range(rounds // BLOCK):
        block = requests(case, BLOCK, rng)
        for name, learner in learners.items():
            start = harness.clock()
            decisions = [learner.decide(*request) for request in block]
            deciding = harness.clock() - start
            chances = [
                [click_chance(request, place) for place, _ in picks]
                for request, (picks, _) in zip(block, decisions, strict=True)
            ]
            clicks = (1.0 * (rng.random(np.shape(chances)) < chances)).tolist()
            start = harness.clock()
            for decision, rewards in zip(decisions, clicks, strict=True):
                learner.learn(*decision, rewards)
            blocks[name].append((deciding, harness.clock() - start, np.mean(chances)))
    later = {name: np.array(rows[len(rows) // 2 :]) for name, rows in blocks.items()}
    vw, ours = later.values()
    return [
        case,
        *(1e6 * np.median(rows[:, 0]) / BLOCK for rows in (ours, vw)),
        np.median(vw[:, 0] / ours[:, 0]),
        np.median(vw[:, :2].sum(axis=1) / ours[:, :2].sum(axis=1)),
        *(rows[:, 2].mean() for rows in (ours, vw)),
    ]


def main() -> None:
    args = harness.options(__doc__, SETTINGS, rounds=5_000)
    header = ["case", "`decide`, µs", "VW, µs", "speed-up", "with learning", "reward", "VW's"]
    harness.table(header, [measure(case, args.rounds, args.seed) for case in args.cases])


if __name__ == "__main__":
    main()
