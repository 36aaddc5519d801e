"""Learners that go round by round: bandits, labelling, tuning and exploration."""

from functools import cache

import numpy as np
from sklearn.linear_model import RidgeClassifier

from regretless import bandits, envs, explore, labelling, read_log, tune

TABLE = np.sin(np.arange(1.0, 601) ** 1.5).reshape(100, 3, 2)
SPACE = {"x": tune.Real(0, 1), "n": tune.Integer(1, 4), "kind": tune.Choice(["a", "b"])}
EDGES = [("a", "b"), ("a", "b"), ("b", "c"), ("a", "c")]


def play_features(bandit, t):
    choice = bandit.choose(TABLE[t])
    bandit.learn(choice, TABLE[t, choice.index] @ [1.0, -0.5] + TABLE[-t, 0, 0] / 3)
    return [choice.index, choice.probability, choice.estimate]


def play_alone(bandit, t):
    choice = bandit.choose()
    arm = choice.index if isinstance(bandit, bandits.FixedShare) else choice.arm
    bandit.learn(choice, abs(TABLE[t, 0, 0]) / (1 + arm))
    return [arm, choice.probability]


def play_path(router, t):
    route = router.choose()
    router.learn(route, abs(TABLE[t].ravel()[route.edges]))
    return [*route.edges.tolist(), *route.probabilities.tolist()]


def play_trial(study, t):
    trial = study.ask()
    study.tell(trial, (trial.params["x"] - 0.3) ** 2 + trial.params["n"] + TABLE[t, 0, 0] / 9)
    return [trial.number, trial.params["x"], trial.params["n"]]


def play_label(labeller, t):
    rows = labeller.resume(RidgeClassifier(), TABLE[:, 0]).ask(1)
    labeller.tell(rows, TABLE[rows, 0, 0] > 0.2)
    return [*rows.tolist(), labeller.gain_]


def play_arms(bandit, t):
    choice = bandit.choose(context=TABLE[t, 0])
    bandit.learn(choice, TABLE[t, 0, 0] * choice.index + TABLE[-t, 0, 0] / 3)
    return [choice.index, choice.probability]


def play_catalogue(bandit, t):
    choice = bandit.choose(rows=[t % 3, 3, 4])
    bandit.learn(choice, choice.index / 2 + TABLE[-t, 0, 0] / 3)
    return [choice.index, choice.probability]


def warm_on_items(**options):
    items = {"item": ["n0", "n1", "n2"], "size": TABLE[0, :3, 1]}
    rows = {"age": TABLE[:6, 0, 0], "item": items["item"] * 2, "reward": TABLE[:6, 1, 0]}
    return bandits.LinUCB(**options).fit(read_log(rows, action="item", items=items))


def play_dicts(bandit, t):
    context = {"age": float(TABLE[t, 0, 0]), "tags": ["a", "b"][: t % 3]}
    items = [{"id": f"n{i}", "size": float(TABLE[t, i, 1])} for i in range(3)]
    is_amount = isinstance(bandit, bandits.ContextualContinuum)
    choice = bandit.decide(context, None if is_amount else items)
    bandit.learn(choice, TABLE[t, 0, 0] * choice.index + TABLE[-t, 0, 0] / 3)
    return [choice.index, choice.probability, choice.estimate]


def played(play, cls, *data, **options):
    def make(**place):
        learner = cls(*data, seed=0, **options, **place)
        for t in range(30):
            play(learner, t)
        return learner

    def use(learner):
        repr(learner)
        return [play(learner, t) for t in range(30, 36)]

    return make, use


river, wide_river = cache(lambda: envs.riverswim(3)), cache(envs.continuous_riverswim)


def exploring(cls, **options):
    def use(saved):
        resumed = explore.simulate(saved, river(), 60).learner
        visits = resumed.visits_
        misfit = np.abs(resumed.rewards_ - river().rewards)[visits > 0].max(initial=0)
        answers = saved.steps_, resumed.steps_, visits.sum(), resumed.counts_.sum(), misfit
        resumed.observe(0, resumed.act(0), 0.0, 1)
        resumed.route(2)
        return answers

    return lambda: explore.simulate(cls(**options), river(), 200).learner, use


def _use_adaptive(saved):
    resumed = explore.simulate(saved, wide_river(), 60).learner
    resumed.predict(resumed.cells_.mean(axis=1))
    return saved.steps_, resumed.steps_


KINDS = {
    "bandits.LinUCB": played(play_features, bandits.LinUCB, changes="detect"),
    "bandits.LinUCB-arms": played(play_arms, bandits.LinUCB, arms=["a", "b"], half_life=50),
    "bandits.LinUCB-catalogue": played(play_catalogue, bandits.LinUCB, catalogue=TABLE[:5, 0]),
    "bandits.LinTS": played(play_features, bandits.LinTS),
    "bandits.FastLinUCB": played(play_features, bandits.FastLinUCB, method="kalman"),
    "bandits.FastLinUCB-svrg": played(play_features, bandits.FastLinUCB, method="svrg"),
    "bandits.PEGE": played(play_features, bandits.PEGE),
    "bandits.PEGE-gd": played(play_features, bandits.PEGE, method="gd"),
    "bandits.UCB1": played(play_features, bandits.UCB1),
    "bandits.EpsilonGreedy": played(play_features, bandits.EpsilonGreedy),
    "bandits.Thompson": played(play_features, bandits.Thompson),
    "bandits.FixedShare": played(play_alone, bandits.FixedShare, 3),
    "bandits.Continuum": played(play_alone, bandits.Continuum, 0, 1),
    "bandits.Continuum-ucbc": played(play_alone, bandits.Continuum, 0, 1, method="ucbc"),
    "bandits.ContextualContinuum": played(play_dicts, bandits.ContextualContinuum, 0, 1),
    "bandits.LinUCB-items": played(play_dicts, warm_on_items),
    "bandits.LinUCB-dicts": played(play_dicts, bandits.LinUCB),
    "bandits.ShortestPath": played(play_path, bandits.ShortestPath, EDGES, "a", "c", switches=1),
    "labelling.Labeller": played(
        play_label, labelling.Labeller, RidgeClassifier(), TABLE[:, 0], cost=0
    ),
    "tune.Study": played(play_trial, tune.Study, SPACE, method="uct-talk"),
    "tune.Study-uct": played(play_trial, tune.Study, SPACE),
    "tune.Study-sqlite": played(play_trial, tune.Study, SPACE, method="uct-talk"),
    "explore.UCRL": exploring(explore.UCRL),
    "explore.UCRL-l1": exploring(explore.UCRL, confidence="l1"),
    "explore.UCRL-detect": exploring(explore.UCRL, changes="detect"),
    "explore.UCRL-restart": exploring(explore.UCRL, changes="restart", window=150),
    "explore.UCRL-window": exploring(explore.UCRL, changes="window", window=150),
    "explore.PSRL": exploring(explore.PSRL),
    "explore.RMax": exploring(explore.RMax, known=5),
    "explore.E3": exploring(explore.E3, known=5),
    "explore.QLearning": exploring(explore.QLearning),
    "explore.Explorer": exploring(explore.Explorer, radius=9),
    "explore.AdaptiveUCRL": (
        lambda: explore.simulate(explore.AdaptiveUCRL(), wide_river(), 200).learner,
        _use_adaptive,
    ),
}
