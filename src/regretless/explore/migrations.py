"""The learners' files of format 1, in which one set of records served all the methods."""

import numpy as np

from regretless.core.schema import State
from regretless.explore.common.counts import NEVER

_COUNTS = "visits limit begin length capacity=room first total squares"


def ucrl_from_format_1(old: State) -> State:
    options = old["_options"]
    changes = {0: None, 1: "restart", 2: "window", 3: "detect"}[options["changes"]]
    timed = changes in ("restart", "window")
    new = _learner(old, "delta growth") | {
        "confidence": {0: "kl", 1: "l1"}[old["_method"]],
        "span": options["span"] or None,
        "changes": changes,
        "switches": options["switches"] if timed and not options["window"] else None,
        "window": options["window"] or None,
        "probing": options["probing"] if changes == "detect" else None,
    }
    if "tables" in old:
        (head, _, pairs, _, _), (tests, recent, steps, restarts, _) = old["tables"], old["notes"]
        new["balls"] = _pick(pairs, "visits=counted reward radius multiplier")
        new["forgetting"] = changes and {
            "status": _pick(head, "due restarted oldest newest width"),
            "restarts": np.append(restarts["time"], 0),
            "steps": steps,
            "tests": tests,
            "recent": recent,
        }
    return new


def psrl_from_format_1(old: State) -> State:
    return _learner(old, "prior sparse_rewards")


def rmax_from_format_1(old: State) -> State:
    return _learner(old, "known")


def e3_from_format_1(old: State) -> State:
    return _learner(old, "known threshold") | {"horizon": old["_options"]["horizon"] or None}


def q_learning_from_format_1(old: State) -> State:
    initial = old["_options"]["initial"]
    new = _learner(old, "epsilon discount") | {"optimistic": initial}
    if "tables" in old:
        new["q"] = old["tables"][2]["pay"] + initial / (1 - new["discount"])
        new["model"]["pairs"]["limit"] = np.full(len(new["q"]), NEVER)
    return new


def explorer_from_format_1(old: State) -> State:
    options = old["_options"]
    new = _learner(old, "discovery novelty progress surprise") | {
        "radius": options["radius"] if options["radius"] < 1e300 else None,
        "start": options["home"] if options["home"] >= 0 else None,
        "reset": options["reset"] if options["reset"] >= 0 else None,
    }
    if "tables" in old:
        new["curiosity"] = {
            "search": _pick(old["tables"][0], "home due highest=gain"),
            "states": _pick(old["notes"][4], "found first waiting queue hops distance=reach steps"),
            "progress": old["tables"][2]["multiplier"],
        }
    return new


def adaptive_ucrl_from_format_1(old: State) -> State:
    new = dict(old["options"], generator=None)
    new["reward_range"], new["horizon"] = new.pop("declared"), new["horizon"] or None
    new["states"], new["actions"] = old["spaces"]
    if "tables" in old:
        (head, nodes, cells, pairs, moves), (boxes, history) = old["tables"], old["arrays"]
        clock = (
            "actions time used rounds due deadline ended key=salt work discount horizon optimism"
        )
        new["model"] = {
            "clock": _pick(head, f"{clock} high low paid top bottom")
            | {"guessing": np.zeros(1, np.int64), "unseen": np.zeros(1)},
            "nodes": nodes,
            "cells": _pick(cells, "first count best value change greedy=plain variance"),
            "pairs": _pick(pairs, _COUNTS),
            "moves": moves,
            "boxes": boxes,
            "history": history,
        }
    return new


def _learner(old: State, options: str) -> State:
    """The fields of every tabular learner, with those of its options that have kept their form."""
    new = _pick(old["_options"], options)
    new |= {"seed": old["_seed"], "reward_range": old["_declared"], "generator": old.get("rng")}
    if "tables" in old:
        (head, states, pairs, moves, jumps), (low, high) = old["tables"], old["range"]
        clock = "actions allowed_pairs=choices time since rounds began deadline used work key=salt"
        told = {"low": np.array([low]), "high": np.array([high]), "communicating": 0 * head["time"]}
        planned = {"planned": (states["action"] >= 0).astype(np.int64)}
        new["model"] = {
            "clock": _pick(head, f"{clock} converged=settled gain") | told,
            "states": _pick(states, "action value change previous=earlier") | planned,
            "pairs": _pick(pairs, f"{_COUNTS} allowed reward=pay ceiling"),
            "moves": moves,
            "jumps": jumps,
        }
    return new


def _pick(old: State, names: str) -> State:
    """The entries of these names. "new=old" gives one a new name."""
    return {name.partition("=")[0]: old[name.rpartition("=")[2]] for name in names.split()}
