"""What all bandits with a choice of arms do: choose, rank, learn, forget, let arms come and go."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.bandits.base.core import BanditCore
from regretless.bandits.engine import shortcuts
from regretless.bandits.engine.rounds import OWN, TAUGHT, Task
from regretless.bandits.engine.runner import Runner
from regretless.bandits.offers.arms import ArmsLike, Name, checked_names
from regretless.bandits.offers.catalogue import item_rows
from regretless.bandits.offers.encoding import CONTEXT, FEATURES
from regretless.bandits.offers.limits import LARGEST
from regretless.bandits.offers.matrices import Table, by_arm, by_name, checked_reward, floats
from regretless.core.checks import check_count, check_fraction
from regretless.core.choice import Choice
from regretless.core.errors import InputError

if TYPE_CHECKING:
    from regretless.logs import Log, LogFiles
    from regretless.logs.bandit import BanditLog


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
            self._runner, self.orphans_ = None, 0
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
        from regretless.bandits.offers.logs import as_bandit_log, batch_of_log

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
            batch = replace(
                batch_of_log(log, features, contexts, named), columns=(feature_names, context_names)
            )
            if self._catalogue is not None and batch.features is None:
                rows = self._catalogue.checked(np.asarray(batch.names))[batch.arms]
                batch = replace(
                    batch, features=self._catalogue.rows, rows=rows, arms=None, names=None
                )
            if limits is None:
                return self._play(
                    batch.narrowed(log.chosen), Task(mode, log.rewards, 0 * log.chosen)
                )
            return self._play(batch, Task(mode, log.rewards, log.chosen, limits))


def is_log(data: object) -> bool:
    """Whether this is a `Log`, a `LogFiles` or a `BanditLog`, without importing them."""
    return type(data).__module__.startswith("regretless.logs")


def _several(arms: Name | list[Name]) -> list[Name]:
    return checked_names([arms] if isinstance(arms, str | int | float | np.generic) else arms)
