"""The programs of today's manual run, and so do those of the released one.

A page's `python` blocks are run as one program. Of its plain and `sh` blocks, the lines that call
`regretless` are run in order. A released program that today's manual still has is run only once.
"""

import re
import runpy
import shlex
import sys
from pathlib import Path

import polars as pl
import pytest

from regretless.cli import main

ROOT = Path(__file__).parents[2]
TODAY = {p.name: p.read_text("utf-8") for p in [ROOT / "README.md", *ROOT.glob("docs/*/*.md")]}
_, *SECTIONS = re.split(
    r"^## (\S+)\n", (ROOT / "tests/fixtures/manual_0.1.0.md").read_text("utf-8"), flags=re.MULTILINE
)
RELEASED = dict(zip(SECTIONS[::2], SECTIONS[1::2], strict=True))
# The examples that take a file of public data, with any further arguments.
ARGUMENTS = {
    "rust_bus.py": ["rust_bus/bus_group4.csv"],
    "tune_churn.py": ["telco_churn/Telco-Customer-Churn.csv", "--budget", "8"],
}


def blocks(text, *kinds):
    found = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return "".join(block for kind, block in found if kind in kinds)


def python(text):
    return blocks(text, "python")


def commands(text):
    lines = blocks(text, "", "sh").replace("\\\n", "")
    return re.findall(r"^(?:.*uv run (?:--extra \w+ )?)?regretless (.*)", lines, re.MULTILINE)


def programs(extract, quick):
    """Each page's program. Those of the pages in `quick` are in the default run."""
    for name, text in sorted(TODAY.items()):
        has_own_test = name == "tutorial.md" and extract is python
        if (program := extract(text)) and not has_own_test:
            yield pytest.param(program, id=name, marks=[] if name in quick else pytest.mark.slow)
    for name, text in RELEASED.items():
        program = name.endswith(".md") and extract(text)
        if program and program != extract(TODAY.get(name, "")):
            yield pytest.param(program, id=f"0.1.0/{name}", marks=pytest.mark.slow)


@pytest.mark.parametrize("program", [*programs(python, ["README.md", "adding_a_method.md"])])
def test_the_python_runs(program, write_files_for):
    write_files_for(program)
    exec(program, {"__name__": "__main__"})  # noqa: S102


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("lines", [*programs(commands, ["README.md"])])
def test_the_commands_run(lines, write_files_for, request, monkeypatch):
    write_files_for("\n".join(lines))
    for line in lines:
        if "tcp://" in line:
            line = re.sub(r"tcp://\S+", request.getfixturevalue("client").scheduler.address, line)
        script = Path("train.py").absolute()
        line = line.replace("python train.py", shlex.join([sys.executable, "-S", str(script)]))
        monkeypatch.setattr(sys, "argv", ["regretless", *shlex.split(line, comments=True)])
        with pytest.raises(SystemExit) as stop:
            main()
        assert not stop.value.code, line


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in RELEASED if name.endswith(".py")])
def test_a_released_example_runs(name, request, tmp_path, monkeypatch):
    source, today = python(RELEASED[name]), ROOT / "examples" / name
    if today.exists() and today.read_text("utf-8") == source:
        pytest.skip("it is today's example, which its package's tests run")
    arguments = ARGUMENTS.get(name, [])
    if arguments:
        arguments = [str(request.getfixturevalue("public_data") / arguments[0]), *arguments[1:]]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    Path(name).write_text(source, "utf-8")
    runpy.run_path(name, run_name="__main__")


@pytest.mark.slow
def test_the_tutorial_comes_to_the_decisions_that_it_states(write_files_for):
    program, names = python(TODAY["tutorial.md"]), {}
    write_files_for(program)
    exec(program, names)  # noqa: S102
    everyone, some, table = names["everyone"], names["some"], pl.read_csv("hillstrom.csv")
    means = dict(table.group_by("segment").agg(pl.col("spend").mean()).rows())
    assert (everyone.verdict, everyone.best_action) == ("better", "Mens E-Mail")
    assert everyone.gain.value == pytest.approx(
        means["Mens E-Mail"] - 0.15 - means["No E-Mail"], abs=0.08
    )
    assert [everyone.gain.low, everyone.gain.high] == pytest.approx([0.3, 0.9], abs=0.1)
    assert everyone.over_constant.low <= 0 <= everyone.over_constant.high
    assert table["conversion"].mean() < 0.01
    assert round(table["visit"].sum() / table["conversion"].sum()) == 16

    assert some.verdict == "better" and some.gain.value == pytest.approx(0.03, abs=0.006)
    assert some.outcomes["spend"].value == pytest.approx(0.3, abs=0.15)
    assert (some.policy.act(table, seed=0)["action"] != "No E-Mail").mean() < 0.31
    assert some.curve["gain"][-1] > 2 * some.gain.value
