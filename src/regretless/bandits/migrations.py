"""Turn the fields of bandits in files of format 1 into those of today."""

import numpy as np

from regretless.bandits.engine.changes import DETECTOR, MEANS
from regretless.bandits.engine.model import STATE, Model
from regretless.bandits.engine.runner import Runner
from regretless.bandits.kalman.kernels import FILTER
from regretless.bandits.offers.arms import Arms
from regretless.bandits.offers.catalogue import Catalogue
from regretless.bandits.offers.encoding import Encoding, ModelColumns
from regretless.bandits.offers.fields import Fields
from regretless.bandits.offers.provenance import LearnedRounds
from regretless.bandits.ridge.model import MOST_COLUMNS
from regretless.compiled.vectors import padded
from regretless.core.schema import State
from regretless.core.seeds import seed_of_format_1
from regretless.core.storage import restored
from regretless.rows.symmetric import packed_size

_LINEAR_OPTIONS = ("alpha", "ridge", "interactions", "feature_columns", "context_columns")


def bandit(old: State, **models: type[Model]) -> State:
    """`models` are the classes that the bandit may have, by the kind of their state."""
    options, method = old["options"], dict(old["method"])
    arms, items = old["arms"], old["catalogue"]
    used = method.pop("used", None)
    new = options | method | {"seed": seed_of_format_1(options["seed"]), "orphans": old["orphans"]}
    for name in () if "exact" in models else _LINEAR_OPTIONS:
        del new[name]
    new |= {"arms": None, "catalogue": None, "runner": None, "columns": (None, None)}
    new |= {"fields": Fields(), "takes_new_arms": False, "learned_rounds": LearnedRounds()}
    if arms is not None:
        slot_of = dict(zip(arms["names"], arms["slots"], strict=True))
        new["arms"] = restored(Arms, {"slot_of": slot_of, "free": arms["free"]})
    if items is not None:
        parts = dict(zip(("data", "indices", "indptr"), items["parts"], strict=True))
        fields = {"items": parts | {"columns": items["shape"][1]}, "live": items["live"]}
        new["catalogue"] = restored(Catalogue, fields | {"waste": items["waste"]})
    if old["widths"] is None:
        return new
    if max(old["widths"]) > MOST_COLUMNS:  # such rows can only be hashed ones
        new["fields"].hashing = "table"
    kept = [options["feature_columns"], options["context_columns"]]
    fields = {"widths": old["widths"], "kept": kept, "arms": arms is not None}
    fields |= {"interactions": options["interactions"], "main_effects": False}
    encoding = restored(Encoding, fields | {"centres": (None, None)})
    kind = next(iter(models))
    if len(models) > 1:
        kind = "exact" if used == "exact" else "tracking" if "phi" in old["model"] else "kalman"
    fields = _model(old["model"], options, encoding.layout)
    fields["slots"] = 0 if arms is None else len(arms["names"]) + len(arms["free"])
    fields |= _OWN_FIELDS[kind](old["model"], method, encoding.layout)
    model = restored(models[kind], fields)
    return new | {
        "runner": restored(
            Runner, {"encoding": encoding, "model": model, "places": [], "early": None}
        )
    }


def simple_learner(old: State, *names: str) -> State:
    """For the learners without features. `names` are the numbers that they still save."""
    options = old["options"] | {"seed": seed_of_format_1(old["options"]["seed"])}
    numbers = {name: old["state"][name] for name in ("draws", "learned", *names)}
    return options | numbers | old["tensors"]


def _record(dtype: np.dtype, values: State) -> State:
    """One record as a file has it. Missing fields are 0, and unbounded ones become finite."""
    return {
        name: np.array([np.clip(values.get(name, 0), -1e200, 1e200)], dtype[name].base)
        if dtype[name].base.kind == "f"
        else np.array([values.get(name, 0)], np.int64)
        for name in dtype.names or ()
    }


def _model(old: State, options: State, layout: ModelColumns) -> State:
    state = old["state"]
    usual = dict(zip(MEANS, state["usual"], strict=True))
    settings = {"ridge": options["ridge"], "half_life": options["half_life"]}
    return {
        "layout": layout._asdict(),
        "settings": settings | {"seed": options["seed"] % 2**63},
        "state": _record(STATE, state | {"alpha": -1}),
        "detector": _record(DETECTOR, state | usual),
        "changes": old["changes"],
    }


def _exact(old: State, method: State, layout: ModelColumns) -> State:
    state, k, d = old["state"], layout.features + 1, (layout.context + 1) * layout.arms
    size, own_size = padded(k), padded(d)
    z, x, gram, own_grams = slice(0, k), slice(size, size + d), old["gram"], old["own_grams"]
    u, P, C = np.split(old["own"], [own_size, own_size + packed_size(own_size)], axis=1)
    voters = {"voters": method["samples"]} if "samples" in method else {}
    return voters | {
        "grows": False,
        "beta": old["shared"][:size],
        "Q": old["shared"][size:],
        "u": u,
        "P": P,
        "C": C.reshape(len(C), k, own_size),
        "zz": gram[:, z],
        "zy": gram[:, -1],
        "xx": own_grams[:, :, x],
        "xz": own_grams[:, :, z],
        "xy": own_grams[:, :, -1],
        "z_frame": old["frame"][:, :size],
        "x_frame": old["frame"][:, size:],
        "z_measures": old["columns"][:, z],
        "x_measures": old["columns"][:, x],
        "waiting": old["pending"][:, : size + own_size + 2],
        "ridges": np.array(state["ridges"]),
        "counts": np.array([state["learned"] - state["waiting"], state["rebuild"]]),
    }


def _kalman(old: State, method: State, layout: ModelColumns) -> State:
    sums, (_, _, ends), _ = old["index"]
    return {
        "most_cells": method["cells"],
        "numbers": _record(FILTER, old["state"]),
        "offsets": old["offsets"],
        "table": {"places": old["cells_used"]}
        | {n: old[n] for n in ("cells", "leading", "scales")},
        "memory": {"places": old["keys_used"]} | {n: old[n] for n in ("keys", "plays", "sites")},
        "sums": sums,
        "summed": np.flatnonzero(np.diff(ends)),
    }


def _tracking(old: State, method: State, layout: ModelColumns) -> State:
    return {"method": method["method"], "descent": old["descent"], "phi": old["phi"]}


def _phased(old: State, method: State, layout: ModelColumns) -> State:
    cycle = np.array([old["state"][name] for name in ("found", "greedy_left", "cycles")])
    arrays = {name: old[name] for name in ("basis", "theta", "factor", "descent")}
    return arrays | {"fast": method["method"] == "gd", "cycle": cycle}


def _tallies(old: State, method: State, layout: ModelColumns) -> State:
    plays, means = old["tallies"].T
    return {"plays": plays, "means": means, "overall": np.array([old["state"]["mean"]])}


_OWN_FIELDS = {
    "exact": _exact,
    "kalman": _kalman,
    "tracking": _tracking,
    "phased": _phased,
    "tallies": _tallies,
}
