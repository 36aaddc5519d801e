"""Spread a whole run over the cores, and skip what needs an extra that is not installed."""

import os

import pytest

# What the `extras` group of pyproject.toml installs, by the names under which it is imported.
OPTIONAL = {
    "cmaes",
    "dask",
    "distributed",
    "duckdb",
    "h5py",
    "libsumo",
    "minari",
    "optuna",
    "playwright",
    "prometheus_client",
    "psycopg",
    "pyarrow",
    "sumo",
    "uvicorn",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--all-extras", action="store_true", help="Fail where an extra is absent.")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> object:
    """A run that names no tests gets a worker for each core, unless `-n` says otherwise."""
    option, is_worker = config.option, hasattr(config, "workerinput")
    # The tests start hundreds of interpreters, and each would parse SciPy and Numba anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if getattr(option, "numprocesses", 0) is None and not (option.file_or_dir or is_worker):
        # Each worker starts on a run of neighbouring tests, so few kernels are compiled twice.
        option.numprocesses, option.maxprocesses, option.dist = "logical", 4, "worksteal"
        for library in ("OMP", "OPENBLAS"):  # their idle threads would spin on the other cores
            os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    return (yield)


def skip_if_absent(
    report: pytest.TestReport, error: BaseException | None, node: pytest.Item
) -> None:
    while error is not None and not node.config.getoption("--all-extras"):
        if isinstance(error, ModuleNotFoundError) and str(error.name).split(".")[0] in OPTIONAL:
            report.outcome = "skipped"
            report.longrepr = (str(node.path), 0, f"Skipped: {error.name} is not installed")
            return
        error = error.__cause__


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Item) -> object:
    report = yield
    if report.failed:
        skip_if_absent(report, report.call.excinfo.value, collector)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo) -> object:
    report = yield
    if report.failed and call.excinfo:
        skip_if_absent(report, call.excinfo.value, item)
    return report
