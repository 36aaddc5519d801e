"""Large logs, with shards made small: in memory, from files and on a cluster, all alike."""

import errno
import io
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from offline import worlds
from scipy import sparse

import regretless as rl
from regretless.logs import read_table

pytestmark = pytest.mark.filterwarnings("ignore:Sending large graph")


@pytest.fixture(autouse=True)
def small_shards(limit_memory):
    limit_memory(shard_rows=1_500, pilot_rows=800, piece_bytes=800_000)


def sample(world, seed=0, **changes):
    return replace(world, **changes).sample(np.random.default_rng(seed))[0]


@pytest.fixture(scope="module")
def machines():
    return sample(worlds.machines(), episodes=3_000)


def saved(table, folder, files=7, suffix="parquet"):
    folder.mkdir(exist_ok=True)
    for k, part in enumerate(table.iter_slices(-(-table.height // files))):
        getattr(part, f"write_{suffix}")(folder / f"part-{k}.{suffix}")
    return folder


def assert_alike(one, other):
    assert replace(one.setting, source="") == replace(other.setting, source="")
    pairs = [(one, other)]
    if hasattr(one, "gain"):
        assert one.verdict == other.verdict
        pairs = [(getattr(one, n), getattr(other, n)) for n in ("baseline", "value", "gain")]
    for a, b in pairs:
        assert np.isfinite(a.high - a.low)
        found, expected = ([e.low, e.value, e.high] for e in (a, b))
        assert found == pytest.approx(expected, abs=(a.high - a.low) / 1000)


def named_ids(table):
    return table.with_columns(episode=pl.format("m-{}", "episode"))


def with_endings(table):
    return table.with_columns(terminated=pl.col("step") == 11)


def one_run():
    return sample(worlds.machines(), episodes=1, horizon=16_000)


LOGS = {
    "in time order": lambda t: t.sort("step", "episode"),
    "shuffled, with text ids": lambda t: named_ids(t).sample(fraction=1, shuffle=True, seed=0),
    "more than a few episodes": lambda t: sample(worlds.machines(), episodes=6_000, horizon=4),
    "no steps or propensities": lambda t: t.sort("step", "episode").drop("step", "propensity"),
    "steps that restart": lambda t: with_endings(t).drop("episode"),
    "only endings": lambda t: with_endings(t).drop("episode", "step"),
    "one step each": lambda t: t.drop("episode", "step", "terminated").with_row_index("n"),
    "a run, backwards": lambda t: one_run().drop("episode").reverse(),
    "a run with an id": lambda t: one_run(),
    "a wide label": lambda t: t.with_columns(
        vibration=pl.format("v{}", (pl.col("vibration") * 5).floor())
    ),
}


QUICK = {"shuffled, with text ids", "one step each"}


@pytest.mark.parametrize(
    "shape",
    [pytest.param(shape, marks=[pytest.mark.slow] * (shape not in QUICK)) for shape in LOGS],
)
def test_files_give_what_memory_gives(machines, tmp_path, shape):
    table = LOGS[shape](machines)
    streamed = rl.read_log(saved(table, tmp_path), stream=True)
    assert isinstance(streamed, rl.LogFiles)
    in_memory = rl.improve(rl.read_log(table), discount=0.9, seed=3)
    result = rl.improve(streamed, discount=0.9, seed=3)
    assert_alike(result, in_memory)
    # The policy knows which rows it has seen, whatever the seed that deals them now.
    again = rl.evaluate(streamed, policy=result.policy, discount=0.9, seed=4)
    assert again.judgement.coverage.rows == 0


@pytest.mark.slow
def test_text_files_and_pieces_of_one_file_give_the_same(machines, tmp_path, limit_memory):
    limit_memory(piece_bytes=300_000, whole_bytes=125_000)
    expected = rl.evaluate(rl.read_log(machines), discount=0.9)
    for source in (saved(machines, tmp_path / "a", 3, "csv"), saved(machines, tmp_path / "b", 1)):
        log = rl.read_log(source)
        assert isinstance(log, rl.LogFiles)
        assert_alike(rl.evaluate(log, discount=0.9), expected)
        assert len(log.load()) == machines.height


def test_a_small_log_streams_too(machines, tmp_path):
    table = machines.head(2_400)
    streamed = rl.read_log(saved(table, tmp_path), stream=True)
    assert_alike(rl.improve(streamed, discount=0.9), rl.improve(rl.read_log(table), discount=0.9))


def test_finished_episodes_are_worth_their_mean_return(machines, tmp_path):
    log = rl.read_log(saved(with_endings(machines).sort("step"), tmp_path), stream=True)
    returns = machines["reward"].to_numpy().reshape(-1, 12) @ 0.9 ** np.arange(12)
    result = rl.evaluate(log, discount=0.9)
    assert result.value == pytest.approx(returns.mean())
    assert result.high - result.low == pytest.approx(3.92 * returns.std() / 3000**0.5, rel=0.05)


def test_every_shard_teaches_the_policy():
    """In a pilot of 4,000 rows each of the 400 effects is too faint to find."""
    rng = np.random.default_rng(0)
    shop, action = rng.integers(400, size=240_000), rng.integers(2, size=240_000)
    reward = 0.3 * (action == shop % 2) + rng.normal(size=240_000)
    log = rl.read_log({"shop": shop, "action": action, "reward": reward}, categorical="shop")
    result = rl.improve(log)
    right = result.policy.probabilities({"shop": range(400)})[range(400), np.arange(400) % 2].mean()
    assert right > 0.97 and result.gain.low < 0.3 * (right - 0.5) < result.gain.high


@pytest.mark.slow
def test_intervals_of_large_logs_cover():
    world, covered = worlds.machines(), 0
    for seed in range(20):
        table = sample(world, seed, episodes=1_100)
        result = rl.improve(rl.read_log(table), discount=0.9, seed=seed)
        new = world.values(world.tabulate(result.policy, np.random.default_rng(0)))
        gain = world.start @ (new - world.values(world.behaviour))
        covered += result.gain.low < gain < result.gain.high and result.verdict == "better"
    assert covered >= 17


def spoil(name, value):
    return lambda part: part.with_columns(part[name].clone().scatter(17, value))


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_full_disk_or_an_interrupt_leaves_nothing(machines, tmp_path, monkeypatch, fault):
    log, scratch = rl.read_log(saved(machines, tmp_path / "log"), stream=True), tmp_path / "tmp"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    opened, writes = tempfile.TemporaryFile, iter(range(60))

    class Failing(io.BufferedRandom):
        def write(self, data):
            if next(writes, None) is None:
                raise fault
            return super().write(data)

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Failing(opened(buffering=0)))
    with pytest.raises((rl.InputError, KeyboardInterrupt)) as caught:
        rl.improve(log, discount=0.9)
    assert caught.value is fault or "TMPDIR" in str(caught.value)
    assert not os.listdir(scratch)


@pytest.fixture(scope="module")
def policy(machines):
    return rl.improve(rl.read_log(machines.head(6_000)), discount=0.9).policy


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_acting_piece_by_piece_draws_the_same(machines, policy, tmp_path, limit_memory, suffix):
    limit_memory(whole_bytes=0)
    table = spoil("load", "idle")(machines.select("vibration", "load", "room_temperature"))
    out = tmp_path / f"out.{suffix}"
    assert rl.act(policy, saved(table, tmp_path / "in"), out, seed=1) == {"load": ["idle"]}
    found, expected = read_table(out), policy.act(table, seed=1)
    assert found["action"].equals(expected["action"])
    np.testing.assert_allclose(found["propensity"], expected["propensity"], atol=1e-3)
    (tmp_path / "in/part-6.parquet").write_bytes(b"PAR1")
    before = out.read_bytes()
    with pytest.raises(rl.InputError, match="part-6"):
        rl.act(policy, tmp_path / "in", out)
    assert out.read_bytes() == before and len(os.listdir(tmp_path)) == 2


@pytest.mark.slow
def test_a_cluster_gives_the_same(machines, policy, tmp_path, client):
    def overlapping(states):
        wear = (states["vibration"].to_numpy()[:, None] + [0, 0.5]).astype(int) + np.array([0, 300])
        rows = np.arange(wear.size) // 2
        return sparse.csr_array((np.ones(wear.size), (rows, wear.ravel())), (len(wear), 600))

    table = machines.sort("step")
    files, log = rl.read_log(saved(table, tmp_path / "log"), stream=True), rl.read_log(table)
    assert_alike(rl.improve(files, discount=0.9, client=client), rl.improve(log, discount=0.9))
    options = {"policy": lambda t: ["service"] * len(t), "discount": 0.5, "features": overlapping}
    assert_alike(rl.evaluate(log, client=client, **options), rl.evaluate(log, **options))
    rl.act(policy, tmp_path / "log", tmp_path / "out.parquet", seed=1, client=client)
    drawn = pl.read_parquet(tmp_path / "out.parquet")["action"]
    assert drawn.equals(policy.act(table, seed=1)["action"])
    (tmp_path / "log/part-3.parquet").write_bytes(b"")
    with pytest.raises(rl.InputError, match="part-3"):
        rl.improve(files, client=client)


@pytest.mark.slow
def test_killing_a_worker_midway_changes_nothing(machines, tmp_path, client):
    from distributed import WorkerPlugin

    mark = tmp_path / "killed"

    class Killer(WorkerPlugin):
        name, done = "killer", 0

        def transition(self, key, start, finish, **_):
            self.done += finish == "executing"
            if self.done == 200 and not mark.exists():
                mark.touch()
                os._exit(1)

    files = rl.read_log(saved(machines.sort("step"), tmp_path / "log"), stream=True)
    client.register_plugin(Killer())
    result = rl.improve(files, discount=0.9, client=client)
    client.unregister_worker_plugin("killer")
    assert mark.exists()
    assert_alike(result, rl.improve(files, discount=0.9))


@pytest.mark.slow
def test_the_command_reaches_a_scheduler_or_fails_soon(machines, tmp_path, client):
    command = [sys.executable, "-m", "regretless", "improve", saved(machines.head(2_400), tmp_path)]
    run = subprocess.run(
        [*command, "--json", "--scheduler", client.scheduler.address],
        capture_output=True,
        check=True,
    )
    gain = rl.improve(rl.read_log(tmp_path)).gain
    assert json.loads(run.stdout)["gain"]["value"] == pytest.approx(gain.value, rel=1e-4)
    run = subprocess.run(
        [*command, "--scheduler", "nonsense://"], capture_output=True, text=True, check=False
    )
    assert run.returncode == 2 and "no Dask scheduler answers" in run.stderr
