"""The world of `regretless demo`."""

import numpy as np

from regretless.envs.logged import LoggedWorld

_LEVELS = 30


def subscriptions() -> LoggedWorld:
    """Subscribers drift away, and the team saves its discounts for those who are all but gone.

    A call or a discount costs money now and lifts a subscriber's visits, which keeps her longer.
    The log covers a year, so those who stay are cut off.
    """
    visits, plan = np.divmod(np.arange(2 * _LEVELS + 1), 2)  # the last state has cancelled
    terminal = visits == _LEVELS
    fee = np.array([10.0, 30.0])[plan]
    reward = np.column_stack([fee, fee - 12, 0.6 * fee])
    moves = np.zeros((len(visits), 3, len(visits)))
    for state, action in np.ndindex(len(visits), 3):
        lifted = visits[state] + (0, 8, 3)[action]
        leaves = 1.0 if terminal[state] else 0.01 + 0.5 * np.exp(-lifted / 4)
        after = 2 * np.clip(lifted + np.arange(-4, 1), 0, _LEVELS - 1) + plan[state]
        np.add.at(moves[state, action], after, (1 - leaves) / len(after))
        moves[state, action, -1] = leaves
    urge = 0.5 * np.exp(-visits / 5)

    def observe(state: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {
            "visits": visits[state],
            "plan": np.array(["basic", "premium"])[plan[state]],
            "minutes_since_login": rng.exponential(300, len(state)).round(),
        }

    return LoggedWorld(
        moves=moves,
        mean_reward=reward,
        draw_reward=lambda s, a, after, rng: (reward[s, a] + rng.normal(0, 2, len(s))).round(2),
        start=~terminal / (2 * _LEVELS),
        behaviour=np.column_stack([0.75 - urge, np.full(len(urge), 0.12), 0.13 + urge]),
        terminal=terminal,
        observe=observe,
        actions=("nothing", "call", "discount"),
        discount=0.9,
        episodes=5_000,
        horizon=12,
    )
