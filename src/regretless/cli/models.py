"""What MODEL on the command line stands for."""

import re
import zlib
from collections.abc import Callable
from contextlib import closing
from difflib import get_close_matches
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import regretless as rl
from regretless.core.errors import InputError
from regretless.core.extras import MissingExtra, require

if TYPE_CHECKING:
    from regretless.mdp import MDP

_BUILT_IN: dict[str, tuple[str, Callable[..., "MDP"]]] = {
    "riverswim": ("STATES", lambda states=6: rl.envs.riverswim(states)),
    "flipped-riverswim": ("STATES", lambda states=6: rl.envs.riverswim(states, flipped=True)),
    "grid": ("HEIGHTxWIDTH", lambda height=5, width=None: rl.envs.grid((height, width or height))),
    "rooms": ("SIDExACROSSxDOWN", lambda *sizes: rl.envs.grid(rl.envs.rooms(*sizes))),
    "random": ("STATESxACTIONSxSUCCESSORS", lambda *sizes: rl.envs.random_mdp(*sizes)),
    "lower-bound": ("COPIES", lambda copies=1: rl.envs.lower_bound(copies=copies)),
}
_NOTATION = ("decimal", "encoding", "separator", "sheet")
HELP = (
    "A table of transitions, a .npz of arrays or a saved model; a Gymnasium id; or "
    f"{', '.join(_BUILT_IN)}, with sizes as in grid:4x6."
)


def load_model(
    name: str, *, restart: bool, log: bool = False, start: str | None = None, **options: Any
) -> "MDP":
    """`options` are the flags that were given; those that do not apply to `name` are refused."""
    path = Path(name).expanduser()
    given = options | ({} if start is None else {"start": start})

    def only(*flags: str) -> None:
        if unused := [flag for flag in given if flag not in flags]:
            hint = "" if unused[0] in ("start", "layout", "arrays") else ", or add --log for a log"
            flag = unused[0].replace("_", "-")
            raise InputError(f"--{flag} does not apply to {name}; leave it out{hint}")

    if log:
        only(*(flag for flag in options if flag not in ("layout", "arrays")))
        return rl.mdp.MDP.from_log(rl.read_log(name, **options), restart=restart)
    if path.suffix.lower() == ".npz":
        only("start", "layout", "arrays")
        return _from_archive(path, start, **options)
    if path.suffix.lower() in (".rl", ".safetensors"):
        only()
        if not isinstance(model := rl.load(path), rl.mdp.MDP):
            raise InputError(f"{name} holds a {type(model).__name__}; give a saved MDP")
        return model
    built_in = re.fullmatch(rf"({'|'.join(_BUILT_IN)})(?:[:-](.*))?", name.lower())
    if path.is_file() or path.suffix or (not built_in and glob(str(path))):
        only("start", *_NOTATION)
        return rl.mdp.MDP.from_table(name, start, restart=restart, **options)
    only()
    if built_in:
        return _built_in(built_in[1], built_in[2])
    return _from_gymnasium(name, restart)


def _built_in(kind: str, sizes: str | None) -> "MDP":
    form, make = _BUILT_IN[kind]
    parts = [] if sizes is None else sizes.split("x")
    if len(parts) > len(form.split("x")) or not all(
        re.fullmatch(r"[1-9]\d{0,9}", p) for p in parts
    ):
        raise InputError(f"{sizes!r} is no size of {kind}; write {kind}:{form} in whole numbers")
    return make(*map(int, parts))


def _from_gymnasium(name: str, restart: bool) -> "MDP":
    unknown = f"{name!r} is not a file or a built-in model ({', '.join(_BUILT_IN)})"
    try:
        gymnasium = require("gymnasium", "gym")
    except MissingExtra as error:
        raise MissingExtra(f"{unknown}; if it is a Gymnasium id, {error}") from error
    if name not in gymnasium.registry:
        near = get_close_matches(name, [*gymnasium.registry, *_BUILT_IN], n=1)
        hint = f"did you mean {near[0]}?" if near else "check its spelling"
        raise InputError(f"{unknown}, nor a Gymnasium id; {hint}")
    try:
        env = gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Gymnasium cannot make {name}: {error}") from error
    with closing(env):
        return rl.mdp.MDP.from_gymnasium(env, restart=restart)


def _from_archive(
    path: Path, start: str | None, layout: str | None = None, arrays: list[str] | None = None
) -> "MDP":
    import numpy as np

    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            held = archive.files
            names = arrays or ["Q" if "Q" in held else "P", "R", *({"start"} & set(held))]
            if not (2 <= len(names) <= 3 and set(names) <= set(held)):
                raise InputError(
                    f"it holds {', '.join(held) or 'nothing'}; name the transitions, the rewards "
                    "and perhaps the start, as in --arrays P,R,start"
                )
            parts: dict[str, Any] = dict(
                zip(("P", "R", "start"), (archive[n] for n in names), strict=False)
            )
            parts |= {n: archive[n] for n in ("s_indices", "a_indices", "allowed") if n in held}
        if start is not None:
            parts["start"] = int(start) if start.isdecimal() else start
        return rl.mdp.MDP.from_arrays(**parts, layout=layout)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (OSError, ValueError, EOFError, BadZipFile, MemoryError, zlib.error) as error:
        raise InputError(f"cannot read {path} ({error}); write it with numpy.savez") from error
