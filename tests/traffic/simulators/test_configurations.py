"""What a SUMO configuration can do to programs, demand and trip records, beside SUMO alone."""

import gzip
import shutil
import subprocess
from contextlib import closing
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

import pytest

import regretless as rl
from regretless.traffic import Actuated, Fixed, Limits, LongestQueue, Sumo

gymnasium = pytest.importorskip("gymnasium")
libsumo = pytest.importorskip("libsumo")
TOOLS = Path(pytest.importorskip("sumo").SUMO_HOME, "bin")


def program(name, *phases, kind="static", offset=0, extra=""):
    """Each phase is "SECONDS STATE", and then perhaps further attributes."""
    parts = (f"{phase} ".split(" ", 2) for phase in phases)
    inner = "".join(f'<phase duration="{t}" state="{state}" {more}/>' for t, state, more in parts)
    about = f'id="C" type="{kind}" programID="{name}" offset="{offset}"'
    return f"<tlLogic {about}>{inner}{extra}</tlLogic>"


def cycle(name, first, second, more="", **options):
    phases = f"{first} GGrr {more}", "3 yyrr", f"{second} rrGG {more}", "3 rryy"
    return program(name, *phases, **options)


def timetable(start, to, procedure=""):
    switch = f'<wautSwitch time="200" to="{to}"/>'
    return (
        f'<WAUT id="w" refTime="0" startProg="{start}">{switch}</WAUT>'
        f'<wautJunction wautID="w" junctionID="C" {procedure}/>'
    )


def flows(attributes='begin="0" end="600" number="100"'):
    ways = ("WC", "CE"), ("SC", "CN")
    return "".join(f'<flow id="{a}" from="{a}" to="{b}" {attributes}/>' for a, b in ways)


SKIPPING = program("p", "20 GGrr", "3 yyrr", "20 rrGG", '3 rryy next="0"', "60 Grrr", "3 yrrr")
BRANCHING = program(
    "p",
    *('9 GGrr minDur="5" maxDur="30" next="1 4"', "3 yyrr", '9 rrGG minDur="5" maxDur="30"'),
    *('3 rryy next="0"', "3 Gyrr", "8 Grrr", '3 yrrr next="2"'),
    kind="actuated",
)
VARYING = 'minDur="7" maxDur="25"'
GSP = '<param key="GSP" value="5"/>'
TIMETABLES = {
    "timetable": cycle("a", 10, 10) + cycle("b", 100, 8) + timetable("a", "b"),
    "timetable by GSP": cycle("a", 10, 10, extra=GSP)
    + cycle("b", 100, 8, extra=GSP)
    + timetable("a", "b", 'procedure="GSP"'),
    "switched off": cycle("a", 10, 10) + timetable("a", "off"),
    "switched on": program("a", "9 ooOO") + cycle("b", 100, 8) + timetable("a", "b"),
}
UNRECORDED = '<vType id="DEFAULT_VEHTYPE"><param key="has.tripinfo.device" value="false"/></vType>'
CALIBRATOR = (
    '<route id="r" edges="WC CE"/><calibrator id="c" edge="WC" pos="10">'
    '<flow begin="0" end="600" route="r" vehsPerHour="700" speed="10"/></calibrator>'
)
STOP = '<stop lane="CE_0" duration="20"/>'
CASES = {
    "next": {"additional": SKIPPING},
    "several nexts": {"additional": BRANCHING},
    "offset": {"additional": cycle("p", 50, 9, offset=37), "options": {"begin": 100}},
    "offset from begin": {
        "additional": cycle("p", 170, 90, offset="begin"),
        "routes": flows('begin="1300" end="1700" number="60"'),
        "options": {"end": 1800},
    },
    "fractions": {"additional": cycle("p", 10.5, 7.5), "options": {"step-length": 0.5}},
    "short and long greens": {"additional": cycle("p", 2, 130)},
    "actuated": {"additional": cycle("p", 40, 40, VARYING, kind="actuated")},
    "delay based": {"additional": cycle("p", 40, 40, VARYING, kind="delay_based")},
    **{name: {"additional": text} for name, text in TIMETABLES.items()},
    "no end": {"routes": flows('begin="0" number="100"')},
    "no begin": {"routes": flows('number="50"'), "options": {"begin": "0:05:00"}},
    "two hours": {"routes": flows('number="200"'), "options": {"end": 7200}},
    "random arrivals": {"routes": flows('period="exp(0.15)"')},
    "scale": {"options": {"scale": 2.5}},
    "own jitter": {"options": {"random-depart-offset": 90}},
    "few at a time": {"options": {"max-num-vehicles": 5}},
    "demand in an additional file": {"additional": flows(), "routes": ""},
    "calibrator": {"additional": CALIBRATOR, "routes": ""},
    "stops": {"routes": f'<flow id="bus" from="WC" to="CE" period="40">{STOP}</flow>'},
    "rerouting for some": {"options": {"device.rerouting.probability": 0.5}},
}


@pytest.fixture(scope="module")
def crossroads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crossroads")
    ends = {"W": (-200, 0), "E": (200, 0), "S": (0, -200), "N": (0, 200)}
    nodes = "".join(f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in ends.items())
    edges = "".join(f'<edge id="{a}{b}" from="{a}" to="{b}"/>' for a, b in ("WC", "CE", "SC", "CN"))
    signal = '<node id="C" x="0" y="0" type="traffic_light"/>'
    (folder / "n.xml").write_text(f"<nodes>{signal}{nodes}</nodes>")
    (folder / "e.xml").write_text(f"<edges>{edges}</edges>")
    command = [TOOLS / "netconvert", "-n", "n.xml", "-e", "e.xml", "-o", "net.xml"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "net.xml"


@pytest.fixture
def configure(crossroads, tmp_path):
    def write(routes=None, additional="", options=()):
        (folder := tmp_path / "my town").mkdir(exist_ok=True)
        shutil.copy(crossroads, folder)
        (folder / "r.xml").write_text(f"<routes>{flows() if routes is None else routes}</routes>")
        (folder / "a.xml").write_text(f"<additional>{additional}</additional>")
        files = {"net-file": "net.xml", "route-files": "r.xml", "additional-files": "a.xml"}
        given = files | {"end": 600} | dict(options)
        lines = "".join(f'<{name} value="{value}"/>' for name, value in given.items())
        (folder / "x.sumocfg").write_text(f"<configuration>{lines}</configuration>")
        return folder / "x.sumocfg"

    return write


def alone(path, *options):
    """The count of vehicles and their mean delay, with nothing of ours in between."""
    record = path.with_name("trips.xml")
    command = ["sumo", "-c", str(path), "--seed", "1", "--tripinfo-output", str(record)]
    libsumo.start([*command, "--tripinfo-output.write-undeparted", *options])
    libsumo.simulation.step(libsumo.simulation.getEndTime())
    libsumo.close()
    trips = ElementTree.parse(record).findall("tripinfo")
    lost = sum(float(trip.get("timeLoss")) + float(trip.get("departDelay")) for trip in trips)
    return len(trips), pytest.approx(lost / len(trips), rel=0.01)


def fixed(path, **options):
    outcome = Sumo(path, jitter=0, **options).run(Fixed(), seed=1)
    return outcome.vehicles, outcome.delay


@pytest.mark.parametrize("case", CASES)
def test_fixed_is_sumo_alone_and_every_controller_meets_the_same_demand(configure, case):
    path = configure(**CASES[case])
    assert fixed(path) == (expected := alone(path))
    if case != "calibrator":  # which inserts vehicles only where there is room
        for controller in (Actuated(), LongestQueue()):
            assert Sumo(path, jitter=0).run(controller, seed=1).vehicles == expected[0]


@pytest.mark.parametrize("rate", [100, 400])
@pytest.mark.parametrize(
    "hiding",
    [
        {"additional": UNRECORDED},
        {"options": {"device.tripinfo.probability": 0.3}},
        {"options": {"device.tripinfo.explicit": "WC.0"}},
        {"options": {"human-readable-time": "true", "precision": 0, "output.format": "csv"}},
    ],
)
def test_every_vehicle_counts_whatever_is_recorded(configure, hiding, rate):
    routes = flows(f'number="{rate}"')
    expected = alone(configure(routes))
    assert fixed(configure(routes, **hiding)) == expected


def test_a_saved_state_is_where_a_run_starts(configure):
    path = configure()
    state = path.with_name("state.xml")
    alone(path, "--save-state.times", "200", "--save-state.files", str(state))
    path = configure(options={"load-state": state.name, "begin": 200})
    assert fixed(path) == alone(path)
    assert Sumo(path).run(Actuated()).delay < 0.8 * fixed(path)[1]


def test_the_stretch_that_is_run_leaves_the_demand_as_it_is(configure):
    path = configure(flows('number="100"'))
    assert fixed(path, seconds=300)[0] == 100
    longer = Sumo(path, jitter=0, seconds=900).run(Fixed())
    assert longer.arrived == longer.vehicles == 200
    assert fixed(path, begin=300) == alone(path, "--begin", "300")


def test_with_no_end_a_run_lasts_as_long_as_its_demand(configure):
    scenario = Sumo(configure(flows('end="5000" number="50"'), options={"end": -1}))
    assert (scenario.seconds, scenario.run(Fixed()).arrived) == (5400, 100)


def test_the_configurations_own_jitter_stands(configure):
    path = configure(**CASES["own jitter"])
    assert Sumo(path).run(Fixed(), seed=1).delay == alone(path)[1]


@pytest.mark.parametrize("controller", [Actuated(), LongestQueue()])
@pytest.mark.parametrize("case", TIMETABLES)
def test_no_timetable_takes_the_signal_from_a_controller(configure, case, controller):
    expected = Sumo(configure(additional=cycle("a", 10, 10))).run(controller).delay
    path = configure(additional='<include href="more.xml.gz"/>')
    text = f"<additional>{TIMETABLES[case]}</additional>"
    path.with_name("more.xml.gz").write_bytes(gzip.compress(text.encode()))
    assert Sumo(path).run(controller).delay == pytest.approx(expected, rel=0.1)


def test_a_controller_chooses_among_the_phases_that_the_program_reaches(configure):
    for text, count in ((SKIPPING, 2), (BRANCHING, 3)):
        path = configure(additional=text)
        with gymnasium.make("regretless.traffic.gym:TrafficSumo-v0", path=path) as env:
            assert env.action_space.nvec.tolist() == [count]


def test_limits_cut_down_a_plan_and_keep_its_order(configure):
    expected = alone(configure(additional=SKIPPING.replace('"20"', '"12"')))
    assert fixed(configure(additional=SKIPPING), limits=Limits(max_green=12)) == expected


def test_limits_cut_down_an_actuated_plan(configure):
    path = configure(flows('number="400"'), **CASES["actuated"])
    states = []
    with closing(Sumo(path, limits=Limits(max_green=12)).start(0, 200, Fixed())) as run:
        for _ in range(200):
            run.session.sumo.simulation.step()
            states.append(libsumo.trafficlight.getRedYellowGreenState("C"))
    assert max(len(list(same)) for _, same in groupby(states)) == 12


@pytest.mark.parametrize(
    ("case", "limits", "message"),
    [
        ({"options": {"mesosim": "true"}}, None, "mesoscopic"),
        ({"options": {"tls.all-off": "true"}}, None, "switch them on"),
        (CASES["timetable"], Limits(max_green=20), "timetable"),
        ({"additional": '<vType id="DEFAULT_VEHTYPE" timeToTeleport="5"/>'}, None, "teleported"),
    ],
)
def test_what_cannot_be_measured_is_refused(configure, case, limits, message):
    with pytest.raises(rl.InputError, match=message):
        fixed(configure(**case), limits=limits)


def test_each_kind_of_sumos_warnings_is_logged_once(configure, caplog):
    late = '<trip id="a" depart="50" from="WC" to="CE"/><trip id="b" depart="9" from="WC" to="CE"/>'
    scenario = Sumo(configure(late, program("p", "9 GGrr", "9 rrGG")))
    outcomes = [scenario.run(Fixed(), seed=seed) for seed in range(2)]
    for words in ("sorted by departure time", "Missing yellow"):
        assert caplog.text.count(words) == 1
        assert all(words in str(outcome.warnings) for outcome in outcomes)
