"""What the audit catches, how seldom it stops a sound log, and what it costs.

    uv run python benchmarks/offline/audit.py --case traps --runs 200

traps     `improve` on placebos that each break one assumption; see traps.py.
clusters  How often the intervals hold the truth, with `cluster=`.
sound     The audit alone on sound logs, each with and without its propensities.
time      The audit's processor time as a share of the job's.

REGRETLESS_DATA names the folder of public data; without it, sepsis and ACIC are left out.
"""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness
import numpy as np
import polars as pl
from offline import one_step, traps, worlds

import regretless as rl
from regretless.envs.logged import LoggedWorld
from regretless.offline.audit.checks import audit

Rng = np.random.Generator
Maker = Callable[[Rng], traps.Case]


def run_traps(runs: int, seed: int) -> None:
    rows = []
    for name, make in traps.TRAPS.items():
        stops = better = 0
        for run in range(runs):
            table, options = make(np.random.default_rng([seed, run]))
            try:
                better += rl.improve(rl.read_log(table, **options), seed=run).verdict == "better"
            except rl.InputError:
                stops += 1
        rows.append([name.replace("_", " "), runs, stops, better])
    harness.table(["trap", "runs", "stopped", 'false "better"'], rows)


def run_clusters(runs: int, seed: int) -> None:
    rows = []
    for count in (20, 60):
        held = np.zeros(3)
        for run in range(runs):
            table = traps.by_cluster(np.random.default_rng([seed, run]), count)
            result = rl.improve(rl.read_log(table, cluster="group"), seed=run)
            held += [e.low <= 0 <= e.high for e in (result.baseline, result.value, result.gain)]
        rows.append([count, runs, *(f"{share:.1%}" for share in held / runs)])
    harness.table(["clusters", "runs", "baseline covered", "value covered", "gain covered"], rows)


def sound_logs() -> Iterator[tuple[str, Maker]]:
    data = os.environ.get("REGRETLESS_DATA")
    for name in ("machines", "placebo", "offers", *(("sepsis", "vitals") if data else ())):
        yield name, partial(_of_world, cache(worlds.WORLDS[name]))
    yield (
        "classes",
        lambda rng: (one_step.classes(rng.choice(one_step.CLASS_TABLES), rng).log(), {}),
    )
    yield "effects", _of_effects
    yield "a few labels", lambda rng: (traps.labels(rng, int(10 ** rng.uniform(1.5, 4))), {})
    if data:
        yield "ACIC", partial(_of_acic, Path(data) / "acic")


def _of_world(make: Callable[[], LoggedWorld], rng: Rng) -> traps.Case:
    """A tenth of the logs have the world's own size, and the rest are smaller."""
    world = make()
    share = 1 if rng.random() < 0.1 else 10 ** rng.uniform(-2.5, -1)
    table = replace(world, episodes=int(share * world.episodes)).sample(rng)[0]
    return table, {"categorical": world.categorical}


def _of_effects(rng: Rng) -> traps.Case:
    name, shape = rng.choice(one_step.EFFECT_TABLES), rng.choice(one_step.SHAPES)
    return one_step.effects(name, shape, rng).log(), {}


def _of_acic(folder: Path, rng: Rng) -> traps.Case:
    setting = _read(sorted(folder.glob("zymu_*"))[rng.integers(6)])
    outcome = np.where(setting["z"], setting["y1"], setting["y0"])
    table = _read(next(folder.glob("x.csv*"))).with_columns(action=setting["z"], reward=outcome)
    return table.sample(fraction=rng.choice([0.2, 0.6, 1]), seed=rng.integers(2**31)), {}


@cache
def _read(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema_length=None)


def run_sound(runs: int, seed: int) -> None:
    rows = []
    for name, make in sound_logs():
        logs = stops = amended = 0
        for run in range(runs):
            table, options = make(np.random.default_rng([seed, run]))
            log = rl.read_log(table, **options)
            for each in [log, replace(log, propensities=None)][: 1 + ("propensity" in table)]:
                logs += 1
                try:
                    lines = audit(each)(each).audit
                except rl.InputError as error:
                    stops, lines = stops + 1, (str(error),)
                else:
                    amended += bool(lines)
                for line in lines:
                    print(f"{name}, run {run}: {line[:300]}", file=sys.stderr)
        rows.append([name, logs, stops, amended])
    harness.table(["sound logs", "audited", "stopped", "amended"], rows)


def run_time(runs: int, seed: int) -> None:
    rng, rows = np.random.default_rng(seed), []
    tables = {name: worlds.WORLDS[name]().sample(rng)[0] for name in ("machines", "offers")}
    tables |= {"a small test": traps.plain(rng), "a few labels": traps.labels(rng, 50_000)}
    tables["letter"] = one_step.effects("letter", "linear", rng).log()
    for name, table in tables.items():
        log = rl.read_log(table)
        rl.improve(log)
        own, whole = (harness.computed(partial(f, log), 3)[0] for f in (audit, rl.improve))
        rows.append([name, len(log), 1000 * own, f"{own / (whole - own):.1%}"])
    harness.table(["log", "rows", "audit, ms", "added to `improve`"], rows)


CASES = {"traps": run_traps, "clusters": run_clusters, "sound": run_sound, "time": run_time}

if __name__ == "__main__":
    arguments = harness.options(__doc__, CASES, runs=200)
    for case in arguments.cases:
        CASES[case](arguments.runs, arguments.seed)
