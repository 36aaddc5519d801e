"""What all bandits with a choice of arms do: choose, rank, learn, forget, let arms come and go."""

import copy
import os
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from regretless.bandits.base.core import BanditCore
from regretless.bandits.engine import shortcuts
from regretless.bandits.engine.rounds import CHANCES, NONE, OWN, TAUGHT, Task
from regretless.bandits.engine.runner import Runner
from regretless.bandits.offers.arms import ArmsLike, Name, checked_names
from regretless.bandits.offers.batches import RoundBatch
from regretless.bandits.offers.catalogue import item_rows
from regretless.bandits.offers.encoding import CONTEXT, FEATURES
from regretless.bandits.offers.fields import (
    Allowed,
    Fields,
    checked_actions,
    checked_record,
    slot_rewards,
    taken_actions,
)
from regretless.bandits.offers.limits import LARGEST
from regretless.bandits.offers.matrices import (
    NO_IDS,
    Table,
    by_arm,
    by_name,
    checked_reward,
    floats,
)
from regretless.bandits.offers.provenance import LearnedRounds
from regretless.core.checks import check_count, check_fraction
from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.features.records import Record

if TYPE_CHECKING:
    from regretless.bandits.offers.overlap import BanditProvenance
    from regretless.logs import Log, LogFiles
    from regretless.logs.bandit import BanditLog


_ROWS_AT_ONCE = 2**14


class ActionTable(NamedTuple):
    """The actions' labels, and their probabilities as rows × actions."""

    actions: tuple[Name, ...]
    probabilities: np.ndarray


class Bandit(BanditCore):
    """Every method may be called from any thread. A refused call changes nothing.

    An offer is given by `features` (a row for each arm) or by `rows` of the catalogue (default:
    all), with the `context` that the arms have in common and the named `arms` on offer (default:
    all). Its form is fixed by the first one. Frames are read by their columns' names.
    """

    def choose(
        self,
        features: Table = None,
        *,
        context: Table = None,
        rows: ArrayLike | None = None,
        arms: ArmsLike | None = None,
    ) -> Choice:
        """Pick one arm of the offer."""
        with self._lock:
            runner, choice = self._runner, None
            if runner is not None and arms is None:
                if self._arms is not None:
                    if features is rows is None:
                        choice = shortcuts.among_arms(runner, self._arms, context)
                elif context is rows is None:
                    choice = shortcuts.among_features(runner, features)
                elif context is features is None:
                    choice = shortcuts.among_rows(runner, rows)
            if choice is not None:
                return choice
            offer = self._offer(features, context, rows, arms)
            return self._running().choose(offer)

    def rank(
        self,
        k: int,
        features: Table = None,
        *,
        context: Table = None,
        rows: ArrayLike | None = None,
        arms: ArmsLike | None = None,
    ) -> list[Choice]:
        """Pick the top `k` arms, or all if there are fewer, best first. Each slot explores alone.

        A choice's probability is that of its arm in its position. Learn from each on its own.
        """
        k = check_count("k", k, least=1)
        with self._lock:
            offer = self._offer(features, context, rows, arms)
            return self._running().rank(offer, k)

    @overload
    def decide(self, context: Record | None = None, allowed: Allowed | None = None) -> Choice: ...
    @overload
    def decide(
        self, context: Record | None = None, allowed: Allowed | None = None, *, k: int
    ) -> list[Choice]: ...
    def decide(
        self, context: Record | None = None, allowed: Allowed | None = None, *, k: int | None = None
    ) -> Choice | list[Choice]:
        """Pick an action from plain dicts, or with `k` a list of them, as `choose` and `rank` do.

        context: text, numbers, None, dicts and lists of tags, under any names.
        allowed: the actions on offer, by default all: names, or dicts with an "id" and features.
            An item of a log that the bandit has learned from needs only its id.

        >>> from regretless.bandits import FastLinUCB
        >>> bandit = FastLinUCB(seed=0)
        >>> items = [{"id": "n1", "topic": "crime"}, {"id": "n2", "topic": "sport"}]
        >>> for likes in ["crime", "sport"] * 100:
        ...     choice = bandit.decide({"likes": [likes]}, allowed=items)
        ...     bandit.learn(choice, items[choice.index]["topic"] == likes)
        >>> bandit.decide({"likes": ["sport"]}, allowed=items).arm
        'n2'
        """
        context, k = checked_record(context), k if k is None else check_count("k", k, least=1)
        ids, items = (None, None) if allowed is None else checked_actions(allowed)
        with self._lock:
            runner, arms = self._runner, self._arms
            if runner is not None and arms is not None and k is items is None:
                choice = shortcuts.among_names(runner, arms, self._fields, context, ids)
                if choice is not None:
                    return choice
            offer = self._offer_of_dicts(context, ids, items)
            return self._running().choose(offer) if k is None else self._running().rank(offer, k)

    def learn_decision(
        self,
        context: Record | None,
        action: Name | list[Name],
        reward: float | list[float],
        *,
        allowed: Allowed | None = None,
        probability: float | list[float] | None = None,
    ) -> None:
        """Learn a stored decision, whoever made it, from the plain values that `decide` had.

        For a list, `action` is a list, and `reward` one for each slot or one number for them all.
        `allowed` is needed only for items' features. This bandit does not need `probability`.
        The reward of a named arm or a row that it no longer has is only counted, in `orphans_`.
        """
        context, (ids, items) = checked_record(context), taken_actions(action, allowed)
        rewards = slot_rewards(reward, len(ids))
        with self._lock:
            kept = [slot for slot, name in enumerate(ids) if not self._is_gone(name, items)]
            if kept:
                items = items and [items[slot] for slot in kept]
                offer = self._offer_of_dicts(context, [ids[slot] for slot in kept], items)
                self._running().teach(offer, [rewards[slot] for slot in kept])
                self._remember(context, ids, rewards)
            self.orphans_ += len(ids) - len(kept)

    @overload
    def decision_probability(
        self, context: Record | None, action: Name, allowed: Allowed | None = None
    ) -> float: ...
    @overload
    def decision_probability(
        self, context: Record | None, action: list[Name], allowed: Allowed | None = None
    ) -> list[float]: ...
    def decision_probability(
        self, context: Record | None, action: Name | list[Name], allowed: Allowed | None = None
    ) -> float | list[float]:
        """The chance that `decide` would now give this action, or each of a list in its slot.

        It is 0 for an action that is not on offer. Nothing is drawn.
        """
        is_list = isinstance(action, list | tuple)
        context, wanted = checked_record(context), taken_actions(action, None)[0]
        ids, items = (None, None) if allowed is None else checked_actions(allowed)
        with self._lock:
            offer = self._offer_of_dicts(context, ids, items)
            place_of = {name: place for place, name in enumerate(offer[2])}  # type: ignore[arg-type]
            places = [place_of.get(name, -1) for name in wanted]
            if is_list:
                return self._running().chances_in_slots(offer, places)
            return self._running().look(offer)[0].item(places[0]) if places[0] >= 0 else 0.0

    def action_probabilities(self, table: Table, allowed: Allowed | None = None) -> ActionTable:
        """The chance that `decide` would now give each action, in each row of a table or `Log`.

        The actions are `allowed`, by default all. A log's own column of allowed actions holds too.
        """
        from regretless.bandits.offers.logs import item_features, open_actions, table_records

        twin = copy.deepcopy(self)  # as new actions and columns change a model
        count, records, log = table_records(table, twin._fields.kinds)
        if log is not None and twin._feature_width and twin._fields.hashing == "table":
            twin._note_items(log.action_labels, item_features(log, twin._feature_width))
        if allowed is None and log is not None and twin._arms is twin._catalogue is None:
            allowed = log.action_labels
        ids, items = (None, None) if allowed is None else checked_actions(allowed)
        actions = list(twin._read_dicts([{}], ids, items).names if ids is None else ids)
        is_open = None if log is None else open_actions(log, actions)
        chances = np.zeros((count, len(actions)))
        for first in range(0, count, _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            some = list(islice(records, len(chances[part])))
            features, rows, contexts, _, _ = twin._read_dicts(some, ids, items)
            offered = np.ones(chances[part].shape, np.bool_) if is_open is None else is_open[part]
            places, starts = offered.nonzero()[1], np.append(0, offered.sum(axis=1).cumsum())
            numbers = None if features is None else rows[places] if len(rows) else places
            batch = RoundBatch(starts, features, contexts, numbers, columns=twin._columns)
            if twin._arms is not None:
                batch = replace(batch, arms=places, names=actions)
            twin._play(batch, Task(CHANCES, found := np.empty(len(places))))
            chances[part][offered] = found
        return ActionTable(tuple(checked_names(actions)), chances)

    def probabilities(
        self,
        features: Table = None,
        *,
        context: Table = None,
        rows: ArrayLike | None = None,
        arms: ArmsLike | None = None,
    ) -> np.ndarray:
        """The chance that `choose` would now give each place of the offer."""
        with self._lock:
            offer = self._offer(features, context, rows, arms)
            return self._running().look(offer)[0]

    def estimates(
        self,
        features: Table = None,
        *,
        context: Table = None,
        rows: ArrayLike | None = None,
        arms: ArmsLike | None = None,
    ) -> np.ndarray:
        """The reward expected of each place of the offer."""
        with self._lock:
            offer = self._offer(features, context, rows, arms)
            return self._running().look(offer)[1]

    def learn(self, choice: Choice, reward: float) -> None:
        """Learn the reward of a choice, at any later time and in any order. Higher is better.

        If its named arm has since been removed, the reward is only counted, in `orphans_`.
        """
        if not (isinstance(reward, float) and -LARGEST <= reward <= LARGEST):
            reward = checked_reward(reward)
        try:
            form, row, context, note = choice._evidence
        except (AttributeError, TypeError):
            raise InputError("this is not a choice of a bandit; pass what `choose` gave") from None
        with self._lock:
            runner, arms = self._runner, self._arms
            if runner is None or form != runner.form:
                runner = self._runner_for(form)
            if arms is None:
                runner.learn(row, context, 0, reward, note)
            elif (slot := arms.slot_of.get(choice.arm)) is not None:
                runner.learn(row, context, slot, reward, note)
            else:
                self.orphans_ += 1

    def partial_fit(
        self,
        data: "Log | LogFiles | BanditLog | ArrayLike",
        *,
        features: Table = None,
        contexts: Table = None,
        rows: ArrayLike | None = None,
        arms: ArmsLike | None = None,
    ) -> Self:
        """Learn from past decisions, whoever made them. Arms not seen before are added.

        `data` is a `BanditLog`, a `Log`, or the rewards. With rewards, the keywords give a row or
        an entry for each: of the arm that was chosen.
        """
        if is_log(data):
            if any(part is not None for part in (features, contexts, rows, arms)):
                raise InputError("a log has its own features and arms; leave the keywords out")
            self._replay(data, TAUGHT)
            return self
        if isinstance(data, str | os.PathLike):
            raise InputError("data is a path; read it with `read_log` or `read_bandit_log`")
        rewards = floats(data, "rewards")
        if rewards.ndim != 1:
            raise InputError(f"rewards has shape {rewards.shape}; give one for each decision")
        with self._lock:
            if arms is None and self._arms is not None:
                raise InputError("this bandit has named arms; give the `arms` that were chosen")
            numbers = self._catalogue_rows(features, rows)
            if rows is None and numbers is not None:
                raise InputError("this bandit has a catalogue; give the `rows` that were chosen")
            batch = self._batch((len(rewards), 1), features, contexts, numbers, arms)
            self._play(batch, Task(TAUGHT, rewards, np.zeros(len(rewards), np.int64)))
        return self

    def fit(self, data: "Log | LogFiles | BanditLog | ArrayLike", **inputs: Table) -> Self:
        """As `partial_fit`, from a clean slate."""
        with self._lock:
            before = dict(vars(self))
            self._runner, self._fields, self.orphans_ = None, Fields(), 0
            self._remembered = LearnedRounds()
            self._columns = None if self._catalogue is None else self._columns[FEATURES], None
            try:
                return self.partial_fit(data, **inputs)
            except BaseException:
                if self._runner is None:
                    vars(self).update(before)
                raise

    def forget(self, keep: float = 0.0) -> None:
        """Count every reward so far as `keep` of one, as after a known change in the world."""
        keep = check_fraction("keep", keep)
        with self._lock:
            if self._runner is not None:
                self._runner.settle()
                self._runner.model.maintain(keep)

    def add_arms(self, arms: Name | list[Name]) -> None:
        """Add named arms. Each starts from what the others have in common."""
        with self._lock:
            self._add_arms(_several(arms))

    def remove_arms(self, arms: Name | list[Name]) -> None:
        """Remove named arms, and reuse their memory."""
        with self._lock:
            slots = self._named().remove(_several(arms))
            if self._runner is not None:
                self._runner.settle()
                for slot in slots:
                    self._runner.model.release(slot)

    def add_rows(self, items: Table) -> np.ndarray:
        """Add items to the catalogue, and return their rows."""
        with self._lock:
            catalogue = self._catalogued()
            new = item_rows(by_name(items, self._columns[FEATURES], "items")[0], "items")
            numbers = catalogue.add(new)
            if self._runner is not None:
                self._runner.catalogue_changed(added=new)
            return numbers

    def remove_rows(self, rows: ArrayLike) -> None:
        """Take rows out of the catalogue. Others keep their numbers, and late rewards count."""
        with self._lock:
            self._catalogued().remove(numbers := self._catalogued().checked(rows).copy())
            if self._runner is not None:
                self._runner.catalogue_changed(removed=numbers)

    @property
    def provenance(self) -> "BanditProvenance | None":
        """By which `evaluate` and `replay` know the logged rounds that it has learned from."""
        from regretless.bandits.offers.overlap import BanditProvenance

        with self._lock:
            learned = self._remembered
            return BanditProvenance(learned) if len(learned.keys) else None

    def hash_contexts(self, table: Table) -> np.ndarray:
        """A hash of each row of a table or `Log`, by which its `provenance` knows that row."""
        from regretless.bandits.offers.logs import table_records

        count, records, _ = table_records(table, self._fields.kinds)
        sizes = (min(_ROWS_AT_ONCE, count - first) for first in range(0, count + 1, _ROWS_AT_ONCE))
        with self._lock:
            return np.concatenate([self._hash_dicts(list(islice(records, n))) for n in sizes])

    @property
    def arms_(self) -> list[Name]:
        """The names of the arms, in the order of an offer that leaves `arms` out."""
        return list(self._named().names)

    @property
    def rows_(self) -> np.ndarray:
        """The rows of the catalogue, in the order of an offer that leaves `rows` out."""
        with self._lock:
            return self._catalogued().numbers.copy()

    @property
    def changes_(self) -> list[int]:
        """For each change that was detected, the number of rewards learned by then."""
        return [] if self._runner is None else list(self._runner.model.changes)

    @property
    def weights_(self) -> np.ndarray:
        """The weights that all arms share, on the features and then on their products."""
        return self._weights()[0]

    @property
    def arm_weights_(self) -> np.ndarray:
        """Each arm's weights on the context, in the order of `arms_`; without arms, one row."""
        return self._weights()[1]

    @property
    def intercept_(self) -> np.ndarray | float:
        """One number, or with named arms one for each."""
        return self._weights()[2]

    def __repr__(self) -> str:
        parts = [] if self._arms is None else [f"{len(self._arms.names):,} arms"]
        parts += [] if self._catalogue is None else [f"{len(self._catalogue.numbers):,} rows"]
        return f"<{type(self).__name__}: {', '.join([*parts, f'{self.learned_:,} rewards'])}>"

    def _weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with self._lock:
            if self._runner is None:
                raise InputError("this bandit has no weights yet; let it choose or learn first")
            shared, own, intercepts = self._runner.weights()
            slots = 0 if self._arms is None else self._arms.slots
            return shared, own[slots], intercepts[slots]

    def _is_gone(self, name: Name, items: list[Record] | None) -> bool:
        if self._catalogue is not None:
            return (
                isinstance(name, int)
                and 0 <= name < self._catalogue.rows.shape[0]
                and not self._catalogue.live[name]
            )
        known = self._arms.slot_of if self._arms and not (items or self._takes_new_arms) else None
        return bool(known) and name not in known  # type: ignore[operator]

    def _runner_for(self, form: tuple[int, ...]) -> Runner:
        """A choice may be the first that a restarted bandit sees."""
        if self._runner is None and form[5] == (self._arms is not None):
            widths = check_count("a width", form[0]), check_count("a width", form[1])
            if self._catalogue is None or self._catalogue.width == form[0]:
                if (runner := self._admit(widths, sparse=not form[2])).form == form:
                    return runner
                self._runner = None
        raise InputError("this choice comes from a bandit of another kind or width; learn it there")

    def _simulate(
        self, rewards: Table, *offers: Table
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features, contexts, rows, arms = offers
        with self._lock:
            if arms is None and self._arms is not None:
                arms = self._arms.names
                rewards = by_arm(rewards, arms, "rewards")
            elif arms is not None and self._arms is not None:
                self._arms.find(set(np.array(arms, object).ravel().tolist()))
            rewards, numbers = floats(rewards, "rewards"), self._catalogue_rows(features, rows)
            if rewards.ndim != 2 or not rewards.shape[1]:
                raise InputError(
                    f"rewards has shape {rewards.shape}; give rounds × arms, with an arm or more"
                )
            if (
                arms is None
                and numbers is None
                and (features is None or not self._uses_features(False))
            ):
                arms = range(rewards.shape[1])
            batch = self._batch(rewards.shape, features, contexts, numbers, arms)
            trace = self._play(batch, Task(OWN, rewards))
        chosen = trace["chosen"].copy()
        return chosen, trace["probability"].copy(), rewards[np.arange(len(chosen)), chosen]

    def _replay(self, given: object, mode: int, limits: np.ndarray | None = None) -> np.ndarray:
        """Play the rounds of a log in one of the modes of `rounds`, and return their trace."""
        from regretless.bandits.offers.logs import as_bandit_log, batch_of_log, keys_of, own_offers

        log = as_bandit_log(given)
        with self._lock:
            known = self._columns
            features, feature_names = by_name(
                log.features, known[FEATURES], "features", log.feature_names
            )
            contexts, context_names = by_name(
                log.contexts, known[CONTEXT], "contexts", log.context_names
            )
            named = self._arms is not None or not self._uses_features(False)
            batch, chosen = batch_of_log(log, features, contexts, named), log.chosen
            if self._arms is not None and self._arms.names and log.fields is not None:
                batch, chosen = own_offers(log, batch, self._arms.names, only=mode == NONE)
            batch = replace(batch, columns=(feature_names, context_names))
            if self._catalogue is not None and batch.features is None:
                rows = self._catalogue.checked(np.asarray(batch.names))[batch.arms]
                batch = replace(
                    batch, features=self._catalogue.rows, rows=rows, arms=None, names=None
                )
            if limits is None:
                batch, task = batch.narrowed(log.chosen), Task(mode, log.rewards, 0 * log.chosen)
            elif log.requests is None:
                task = Task(mode, log.rewards, chosen, limits)
            else:
                ends = np.append(np.flatnonzero(log.opens), len(log))[np.cumsum(log.opens)]
                slots = NO_IDS if log.slots is None else log.slots
                task = Task(mode, log.rewards, chosen, limits, slots, ends)
            is_first, trace = self._runner is None, self._play(batch, task)
            if is_first and self._fields.hashing:
                self._fields.hashing = log.hashing
            if log.fields is not None:
                self._fields.note_table(log.fields)
            if mode != NONE:
                if log.fields is not None:
                    self._note_items(log.names or (), log.features)
                self._learned_rounds.add(keys_of(log, contexts), log.rewards)
                self._learned_rounds.width = 0 if contexts is None else contexts.shape[1]
            return trace

    def _round_keys(self, log: "BanditLog") -> np.ndarray:
        from regretless.bandits.offers.logs import keys_of

        contexts = by_name(log.contexts, self._columns[CONTEXT], "contexts", log.context_names)[0]
        return keys_of(log, contexts)

    def _weighable(self, log: "BanditLog") -> "BanditLog":
        """The log with propensities of which `_replay`'s targets are the like."""
        return log


def is_log(data: object) -> bool:
    """Whether this is a `Log`, a `LogFiles` or a `BanditLog`, without importing them."""
    return type(data).__module__.startswith("regretless.logs")


def _several(arms: Name | list[Name]) -> list[Name]:
    return checked_names([arms] if isinstance(arms, str | int | float | np.generic) else arms)
