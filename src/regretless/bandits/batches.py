"""Run a bandit over many rounds without returning to Python for each."""

from dataclasses import replace
from typing import Any

import numpy as np

from regretless.bandits import loops
from regretless.bandits.arms import Arms, Name
from regretless.bandits.core import Core
from regretless.bandits.encoding import blank
from regretless.bandits.inputs import check_values, floats
from regretless.bandits.model import NO_IDS
from regretless.bandits.rounds import Rounds, rounds_of
from regretless.core.errors import InputError

_NO_LIMITS = np.empty((0, 3))


class Batches(Core):
    """A trace has a row for each round, and the columns that `loops` names."""

    def simulation_trace(
        self, rewards: np.ndarray, features: Any, contexts: Any, rows: Any, arms: Any
    ) -> np.ndarray:
        """Play rounds whose every reward is known. `simulate` is the public face of this."""
        rewards = floats(rewards, "rewards")
        if rewards.ndim != 2 or not rewards.shape[1]:
            raise InputError(
                f"rewards has shape {rewards.shape}; give rounds × arms, with an arm or more"
            )
        with self._lock:
            numbers = self._catalogue_rows(features, rows, all)
            if arms is None and self._arms is not None:
                arms = self._arms.names
            elif arms is not None and self._arms is not None:
                self._arms.find(set(np.array(arms, object).ravel().tolist()))
            elif arms is None and numbers is None and (features is None or not self._sees_features):
                arms = range(rewards.shape[1])
            rounds = rounds_of(rewards.shape, features, contexts, numbers, arms)
            return self._play(rounds, loops.OWN, rewards)

    def replay_trace(self, log: Any, mode: int, limits: np.ndarray = _NO_LIMITS) -> np.ndarray:
        """Play the rounds of a log. `replay` is the public face of this."""
        from regretless.bandits.logged import as_bandit_log, rounds_of_log  # loads Polars

        log = as_bandit_log(log)
        if mode not in (loops.ALL, loops.MATCHED, loops.NONE, loops.TEACH):
            raise InputError(f"mode is {mode!r}; call `regretless.replay` instead")
        if mode != loops.TEACH:
            limits = np.ascontiguousarray(np.reshape(limits, (len(log), 3)), np.float64)
        rounds = rounds_of_log(log, named=self._arms is not None or not self._sees_features)
        chosen = log.chosen
        with self._lock:
            if self._catalogue is not None and rounds.features is None:
                numbers = self._catalogue.checked(rounds.names)
                rounds = replace(rounds, rows=numbers[rounds.arms], arms=None, names=None)
            if mode == loops.TEACH:
                rounds, chosen = rounds.narrowed(chosen), np.zeros_like(chosen)
            return self._play(rounds, mode, log.rewards, chosen, limits)

    def _play(
        self,
        rounds: Rounds,
        mode: int,
        rewards: np.ndarray,
        logged: np.ndarray = NO_IDS,
        limits: np.ndarray = _NO_LIMITS,
    ) -> np.ndarray:
        check_values(rewards, "rewards")
        trace = np.zeros((0 if mode == loops.TEACH else len(rounds), 2 if mode == loops.OWN else 6))
        if not len(rounds):
            return trace
        catalogued = rounds.features is None and rounds.rows is not None
        features = self._catalogued().rows if catalogued else rounds.features
        contexts = rounds.contexts
        if not self._sees_features:
            features = contexts = None
        slots = self._take_on(
            rounds.names, *(0 if m is None else m.shape[1] for m in (features, contexts))
        )
        encoding, dense = self._encoding, self._runner.dense
        direct = catalogued and encoding.is_plain and not dense
        for turns in rounds.parts(8 if direct else encoding.cost(features, contexts, dense)):
            starts = rounds.starts[turns.start : turns.stop + 1]
            places: Any = slice(starts[0], starts[-1])
            if rounds.rows is not None:
                places = rounds.flat(rounds.rows, turns)
            starts = starts - starts[0]
            if direct:
                encoded = features, places, blank(len(starts) - 1, dense)
            else:
                encoded = encoding.encode(features, places, contexts, turns, starts, dense)
            arms = NO_IDS if rounds.arms is None else slots[rounds.flat(rounds.arms, turns)]
            task = loops.Task(mode, starts, rewards[turns].ravel(), logged[turns], limits[turns])
            self._runner.play((*encoded, arms), task, trace[turns])
        return trace

    def _take_on(self, names: list[Name] | None, width: int, context_width: int) -> np.ndarray:
        """Build or check the model, add the arms that are new, and return the arms' slots."""
        arms = self._arms
        if names is not None and self._form is None and self._catalogue is None:
            # The first arms help to choose the model, and are kept only if it can be built.
            arms = Arms() if arms is None else Arms.restored(arms.snapshot())
            arms.room_with(new := [name for name in names if name not in arms.slot_of])
            arms.add(new)
        elif names is not None:
            self._named()
        if self._catalogue is not None and width != self._catalogue.width:
            raise InputError(
                f"the log's features have {width:,} columns and the catalogue's "
                f"{self._catalogue.width:,}; build both the same way"
            )
        self._expect((width, context_width), arms)
        if arms is None or names is None:
            return NO_IDS
        self._add_arms([name for name in names if name not in arms.slot_of])
        return arms.find(names)
