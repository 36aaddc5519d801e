"""Every benchmark still imports, as it would when run, with stand-ins for its peers."""

import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "benchmarks"
PROGRAM = """
import runpy, sys, traceback
from pathlib import Path
from unittest.mock import MagicMock

folder, usual = Path(sys.argv[1]), sys.path[1:]
own = {"regretless", *(path.stem for path in folder.rglob("*"))}
for script in sorted(folder.rglob("*.py")):
    is_run = '__name__ == "__main__"' in script.read_text("utf-8")
    for _ in range(30):
        sys.path[:] = [str(script.parent if is_run else folder), *usual]
        for name in [name for name in sys.modules if name.split(".")[0] in own - {"regretless"}]:
            if str(folder) in repr(sys.modules[name]):
                del sys.modules[name]
        try:
            runpy.run_path(str(script))
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and error.name.split(".")[0] not in own:
                sys.modules[error.name] = MagicMock(__path__=[], __spec__=None)
                continue
            print(script, traceback.format_exc(limit=-1))
        break
    else:
        print(script, "needs too many modules that are absent")
"""


@pytest.mark.slow
def test_every_script_imports():
    command = [sys.executable, "-c", PROGRAM, FOLDER]
    assert subprocess.check_output(command, text=True) == ""
