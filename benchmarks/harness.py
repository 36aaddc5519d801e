"""Options, timing and output common to the benchmarks. Import before NumPy: it pins the threads.

One thread is used, unless the environment variable THREADS asks for more.
"""

import argparse
import json
import os
from collections.abc import Callable, Iterable
from statistics import median
from time import perf_counter, process_time
from typing import TypeVar

Result = TypeVar("Result")

THREADS = os.environ.get("THREADS", "1")
for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{library}_NUM_THREADS"] = THREADS
# These would hold NumPy's BLAS to older instructions than the processor has.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)


# One thread's processor time is its run time on an idle machine, and is far steadier on a busy one.
clock = process_time if THREADS == "1" else perf_counter


def options(description: str | None, cases: Iterable[str], **sizes: float) -> argparse.Namespace:
    """Parse the command line; `cases` defaults to all of them."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", dest="cases", action="append", choices=list(cases))
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    args = parser.parse_args()
    args.cases = args.cases or list(cases)
    return args


def timed(
    work: Callable[[], Result], repeats: int = 1, now: Callable[[], float] = perf_counter
) -> tuple[float, Result]:
    """The median seconds that `work` takes, and its last result."""
    seconds = []
    for _ in range(repeats):
        start = now()
        result = work()
        seconds.append(now() - start)
    return median(seconds), result


def report(case: str, learner: str, seconds: float, **rest: object) -> None:
    """Print one measurement as a line of JSON."""
    line = {"case": case, "learner": learner, "seconds": seconds, **rest}
    rounded = {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in line.items()}
    print(json.dumps(rounded), flush=True)


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table, which `write_page.py` copies to the page of figures."""
    print(markdown(header, rows), flush=True)


def markdown(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    header = list(header)
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines)


def cell(value: object) -> str:
    """A value as a table shows it: a float has three significant digits, and None is empty."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)


def computed(work: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """As `timed`, by `clock`: for work that is all computation in this process."""
    return timed(work, repeats, clock)
