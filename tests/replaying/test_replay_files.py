"""A log in files gives the answer of the same log in memory, here and on Dask."""

import json
import os
import signal
import sys
import tracemalloc

import numpy as np
import polars as pl
import pytest
from distributed import WorkerPlugin

import regretless as rl
from regretless.bandits import UCB1, EpsilonGreedy, FastLinUCB, LinTS, LinUCB, Thompson
from regretless.cli import main

ESTIMATES = ("logged", "ips", "snips", "doubly_robust", "gain", "matched")


def clicks(count=2400):
    """Later rows bring a new shop, a new action, and labels that are no numbers."""
    rng, late = np.random.default_rng(0), np.arange(count) >= count // 2
    age, action = rng.normal(size=count), rng.integers(2 + late)
    return pl.DataFrame(
        {
            "age": age,
            "size": np.where(late, rng.choice(["S", "M"], count), rng.choice(["1", "2"], count)),
            "shop": np.where(late, "south", "north"),
            "action": np.array(["b", "c", "a"])[action],
            "allowed": np.where(late, "a|b|c", rng.choice(["b|c", "a|b|c"], count)),
            "reward": 1 * (rng.random(count) < 0.2 + 0.6 * ((age > 0) == action)),
            "propensity": 1 / (2 + late),
            "visit_id": np.arange(count),
        }
    )


@pytest.fixture(autouse=True)
def small_pieces(limit_memory):
    limit_memory(piece_bytes=25_000, whole_bytes=0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, table = tmp_path_factory.mktemp("clicks"), clicks()
    table[:600].write_csv(root / "1.csv")
    table[:0].write_csv(root / "2.csv")
    table[600:1200].rename({"age": "Age"}).write_ndjson(root / "3.jsonl")
    table[1200:].select(reversed(table.columns)).write_parquet(root / "10.parquet")
    return root


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("events"), np.random.default_rng(0)
    for day in range(4):
        pairs = rng.integers(1, 3 + day // 2, size=(300, 2))
        lines = [f"{arm}:{-int(arm == user)}:0.4 |u {user}\n" for arm, user in pairs]
        (root / f"{day}.vw").write_text("".join(lines))
    return root


def assert_same(found, expected):
    for name in ESTIMATES:
        assert vars(getattr(found, name)) == pytest.approx(vars(getattr(expected, name)), rel=1e-6)
    np.testing.assert_allclose(found.curve, expected.curve, atol=1e-6)


def assert_same_contest(found, expected):
    assert list(found.replays) == list(expected.replays) and found.verdict == expected.verdict
    for name, replay in expected.replays.items():
        assert_same(found.replays[name], replay)
        assert found.bandits[name].learned_ == expected.bandits[name].learned_


def test_a_folder_of_tables_gives_the_answer_of_the_whole_table(folder):
    whole, streamed = rl.read_log(clicks()), rl.compare_bandits(folder)
    assert streamed.columns == whole.columns and whole.columns.state == ("age", "size", "shop")
    assert_same_contest(streamed, rl.compare_bandits(whole))
    assert_same_contest(rl.compare_bandits(rl.read_log(folder)), streamed)
    found = rl.replay(LinUCB(seed=0), folder / "*", state="age", learn="matched")
    whole = rl.read_log(clicks(), state="age")
    assert_same(found, rl.replay(LinUCB(seed=0), whole, learn="matched"))


@pytest.mark.slow
def test_memory_does_not_grow_with_the_log(tmp_path, limit_memory):
    limit_memory(piece_bytes=1_700_000)
    peaks = []
    for count in (100, 50_000, 250_000):
        clicks(count).write_parquet(tmp_path / "log.parquet")
        tracemalloc.start()
        assert rl.replay(UCB1(), tmp_path).rounds == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop("age"), r"z\.parquet has no column 'age'"),
        (lambda t: t.with_columns(more=1), r"z\.parquet has columns that"),
        (lambda t: t.with_columns(propensity=2), r"z\.parquet, column 'propensity', row 0"),
        (lambda t: t.with_columns(action=pl.lit("Wait")), r"z\.parquet.*'Wait' is nearly 'wait'"),
    ],
)
def test_a_faulty_last_file_is_named_before_anything_is_learned(tmp_path, spoil, message):
    table, bandit = clicks(300).drop("allowed").with_columns(action=pl.lit("wait")), LinUCB()
    table.write_parquet(tmp_path / "a.parquet")
    spoil(table).write_parquet(tmp_path / "z.parquet")
    with pytest.raises(rl.InputError, match=message):
        rl.replay(bandit, tmp_path)
    assert bandit.learned_ == 0


@pytest.mark.parametrize("learn", ["all", "matched"])
@pytest.mark.slow
def test_a_cluster_gives_the_local_answer(client, folder, events, learn):
    for log in (folder, events):
        expected = rl.compare_bandits(log, learn=learn)
        assert_same_contest(rl.compare_bandits(log, learn=learn, client=client), expected)
    assert_same_contest(expected, rl.compare_bandits(rl.read_bandit_log(events), learn=learn))


@pytest.mark.slow
def test_a_bandit_comes_back_trained_and_is_judged_frozen_in_stretches(client, folder):
    for kind in (LinUCB, LinTS, FastLinUCB, UCB1, EpsilonGreedy, Thompson):
        here, there = (kind(arms=[], seed=0) for _ in range(2))
        for learn in ("all", "none"):
            found = rl.replay(there, folder, learn=learn, client=client)
            assert_same(found, rl.replay(here, folder, learn=learn))
            assert there.learned_ == 2400


@pytest.mark.slow
def test_the_command_takes_a_scheduler_and_relative_paths(client, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    records = []
    for more in ([], ["--scheduler", client.scheduler.address]):
        monkeypatch.setattr(sys, "argv", ["regretless", "bandit", ".", "--json", *more])
        with pytest.raises(SystemExit, match="0"):
            main()
        # The last bits depend on the order in which sums were added.
        text = capsys.readouterr().out
        records.append(json.loads(text, parse_float=lambda x: pytest.approx(float(x), rel=1e-9)))
    assert records[0] == json.loads(text)


@pytest.mark.slow
def test_a_cluster_names_a_faulty_file_and_takes_no_rows(client, events, tmp_path):
    (tmp_path / "bad.vw").write_text("1:0:zero | a\n")
    with pytest.raises(rl.InputError, match=r"bad\.vw, line 1"):
        rl.replay(UCB1(), [events, tmp_path], client=client)
    with pytest.raises(rl.InputError, match="is for a log in files"):
        rl.replay(UCB1(), rl.read_bandit_log(events), client=client)


@pytest.mark.slow
def test_a_killed_worker_changes_nothing(client, folder, tmp_path):
    class DieInTheThirdLeg(WorkerPlugin):
        legs = 0

        def transition(self, key, start, finish, **_):
            self.legs += finish == "executing" and key.startswith("_learn")
            if self.legs == 3 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(DieInTheThirdLeg())
    assert_same_contest(rl.compare_bandits(folder, client=client), rl.compare_bandits(folder))
    assert (tmp_path / "died").exists()
