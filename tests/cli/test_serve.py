import json
import socket
import sys

import pytest

import regretless as rl
from regretless.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("REGRETLESS_TOKEN", raising=False)
    (bandit := rl.bandits.EpsilonGreedy(arms=[1, 2], exploration=1.0)).save("bandit.rl")
    with rl.Decider(bandit, "d.db", control="1", holdout=0.5) as decider:
        made = decider.decide_many([{}] * 600)
        decider.reward_many((decision.id, decision.action - 1) for decision in made)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["regretless", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_monitor_prints_what_the_function_returns(run):
    code, out, _ = run("monitor", "d.db", "--json", "--reward-range", "0,1", "--policy", 2)
    assert (
        not code and json.loads(out) == rl.monitor("d.db", reward_range=(0, 1), policy=2).record()
    )
    assert "Version 1 is better than its control" in run("monitor", "d.db")[1]


def test_a_store_is_swapped_rolled_back_exported_and_pruned(run):
    assert run("store", "swap", "d.db", "bandit.rl")[1] == "Version 2 is serving.\n"
    assert run("store", "rollback", "d.db")[1] == "Version 1 is serving.\n"
    assert run("store", "prune", "d.db", "--before", "2001-01-01")[1].startswith("0 decisions")
    assert run("store", "export", "d.db", "old.parquet", "--prune")[1].startswith("600 decisions")
    assert "no settled decision" in run("evaluate", "d.db")[2]
    assert run("evaluate", "old.parquet")[0] == 0


def test_serve_refuses_before_it_touches_the_store(run, tmp_path):
    import uvicorn  # noqa: F401

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]  # so that nothing would listen, even if a check were missing
        for arguments, cause in [
            (["--host", "0.0.0.0"], "needs a token"),
            (["--token", "short"], "the token must be"),
            (["--reward-range", "1"], "reward_range"),
            ([], "cannot listen"),
        ]:
            code, _, error = run(
                "serve", "bandit.rl", "--store", "new.db", "--port", port, *arguments
            )
            assert code == 2 and cause in error
    assert not (tmp_path / "new.db").exists()
