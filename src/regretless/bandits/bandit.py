"""What all bandits do: choose, rank, learn, forget, and let arms come and go."""

from typing import Any, Self

import numpy as np

from regretless.bandits import loops
from regretless.bandits.arms import checked_names
from regretless.bandits.batches import Batches
from regretless.bandits.inputs import checked_reward, floats
from regretless.bandits.model import LARGEST, LOOK, RANK
from regretless.bandits.ranking import ranked
from regretless.bandits.rounds import rounds_of
from regretless.core.checks import check_count, check_fraction
from regretless.core.choice import Choice
from regretless.core.errors import InputError


class Bandit(Batches):
    """Every method may be called from any thread. A refused call changes nothing.

    An offer is given by `features` (a row for each arm) or by `rows` of the catalogue (default:
    all), with the `context` that the arms have in common and the named `arms` on offer (default:
    all). Its form is fixed by the first one.
    """

    def choose(
        self, features: Any = None, *, context: Any = None, rows: Any = None, arms: Any = None
    ) -> Choice:
        """Pick one arm of the offer."""
        with self._lock:
            if self._shortcut and (choice := self._shortcut(self, features, context, rows, arms)):
                return choice
            offer, count, names = self._offer(features, context, rows, arms)
            runner = self._runner
            index, probability, estimate, note = runner.decide(
                self._model.pin.address, offer, count
            )
            if index < 0:
                self._check_offer(offer)
                runner.prepare(offer[0], offer[2])
                index, probability, estimate, note = runner.decide(
                    self._model.pin.address, offer, count
                )
            return self._choice(offer, names, index, probability, estimate, note)

    def rank(
        self,
        k: int,
        features: Any = None,
        *,
        context: Any = None,
        rows: Any = None,
        arms: Any = None,
    ) -> list[Choice]:
        """Pick the top `k` arms, or all if there are fewer, best first.

        A choice's probability is that of its arm in its position. Learn from each on its own.
        """
        check_count("k", k, least=1)
        with self._lock:
            offer, count, names = self._offer(features, context, rows, arms)
            self._check_offer(offer)
            scores, state = self._runner.scores(offer, count, RANK), self._model.state
            state["draws"] += 1
            rng = np.random.default_rng([state["seed"], state["draws"]])
            places, chances = ranked(scores[:, 1:], min(k, count), state["exploration"], rng)
            means, note = (scores[places, 0] + state["origin"]).tolist(), int(state["note"])
            return [
                self._choice(offer, names, *figures, note)
                for figures in zip(places.tolist(), chances.tolist(), means, strict=True)
            ]

    def probabilities(
        self, features: Any = None, *, context: Any = None, rows: Any = None, arms: Any = None
    ) -> np.ndarray:
        """The chance that `choose` would now give each place of the offer."""
        with self._lock:
            scores = self._peek(features, context, rows, arms)
            return loops.chances_of(scores, float(self._model.state["exploration"]))

    def estimates(
        self, features: Any = None, *, context: Any = None, rows: Any = None, arms: Any = None
    ) -> np.ndarray:
        """The reward expected of each place of the offer."""
        with self._lock:
            return self._peek(features, context, rows, arms)[:, 0] + self._model.state["origin"]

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
            if form != self._form:
                self._adopt(form)
            slot: int | None = 0
            if self._arms is not None and (slot := self._arms.slot_of.get(choice.arm)) is None:
                self.orphans_ += 1
            elif status := self._runner.absorb(
                self._model.pin.address, row, context, slot, reward, note
            ):
                self._runner.settle(status, row, context, slot, reward, note)

    def partial_fit(
        self,
        data: Any,
        *,
        features: Any = None,
        contexts: Any = None,
        rows: Any = None,
        arms: Any = None,
    ) -> Self:
        """Learn from past decisions, whoever made them. Arms not seen before are added.

        `data` is a `BanditLog`, a `Log`, or the rewards. With rewards, the keywords give a row or
        an entry for each: of the arm that was chosen.
        """
        if hasattr(data, "columns") or hasattr(data, "offered"):
            if any(part is not None for part in (features, contexts, rows, arms)):
                raise InputError("a log has its own features and arms; leave the keywords out")
            self.replay_trace(data, loops.TEACH)
            return self
        rewards = floats(data, "rewards")
        if rewards.ndim != 1:
            raise InputError(f"rewards has shape {rewards.shape}; give one for each decision")
        with self._lock:
            if arms is None and self._arms is not None:
                raise InputError("this bandit has named arms; give the `arms` that were chosen")
            numbers = self._catalogue_rows(features, rows, None)
            rounds = rounds_of((len(rewards), 1), features, contexts, numbers, arms)
            self._play(rounds, loops.TEACH, rewards, np.zeros(len(rewards), np.int64))
        return self

    def fit(self, data: Any, **inputs: Any) -> Self:
        """As `partial_fit`, from a clean slate."""
        with self._lock:
            fresh = object.__new__(type(self))
            fresh.__setstate__(self._snapshot() | {"widths": None, "orphans": 0})
        fresh.partial_fit(data, **inputs)
        with self._lock:
            vars(self).update(vars(fresh) | {"_lock": self._lock})
        return self

    def forget(self, keep: float = 0.0) -> None:
        """Count every reward so far as `keep` of one, as after a known change in the world."""
        keep = check_fraction("keep", keep)
        with self._lock:
            if self._form is not None:
                self._model.maintain(keep)

    def add_arms(self, arms: Any) -> None:
        """Add named arms. Each starts from what the others have in common."""
        with self._lock:
            self._add_arms(checked_names(_several(arms)))

    def remove_arms(self, arms: Any) -> None:
        """Remove named arms, and reuse their memory."""
        with self._lock:
            for slot in self._named().remove(checked_names(_several(arms))):
                if self._form is not None:
                    self._model.release(slot)

    def add_rows(self, items: Any) -> np.ndarray:
        """Add items to the catalogue, and return their rows."""
        with self._lock:
            numbers = self._catalogued().add(items)
            if self._form is not None and self._encoding.is_plain:
                self._model.catalogue_changed(self._catalogue)
            return numbers

    def remove_rows(self, rows: Any) -> None:
        """Take rows out of the catalogue. Others keep their numbers, and late rewards count."""
        with self._lock:
            self._catalogued().remove(rows)
            if self._form is not None and self._encoding.is_plain:
                self._model.catalogue_changed(self._catalogue)

    def _peek(self, *given: Any) -> np.ndarray:
        offer, count, _ = self._offer(*given)
        self._check_offer(offer)
        return self._runner.scores(offer, count, LOOK)

    def _choice(
        self, offer: Any, names: Any, index: int, probability: float, estimate: float, note: int
    ) -> Choice:
        arm = index if names is None else names[index] if type(names) is list else names.item(index)
        copied = self._runner.copied_row
        row = (
            self._no_row if self._no_features else copied(offer[0], arm if len(offer[1]) else index)
        )
        context = self._no_row if self._no_context else copied(offer[2], 0)
        return Choice(index, arm, probability, estimate, (self._form, row, context, note))


def _several(arms: Any) -> Any:
    return [arms] if isinstance(arms, str | int | float | np.generic) else arms
