"""Finite worlds for `truth.py`. `sepsis` and `vitals` read public data from REGRETLESS_DATA."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from regretless.envs.logged import Array, LoggedWorld, Rng
from regretless.envs.subscriptions import subscriptions


def softmax(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def sepsis(vitals: bool = False) -> LoggedWorld:
    """ICU-Sepsis under the clinicians' policy: 713 states by id, or by 47 noisy measurements."""
    data = dict(np.load(Path(os.environ["REGRETLESS_DATA"]) / "icu_sepsis/dynamics.npz"))
    moves, rewards, centres = data["tx_mat"], data["r_mat"], data["state_cluster_centers"]
    terminal = np.arange(len(moves)) >= 713
    behaviour = np.where(terminal[:, None], 1 / 25, data["expert_policy"])

    def observe(state: Array, rng: Rng) -> dict[str, Array]:
        if not vitals:
            return {"state": state}
        noise = rng.normal(size=(len(state), 47)) * 0.05 * centres[:713].std(axis=0)
        return {f"vital_{i}": column for i, column in enumerate((centres[state] + noise).T)}

    return LoggedWorld(
        moves=moves,
        mean_reward=(moves * rewards).sum(axis=2),
        draw_reward=lambda s, a, after, rng: rewards[s, a, after],
        start=data["d_0"] / data["d_0"].sum(),
        behaviour=behaviour,
        terminal=terminal,
        observe=observe,
        actions=tuple(range(25)),
        discount=0.99,
        episodes=20_000,
        categorical=() if vitals else ("state",),
    )


def machines() -> LoggedWorld:
    """Machines wear out and the crew repairs them too late. Logs stop after 12 months."""
    wear, load = np.divmod(np.arange(150), 3)
    after_action = np.stack([wear, wear // 2, 0 * wear], axis=1)  # run, service, replace
    next_load = 0.7 * np.eye(3) + 0.1
    moves = np.zeros((150, 3, 50, 3))
    for state, action, rise in np.ndindex(150, 3, 4):
        worn = min(49, after_action[state, action] + rise + 2 * load[state])
        moves[state, action, worn] += next_load[load[state]] / 4
    output = (8 + 2 * load[:, None]) * (1 - (after_action / 45) ** 2)
    reward = output - np.array([0.0, 5.0, 14.0])

    def observe(state: Array, rng: Rng) -> dict[str, Array]:
        return {
            "vibration": 0.2 * (wear[state] + rng.random(len(state))),
            "load": np.array(["light", "normal", "heavy"])[load[state]],
            "room_temperature": rng.normal(21, 2, len(state)),
        }

    scores = np.stack([0 * wear, (wear - 42) / 8, (wear - 46) / 6], axis=1)
    return LoggedWorld(
        moves=moves.reshape(150, 3, 150),
        mean_reward=reward,
        draw_reward=lambda s, a, after, rng: reward[s, a] + rng.normal(0, 2, len(s)),
        start=(wear < 30) / 90,
        behaviour=0.85 * softmax(scores) + 0.05,
        terminal=np.zeros(150, bool),
        observe=observe,
        actions=("run", "service", "replace"),
        discount=0.9,
        episodes=2_000,
        horizon=12,
    )


def placebo() -> LoggedWorld:
    """As `machines`, but no action changes anything: every verdict of "better" is false."""
    world = machines()
    moves = np.einsum("sa,sat->st", world.behaviour, world.moves)
    reward = (world.behaviour * world.mean_reward).sum(axis=1)
    return replace(
        world,
        moves=np.repeat(moves[:, None], 3, axis=1),
        mean_reward=np.repeat(reward[:, None], 3, axis=1),
        draw_reward=lambda s, a, after, rng: reward[s] + rng.normal(0, 2, len(s)),
    )


def offers() -> LoggedWorld:
    """One-step decisions: which price cut to show a visitor. The reward is the margin of a sale."""
    age, channel = np.divmod(np.arange(241), 4)  # the last state is the end
    cut = np.array([0.0, 5.0, 10.0, 20.0])
    response = 0.16 * np.exp(-(((age - 8) / 14) ** 2)) + 0.07 * (channel == 1)
    buys = 1 / (1 + np.exp(2.2 - 0.3 * channel[:, None] - response[:, None] * cut))
    terminal = np.arange(241) == 240

    def observe(state: Array, rng: Rng) -> dict[str, Array]:
        return {
            "age": 18 + age[state],
            "channel": np.array(["search", "email", "social", "direct"])[channel[state]],
            "seconds_on_page": rng.exponential(40, len(state)),
        }

    return LoggedWorld(
        moves=np.broadcast_to(terminal.astype(float), (241, 4, 241)),
        mean_reward=buys * (30 - cut),
        draw_reward=lambda s, a, after, rng: (rng.random(len(s)) < buys[s, a]) * (30 - cut[a]),
        start=~terminal / 240,
        behaviour=softmax(np.outer(age - 20, cut) / 500),
        terminal=terminal,
        observe=observe,
        actions=("none", "5 off", "10 off", "20 off"),
        discount=0.99,
        episodes=50_000,
    )


def long_run() -> LoggedWorld:
    """One machine, watched for 5,000 months."""
    return replace(machines(), episodes=1, horizon=5_000)


def rare() -> LoggedWorld:
    """As `offers`, but a log of 2,000 visitors holds about ten sales."""
    world = offers()
    buys = world.mean_reward / 1000
    return replace(
        world,
        mean_reward=buys,
        draw_reward=lambda s, a, after, rng: (rng.random(len(s)) < buys[s, a]) * 1.0,
        episodes=2_000,
    )


def heavy() -> LoggedWorld:
    """As `subscriptions`, but rewards are multiplied by log-normal noise with σ = 2."""
    world = subscriptions()
    mean = world.mean_reward
    return replace(
        world,
        draw_reward=lambda s, a, after, rng: mean[s, a] * rng.lognormal(-2, 2, len(s)),
        episodes=500,
    )


def restricted() -> LoggedWorld:
    """As `machines`, but there is no service under heavy load, and no replacing a young machine."""
    world = machines()
    wear, load = np.divmod(np.arange(150), 3)
    allowed = np.stack([wear >= 0, load < 2, wear >= 20], axis=1)
    behaviour = world.behaviour * allowed
    return replace(
        world,
        behaviour=behaviour / behaviour.sum(axis=1, keepdims=True),
        mean_reward=np.where(allowed, world.mean_reward, -20.0),
    )


def deadline() -> LoggedWorld:
    """As `machines`, but all ends after 6 months, and no state column tells the month."""
    world = machines()
    inner = np.append(np.tile(np.arange(150), 6), 0)
    moves = np.zeros((901, 3, 901))
    for first in range(0, 750, 150):
        moves[first : first + 150, :, first + 150 : first + 300] = world.moves
    moves[750:, :, 900] = 1
    return replace(
        world,
        moves=moves,
        mean_reward=world.mean_reward[inner],
        draw_reward=lambda s, a, after, rng: world.draw_reward(inner[s], a, after, rng),
        start=np.pad(world.start, (0, 751)),
        behaviour=world.behaviour[inner],
        terminal=np.arange(901) == 900,
        observe=lambda state, rng: world.observe(inner[state], rng),
    )


def hidden() -> LoggedWorld:
    """Pushing a customer earns 1 now and costs 2 next time, through a grudge that is not logged."""
    grudge = np.array([0, 1, 0])
    moves = np.broadcast_to(np.array([[0.8, 0, 0.2], [0, 0.8, 0.2]]), (3, 2, 3))
    reward = np.array([0.0, 1.0]) - 2 * grudge[:, None]
    return LoggedWorld(
        moves=moves,
        mean_reward=reward,
        draw_reward=lambda s, a, after, rng: reward[s, a] + rng.normal(size=len(s)),
        start=np.array([1.0, 0, 0]),
        behaviour=np.full((3, 2), 0.5),
        terminal=np.array([False, False, True]),
        observe=lambda state, rng: {"weather": rng.normal(size=len(state))},
        actions=("wait", "push"),
        discount=0.95,
        episodes=2_000,
    )


def blind() -> LoggedWorld:
    """As `machines`, but the log does not show the wear."""
    world = machines()
    return replace(world, observe=lambda state, rng: {"load": world.observe(state, rng)["load"]})


def blurred() -> LoggedWorld:
    """As `machines`, but the vibration is measured with an error of a tenth of its range."""
    world = machines()

    def observe(state: Array, rng: Rng) -> dict[str, Array]:
        columns = world.observe(state, rng)
        return columns | {"vibration": columns["vibration"] + rng.normal(0, 1, len(state))}

    return replace(world, observe=observe)


WORLDS: dict[str, Callable[[], LoggedWorld]] = {
    "machines": machines,
    "offers": offers,
    "sepsis": sepsis,
    "vitals": lambda: sepsis(vitals=True),
    "placebo": placebo,
    "subscriptions": subscriptions,
    "long_run": long_run,
    "rare": rare,
    "heavy": heavy,
    "restricted": restricted,
    "deadline": deadline,
    "hidden": hidden,
    "cut_short": lambda: replace(machines(), horizon=3),
    "blind": blind,
    "blurred": blurred,
}
