"""A small SUMO scenario made with netgenerate, for tests and for trying things out.

uv run benchmarks/traffic/streets.py FOLDER
"""

import subprocess
import sys
from itertools import permutations
from pathlib import Path

_ENDS = {"left0": "A0", "left1": "A1", "right0": "B0", "right1": "B1"}
_ENDS |= {"bottom0": "A0", "bottom1": "B0", "top0": "A1", "top1": "B1"}


def make_scenario(
    folder: Path, *options: str, signals: str = "A0,A1,B0,B1", rate: float = 0.4, end: int = 300
) -> Path:
    """Four crossroads, with `rate` vehicles a second in all. `options` go to netgenerate."""
    import sumo  # here, so that tests which only import this need no SUMO

    command = [str(Path(sumo.SUMO_HOME) / "bin" / "netgenerate"), "--grid", "--grid.number", "2"]
    command += ["--grid.length", "150", "--grid.attach-length", "150", "--no-turnarounds"]
    command += ["--tls.set", signals] if signals else []
    subprocess.run(
        [*command, *options, "-o", "town.net.xml"], cwd=folder, check=True, capture_output=True
    )
    pairs = list(permutations(_ENDS, 2))
    flows = [
        f'<flow id="{start}-{finish}" from="{start}{_ENDS[start]}" to="{_ENDS[finish]}{finish}" '
        f'end="{end}" probability="{rate / len(pairs)}" departLane="best" departSpeed="max"/>'
        for start, finish in pairs
    ]
    (folder / "town.rou.xml").write_text("\n".join(["<routes>", *flows, "</routes>"]))
    (path := folder / "town.sumocfg").write_text(
        '<configuration>\n<input>\n<net-file value="town.net.xml"/>\n'
        '<route-files value="town.rou.xml"/>\n</input>\n'
        f'<time>\n<end value="{end}"/>\n</time>\n</configuration>\n'
    )
    return path


if __name__ == "__main__":
    print(make_scenario(Path(sys.argv[1]), end=3600))
