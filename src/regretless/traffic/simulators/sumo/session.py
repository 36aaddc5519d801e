"""Start SUMO with the options that make delay honest, and always shut it down."""

import io
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from urllib.parse import unquote
from xml.etree import ElementTree

from regretless.core.errors import InputError
from regretless.core.extras import require

# SUMO puts this before the name of each file it writes, so detectors overwrite none of the user's.
PREFIX = "regretless."
# These sections and options say what to write or show, or fix the seed, and change no traffic.
_DROPPED_SECTIONS = ("output", "report", "traci_server", "gui_only", "tripinfo_device")
_DROPPED_OPTIONS = ("random", "seed")
_FILES = {"net-file": "network", "route-files": "route", "additional-files": "additional"}
# Warnings go to the error log in place of the terminal, where each run would repeat them.
_QUIET = {"no-warnings": "true", "no-step-log": "true", "xml-validation": "never"}
_NOBODY_VANISHES = {
    "time-to-teleport": "-1",
    "time-to-teleport.highways": "0",
    "time-to-teleport.disconnected": "-1",
    "time-to-teleport.bidi": "-1",
    "max-depart-delay": "-1",
    "collision.action": "warn",
}


class SumoSession:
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
        own = {"output-prefix": PREFIX, "error-log": str(self.folder / "warnings.log")}
        for name, value in (options | _QUIET | _NOBODY_VANISHES | own).items():
            ElementTree.SubElement(root, name, value=value)
        ElementTree.ElementTree(root).write(path := self.folder / "run.sumocfg", "utf-8")
        with self.guard():
            self.sumo.start(["sumo", "-c", str(path)])

    def warnings(self) -> dict[str, str]:
        """Stop SUMO, and give its first warning of each kind, by the wording of that kind."""
        self.stop()
        first: dict[str, str] = {}
        with (self.folder / f"{PREFIX}warnings.log").open(
            encoding="utf-8", errors="replace"
        ) as log:
            for line in log:
                if line.startswith("Warning: "):
                    message = line.removeprefix("Warning: ").strip()
                    first.setdefault(re.sub(r"'[^']*'|-?\d[\d.:]*", "", message), message)
        return first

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
    session = SumoSession(path.name)
    with session.guard():
        saved = session.folder / "saved.sumocfg"
        unprefixed = ["--output-prefix", "", "--output-suffix", "", "--verbose", "false"]
        session.sumo.start(["sumo", "-c", str(path), "-C", str(saved), *unprefixed])
        sections = ElementTree.parse(saved).getroot()
    session.close()
    options = {
        option.tag: option.attrib["value"]
        for section in sections
        if section.tag not in _DROPPED_SECTIONS
        for option in section
        if option.tag not in _DROPPED_OPTIONS
    }
    for option, kind in _FILES.items():
        for file in listed_files(options, option):
            if not file.is_file():
                raise InputError(
                    f"{path.name}: the {kind} file {file} does not exist; put it there, "
                    f"or correct <{option}>"
                )
    if options.get("mesosim") == "true":
        raise InputError(
            f"{path.name} asks for SUMO's mesoscopic model, which has no queues by lane for a "
            "signal to see; remove <mesosim>"
        )
    return options


def listed_files(options: dict[str, str], option: str) -> list[Path]:
    """The files of an option, whose names SUMO may have written with percent signs."""
    names = filter(None, options.get(option, "").split(","))
    return [Path(name if Path(name).is_file() else unquote(name)) for name in names]


def _stop(sumo: ModuleType) -> None:
    if sumo.simulation.isLoaded():
        sumo.close()
