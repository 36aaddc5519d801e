"""From files to bandit logs, a block of lines at a time."""

import gzip
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse

from regretless.core.checks import check_choice, check_count
from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.logs.bandit import vw, vw_json, yahoo
from regretless.logs.bandit.log import BanditLog, joined
from regretless.logs.bandit.scanning import Block
from regretless.rows.hashing import WIDTH, checked_width
from regretless.tables.files.contents import is_packed
from regretless.tables.files.formats import JSON, TABLES, holds_trajectories, is_parquet, suffix_of
from regretless.tables.limits import MOST_ACTIONS
from regretless.tables.sources import source_paths

FORMATS = ("cb", "cb_eval", "adf", "ccb", "ca", "json", "r6a", "r6b")
_MULTILINE = ("adf", "ccb")
_BLOCK_BYTES = 2**22
_LONGEST_EVENT = 2**28


def read_bandit_log(
    source: PathLike | Iterable[PathLike],
    *,
    format: str | None = None,
    width: int = WIDTH,
    actions: int | None = None,
    skip_malformed: bool = False,
) -> BanditLog:
    """Read a file, a folder, a glob or a list of them; each may be gzipped.

    format: "cb", "cb_eval", "adf", "ccb" or "ca" for Vowpal Wabbit's text, "json" for its JSON and
        DSJSON, "r6a" or "r6b" for Yahoo!'s logs. Default: as the first lines look.
    width: the columns into which VW's features are hashed.
    actions: how many a "cb" log had on offer. Default: the largest that it names.
    skip_malformed: count malformed events, in `malformed`, where the default is to refuse them.

    A reward is minus VW's cost. Events with no label are left out, and counted in `unlabelled`.
    """
    parts = list(
        stream_bandit_log(
            source, format=format, width=width, actions=actions, skip_malformed=skip_malformed
        )
    )
    return joined(parts, parts[0].source if parts[0].source == parts[-1].source else str(source))


def stream_bandit_log(
    source: PathLike | Iterable[PathLike],
    *,
    format: str | None = None,
    width: int = WIDTH,
    actions: int | None = None,
    skip_malformed: bool = False,
) -> Iterator[BanditLog]:
    """As `read_bandit_log`, in parts of a few megabytes, so that memory does not grow."""
    paths, rounds = log_paths(source), 0
    text = TextLog.of(paths, map, format, width, actions, skip_malformed)
    for log in (part for path in paths for part in text.parts(path)):
        rounds += len(log)
        yield log
    if not rounds:
        raise InputError(
            f"{paths[0]} has no labelled event; log each action's cost and probability"
        )


@dataclass(frozen=True)
class TextLog:
    """How the files of one log are written, settled once so that each can be read on its own."""

    format: str  # for JSON, the text format that it is rewritten in
    is_json: bool
    width: int
    actions: int | None
    skip_malformed: bool

    @classmethod
    def of(
        cls,
        paths: list[Path],
        mapped: Callable[..., Iterator[int]],
        format: str | None = None,
        width: int = WIDTH,
        actions: int | None = None,
        skip_malformed: bool = False,
    ) -> Self:
        """`mapped` is `map`, or its like on a cluster."""
        width = checked_width(width)
        format = None if format is None else check_choice("format", format, FORMATS)
        if actions is not None:
            actions = check_count("actions", actions, least=1, most=MOST_ACTIONS)
        opening = next((b for p in paths for b in _blocks(p, False) if b.text.strip()), None)
        if opening is None:
            raise InputError(f"{paths[0]} is empty; give a log with an event or more")
        format = _format_of(opening, format)
        is_json = format == "json"
        format = vw_json.text_format(opening.text) if is_json else format
        text = cls(format, is_json, width, actions, skip_malformed)
        if actions is None and format in ("cb", "cb_eval"):
            return replace(text, actions=max(mapped(text._last_action, paths)))
        return text

    def parts(self, path: Path) -> Iterator[BanditLog]:
        """Read one of the files, a block at a time."""
        for block, weights, unlabelled, malformed in self._rewritten(path):
            log = self._read(block, weights)
            log.unlabelled += unlabelled
            log.malformed += malformed
            yield log

    def _read(self, block: Block, weights: np.ndarray | None) -> BanditLog:
        if self.format in ("r6a", "r6b"):
            return yahoo.visits(block, self.format == "r6b", self.skip_malformed)
        events = vw.Events(block, self.width, self.skip_malformed, weights)
        if self.format in ("cb", "cb_eval"):
            return events.one_line(self.actions or 1, lists_offers=self.format == "cb")
        return {"adf": events.multiline, "ccb": events.lists, "ca": events.amounts}[self.format]()

    def _last_action(self, path: Path) -> int:
        return max((vw.last_action(part.block.text) for part in self._rewritten(path)), default=1)

    def _rewritten(self, path: Path) -> Iterator[vw_json.Rewritten]:
        for block in _blocks(path, self.format in _MULTILINE and not self.is_json):
            if self.is_json:
                yield vw_json.rewritten(block, self.format, self.skip_malformed)
            else:
                yield vw_json.Rewritten(block)


def read_offer(event: str, *, width: int = WIDTH) -> dict[str, sparse.csr_array]:
    """One Vowpal Wabbit event, in text or JSON, as keywords for a bandit's `choose`.

    >>> offer = read_offer("shared |user age:30\\n|news crime\\n|news sport")
    >>> offer["features"].shape, offer["context"].nnz
    ((2, 262144), 1)
    """
    if not isinstance(event, str) or not event.strip():
        raise InputError(f"the event is {event!r}; give its text, as Vowpal Wabbit would read it")
    block = Block(event.encode(errors="backslashreplace") + b"\n", "the event", 1)
    multiline = "\n" in event.strip() or event.lstrip().startswith("shared")
    if _is_json(block.text):
        format, whole = vw_json.text_format(block.text), block.text.replace(b"\n", b" ")
        block = vw_json.rewritten(Block(whole, block.source, 1), format, skip=False).block
        multiline = format in _MULTILINE
    else:
        vw.keyword_format(block)  # which refuses slates
    return vw.Events(block, checked_width(width)).offer(multiline)


def is_table(path: Path) -> bool:
    """Whether this is for `read_log`, going by its name, and for JSON by its keys."""
    if suffix_of(path) in JSON and not holds_trajectories(path):
        text = next((block.text for block in _blocks(path, False)), b"")
        return b'"_label' not in text and b'"_multi"' not in text
    return suffix_of(path) in TABLES or is_parquet(path)


def log_paths(source: object) -> list[Path]:
    """The files of a source, in order."""
    paths = source_paths(source)
    if paths is None:
        raise InputError(f"the log is a {type(source).__name__}; give a path, a glob or a list")
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not a regular file, and is read twice; save it to one")
    return paths


def _is_json(text: bytes) -> bool:
    return text.lstrip()[:1] in (b"{", b"[")


def _format_of(opening: Block, given: str | None) -> str:
    """The `given` format, unless the labels name another, or else the one that the lines have."""
    if _is_json(opening.text):
        return given or "json"
    named = vw.keyword_format(opening)
    if named and given not in (None, named):
        raise InputError(f"{opening.source} holds Vowpal Wabbit's {named} labels; leave out format")
    if start := yahoo.FIRST_LINE.match(opening.text):
        named = "r6b" if start[1] else "r6a"
    return given or named or vw.guessed_format(opening)


def _blocks(path: Path, multiline: bool) -> Iterator[Block]:
    """Cut a file after whole events. Each block ends with a newline."""
    line, rest = 1, b""
    try:
        with gzip.open(path) if is_packed(path) else path.open("rb") as file:
            more = file.read(_BLOCK_BYTES).removeprefix(BOM_UTF8)
            if b"\0" in more[:200]:
                raise InputError(f"{path}, line 1: this is not UTF-8 text; save the file as that")
            while text := rest + more:
                more = file.read(max(_BLOCK_BYTES, len(rest)))
                end = _last_end(text, multiline) if more else len(text)
                text, rest = text[:end], text[end:]
                if len(rest) > _LONGEST_EVENT:
                    raise InputError(
                        f"{path}, line {line}: this event never ends; check the format"
                    )
                if text:
                    yield Block(text if text.endswith(b"\n") else text + b"\n", str(path), line)
                    line += text.count(b"\n")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from error


def _last_end(text: bytes, multiline: bool) -> int:
    end = text.rfind(b"\n") + 1
    while multiline and end:
        start = text.rfind(b"\n", 0, end - 1) + 1
        if not text[start:end].strip():
            break
        end = start
    return end
