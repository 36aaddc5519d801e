import os
import subprocess
import sys

CALLER = """
from regretless.compiled.kernel import kernel
from toy.middle import step

@kernel
def run(x):
    return step(x)
"""
CALLEE = """
from regretless.compiled.kernel import inline

@inline
def step(x):
    return x + {}
"""
RUN = "from toy.caller import run; print(run(1), len(run.stats.cache_hits))"


def test_the_cache_is_reused_until_a_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    sources = {
        "__init__": "",
        "caller": CALLER,
        "middle": "from toy.callee import (\n    step,\n)\n",
        "callee": CALLEE.format(1),
        "unrelated": "",
    }
    for name, source in sources.items():
        (package / f"{name}.py").write_text(source)

    def answer_and_hits():
        command = [sys.executable, "-B", "-c", RUN]
        settings = os.environ | {"NUMBA_DISABLE_JIT": "0", "PYTHONPATH": str(tmp_path)}
        return subprocess.check_output(command, env=settings, text=True).split()

    assert answer_and_hits() == ["2", "0"]
    (package / "unrelated.py").write_text("changed = True\n")
    assert answer_and_hits() == ["2", "1"]
    (package / "callee.py").write_text(CALLEE.format(7))
    assert answer_and_hits() == ["8", "0"]


def test_a_cache_that_names_a_class_which_has_moved_is_replaced(tmp_path):
    source = """
import collections
from regretless.compiled.kernel import kernel

{0} = collections.namedtuple("{0}", "x")

@kernel
def first(pair):
    return pair.x

def run():
    print(first({0}(7)))
"""
    for name in ("Old", "New"):
        (tmp_path / "moved.py").write_text(source.format(name))
        command = [sys.executable, "-B", "-c", "import moved; moved.run()"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == "7\n"


def test_an_entry_that_another_process_overwrote_is_not_used(tmp_path):
    (tmp_path / "raced.py").write_text(
        "from regretless.compiled.kernel import kernel\n@kernel\ndef twice(x): return x + x"
    )
    command = [sys.executable, "-B", "-c", "from raced import twice; print(twice(1), twice(0.25))"]
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.check_output(command, cwd=tmp_path, env=settings)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_integers.write_bytes(for_floats.read_bytes())
    assert subprocess.check_output(command, cwd=tmp_path, env=settings, text=True) == "2 0.5\n"
