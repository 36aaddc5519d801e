"""benchmarks/everything.py leaves nothing public out, and flags what it says it flags."""

import inspect

import pytest
from everything_cases import ROOMS, cases, table, timing
from everything_cases.case import Case, Given, Peer, Spent
from everything_cases.timing import Row, Time

import regretless as rl
from regretless.cli import app

CASES = [case for room in ROOMS for case in cases(room)]

# Results, settings and base classes, which do no work of their own; and what needs SUMO.
UNTIMED = {
    "rl": "Estimate Log LogFiles memory_limits",
    "bandits": "ActionTable Bandit Choice Route Run",
    "explore": "Bound Learner Played Run",
    "inverse": "Explanation",
    "mdp": "Aggregation AverageSolution Solution",
    "traffic": "Actuated Comparison Controller Limits Outcome Simulator Sumo",
    "tune": "Result Trial",
    "value": "Decay",
}


def works(item):
    if inspect.isclass(item):
        return not issubclass(item, BaseException)
    return inspect.isroutine(item) or inspect.ismodule(item)


def test_every_public_name_has_a_case():
    covered = set().union(*(case.covers for case in CASES))
    rooms = {name for name in rl.__all__ if inspect.ismodule(getattr(rl, name))}
    top = {name for name in set(rl.__all__) - rooms if works(getattr(rl, name))}
    public = {f"rl.{name}" for name in top}
    for room in rooms:
        module = getattr(rl, room)
        public |= {f"{room}.{n}" for n in set(module.__all__) - top if works(getattr(module, n))}
    covered |= {f"rl.{name.partition('.')[2]}" for name in covered}
    untimed = {f"{room}.{name}" for room, names in UNTIMED.items() for name in names.split()}
    assert untimed <= public
    for room in ("offline", "serve"):  # their classes, but for those under `rl`, are all results
        module = getattr(rl, room)
        untimed |= {f"{room}.{n}" for n in module.__all__ if inspect.isclass(getattr(module, n))}
    assert public - untimed - covered == set()


def test_every_command_has_a_case():
    commands = {f"commands.{command.callback.__name__}" for command in app.registered_commands}
    assert commands <= {case.subject for case in CASES}


def test_a_cold_start_can_find_each_case():
    assert len({case.name for case in CASES}) == len(CASES)
    assert all(case.room == room for room in ROOMS for case in cases(room))


@pytest.mark.parametrize(
    ("ours", "theirs", "power", "expected"),
    [
        ({"tenfold": 15, "pandas": 2}, {"usual": 1.1}, 1, []),
        ({}, {"usual": 0.5}, 1, ["0.50x the speed of Other (usual)"]),
        ({"tenfold": 90}, {}, 1, ["grows 90x where its job grows 10x"]),
        ({"tenfold": 90}, {}, 2, []),
        ({"fortran": 8}, {}, 1, ["8.0x the time as fortran"]),
    ],
)
def test_flags(ours, theirs, power, expected):
    ours, theirs = ({k: Time(v, v) for k, v in t.items()} for t in (ours | {"usual": 1}, theirs))
    assert table.flags(Row("a.b", "", power, "Other", ours=ours, theirs=theirs)) == expected


def test_a_refused_form_and_an_absent_peer_are_reported():
    def prepare(given: Given):
        if given.form == "float32":
            raise rl.InputError("give doubles")
        return lambda: Spent(given.size)

    peer = Peer("Other", "no_such_module", prepare)
    row = timing.measure(Case("a.b", prepare, (1, 4), "rows", ("float32",), peer), 0, cold=False)
    assert {key: time.cpu for key, time in row.ours.items()} == {
        "tiny": 1,
        "usual": 4,
        "tenfold": 40,
    }
    summary = table.summary([row])
    assert "FAILED (float32) InputError: give doubles" in summary
    assert "not compared: Other" in summary
