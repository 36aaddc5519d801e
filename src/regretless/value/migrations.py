"""Read the value learners in files of format 1.

There a one-step learner kept its settings and counters in one vector, `_memory`. It began with the
fields of `_SHARED`, and went on with the method's own.
"""

import numpy as np

from regretless.core.schema import State
from regretless.core.seeds import seed_of_format_1

_SHARED = ("discount", "automatic", "first", "c", "power", "patience", "averaging", "leeway")
_PROGRESS = ("value_limit", "steps", "episodes", "radius", "reward_peak", "scaled", "diverged")


def _online(old: State, vectors: int, *own: str) -> tuple[State, State]:
    """Return the fields that all one-step learners have, and the method's own counters."""
    memory = dict(zip((*_SHARED, *_PROGRESS, *own), old["_memory"].tolist(), strict=True))
    progress = {name: memory[name] for name in _PROGRESS}
    fields = {name: part for name, part in old.items() if "_" not in (name[0], name[-1])}
    fields |= {
        "seed": seed_of_format_1(old["seed"]),
        "progress": progress | {name: bool(memory[name]) for name in ("scaled", "diverged")},
        "gains": old["_gains"],
        "vectors": old["_table"] if old["_gains"].size else np.zeros((vectors, 0)),
        "interleaved": old["_interleaved"],
        "origin": old["_origin"],
    }
    if "converged_" in old:
        fields["converged"] = old["converged_"]
    if "average" in old and old["_gains"].size:  # an option that was set later had no effect
        fields["average"] = (None, "all", "recent")[int(memory["averaging"])]
    return fields, {name: memory[name] for name in own}


def td_from_format_1(old: State) -> State:
    names = "decay", "scale", "pending", "pending_lag", "active", "next_state"
    fields, trace = _online(old, 5 if old["trace_decay"] else 2, *names)
    if old["_gains"].size:
        fields["trace_decay"] = trace["decay"]
    return fields | {"trace": trace | {"active": int(trace["active"])}, "episode": old["_episode"]}


def fast_lstd_from_format_1(old: State) -> State:
    return _online(old, 2, *"abcdef")[0] | {"history": old.get("_history")}


def gradient_td_from_format_1(old: State) -> State:
    fields, own = _online(old, 3, "method", "step_ratio", "scale")
    return fields | {"auxiliary": {"scale": own["scale"]}}


def centered_td_from_format_1(old: State) -> State:
    fields, epoch = _online(old, 5, "length", "growth", "steps", "drift")
    return fields | {"epoch": epoch}


def ilstd_from_format_1(old: State) -> State:
    fields, own = _online(old, 5, "moves", "rows")
    sums = old.get("_sums", np.zeros((0, 0)))
    entries = isinstance(sums, tuple) and dict(zip(("places", "values"), sums, strict=True))
    matrix = {"columns": None if entries else sums, "entries": entries or None}
    return fields | matrix | {"rows": int(own["rows"])}


def lstd_from_format_1(old: State) -> State:
    def named(parts: tuple[object, ...] | None, *names: str) -> State | None:
        return None if parts is None else dict(zip(names, parts, strict=True))

    return {name: part for name, part in old.items() if name[0] != "_"} | {
        "width": old["_width"],
        "answer": named(old["_answer"], "weights", "error", "route"),
        "sums": named(old["_sums"], "matrix", "target", "squares", "trace"),
        "history": old["_history"],
        "ending": named(old["_ending"], "fingerprint", "episode"),
    }


def history_from_format_1(old: State) -> State:
    """Each column was a field of its own, and sparse rows were three of them."""
    width, (fingerprint, episode) = old["width"], old["end"]
    fields = {"width": width, "ending": {"fingerprint": fingerprint, "episode": episode}}
    if "rewards" not in old:
        return fields | {"rows": None}
    rows = {name: old[name] for name in ("rewards", "terminated", "ratios", "follows")}
    rows |= {"labels": old["labels"], "actions": old.get("action_codes")}
    rows |= {"next_allowed": old.get("next_allowed"), "dense": None, "sparse": None}
    if "rows" in old:
        rows["dense"] = [old["rows"], old["next_rows"]]
    else:
        rows["sparse"] = [
            {name: old[f"{side}.{name}"] for name in ("data", "indices", "indptr")}
            | {"columns": width}
            for side in ("rows", "next_rows")
        ]
    return fields | {"rows": rows}
