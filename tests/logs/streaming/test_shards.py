"""Shards of a log in files hold the episodes of the same log in memory."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from regretless import InputError, read_log
from regretless.logs.streaming.batches import BatchedLog
from regretless.logs.streaming.shards import StoredLog
from regretless.parallel.shards import Pool
from regretless.tables.pieces import cut

ROWS = 840
rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "episode": np.arange(ROWS) // 12,
        "step": np.arange(ROWS) % 12,
        "wear": rng.normal(size=ROWS),
        "load": rng.choice(["light", "heavy"], ROWS),
        "action": rng.choice(["run", "service"], ROWS),
        "reward": rng.normal(size=ROWS),
        "terminated": np.arange(ROWS) % 12 == 11,
    }
)
RUN = TABLE.drop("episode", "terminated").with_columns(step=pl.int_range(ROWS))


@dataclass(frozen=True)
class ByRemainder:
    batches: int
    shards: int = 3

    def shard(self, keys):
        return keys % self.shards

    def batch(self, rows):
        return rows // (ROWS // self.batches)

    def first_row(self, batches):
        return batches * (ROWS // self.batches)


def saved_parts(table, folder, suffix="parquet"):
    for k, part in enumerate(table.iter_slices(125)):
        getattr(part, f"write_{suffix}")(folder / f"part-{k}.{suffix}")
    return folder


def episodes(log):
    actions = np.array(log.action_labels)[log.actions]
    rows = list(zip(log.rewards, actions, log.states.rows(), log.terminated, strict=True))
    return [rows[first:last] for first, last in zip(log.bounds, log.bounds[1:], strict=False)]


def sharded(source, **options):
    """The episodes of all shards, and whether they are the batches of one run."""
    stored = StoredLog.read(read_log(source, stream=True, **options), Pool()).numbered()
    log = stored.regrouped(ByRemainder(6 * stored.is_run))
    held = log.store(lambda shard, part, keys: [[] if part is None else episodes(part)], 1)
    return [each for part in log.pool.fetch([h for (h,) in held]) for each in part], stored.is_run


LOGS = {
    "in time order": TABLE.sort("step", "episode"),
    "shuffled, with text ids": TABLE.with_columns(episode=pl.format("1.{}", "episode")).sample(
        fraction=1, shuffle=True, seed=0
    ),
    "no steps": TABLE.sort("step", "episode").drop("step"),
    "steps that restart": TABLE.drop("episode"),
    "only endings": TABLE.drop("episode", "step"),
    "one step each": TABLE.drop("episode", "step", "terminated"),
}


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("shape", LOGS)
def test_shards_hold_each_episode_once_and_whole(tmp_path, shape, suffix):
    found, is_run = sharded(saved_parts(LOGS[shape], tmp_path, suffix))
    assert not is_run and sorted(found) == sorted(episodes(read_log(LOGS[shape])))


@pytest.mark.parametrize("table", [RUN.reverse(), RUN.with_columns(episode=7)])
def test_each_batch_of_a_run_also_has_the_first_row_of_the_next(tmp_path, table):
    (whole,) = episodes(read_log(table))
    found, is_run = sharded(saved_parts(table, tmp_path))
    assert is_run and sorted(found) == sorted(whole[k : k + 141] for k in range(0, ROWS, 140))


@pytest.fixture
def late_columns(tmp_path):
    """Spark's JSON, whose first part lacks a column; and codes that look like numbers at first."""
    (tmp_path / "json").mkdir()
    for k, part in enumerate(TABLE.iter_slices(420)):
        (part if k else part.drop("wear")).write_ndjson(tmp_path / f"json/part-{k}.json")
        codes = ["V10", "E1", "1.10"] if k else ["1.1", "1.10", "1.2"]
        part.with_columns(load=pl.Series(codes * 140)).write_csv(tmp_path / f"{k}.csv")
    return {"json": tmp_path / "json", "csv": tmp_path / "*.csv"}


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_what_only_a_later_file_shows_holds_for_all(late_columns, kind):
    source, state = late_columns[kind], ["wear", "load"]
    log = read_log(source, state=state)
    if kind == "json":
        assert log.states["wear"].null_count() == 420
    else:
        assert set(log.states["load"]) == {"1.1", "1.10", "1.2", "V10", "E1"}
    assert sorted(sharded(source, state=state)[0]) == sorted(episodes(log))
    files = read_log(source, state=state, stream=True)
    batches = [[piece] for piece in cut(files.paths)]
    batched = BatchedLog.of(files, batches)
    states = pl.concat(part.states for batch in batches for part in batched.read(batch))
    assert states.select(state).equals(log.states)


def spoil(name, value):
    return lambda part: part.with_columns(part[name].clone().scatter(17, value))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda part: part.drop("load"), r"part-4\.parquet has no column 'load'"),
        (lambda part: part.with_columns(extra=1), r"part-4\.parquet has columns that .* lacks"),
        (lambda part: part.with_columns(pl.concat_list("load")), r"'load' holds List.*part-4"),
        (spoil("reward", None), r"part-4\.parquet, column 'reward', row 17 .*missing"),
        (spoil("episode", None), r"part-4\.parquet, column 'episode', row 17 .*missing"),
        (spoil("episode", 5), r"part-4\.parquet.*already has step .* of .*part-0\.parquet"),
        (spoil("action", "Run"), r"part-4\.parquet, column 'action', row 17 .*nearly"),
        (None, r"cannot read .*part-4\.parquet"),
    ],
)
def test_a_bad_file_is_named(tmp_path, change, message):
    path = saved_parts(TABLE, tmp_path) / "part-4.parquet"
    if change:
        change(pl.read_parquet(path)).write_parquet(path)
    else:
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=message):
        sharded(tmp_path)


@pytest.mark.parametrize(
    ("dropped", "options", "message"),
    [
        (["terminated"], {}, "does not say how its episodes end"),
        (["episode", "terminated"], {}, "steps repeat or are out of order in .*part-"),
        (["episode", "terminated", "step"], {"ends": "cut"}, "no episodes to cut off"),
    ],
)
def test_an_unclear_shape_is_refused(tmp_path, dropped, options, message):
    with pytest.raises(InputError, match=message):
        sharded(saved_parts(TABLE.drop(dropped), tmp_path), **options)


def test_files_are_not_ordered_by_a_guess_at_their_dates(tmp_path):
    for k, day in enumerate(["01/12/2026", "01/13/2026"]):
        steps = [f"{day} {minute // 60}:{minute % 60:02}" for minute in range(420)]
        part = RUN.slice(420 * k, 420).with_columns(step=pl.Series(steps))
        part.write_parquet(tmp_path / f"{k}.parquet")
    with pytest.raises(InputError, match="day or the month first"):
        sharded(tmp_path)
    found, _ = sharded(tmp_path, date_format="%m/%d/%Y %H:%M")
    assert episodes(read_log(RUN))[0][280:421] in found


def test_the_limit_on_actions_holds_across_files(tmp_path):
    for k in range(2):
        part = pl.DataFrame({"action": 6000 * k + np.arange(6000), "reward": 1})
        part.write_parquet(tmp_path / f"{k}.parquet")
    with pytest.raises(InputError, match="12,000 different actions"):
        sharded(tmp_path)
