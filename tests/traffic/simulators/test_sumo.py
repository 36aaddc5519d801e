import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from itertools import groupby, pairwise, permutations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from traffic.streets import make_scenario

import regretless as rl
from regretless.traffic import Actuated, Fixed, Limits, LongestQueue, Sumo, compare
from regretless.traffic.signals.controller import GIVEN, CompiledController
from regretless.traffic.simulators.deciding import Recording
from regretless.traffic.simulators.sumo.programs import Phase, SignalProgram
from regretless.traffic.simulators.sumo.sensing import Sensors

libsumo, sumo = pytest.importorskip("libsumo"), pytest.importorskip("sumo")


@pytest.fixture(autouse=True)
def sumo_is_shut_down():
    yield
    assert not libsumo.simulation.isLoaded()


@pytest.fixture
def copy(town, tmp_path):
    shutil.copytree(town.parent, tmp_path / "copy")
    return tmp_path / "copy" / town.name


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
def test_learning_halves_the_delay_of_fixed_timing(town, tmp_path):
    result = compare(Sumo(town), hours=2, runs=3)
    assert set(result.outcomes) == {"fixed", "actuated", "longest_queue", "max_pressure", "learned"}
    assert result.delay("learned").value < 0.5 * result.delay("fixed").value
    assert result.delay("learned").value < 1.1 * result.delay(result.best_rule).value
    assert not result.figures("learned", "gridlock").any()
    assert len(set(result.figures("learned", "delay"))) == 3
    for name in result.outcomes:
        assert (result.figures(name, "vehicles") == result.figures("fixed", "vehicles")).all()
    result.controllers["learned"].save(tmp_path / "town.rl")
    with pytest.raises(rl.InputError, match=r"trained for town\.sumocfg.*those of 2x2"):
        rl.traffic.Grid("2x2").run(rl.load(tmp_path / "town.rl"))


def test_the_papers_controllers_run_within_the_limits(town):
    result = compare(Sumo(town), ["lspi", "flspi_sa"], hours=1, runs=1)
    for (outcome,) in result.outcomes.values():
        assert outcome.arrived > outcome.vehicles / 2
        assert outcome.longest_red <= 90


def test_fixed_timing_is_what_sumo_alone_reports_even_in_a_jam(tmp_path):
    path = make_scenario(tmp_path, "--tls.quarter-offset", "A0,B1", rate=4)
    command = [Path(sumo.SUMO_HOME) / "bin" / "sumo", "-c", path, "--seed", "7"]
    command += ["--time-to-teleport", "-1", "--ignore-junction-blocker", "60"]
    command += ["--tripinfo-output", "trips.xml", "--tripinfo-output.write-unfinished"]
    subprocess.run(
        [*command, "--statistic-output", "all.xml"], cwd=tmp_path, check=True, capture_output=True
    )
    theirs = ElementTree.parse(tmp_path / "all.xml")
    counts, trips = (theirs.find(name).attrib for name in ("vehicles", "vehicleTripStatistics"))
    ours = Sumo(path, jitter=0).run(Fixed(), seed=7)
    assert ours.outside == int(counts["waiting"]) > 100
    assert ours.inside == int(counts["running"])
    lost = float(trips["timeLoss"]) * int(trips["count"]) + float(trips["totalDepartDelay"])
    assert ours.delay * ours.vehicles == pytest.approx(lost, rel=0.01)


def test_nothing_teleports_or_is_dropped_whatever_the_configuration_says(copy):
    impatient = '<time-to-teleport value="1"/><time-to-teleport.remove value="true"/>'
    plain = Sumo(copy).run(Fixed())
    edit(copy, "<time>", f'{impatient}<max-depart-delay value="0"/><random value="true"/><time>')
    assert Sumo(copy).run(Fixed()).delay == pytest.approx(plain.delay, rel=0.05)


def lights(scenario, controller, seconds):
    """The states of one signal, each with its length; wishes are random without a controller."""
    generator, states = np.random.default_rng(0), []
    with closing(scenario.start(0, seconds, controller)) as run:
        recording, counts = Recording.of(run.signals), run.signals.junctions["phases"]
        for _ in range(seconds):
            run.advance(
                CompiledController(GIVEN, np.float32(generator.integers(counts))), recording, 1
            )
            states.append(libsumo.trafficlight.getRedYellowGreenState("A0"))
    return states


def stretches(values):
    return [(value, len(list(run))) for value, run in groupby(values)][1:-1]


def test_any_change_uses_the_networks_own_phases_yellow_and_all_red(tmp_path):
    options = ["--tls.yellow.time", "4", "--tls.allred.time", "2", "--tls.layout", "incoming"]
    scenario = Sumo(make_scenario(tmp_path, *options))
    states = lights(scenario, None, 300)
    own = set(scenario.network.own[0].program.states)
    greens = [(state, time) for state, time in stretches(states) if "G" in state]
    assert {state for state, _ in greens} == own
    assert min(time for _, time in greens) >= 5
    assert all(time >= 2 for state, time in stretches(states) if set(state) == {"r"})
    for link in zip(*states, strict=True):
        for (light, time), (following, _) in pairwise(stretches(link)):
            assert (light, following) in {
                ("G", "y"),
                ("g", "y"),
                ("y", "r"),
                ("r", "G"),
                ("r", "g"),
            }
            assert light != "y" or time == 4


@pytest.mark.parametrize("controller", [Fixed(), Actuated()])
def test_sumos_own_controllers_keep_the_limits(town, controller):
    scenario = Sumo(town, limits=Limits(min_green=8, max_green=20))
    greens = [time for state, time in stretches(lights(scenario, controller, 300)) if "G" in state]
    assert 8 <= min(greens) <= max(greens) <= 20
    assert (len(set(greens)) > 1) == isinstance(controller, Actuated)


def test_changes_between_overlapping_phases_are_safe():
    plan = [("GGgrr", 30), ("yygrr", 3), ("rrGrr", 6), ("rryrr", 3), ("rrrrr", 1)]
    plan += [("rrrGG", 30), ("rrrGr", 5), ("rrryr", 4)]  # the last link is a crossing
    program = SignalProgram.of([Phase(s, t, t, t, ((k + 1) % 8,)) for k, (s, t) in enumerate(plan)])
    assert program.states == ["GGgrr", "rrGrr", "rrrGG"]
    assert program.change(0, 1) == [("yygrr", 3)]
    assert program.change(0, 2) == [("yyyrr", 3)]
    assert program.change(1, 0) == [("rryrr", 3), ("rrgrr", 1)]
    assert program.change(2, 1) == [("rrrGr", 5), ("rrryr", 4)]
    for first, second in permutations(range(3), 2):
        for state, _ in program.change(first, second):
            assert all(
                new == "r"
                for old, new in zip(program.states[first], state, strict=True)
                if old == "r"
            )


def test_signals_see_the_queues_that_sumo_counts_and_nobody_starves(town):
    scenario = Sumo(town, limits=Limits(max_red=45), seconds=280)
    lanes = [lane for junction in scenario.layout.junctions for lane in junction.lanes]
    with closing(scenario.start(0, 280)) as run:
        recording, ours, theirs = Recording.of(run.signals), [], []
        for _ in range(140):
            run.advance(CompiledController(GIVEN, np.zeros(4, np.float32)), recording, 2)
            ours.append(run.signals.lanes["queue"].copy())
            speeds = [
                map(libsumo.vehicle.getSpeed, libsumo.lane.getLastStepVehicleIDs(x)) for x in lanes
            ]
            theirs.append([sum(speed < 1 for speed in lane) for lane in speeds])
        assert 30 < run.finish().longest_red <= 45
    assert np.sum(theirs) > 300
    assert np.abs(np.subtract(ours, theirs)).sum() < 0.1 * np.sum(theirs)


def test_people_get_across_an_empty_road(tmp_path):
    path = make_scenario(
        tmp_path, "--sidewalks.guess", "--crossings.guess", "--tls.scramble.time", "8"
    )
    walks = [("left0A0", "A0B0"), ("bottom0A0", "A0A1")]
    people = "".join(
        f'<person id="{a}" depart="0"><walk from="{a}" to="{b}"/></person>' for a, b in walks
    )
    car = '<trip id="car" depart="0" from="top1B1" to="B1right1"/>'
    (tmp_path / "town.rou.xml").write_text(f"<routes>{car}{people}</routes>")
    scenario = Sumo(path)
    with closing(scenario.start(0, 500)) as run:
        run.advance(LongestQueue().policy(scenario), Recording.of(run.signals), 500)
        assert libsumo.person.getIDCount() == 0


def test_runs_skip_an_empty_night_and_allow_short_steps(copy):
    edit(copy, '<end value="300"/>', '<step-length value="0.5"/>')
    edit(copy.with_name("town.rou.xml"), 'end="300"', 'begin="7300" end="7400"')
    scenario = Sumo(copy)
    assert (scenario.begin, scenario.seconds) == (7200, 3600)
    outcome = scenario.run(LongestQueue(), seconds=400)
    assert outcome.arrived == outcome.vehicles > 20


def test_the_users_outputs_are_left_alone(copy):
    edit(
        copy,
        "<time>",
        '<output><summary value="summary.xml"/></output><verbose value="true"/><time>',
    )
    copy.with_name("summary.xml").write_text("mine")
    before = set(copy.parent.iterdir())
    Sumo(copy).run(Fixed(), seconds=20)
    assert copy.with_name("summary.xml").read_text() == "mine"
    assert set(copy.parent.iterdir()) == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), r"town\.sumocfg: no such file"),
        (lambda path: path.with_name("town.rou.xml").unlink(), r"route file .*town\.rou\.xml"),
        (lambda path: path.with_name("town.net.xml").unlink(), r"town\.net\.xml"),
        (lambda path: path.write_text("<configuration"), r"cannot run town\.sumocfg"),
        (lambda path: make_scenario(path.parent, signals=""), "has no traffic signals"),
        (lambda path: edit(path, '<route-files value="town.rou.xml"/>', ""), "no vehicles"),
        (lambda path: edit(path.with_name("town.rou.xml"), "left0A0", "nowhere"), "nowhere"),
    ],
)
def test_bad_scenarios_are_named(copy, spoil, message):
    spoil(copy)
    with pytest.raises(rl.InputError, match=message):
        Sumo(copy).run(Fixed())


def test_a_fault_in_the_middle_of_a_run_is_named(copy):
    trips = [("early", 0, "left0A0"), ("next", 250, "left0A0"), ("lost", 600, "nowhere")]
    lines = [f'<trip id="{n}" depart="{t}" from="{edge}" to="A0B0"/>' for n, t, edge in trips]
    copy.with_name("town.rou.xml").write_text(f"<routes>{''.join(lines)}</routes>")
    scenario = Sumo(copy, seconds=900)
    with pytest.raises(rl.InputError, match="nowhere"):
        scenario.run(Fixed())


def test_ctrl_c_shuts_sumo_down(town, monkeypatch):
    scenario, folders = Sumo(town), []

    def interrupt(*arguments):
        folders.append(Path(libsumo.simulation.getOption("configuration-file")).parent)
        os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(Sensors, "look", interrupt)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            scenario.run(LongestQueue())
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not folders[0].exists()


def test_a_second_simulation_is_refused_and_the_first_goes_on(town):
    scenario = Sumo(town)
    with closing(scenario.start(0, 10)):
        with pytest.raises(rl.InputError, match="already running"):
            scenario.run(Fixed())
        assert libsumo.simulation.isLoaded()


def test_a_missing_extra_gives_the_install_command(town, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "libsumo", None)
        with pytest.raises(rl.InputError, match=r'pip install "\.\[sumo\]"'):
            Sumo(town)
