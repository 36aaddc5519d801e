"""Start SUMO with the options that make delay honest, and always shut it down."""

import io
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from regretless.core.errors import InputError
from regretless.core.extras import require

# SUMO puts this before the name of each file it writes, so detectors overwrite none of the user's.
PREFIX = "regretless."
_DROPPED = ("output", "report", "traci_server", "gui_only", "mesoscopic", "random_number")
_FILES = {"net-file": "network", "route-files": "route", "additional-files": "additional"}
_QUIET = {"no-warnings": "true", "no-step-log": "true", "xml-validation": "never"}
_NOBODY_VANISHES = {
    "time-to-teleport": "-1",
    "time-to-teleport.highways": "0",
    "time-to-teleport.disconnected": "-1",
    "time-to-teleport.bidi": "-1",
    "max-depart-delay": "-1",
    "collision.action": "warn",
}


class Session:
    """One simulation, with a scratch folder. libsumo holds only one in a process."""

    def __init__(self, name: str) -> None:
        with redirect_stdout(io.StringIO()):  # on import it may print advice about Parquet
            self.name, self.sumo = name, require("libsumo", "sumo")
        if self.sumo.simulation.isLoaded():
            raise InputError(
                "SUMO is already running in this process, and can run only once in each; close "
                "the other simulation or environment, or use another process"
            )
        scratch = TemporaryDirectory(prefix="regretless-")
        self.folder = Path(scratch.name)
        self.stop = weakref.finalize(self, _stop, self.sumo)
        self._clean = scratch.cleanup

    def start(self, options: dict[str, str]) -> None:
        root = ElementTree.Element("configuration")
        own = {"output-prefix": PREFIX}
        for name, value in (options | _QUIET | _NOBODY_VANISHES | own).items():
            ElementTree.SubElement(root, name, value=value)
        ElementTree.ElementTree(root).write(path := self.folder / "run.sumocfg", "utf-8")
        with self.guard():
            self.sumo.start(["sumo", "-c", str(path)])

    def close(self) -> None:
        self.stop()
        self._clean()

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Shut down on any exception, Ctrl-C too, and turn SUMO's own into `InputError`."""
        try:
            yield
        except (self.sumo.TraCIException, self.sumo.FatalTraCIError) as error:
            self.close()
            said = " ".join(str(error).split())[:1000]
            if said in ("", "Process Error"):
                said = "it has printed the file at fault on standard error."
            raise InputError(
                f"SUMO cannot run {self.name}: {said} Correct that, and run again."
            ) from None
        except BaseException:
            self.close()
            raise


def read_options(path: Path) -> dict[str, str]:
    """A configuration as SUMO itself reads it, with full names and paths, less its outputs."""
    session = Session(path.name)
    with session.guard():
        saved = session.folder / "saved.sumocfg"
        unprefixed = ["--output-prefix", "", "--output-suffix", "", "--verbose", "false"]
        session.sumo.start(["sumo", "-c", str(path), "-C", str(saved), *unprefixed])
        sections = ElementTree.parse(saved).getroot()
    session.close()
    options = {
        option.tag: option.attrib["value"]
        for section in sections
        if section.tag not in _DROPPED
        for option in section
    }
    for option, kind in _FILES.items():
        for name in filter(None, options.get(option, "").split(",")):
            if not any(Path(spelt).is_file() for spelt in (name, unquote(name))):
                raise InputError(
                    f"{path.name}: the {kind} file {unquote(name)} does not exist; put it there, "
                    f"or correct <{option}>"
                )
    return options


def _stop(sumo: Any) -> None:
    if sumo.simulation.isLoaded():
        sumo.close()
