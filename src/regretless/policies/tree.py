"""A policy that is a small decision tree, which a person can read and a database can run."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import polars as pl

from regretless.core.schema import Array, Labels, Maybe, Number, Schema, State, expect
from regretless.core.storage import Stored, stored
from regretless.features.table.coding import Coding
from regretless.logs import Label, as_frame, read_states
from regretless.policies import sql
from regretless.policies.effects import baseline_shares
from regretless.policies.policy import Policy, Preferences
from regretless.policies.provenance import Provenance
from regretless.policies.records import Fields

Test = TypeVar("Test")

MOST_DEPTH = 4


@stored("policies.Split")
@dataclass(frozen=True)
class Split(Stored):
    """A row passes if its number is below `threshold`, or its label is among `labels`."""

    _SCHEMA: ClassVar[Schema] = {
        "column": str,
        "threshold": Maybe(Number(float)),
        "labels": tuple[str, ...],
        "missing": bool,
        "words": str,
        "spellings": tuple[str, ...],
    }

    column: str
    threshold: float | None
    labels: tuple[str, ...]
    missing: bool  # whether a row with no value passes
    words: str
    spellings: tuple[str, ...] = ()  # other ways in which the log wrote `labels`, for SQL


@stored("policies.Leaf")
@dataclass(frozen=True, eq=False)
class Leaf(Stored):
    """A row here gets the first action of `ranking` that it is allowed."""

    _SCHEMA: ClassVar[Schema] = {
        "explored": Array(bool, "actions"),
        "ranking": Array(np.int64, "actions", below="actions"),
        "effects": Array(float, "actions"),
    }

    ranking: np.ndarray
    explored: np.ndarray  # the actions that the log tries all over this leaf
    effects: np.ndarray  # each action's mean lead over the logged policy here

    def chosen(self, allowed: np.ndarray) -> np.ndarray:
        """Each row's action, from rows × actions."""
        return self.ranking[allowed[:, self.ranking].argmax(axis=1)]


def route(tests: Mapping[int, Test], passes: Callable[[Test], np.ndarray], rows: int) -> np.ndarray:
    """Each row's leaf. The root is node 1; from n a row goes to 2n if it passes, or else 2n + 1."""
    nodes = np.ones(rows, np.int8)
    for node in sorted(tests):
        nodes = np.where(nodes == node, 2 * nodes + ~passes(tests[node]), nodes)
    return nodes


def leaves_of(splits: Collection[int], node: int = 1) -> list[int]:
    """The leaves below a node, in the order in which they are read."""
    if node not in splits:
        return [node]
    return leaves_of(splits, 2 * node) + leaves_of(splits, 2 * node + 1)


def leaf_probabilities(
    leaves: Mapping[int, Leaf], nodes: np.ndarray, allowed: np.ndarray | None, exploration: float
) -> np.ndarray:
    """Rows × actions, for rows in these `nodes`."""
    out = np.empty((len(nodes), len(next(iter(leaves.values())).ranking)))
    for node, leaf in leaves.items():
        if (here := nodes == node).any():
            offers = np.ones((1, out.shape[1]), bool) if allowed is None else allowed[here]
            chosen = leaf.chosen(offers)[:, None] == np.arange(out.shape[1])
            others = offers & leaf.explored | chosen
            spread = others / others.sum(axis=1, keepdims=True)
            out[here] = chosen + exploration * (spread - chosen)
    return out


@stored("policies.Tree")
@dataclass(frozen=True, eq=False, repr=False)
class TreePolicy(Policy):
    """What `improve(depth=...)` learns. Print it to read it. It reads only the columns it tests.

    A label that the log did not have fails each test, and so does a missing value unless the test
    names it. The share `exploration` of the decisions is spread over the leaf's other actions.
    """

    _SCHEMA: ClassVar[Schema] = {
        "actions": Labels(),
        "allowed": str | None,
        "splits": dict[int, Split],
        "leaves": dict[int, Leaf],
        "coding": Coding,
        "exploration": Number(float, 0, 1),
        "baseline": Maybe(Number(int, 0)),
        "provenance": Provenance,
        "learned_from": tuple[tuple[str, ...], tuple[str, ...]],
    }

    actions: tuple[Label, ...]
    allowed: str | None  # the log's column that lists each row's allowed actions
    splits: dict[int, Split]  # by node; see `route`
    leaves: dict[int, Leaf]
    coding: Coding  # of the columns of labels that it tests
    exploration: float
    baseline: int | None  # the place of the action that `effects` are measured from
    provenance: Provenance
    learned_from: tuple[tuple[str, ...], tuple[str, ...]]  # the log's numbers and labels

    @cached_property
    def state_types(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        tested = {split.column for split in self.splits.values()}
        return tuple(name for name in self.learned_from[0] if name in tested), self.coding.labels

    @property
    def provenance_types(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return self.learned_from

    def __str__(self) -> str:
        return "\n".join(self._lines(1))

    def __repr__(self) -> str:
        return "\n".join(["TreePolicy(", *_indented(self._lines(1)), ")"])

    def to_sql(self) -> str:
        """One expression for the action, without exploration, in SQLite, DuckDB and PostgreSQL.

        A missing number must be NULL or NaN. If the log had allowed actions, their column must be
        text such as `call|nothing`, and the expression is NULL where that lists none of them.
        """
        return "\n".join(self._sql(1))

    def effects(self, table: object, *, baseline: Label | Policy | None = None) -> np.ndarray:
        """Rows × actions, as for a full policy, but the same for all rows of a leaf.

        They are means over the rows that the tree was learned on, and may flatter its choices.
        """
        frame, by_node = as_frame(table), np.zeros((max(self.leaves) + 1, len(self.actions)))
        by_node[list(self.leaves)] = [leaf.effects for leaf in self.leaves.values()]
        out = by_node[self._nodes_of(frame)]
        shares = baseline_shares(frame, self.actions, baseline, self.baseline)
        return out if shares is None else out - (shares * out).sum(axis=1, keepdims=True)

    def unseen_labels(self, table: object) -> dict[str, list[str]]:
        return self.coding.unseen(read_states(table, (), self.coding.labels))

    @property
    def _needed_offers(self) -> str | None:
        return self.allowed

    @property
    def _exploration(self) -> float:
        return self.exploration

    def _of_frame(self, frame: pl.DataFrame, allowed: np.ndarray | None) -> np.ndarray:
        return leaf_probabilities(self.leaves, self._nodes_of(frame), allowed, self.exploration)

    def _of_cells(
        self, numbers: list[list[float]], labels: list[list[str | None]], allowed: np.ndarray | None
    ) -> Preferences:
        nodes = np.array(list(map(self._leaf_of, numbers, labels)))
        chances = leaf_probabilities(self.leaves, nodes, allowed, self.exploration)
        return Preferences(chances, np.array([self._unrestricted[node][1] for node in nodes]))

    def _of_record(self, record: Fields, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if mask is not None:
            return super()._of_record(record, mask)
        return self._unrestricted[self._leaf_of(*self._read(record))]

    @cached_property
    def _unrestricted(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Each leaf's probabilities and merits where all actions are on offer."""
        nodes = np.array(list(self.leaves))
        chances = leaf_probabilities(self.leaves, nodes, None, self.exploration)
        merits = (-np.argsort(leaf.ranking) for leaf in self.leaves.values())
        return dict(zip(self.leaves, zip(chances, merits, strict=True), strict=True))

    def _leaf_of(self, numbers: list[float], labels: list[str | None]) -> int:
        row, node = self.coding.plain_row(numbers, labels), 1
        while test := self._tests.get(node):
            node = 2 * node + (not test.passes(row[test.column]))
        return node

    def _nodes_of(self, frame: pl.DataFrame) -> np.ndarray:
        states = read_states(frame, *self.state_types)
        numbers = [states[name].to_numpy() for name in self.state_types[0]]
        columns = [*numbers, *self.coding.transform(states).astype(int)]
        return route(self._tests, lambda test: test.passes(columns[test.column]), frame.height)

    @cached_property
    def _tests(self) -> dict[int, "_CodedSplit"]:
        tests = {}
        for node, split in self.splits.items():
            passing = None
            if (levels := self._levels.get(split.column)) is not None:
                passing = np.zeros(
                    self.coding.size(self.coding.labels.index(split.column)) + 1, bool
                )
                passing[list(map(levels.index, split.labels))] = True
                passing[len(levels)] = split.missing
            threshold = -np.inf if split.threshold is None else split.threshold
            tests[node] = _CodedSplit(
                self.state.index(split.column), threshold, split.missing, passing
            )
        return tests

    @cached_property
    def _levels(self) -> dict[str, list[str]]:
        return dict(zip(self.coding.labels, self.coding.levels, strict=True))

    def _leaf_actions(self, node: int) -> list[Label]:
        """A leaf's action, and those that stand in for it if some rows forbid it."""
        ranking = self.leaves[node].ranking.tolist()
        return [self.actions[place] for place in (ranking if self.allowed else ranking[:1])]

    def _lines(self, node: int) -> list[str]:
        if node in self.leaves:
            first, *others = (
                x if isinstance(x, str) else f"action {x}" for x in self._leaf_actions(node)
            )
            return [first + f" (if not allowed: {', then '.join(others)})" * bool(others)]
        lines = []
        for opening, child in (
            (f"if {self.splits[node].words}:", 2 * node),
            ("else:", 2 * node + 1),
        ):
            below = self._lines(child)
            is_leaf = child in self.leaves
            lines += [f"{opening} {below[0]}"] if is_leaf else [opening, *_indented(below)]
        return lines

    def _sql(self, node: int) -> list[str]:
        if node in self.leaves:
            ranked = self._leaf_actions(node)
            if self.allowed is None:
                return [sql.literal(ranked[0])]
            cases = [f"WHEN {sql.offers(self.allowed, a)} THEN {sql.literal(a)}" for a in ranked]
            return ["CASE", *_indented(cases), "END"]
        split = self.splits[node]
        if split.column in self._levels:
            levels = self._levels[split.column]
            test = sql.among(split.column, split.labels, split.missing, levels, split.spellings)
        else:
            test = sql.below(split.column, split.threshold, split.missing)
        (yes, *more), (no, *rest) = self._sql(2 * node), self._sql(2 * node + 1)
        return ["CASE", *_indented([f"WHEN {test} THEN {yes}", *more, f"ELSE {no}", *rest]), "END"]

    def _restore(self, state: State) -> None:
        super()._restore(state)
        splits, count = self.splits, len(self.actions)
        expect(all(node == 1 or node // 2 in splits for node in splits), "a split")
        expect(all(1 <= node < 2**MOST_DEPTH for node in splits), "a split")
        expect(set(self.leaves) == set(leaves_of(splits)) and not self.coding.numbers, "a leaf")
        expect((self.baseline or 0) < count, "the baseline")
        for leaf in self.leaves.values():
            expect(sorted(leaf.ranking) == list(range(count)), "a ranking")
        for split in splits.values():
            expect(split.column in self.state, "a split's column")
            expect(set(split.labels) <= set(self._levels.get(split.column, ())), "a split's label")
            expect(split.missing or split.labels or split.threshold is not None, "a split")


class _CodedSplit(NamedTuple):
    """A `Split` that tests a number or a label's code, or a whole column of them."""

    column: int  # in the policy's `state`
    threshold: float
    missing: bool
    passing: np.ndarray | None  # for each code; the last is for an unseen label

    def passes(self, values: Any) -> Any:
        if self.passing is not None:
            return self.passing[values]
        return (values < self.threshold) | ((values != values) & self.missing)  # noqa: PLR0124


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
