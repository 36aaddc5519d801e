"""Vowpal Wabbit's events, from its scanned lines. Costs become rewards, and actions places."""

from typing import Any

import numpy as np

from regretless.core.errors import InputError
from regretless.logs.bandit.log import BanditLog
from regretless.logs.bandit.scanning import Block
from regretless.logs.bandit.vw_lines import BLANK, LABELLED, PROBLEMS, SHARED, Lines, scan
from regretless.rows import Csr, as_matrix
from regretless.rows.picking import picked
from regretless.tables.limits import MOST_ACTIONS
from regretless.tables.wording import option

_MOST_OFFERED = 2**27  # in one block


def is_multiline(text: bytes) -> bool:
    """Whether these first lines are events of several lines, with about one label each.

    Such labels usually name action 0. Where they do not, blank lines must part the events.
    """
    lines = scan(text, 0).lines
    kinds, events = lines["kind"], np.cumsum(lines["kind"] == BLANK)
    sizes = np.bincount(events, kinds != BLANK)
    labels, sizes = np.bincount(events, kinds == LABELLED)[sizes > 0], sizes[sizes > 0]
    fits = (sizes > 1) & (labels <= 1)
    if (lines["action"][kinds == LABELLED] > 0).all():
        return bool((kinds == SHARED).any() or (len(fits) > 1 and fits.mean() > 0.75))
    return bool((kinds == SHARED).any() or fits.sum() > (labels > 1).sum())


def last_action(text: bytes) -> int:
    scanned = scan(text, 0)
    actions = scanned.actions[: scanned.lines["listed"].sum()]
    return int(actions[actions <= MOST_ACTIONS].max(initial=1))


class _Faults:
    """The lines that are malformed. Unless they are to be skipped, the first is refused."""

    def __init__(self, block: Block, lines: np.ndarray) -> None:
        self.block, self.lines, self.problems = block, lines, list(PROBLEMS)

    def add(self, where: np.ndarray, problem: str) -> None:
        fresh = where & (self.lines["problem"] == 0)
        self.lines["problem"][fresh] = len(self.problems)
        self.problems.append(problem)

    def found(self, skip: bool) -> np.ndarray:
        bad = self.lines["problem"] != 0
        if bad.any() and not skip:
            line = self.lines[first := int(bad.argmax())]
            raise self.block.refusal(first, self.problems[line["problem"]], int(line["place"]))
        return bad


def single_line_events(
    block: Block, width: int, actions: int, skip: bool, weights: np.ndarray | None = None
) -> BanditLog:
    """The format of `--cb`. A label that lists several actions offers only those."""
    scanned = scan(block.text, width)
    lines, faults = scanned.lines, _Faults(block, scanned.lines)
    owners = np.repeat(np.arange(len(lines)), lines["listed"])
    listed = scanned.actions[: len(owners)]

    def lists(wrong: np.ndarray) -> np.ndarray:
        return np.bincount(owners[wrong], minlength=len(lines)) > 0

    several = f"if events have several lines, give {option('format', 'adf')}"
    faults.add(lines["kind"] == SHARED, f"it is a shared line; {several}")
    faults.add(
        lists(listed < 1), f"actions are numbers that count from 1; add 1 to each, or {several}"
    )
    faults.add(lists(listed > actions), f"it names an action beyond {actions:,}; correct it")
    bad = faults.found(skip)
    kept = (lines["kind"] == LABELLED) & ~bad
    events = lines[kept]
    offers: dict[str, Any] = {"chosen": events["action"] - 1}
    if (events["listed"] > 1).any():
        if len(events) * actions > _MOST_OFFERED:
            raise InputError(
                f"{block.source}: {actions:,} actions are too many for labels that list some; "
                "use the multi-line format"
            )
        open_to = np.repeat((events["listed"] == 1)[:, None], actions, axis=1)
        open_to[(np.cumsum(kept) - 1)[owners[kept[owners]]], listed[kept[owners]] - 1] = True
        offers["chosen"] = (open_to & (np.arange(actions) < offers["chosen"][:, None])).sum(axis=1)
        offers["starts"] = np.append(0, np.cumsum(open_to.sum(axis=1)))
        offers["offered"] = open_to.nonzero()[1]
    return BanditLog(
        **offers,
        **_outcomes(block, lines, np.flatnonzero(kept), weights),
        names=list(range(1, actions + 1)),
        contexts=rows_of(scanned, np.flatnonzero(kept), width),
        unlabelled=int(((lines["kind"] != BLANK) & ~kept & ~bad).sum()),
        malformed=int(bad.sum()),
    )


def multiline_events(
    block: Block, width: int, skip: bool, weights: np.ndarray | None = None
) -> BanditLog:
    """The format of `--cb_adf`: a shared line if any, a line for each action, and a blank line."""
    scanned = scan(block.text, width)
    lines, faults, kinds = scanned.lines, _Faults(block, scanned.lines), scanned.lines["kind"]
    opens = (kinds != BLANK) & np.append(True, kinds[:-1] == BLANK)
    if not opens.any():
        opens[0] = True
    events, firsts = np.maximum(np.cumsum(opens) - 1, 0), np.flatnonzero(opens)
    labelled = kinds == LABELLED
    labels = np.cumsum(labelled)
    apart = "end each event with a blank line"
    faults.add((kinds == SHARED) & ~opens, f"a shared line must open its event; {apart}")
    faults.add(
        labelled & (labels - (labels - labelled)[firsts][events] > 1),
        f"it is its event's second label; {apart}, and label only the action taken",
    )
    alone = (kinds == SHARED) & np.append(kinds[1:] == BLANK, True)
    faults.add(alone, "no action follows this shared line; remove any blank line after it")
    faults.add(lines["listed"] > 1, "it has several labels; keep one")
    bad = np.bincount(events, faults.found(skip)) > 0
    kept = (np.bincount(events, labelled) > 0) & ~bad
    arms = np.flatnonzero(kept[events] & (kinds > SHARED))
    taken, firsts = np.flatnonzero(kept[events] & labelled), firsts[kept]
    has_shared = kinds[firsts] == SHARED
    return BanditLog(
        **_outcomes(block, lines, taken, weights),
        chosen=taken - firsts - has_shared,
        starts=np.append(np.searchsorted(arms, firsts), len(arms)),
        features=rows_of(scanned, arms, width),
        contexts=rows_of(scanned, np.where(has_shared, firsts, len(lines)), width),
        unlabelled=int((~kept & ~bad & (np.bincount(events, kinds != BLANK) > 0)).sum()),
        malformed=int(bad.sum()),
    )


def offer_of(block: Block, width: int, multiline: bool) -> dict[str, Any]:
    """The one event in `block`, labelled or not."""
    scanned = scan(block.text, width)
    faults, kinds = _Faults(block, scanned.lines), scanned.lines["kind"]
    used = np.flatnonzero(kinds != BLANK)
    later = np.arange(len(kinds)) > used[0]
    starts_anew = (kinds == SHARED) | np.append(False, kinds[:-1] == BLANK) | (not multiline)
    faults.add(
        later & starts_anew & (kinds != BLANK), "it starts a second event; give one at a time"
    )
    faults.found(skip=False)
    if not multiline:
        return {"context": rows_of(scanned, used, width)}
    shared = used[:1] if kinds[used[0]] == SHARED else np.array([len(kinds)])
    arms = np.flatnonzero(kinds > SHARED)
    return {"features": rows_of(scanned, arms, width), "context": rows_of(scanned, shared, width)}


def rows_of(scanned: Lines, lines: np.ndarray, width: int) -> Any:
    """The features of these lines. The line after the last has none."""
    indptr = np.append(scanned.indptr, scanned.indptr[-1])
    return as_matrix(
        picked(Csr(scanned.data, scanned.indices, indptr, (len(indptr) - 1, width)), lines)
    )


def _outcomes(block: Block, lines: np.ndarray, taken: np.ndarray, weights: Any) -> dict[str, Any]:
    return {
        "rewards": 0.0 - lines["cost"][taken],
        "propensities": lines["probability"][taken],
        "weights": None if weights is None else weights[taken],
        "source": block.source,
    }
