"""Vowpal Wabbit's events, from its scanned lines. Costs become rewards, and actions places."""

import re

import numpy as np
from scipy import sparse

from regretless.core.errors import InputError
from regretless.logs.bandit import vw_slots
from regretless.logs.bandit.log import RAREST, BanditLog
from regretless.logs.bandit.scanning import Block
from regretless.logs.bandit.vw_lines import (
    BLANK,
    COSTED,
    LABELLED,
    PLAIN,
    PROBLEMS,
    SHARED,
    SLOT,
    scan,
)
from regretless.rows import Csr, as_matrix
from regretless.rows.picking import picked
from regretless.tables.limits import MOST_ACTIONS
from regretless.tables.wording import option

_MOST_OFFERED = 2**27  # in one block
_KEYWORD = re.compile(
    rb"^(?:[^|\t\n]*\t)? *(ca|(?:ccb|slates)(?= +(?:shared|action|slot)))\s", re.MULTILINE
)
_SEVERAL_LINES = f"if events have several lines, give {option('format', 'adf')}"


def keyword_format(opening: Block) -> str | None:
    """The format that the first labels name, "ca" or "ccb", if they name one."""
    found = _KEYWORD.search(opening.text, 0, 2**16)
    if found and found[1] == b"slates":
        raise unread_format(opening.source, "slates")
    return found[1].decode() if found else None


def guessed_format(opening: Block) -> str:
    """Tell "cb", "cb_eval" and "adf" apart by the first lines.

    In "adf", blank lines part groups of lines that have one label at most.
    """
    lines, actions, *_ = scan(opening.text, 0)
    kinds = lines["kind"]
    labelled, groups = kinds == LABELLED, np.cumsum(kinds == BLANK)
    if not labelled.any() and lines["listed"].any() and not lines["problem"].any():
        kind = "cost-sensitive" if (kinds == COSTED).any() else "supervised"
        raise unread_format(opening.source, f"{kind} labels, which have no probability")
    sizes = np.bincount(groups, kinds != BLANK)
    labels = np.bincount(groups, labelled | (lines["problem"] != 0))
    fitting, crowded = ((sizes > 1) & (labels <= 1)).sum(), (labels > 1).sum()
    taken, rows = lines["action"][labelled], np.arange(len(kinds))
    positions = rows - np.maximum.accumulate(np.where(kinds == BLANK, rows, -1))
    if (taken >= 1).all():  # as in either format
        counts_lines = (taken == positions[labelled]).all() and (taken > 1).any()
        is_adf = fitting > 3 * crowded and (fitting > 1 or counts_lines)
    else:
        is_adf = fitting > crowded
    if is_adf or (kinds == SHARED).any():
        return "adf"
    # `--cb_eval` puts the action of the policy to be judged first, so that one is often repeated.
    firsts = actions[(np.cumsum(lines["listed"]) - lines["listed"])[labelled]]
    is_eval = (lines["listed"][labelled] == 2).all() and len(taken)
    seconds = actions[np.cumsum(lines["listed"])[labelled] - 1]
    return "cb_eval" if is_eval and (firsts == seconds).any() else "cb"


def unread_format(source: str, name: str) -> InputError:
    """The error for a format of VW's that is not read. Skipping lines would be no remedy."""
    return InputError(
        f"{source} holds Vowpal Wabbit's {name}; regretless reads its cb, cb_adf, ccb and ca logs"
    )


def last_action(text: bytes) -> int:
    """The largest action that the labels name."""
    scanned = scan(text, 0)
    actions = scanned.actions[: scanned.lines["listed"].sum()]
    return int(actions[actions <= MOST_ACTIONS].max(initial=1))


class Events:
    """The scanned lines of a block, with a method to read them in each format.

    The first malformed line is refused, unless such events are to be skipped and counted.
    `weights` has an entry for each line, if the log was thinned.
    """

    def __init__(
        self, block: Block, width: int, skip: bool = False, weights: np.ndarray | None = None
    ) -> None:
        self.block, self.width, self.skip, self.weights = block, width, skip, weights
        self.scanned, self.problems = scan(block.text, width), list(PROBLEMS)
        self.lines, self.kinds = self.scanned.lines, self.scanned.lines["kind"]

    def one_line(self, actions: int, lists_offers: bool = True) -> BanditLog:
        """Read `--cb`, where a label that lists several actions offers only those."""
        lines = self.lines
        owners = np.repeat(np.arange(len(lines)), lines["listed"])
        listed = self.scanned.actions[: len(owners)]
        self._fault(self.kinds == SHARED, f"it is a shared line; {_SEVERAL_LINES}")
        self._fault(
            owners[~((listed >= 1) & (listed == np.floor(listed)))],
            f"actions are whole numbers that count from 1; number them so, or {_SEVERAL_LINES}",
        )
        self._fault(owners[listed > actions], f"it names an action beyond {actions:,}; correct it")
        taken, common = self._single_lines(most=1)
        chosen = lines["action"][taken].astype(np.int64) - 1
        if lists_offers and (lines["listed"][taken] > 1).any():
            if len(taken) * actions > _MOST_OFFERED:
                raise InputError(
                    f"{self.block.source}: {actions:,} actions are too many for labels that list "
                    "some; use the multi-line format"
                )
            is_open = np.repeat((lines["listed"][taken] == 1)[:, None], actions, axis=1)
            kept = np.isin(owners, taken)
            is_open[np.searchsorted(taken, owners[kept]), listed[kept].astype(np.int64) - 1] = True
            chosen = (is_open & (np.arange(actions) < chosen[:, None])).sum(axis=1)
            common |= {"starts": _starts(is_open.sum(axis=1)), "offered": is_open.nonzero()[1]}
        return BanditLog(**common, chosen=chosen, names=list(range(1, actions + 1)))

    def amounts(self) -> BanditLog:
        """Read `--cats`, whose labels are `ca amount:cost:density`."""
        is_named = (self.kinds == LABELLED) & ~np.isfinite(self.lines["action"])
        self._fault(is_named, "{} is not a label; write ca amount:cost:density")
        taken, common = self._single_lines(most=np.inf)
        return BanditLog(**common, amounts=self.lines["action"][taken])

    def multiline(self) -> BanditLog:
        """Read `--cb_adf`: a shared line if any, a line for each action, and a blank line."""
        events, firsts = self._grouped()
        labelled = self.kinds == LABELLED
        labels, has_label = np.cumsum(labelled), np.bincount(events, labelled) > 0
        self._fault(
            labelled & (labels - (labels - labelled)[firsts][events] > 1),
            "it is its event's second label; end each event with a blank line, and label only the "
            "action taken",
        )
        self._fault(labelled & (self.lines["listed"] > 1), "it has several labels; keep one")
        self._check_chances((self.kinds == COSTED) & ~has_label[events], most=1)
        bad = np.bincount(events, self._malformed()) > 0
        kept = has_label & ~bad
        arms = np.flatnonzero(kept[events] & (self.kinds >= PLAIN))
        taken = np.flatnonzero(kept[events] & labelled)
        starts = np.append(np.searchsorted(arms, firsts[kept]), len(arms))
        return BanditLog(
            **self._outcomes(taken, most=1),
            **self._left_out(events, kept, bad),
            chosen=np.searchsorted(arms, taken) - starts[:-1],
            starts=starts,
            features=self._rows(arms),
            contexts=self._shared_rows(firsts[kept]),
        )

    def lists(self) -> BanditLog:
        """Read `--ccb_explore_adf`, as a round for each slot that has an outcome."""
        events, firsts = self._grouped()
        arms, text = np.flatnonzero(self.kinds >= PLAIN), self.block.text
        sizes = np.bincount(events[arms], minlength=len(firsts))
        slots, outcomes, current = np.flatnonzero(self.kinds == SLOT), [], -1
        for line, event, start in zip(
            slots.tolist(), events[slots].tolist(), self.lines["place"][slots].tolist(), strict=True
        ):
            if event != current:
                current, shown = event, vw_slots.ShownList(int(sizes[event]))
            try:
                if outcome := shown.add(text[start : text.index(b"\n", start)]):
                    outcomes.append((line, *outcome))
            except InputError as error:
                self._fault(line, str(error))
        bad = np.bincount(events, self._malformed()) > 0
        table = np.array([row for row in outcomes if not bad[events[row[0]]]]).reshape(-1, 5)
        taken, slot, chosen = table[:, :3].T.astype(np.int64)
        self.lines["cost"][taken], self.lines["probability"][taken] = table[:, 3:].T
        requests = events[taken]
        starts, kept = _starts(sizes[requests]), np.isin(np.arange(len(firsts)), requests)
        first_items = _starts(sizes * kept)[requests]
        return BanditLog(
            **self._outcomes(taken, most=1),
            **self._left_out(events, kept, bad),
            chosen=chosen,
            slots=slot,
            requests=requests,
            starts=starts,
            offered=np.arange(starts[-1]) + np.repeat(first_items - starts[:-1], sizes[requests]),
            features=self._rows(arms[kept[events[arms]]]),
            contexts=self._shared_rows(firsts[requests]),
        )

    def offer(self, multiline: bool) -> dict[str, sparse.csr_array]:
        """Read the block's one event, labelled or not, as keywords for a bandit's `choose`."""
        kinds = self.kinds
        used = np.flatnonzero(kinds != BLANK)
        if not len(used):
            raise InputError("the event offers nothing; give its features")
        starts_anew = (kinds == SHARED) | np.append(False, kinds[:-1] == BLANK) | (not multiline)
        self._fault(used[1:][starts_anew[used[1:]]], "it starts a second event; give one at a time")
        self._malformed()
        if not multiline:
            return {"context": self._rows(used)}
        arms = np.flatnonzero(kinds >= PLAIN)
        return {"features": self._rows(arms), "context": self._shared_rows(used[:1])}

    def _fault(self, where: np.ndarray | int, problem: str) -> None:
        """Give a problem to those of these lines that have none yet."""
        problems = self.lines["problem"]
        problems[where] = np.where(problems[where], problems[where], len(self.problems))
        self.problems.append(problem)

    def _malformed(self) -> np.ndarray:
        bad = self.lines["problem"] != 0
        if bad.any() and not self.skip:
            line = self.lines[first := int(bad.argmax())]
            raise self.block.refusal(first, self.problems[line["problem"]], int(line["place"]))
        return bad

    def _check_chances(self, lacking: np.ndarray, most: float) -> None:
        """VW takes an event with a probability of 0 for unlabelled, which would bias the rest."""
        chances = self.lines["probability"]
        odd = (self.kinds == LABELLED) & ~((chances >= RAREST) & (chances <= most + 1e-6))
        what = (
            "density, or one below 0"
            if most > 1
            else "probability, or a probability outside (0, 1]"
        )
        self._fault(lacking | odd, f"{{}} has no {what}; log the one that the action had")

    def _single_lines(self, most: float) -> tuple[np.ndarray, dict]:
        """The labelled lines, and the keywords of their `BanditLog` but for its actions."""
        self._check_chances(self.kinds == COSTED, most)
        bad = self._malformed()
        kept = (self.kinds == LABELLED) & ~bad
        taken, left_out = np.flatnonzero(kept), self._left_out(np.arange(len(bad)), kept, bad)
        return taken, self._outcomes(taken, most) | left_out | {"contexts": self._rows(taken)}

    def _grouped(self) -> tuple[np.ndarray, np.ndarray]:
        """Each line's event, and each event's first line."""
        kinds = self.kinds
        opens = (kinds != BLANK) & np.append(True, kinds[:-1] == BLANK)
        opens[0] |= not opens.any()
        self._fault(
            (kinds == SHARED) & ~opens,
            "a shared line must open its event; end each event with a blank line",
        )
        self._fault(
            (kinds == SHARED) & np.append(kinds[1:] == BLANK, True),
            "no action follows this shared line; remove any blank line after it",
        )
        return np.maximum(np.cumsum(opens) - 1, 0), np.flatnonzero(opens)

    def _rows(self, lines: np.ndarray) -> sparse.csr_array:
        """The features of these lines. The line after the last has none."""
        _, _, data, indices, indptr = self.scanned
        rows = Csr(data, indices, np.append(indptr, indptr[-1]), (len(indptr), self.width))
        return as_matrix(picked(rows, lines))

    def _shared_rows(self, firsts: np.ndarray) -> sparse.csr_array:
        return self._rows(np.where(self.kinds[firsts] == SHARED, firsts, len(self.lines)))

    def _outcomes(self, taken: np.ndarray, most: float) -> dict:
        return {
            "rewards": 0.0 - self.lines["cost"][taken],
            "propensities": np.minimum(self.lines["probability"][taken], most),
            "weights": None if self.weights is None else self.weights[taken],
            "source": self.block.source,
            "hashing": "vw",
        }

    def _left_out(self, events: np.ndarray, kept: np.ndarray, bad: np.ndarray) -> dict:
        present = np.bincount(events, self.kinds != BLANK) > 0
        return {"unlabelled": int((present & ~kept & ~bad).sum()), "malformed": int(bad.sum())}


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(sizes))
