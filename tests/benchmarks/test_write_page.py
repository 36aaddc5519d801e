import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import write_page

FOLDER = Path(write_page.__file__).parent
PAGE = """Words.

`benchmarks/a.py --seed 1`, measured long ago.

| old |
| --- |

`benchmarks/b.py`, measured long ago. <!-- @case; peer:seconds; ours:seconds -->

| size | theirs | ours |
| --- | --- | --- |
| gone | 1 | 1 |

More words.
"""
LINES = """Compiling
{"case": "small", "learner": "ours", "seconds": 0.12345}
{"case": "small", "learner": "peer", "seconds": 2500.0}
{"case": "large", "learner": "ours", "seconds": 3}
{"case": "other", "learner": "third", "seconds": 9}
"""


def test_a_printed_table_replaces_only_its_own():
    page = write_page.rewritten(PAGE, "a.py --seed 1", "noise\n| new |\n| --- |\n| \\1 |\n")
    assert f"on {write_page.machine()}.\n\n| new |\n| --- |\n| \\1 |\n\n" in page
    assert "| old |" not in page and page.endswith(PAGE[PAGE.index("`benchmarks/b.py`") :])


def test_lines_of_json_become_a_row_for_each_case():
    page = write_page.rewritten(PAGE, "b.py", LINES)
    rows = "| --- | --- | --- |\n| small | 2,500 | 0.123 |\n| large |  | 3 |\n\nMore words.\n"
    assert page.endswith(f"ours:seconds -->\n\n| size | theirs | ours |\n{rows}")
    assert write_page.rewritten(page, "b.py", LINES).endswith(rows)


def test_a_script_that_fails_leaves_its_table_and_its_machine(tmp_path):
    (page := tmp_path / "page.md").write_text(PAGE)
    command = [sys.executable, write_page.__file__, "--page", page]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "b.py was left as it was" in done.stderr
    assert page.read_text() == PAGE


@pytest.mark.parametrize("command", ["a.py --seed 1", "b.py"])
def test_output_without_the_figures_is_refused(command):
    with pytest.raises(LookupError, match="it printed"):
        write_page.rewritten(PAGE, command, LINES.replace("peer", "renamed"))


def test_every_table_of_the_page_has_its_script():
    page = (FOLDER.parent / "docs/reference/benchmarks.md").read_text("utf-8")
    names = [shlex.split(found["command"])[0] for found in write_page.MARKED.finditer(page)]
    assert names and [name for name in names if not (FOLDER / name).exists()] == []
