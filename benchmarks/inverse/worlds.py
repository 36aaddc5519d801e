"""Worlds with known rewards, for the benchmarks and tests of apprenticeship learning."""

import json
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from scipy.ndimage import binary_dilation

import regretless as rl


def featured(mdp: rl.mdp.MDP, width: int, seed: int) -> tuple[rl.mdp.MDP, np.ndarray, np.ndarray]:
    """The model paying rewards of about unit size, their random features, and their weights."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(*mdp.shape, width))
    weights = rng.normal(size=width) / np.sqrt(width)
    return mdp.with_rewards(features @ weights), features, weights


def share(
    mdp: rl.mdp.MDP, policy: np.ndarray, discount: float, expert: np.ndarray | None = None
) -> float:
    """How far `policy` gets from a random one's value to the expert's or best, over all starts."""
    random = mdp.allowed / mdp.allowed.sum(axis=1, keepdims=True)
    expert = mdp.solve(discount).policy if expert is None else expert
    low, own, high = (mdp.evaluate(each, discount).mean() for each in (random, policy, expert))
    return float((own - low) / (high - low))


def covered(seed: int, *, known: bool, covariance: str = "outer", steps: int = 50) -> np.ndarray:
    """Whether each 95% interval holds its weight, for one simulated expert in a random world."""
    mdp, features, weights = featured(rl.envs.random_mdp(30, 3, 3, seed=seed), 4, seed)
    expert = rl.inverse.soft_policy(mdp, discount=0.95)
    shown = rl.inverse.demonstrate(mdp, expert, episodes=40, steps=steps, seed=seed)
    irl = rl.inverse.LikelihoodIRL(
        mdp if known else None, features, discount=0.95, covariance=covariance
    )
    low, high = irl.fit(shown.states, shown.actions, episodes=shown.episodes).intervals().T
    return (low <= weights) & (weights <= high) & np.isfinite(high)


def mazes(folder: Path) -> tuple[rl.mdp.MDP, pl.DataFrame, pl.DataFrame]:
    """The twelve mazes of Ho et al. (2022) as one model, its features, and people's steps.

    A state is (maze, x, y). The features say whether the goal is still to be reached, whether a
    move bumps, whether it ends beside a wall or at the edge, and how much nearer it gets as the
    crow flies.
    """
    layouts = json.loads((folder / "mazes.json").read_text("utf-8"))
    blocks, states, rows = [], [], []
    for name, lines in layouts.items():
        maze = rl.envs.grid(lines, slip=0, at_goal="stay", walls="#0123456789")
        letters, cells = np.array([list(line) for line in lines]), np.array(maze.states)
        goal, ahead = np.argwhere(letters == "G")[0], maze.transitions.indices.reshape(-1, 4)
        far, walls = np.linalg.norm(cells - goal, axis=1), ~np.isin(letters, list("SG."))
        beside = binary_dilation(walls)[*cells.T]
        edge = ((cells == 0) | (cells == len(lines) - 1)).any(axis=1)
        names = [(name, int(column), len(lines) - 1 - int(row)) for row, column in cells]
        for (s, a), after in np.ndenumerate(ahead):
            cues = 1, after == s, beside[after], edge[after], far[s] - far[after]
            rows.append((*names[s], maze.actions[a], *(float(cue * (far[s] > 0)) for cue in cues)))
        blocks.append(maze.transitions)
        states += names
    model = rl.mdp.MDP(sparse.block_diag(blocks), 0, states=states, actions=maze.actions)
    columns = ["maze", "x", "y", "action", "move", "bump", "beside_wall", "at_edge", "nearer"]
    return model, pl.DataFrame(rows, columns, orient="row"), pl.read_csv(folder / "steps.csv.gz")
