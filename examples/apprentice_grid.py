"""The picture of Auer's talk: where imitation and inverse RL act well, after a few demonstrations.

    python examples/apprentice_grid.py [apprentice.png] [--seed 0]

An expert crosses a slippery landscape to a goal, and minds some kinds of ground more than others.
The apprentices see its routes, which cover under a fifth of the cells. Then the walls move.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter, label

import regretless as rl

SIDE, GROUNDS, DISCOUNT, ROUTES = 24, 4, 0.97, 40


@dataclass
class Trial:
    """`worlds`, `walls` and each of `policies` are pairs: before and after the walls move."""

    ground: np.ndarray
    walls: list[np.ndarray]
    worlds: list[rl.mdp.MDP]
    visited: np.ndarray
    policies: dict[str, list[np.ndarray]]

    def gaps(self, name: str, moved: int) -> tuple[np.ndarray, np.ndarray]:
        """In each open cell, how far this policy and a random one are behind the expert."""
        world, cells = self.worlds[moved], ~self.walls[moved].ravel()
        best = world.solve(DISCOUNT).values
        policies = self.policies[name][moved], np.full(world.shape, 0.25)
        own, random = ((best - world.evaluate(policy, DISCOUNT))[cells] for policy in policies)
        return own, random

    def share(self, name: str, moved: int) -> float:
        """Of the way from a random policy's value to the expert's, over all starts."""
        own, random = self.gaps(name, moved)
        return float(1 - own.sum() / random.sum())

    @property
    def coverage(self) -> float:
        return float(self.visited.sum() / (~self.walls[0]).sum())


def draw_walls(rng: np.random.Generator) -> np.ndarray:
    """Straight walls that leave the corners open and all open cells connected."""
    while True:
        walls = np.zeros((SIDE, SIDE), bool)
        for number in range(8):
            line, first = rng.integers(2, SIDE - 2), rng.integers(SIDE - 8)
            (walls if number % 2 else walls.T)[line, first : first + 9] = True
        if label(~walls)[1] == 1:
            return walls


def run(seed: int) -> Trial:
    rng = np.random.default_rng(seed)
    ground = gaussian_filter(rng.normal(size=(GROUNDS, SIDE, SIDE)), (0, 1.2, 1.2)).argmax(axis=0)
    ground[-1, -1] = GROUNDS  # the goal
    features = np.eye(GROUNDS + 1)[ground.ravel()]
    rewards = np.append(-rng.uniform(0.2, 3, GROUNDS), 1.0)[ground]
    walls, worlds = [draw_walls(rng), draw_walls(rng)], []
    for blocked in walls:
        letters = np.where(blocked, "#", ".")
        letters[0, 0], letters[-1, -1] = "S", "G"
        layout = ["".join(line) for line in letters]
        worlds.append(
            rl.envs.grid(layout, slip=0.1, rewards=rewards, at_goal="stay", keep_walls=True)
        )

    expert = worlds[0].solve(DISCOUNT).policy
    shown = rl.inverse.demonstrate(worlds[0], expert, episodes=ROUTES, steps=80, seed=seed)
    firsts = np.unique(shown.states, return_index=True)[1]
    # The row at which the routes would come to cover a fifth of the cells.
    rows = np.append(np.sort(firsts), [len(shown.states)] * SIDE**2)[((~walls[0]).sum() - 1) // 5]
    states, actions, episodes = (part[: rows // 80 * 80] for part in shown)  # whole routes

    policies = {"Imitation": [rl.inverse.Imitation(worlds[0]).fit(states, actions).policy_] * 2}
    for learner in (rl.inverse.FeatureMatching, rl.inverse.GradientIRL, rl.inverse.LikelihoodIRL):
        irl = learner(worlds[0], features, discount=DISCOUNT)
        with warnings.catch_warnings(action="ignore", category=rl.inverse.FitWarning):
            irl.fit(states, actions, episodes=episodes)  # this expert never errs
        greedy = learner is rl.inverse.FeatureMatching  # whose weights have no scale
        policies[learner.__name__] = [irl.plan(world, greedy=greedy) for world in worlds]
    return Trial(ground, walls, worlds, np.isin(np.arange(SIDE**2), states), policies)


def draw(trial: Trial) -> Figure:
    figure = Figure(figsize=(10.5, 6.8), layout="constrained")
    for moved, (left, *others) in enumerate(figure.subplots(2, 3)):
        walls = trial.walls[moved]
        left.imshow(np.ma.array(trial.ground, mask=walls), cmap="Pastel2", vmin=0, vmax=7)
        left.set_title(
            "The walls move" if moved else f"Expert's routes: {trial.coverage:.0%} of cells"
        )
        if not moved:
            left.scatter(*np.nonzero(trial.visited.reshape(SIDE, SIDE))[::-1], s=9, c="#b3261e")
        for axes, name in zip(others, ("Imitation", "GradientIRL"), strict=True):
            own, random = trial.gaps(name, moved)
            error = np.full(walls.shape, np.nan)
            error[~walls] = own / random.clip(min=1e-3)
            image = axes.imshow(error, cmap="Oranges", vmin=0, vmax=1)
            axes.set_title(f"{name}: {trial.share(name, moved):.1%} of the way")
        for axes in (left, *others):
            axes.set(xticks=[], yticks=[], facecolor="#1c2330")
    figure.colorbar(image, ax=figure.axes, shrink=0.6, label="Value lost: 0 expert, 1 random")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", nargs="?", default="apprentice.png")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    trial = run(args.seed)
    print(f"The routes cover {trial.coverage:.1%} of the cells.\n{'':16}   same   moved")
    for name in trial.policies:
        print(f"{name:16}{trial.share(name, 0):7.1%}{trial.share(name, 1):8.1%}")
    draw(trial).savefig(args.picture, dpi=90)
