"""Time every public class, function and command, and flag the gaps.

    uv run benchmarks/everything.py [ROOM or NAME ...]      (value, LSTD, bandits.LinUCB, commands)
    uv run --with vowpalwabbit --with quantecon benchmarks/everything.py

Peers are optional. For SwiftTD and statisticalrl, see the headers of value/speed.py and
explore/regret.py.

Each case runs on a tiny, a usual and a tenfold input, on the usual one in other forms, and on the
tiny one in a new process (`cold`). A figure is the least of a few runs, with kernels cached.
The columns of forms are multiples of the usual time. The peer's are its time over ours at each
size, so above 1 is a win. Flags go by processor time, which is steady on a busy machine; `wall`
is the usual input by the clock. VW's rounds and the explorers' steps go by the clock too.
"""

import harness

# isort: split
import argparse
import json
import os
import sys
import warnings
from dataclasses import asdict
from pathlib import Path

from everything_cases import ROOMS, cases, table, timing


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="ROOM or NAME")
    parser.add_argument("--seed", type=int, default=0, help="draws all the inputs")
    parser.add_argument("--no-cold", action="store_true", help="leave out the cold starts")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()
    every = [case for room in ROOMS for case in cases(room)]
    if unknown := [name for name in args.names if not any(c.answers_to(name) for c in every)]:
        parser.error(f"no case is called {unknown[0]}; the rooms are {', '.join(ROOMS)}")

    os.environ["POLARS_MAX_THREADS"] = harness.THREADS
    warnings.simplefilter("ignore")  # tiny inputs often cannot settle a fit
    rows, started = [], set()
    print(table.HEADER)
    for case in every:
        if not args.names or any(map(case.answers_to, args.names)):
            cold = case.cold and not args.no_cold and case.subject not in started
            started |= {case.subject} if cold else set()
            rows.append(timing.measure(case, args.seed, cold=cold))
            print(table.line(rows[-1]), flush=True)
    print(table.summary(rows))
    if args.json:
        args.json.write_text(json.dumps([asdict(row) for row in rows], indent=1), "utf-8")
    sys.exit(any(row.failures for row in rows))


if __name__ == "__main__":
    main()
