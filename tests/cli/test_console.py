"""What every command does with its output, whatever stands behind it."""

import logging
import os
import subprocess
import sys

import pytest
from rich.text import Text

import regretless as rl
from regretless.cli import console

HOSTILE = "a\x1b[2J\x9b\x07\u202eb"
SPELT = r"a\x1b[2J\x9b\x07\u202eb"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("output", ["show('x')", "show_json({})", "data_output().write(b'x')"])
def test_a_full_disk_gets_a_message(output):
    script = f"from regretless import cli; cli.app = lambda **_: cli.console.{output}; cli.main()"
    with open("/dev/full", "w") as full:
        run = subprocess.run(
            [sys.executable, "-c", script],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
    assert run.returncode == 2 and run.stderr.count("\n") == 1
    assert run.stderr.startswith("Error: cannot write the output: No space left")


def test_results_errors_and_notes_spell_out_control_characters(capsys, caplog):
    console.show(Text(HOSTILE.replace("\x07", "")))
    assert capsys.readouterr().out == SPELT.replace(r"\x07", "") + "\n"
    assert str(rl.InputError(HOSTILE)) == SPELT
    logging.getLogger("regretless").warning("%s", HOSTILE)
    assert caplog.messages == [SPELT]


@pytest.mark.parametrize(("terminal", "expected"), [(True, SPELT), (False, HOSTILE)])
def test_a_table_is_exact_except_on_a_terminal(terminal, expected, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    console.data_output().write(f"{HOSTILE}\n".encode())
    assert capsys.readouterr().out == expected + "\n"
