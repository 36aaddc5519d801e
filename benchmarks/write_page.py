"""Run the benchmarks, and write their tables into docs/reference/benchmarks.md.

    uv run benchmarks/write_page.py                  all of them, which takes hours
    uv run benchmarks/write_page.py mdp value/speed  those whose path starts so
    uv run benchmarks/write_page.py --list

docs/contributors/benchmarking.md says how a table is marked. A table whose script fails is left as
it was, with the machine and date that it had.
"""

import argparse
import json
import os
import platform
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from harness import markdown

ROOT = Path(__file__).parents[1]
TABLE = r"(?:^\|.*\n)+"
MARKED = re.compile(
    rf"^`benchmarks/(?P<command>[^`]+)`, measured [^<\n]*(?P<mark><!-- (?P<columns>.*) -->)?\n\n"
    rf"(?P<table>{TABLE})",
    re.MULTILINE,
)


def run(command: str) -> str:
    """What a script prints. One that declares its own dependencies, such as peers, gets them."""
    name, *arguments = shlex.split(command)
    script = ROOT / "benchmarks" / name
    has_peers = script.read_text("utf-8").startswith("# /// script")
    runner = ["uv", "run", "-q", "--script"] if has_peers else [sys.executable]
    line = [*runner, str(script), *map(os.path.expandvars, arguments)]
    settings = os.environ | {"PYTHONUTF8": "1"}
    return subprocess.check_output(line, cwd=ROOT, env=settings, encoding="utf-8")


def pivot(output: str, columns: str, old: str) -> str:
    """Turn lines of JSON into a table with the header of `old`.

    There is a row for each value of the columns that start with @. The column `learner:field` is
    that learner's field, and a bare `field` is the first such in the row.
    """
    names = [name.strip() for name in columns.split(";")]
    keys = [name[1:] for name in names if name.startswith("@")]
    rows: dict[tuple[object, ...], dict[str, object]] = {}
    for line in output.splitlines():
        if line.startswith("{"):
            record = json.loads(line)
            row = rows.setdefault(tuple(map(record.get, keys)), {})
            for field, value in record.items():
                for name in (field, f"{record.get('learner')}:{field}"):
                    row.setdefault(name, value)
    figures = [name for name in names if not name.startswith("@")]
    if missing := [name for name in figures if not any(name in row for row in rows.values())]:
        raise LookupError(f"it printed no {missing[0]}")
    filled = [row for row in rows.values() if row.keys() & figures]
    header = [title.strip() for title in old.partition("\n")[0].strip("|").split("|")]
    return markdown(header, [[row.get(name.lstrip("@")) for name in names] for row in filled])


def machine() -> str:
    from llvmlite.binding import get_host_cpu_name

    details = Path("/proc/cpuinfo")
    named = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    processor = named[1] if named else platform.processor() or platform.machine()
    return f"a {os.cpu_count()}-core {processor} ({get_host_cpu_name()})"


def rewritten(page: str, command: str, output: str) -> str:
    """The page, with the tables of `command` taken in order from what it printed."""
    printed = re.findall(TABLE, output, re.MULTILINE)
    stamp = f"measured on {datetime.now(UTC):%Y-%m-%d} on {machine()}."

    def replace(found: re.Match[str]) -> str:
        if found["command"] != command:
            return found[0]
        if not (found["columns"] or printed):
            raise LookupError("it printed fewer tables than the page has")
        table = pivot(output, found["columns"], found["table"]) if found["mark"] else printed.pop(0)
        return f"`benchmarks/{command}`, {stamp} {found['mark'] or ''}".rstrip() + f"\n\n{table}"

    return MARKED.sub(replace, page)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("starts", nargs="*", metavar="PATH", help="such as mdp, or value/speed")
    parser.add_argument("--list", action="store_true", help="show the commands, and run none")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/reference/benchmarks.md")
    args = parser.parse_args()
    marked = MARKED.finditer(args.page.read_text("utf-8"))
    every = dict.fromkeys(found["command"] for found in marked)
    for start in args.starts:
        if not any(command.startswith(start) for command in every):
            parser.error(f"no table's command starts with {start}; see --list")
    failures = []
    for command in every:
        if command.startswith(tuple(args.starts) or ""):
            print(command, flush=True)
            try:
                if not args.list:
                    output = run(command)
                    page = rewritten(args.page.read_text("utf-8"), command, output)
                    args.page.write_text(page, "utf-8")
            except (subprocess.CalledProcessError, LookupError, OSError) as error:
                failures.append(f"{command} was left as it was: {error}")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
