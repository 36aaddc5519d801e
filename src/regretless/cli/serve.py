"""The commands that serve a model, watch its store, and look after that."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import regretless as rl
from regretless.cli import console
from regretless.cli.options import Json, Level
from regretless.core.errors import InputError

_STORE = "An SQLite file, or a postgresql:// URL."
_MODEL = "A saved policy or bandit."
_TIMES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"]

Store = Annotated[str, Argument(metavar="STORE", help=_STORE, envvar="REGRETLESS_STORE")]
RewardRange = Annotated[
    str | None, Option(metavar="LEAST,MOST", help="Of a decision's reward; makes the gain exact.")
]
Before = Annotated[
    datetime | None, Option(formats=_TIMES, metavar="TIME", help="Such as 2026-03-01T12:00.")
]

store = Typer(help="Swap or roll back a store's model; export or prune it.", no_args_is_help=True)


def serve(
    model: Annotated[
        Path | None, Argument(metavar="MODEL", help=f"{_MODEL} Default: the store's.")
    ] = None,
    store: Annotated[
        str, Option(metavar="FILE|URL", help=_STORE, envvar="REGRETLESS_STORE")
    ] = "decisions.db",
    port: Annotated[int, Option(help="0 takes any that is free.")] = 8000,
    host: Annotated[str, Option(help="Any but the loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(help="What clients must send.", envvar="REGRETLESS_TOKEN")
    ] = None,
    workers: Annotated[int, Option(help="Processes.")] = 1,
    wait: Annotated[float, Option(metavar="SECONDS", help="For a decision's reward.")] = 600,
    default_reward: Annotated[float, Option(help="If none comes by then.")] = 0.0,
    control: Annotated[
        list[str] | None,
        Option(metavar="ACTION|FILE", help="An action, repeated for a list; or a saved model."),
    ] = None,
    holdout: Annotated[float | None, Option(help="The control's share. Default: 0.05.")] = None,
    key: Annotated[
        str | None, Option(metavar="FIELD", help="Of the context: whose decision it is.")
    ] = None,
    sync: Annotated[bool, Option(help="Wait for the disk, so a power cut takes nothing.")] = True,
    reward_range: RewardRange = None,
    level: Level = 0.95,
) -> None:
    """Make decisions over HTTP, join their rewards, and show the gain live."""
    from regretless.serve.web.server import run_server

    deciding = {"model": model, "store": store, "wait": wait, "default_reward": default_reward}
    deciding |= {"control": _control(control), "holdout": holdout, "key": key, "sync": sync}  # type: ignore[dict-item]
    showing = {"token": token, "level": level, "reward_range": _range(reward_range)}

    def announce(address: str, version: int) -> None:
        print(f"Serving version {version} at {address} until Ctrl-C", flush=True)

    run_server(deciding, showing, host=host, port=port, workers=workers, announce=announce)


def monitor(
    store: Store,
    policy: Annotated[
        str | None, Option(metavar="ACTION|FILE", help="A candidate to value on the log.")
    ] = None,
    since: Annotated[
        datetime | None, Option(formats=_TIMES, metavar="TIME", help="When it was learned.")
    ] = None,
    reward_range: RewardRange = None,
    level: Level = 0.95,
    json: Json = False,
) -> None:
    """Is the served model better than its control? Ask as often as you like."""
    from regretless.report import serving

    with console.progress("Reading the store"):
        candidate = _control([policy] if policy else None)
        candidate = rl.load(candidate) if isinstance(candidate, Path) else candidate
        bounds = _range(reward_range)
        watch = rl.monitor(store, level=level, reward_range=bounds, policy=candidate, since=since)
    if json:
        console.show_json(watch.record())
    else:
        console.show(serving.terminal(watch))


@store.command()
def swap(
    store: Store,
    model: Annotated[Path, Argument(metavar="MODEL", help=_MODEL)],
    learn_past: Annotated[
        bool, Option("--learn-past", help="A bandit first learns all the stored rewards.")
    ] = False,
) -> None:
    """Serve another model. Running servers take it up without dropping a request."""
    with console.progress("Swapping"), rl.Decider(None, store) as decider:
        version = decider.swap(model, learn_past=learn_past)
    print(f"Version {version} is serving.")


@store.command()
def rollback(
    store: Store,
    version: Annotated[int | None, Option(help="Default: the one before.")] = None,
) -> None:
    """Serve an earlier version again."""
    with console.progress("Rolling back"), rl.Decider(None, store) as decider:
        version = decider.rollback(version)
    print(f"Version {version} is serving.")


@store.command()
def export(
    store: Store,
    out: Annotated[Path, Argument(metavar="FILE.parquet", help="A new file.")],
    before: Before = None,
    prune: Annotated[bool, Option("--prune", help="Then delete them from the store.")] = False,
) -> None:
    """Write the settled decisions to a file, which every command reads as a log."""
    with console.progress("Exporting"), rl.Decider(None, store) as decider:
        count = decider.export(out, before=before, prune=prune)
    print(f"{count:,} decisions were exported{', and deleted from the store' * prune}.")


@store.command()
def prune(
    store: Store,
    before: Annotated[datetime, Option(formats=_TIMES, metavar="TIME", help="Such as 2026-03-01.")],
) -> None:
    """Delete old decisions for good. The models and the gains stay."""
    with console.progress("Pruning"), rl.Decider(None, store) as decider:
        count = decider.prune(before)
    print(f"{count:,} decisions were deleted.")


def _control(given: list[str] | None) -> Path | list[str] | None:
    """A saved model's path, or else actions."""
    if given and len(given) == 1 and (Path(given[0]).is_file() or given[0].endswith(".rl")):
        return Path(given[0])
    return given or None


def _range(text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise InputError(f"--reward-range is {text!r}; give two numbers, such as 0,1") from None
