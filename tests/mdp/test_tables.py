import numpy as np
import pytest

import regretless as rl
from regretless import InputError
from regretless.mdp import MDP

MACHINE = """state,action,next_state,probability,reward,terminated
new,run,new,0.75,10,false
new,run,worn,0.25,10,false
worn,run,worn,0.5,4,false
worn,run,scrap,0.5,0,true
worn,fix,new,1,-5,false
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "model.csv").write_text(text)
        return MDP.from_table(tmp_path / "model.csv", **options)

    return read


def test_a_table_gives_its_model(read):
    mdp = read(MACHINE, start="worn")
    assert (mdp.states, mdp.actions) == (("new", "worn", "scrap"), ("run", "fix"))
    assert mdp.allowed[0].tolist() == [True, False] and mdp.start.tolist() == [0, 1, 0]
    np.testing.assert_allclose(mdp.evaluate([0, 0, 0], 1), [44, 4, 0])
    np.testing.assert_allclose(mdp.solve_average().gain, [7, 7, 0])


def test_counts_semicolons_and_headers_in_other_styles(read):
    mdp = read("State;Action;Next State;Count;Reward\n10;a;2;3;1,5\n10;a;2;1;3,5\n2;a;10;9;0\n")
    assert mdp.states == (2, 10) and mdp.rewards.tolist() == [[0], [2]]


def test_termination_in_a_live_state_ends_or_restarts(read):
    text = "state,action,next_state,probability,reward,done\na,go,b,1,1,0\nb,go,b,1,2,1\n"
    assert read(text).states == ("a", "b", "(end)")
    assert read(text).solve(1).values.tolist() == [3, 2, 0]
    assert read(text, start="a", restart=True).solve_average().gain.tolist() == [1.5, 1.5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.75", "0.7", "state 'new', action 'run': the probabilities sum to 0.95"),
        ("0.75", "-0.75", "line 2: for state 'new', action 'run' it -?.*negative"),
        ("0.75", "", "line 2: for state 'new', action 'run' it is missing"),
        ("-5", "lots", "'reward', line 6"),
        ("0,true", "0,false", "model.csv: state 'scrap' has no action"),
        ("0,true", "0,perhaps", "'terminated', line 5"),
        ("worn,fix", ",fix", "line 6: the state is missing"),
        ("next_state", "to", "no column 'next_state'"),
        ("terminated", "terminted", "did you mean 'terminated'"),
    ],
)
def test_a_fault_is_named(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(MACHINE.replace(old, new))


def test_a_log_of_measurements_is_refused():
    size = np.random.default_rng(0).random(300)
    log = rl.read_log({"size": size, "action": size > 0.5, "reward": np.arange(300) % 3})
    with pytest.raises(InputError, match="300 different states"):
        MDP.from_log(log)


def test_a_log_is_counted():
    table = {
        "episode": [1, 1, 1, 2, 2, 3, 3],
        "room": ["a", "a", "b", "a", "b", "a", "c"],
        "action": ["x", "x", "y", "x", "y", "y", "x"],
        "reward": [1, 2, 5, 3, 7, -1, 9],
        "terminated": [0, 0, 1, 0, 1, 0, 0],
    }
    mdp = MDP.from_log(rl.read_log(table, state="room", ends="cut"))
    assert mdp.states == ("a", "b", "c", "(end)") and mdp.start.tolist() == [1, 0, 0, 0]
    np.testing.assert_allclose(mdp.transitions.toarray()[0], [1 / 3, 2 / 3, 0, 0])
    np.testing.assert_allclose(mdp.rewards, [[2, -1], [0, 6], [-1, 0], [0, 0]])
    assert mdp.allowed[1].tolist() == [False, True]


def test_states_keep_their_spelling_and_an_action_has_one(saved):
    rows = "state,action,next_state,count,reward\n1.1,run,1.10,1,1\n1.10,{},1.10,1,0\n"
    assert MDP.from_table(saved(rows.format("run")), "1.10").states == ("1.1", "1.10")
    with pytest.raises(InputError, match="line 3: 'Run' is nearly 'run'"):
        MDP.from_table(saved(rows.format("Run")))
