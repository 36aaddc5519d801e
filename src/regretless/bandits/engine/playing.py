"""Play many rounds without returning to Python for each, a part at a time in bounded memory."""

import logging
from collections.abc import Iterator

import numpy as np

from regretless.bandits.engine import rounds
from regretless.bandits.engine.model import Offer
from regretless.bandits.engine.rounds import CHANCES, DONE, MATCHED, NONE, OWN, RETRY, TRACE, Task
from regretless.bandits.engine.runner import EARLY, Observation, Runner
from regretless.bandits.offers.batches import RoundBatch
from regretless.bandits.offers.matrices import NO_IDS, Matrix, blank, copied_row
from regretless.rows import Csr
from regretless.rows.picking import picked

_VALUES_AT_ONCE = 2**21


def play(runner: Runner, batch: RoundBatch, slots: np.ndarray, task: Task) -> Iterator[np.ndarray]:
    """Yield the `TRACE` of each part. `slots` has the slot of each of the batch's names."""
    first, count = 0, len(batch)
    while first < count:
        last = _end_of_part(runner, batch, task, first)
        yield _play_part(runner, batch, slots, task, slice(first, last))
        if len(runner.early or ()) >= EARLY:
            runner.settle()
        if (
            10 * last // count > 10 * first // count
            and last - first > EARLY
            and (first > EARLY or last < count)
        ):
            logging.getLogger("regretless").info("Playing rounds: %d0%%", 10 * last // count)
        first = last


def _end_of_part(runner: Runner, batch: RoundBatch, task: Task, first: int) -> int:
    """A part holds a bounded number of values and whole lists, and ends with the early rewards."""
    features, contexts, model = _entries(batch.features), _entries(batch.contexts), runner.model
    size = 8 + contexts
    if not _is_indexed(runner, batch):
        size += features * (1 + contexts * bool(runner.encoding.products))
    if model.dense and not runner.dense:  # a model that grows may be far wider by the part's end
        size += max(model.layout.features + model.layout.context, 256 * model.grows)
    elif model.dense and not isinstance(batch.features, np.ndarray):
        size += model.layout.features + model.layout.context
    last = int(np.searchsorted(batch.starts, batch.starts[first] + int(_VALUES_AT_ONCE / size)))
    if runner.early is not None and task.mode not in (NONE, CHANCES):
        last = min(last, first + EARLY - len(runner.early))
    last = min(max(last, first + 1), len(batch))
    return int(task.ends[last - 1]) if len(task.ends) else last


def _play_part(
    runner: Runner, batch: RoundBatch, known: np.ndarray, whole: Task, part: slice
) -> np.ndarray:
    starts, count = batch.starts[part.start : part.stop + 1], part.stop - part.start
    places, starts = slice(starts[0], starts[-1]), starts - starts[0]
    slots = NO_IDS if batch.arms is None else known[batch.flat(batch.arms, part)]
    picks = places if batch.rows is None else batch.flat(batch.rows, part)
    contexts = _part_of(runner, batch.contexts, part, count)
    if runner.items is not None and _is_indexed(runner, batch):
        features, rows = batch.features, np.asarray(picks)
        encoded = runner.items.rows, contexts
    else:
        features, rows = _part_of(runner, batch.features, picks, starts[-1]), NO_IDS
        encoded = (
            (features, contexts) if runner.is_plain else runner.encoded(features, contexts, starts)
        )
    mode, trace = whole.mode, np.zeros(count, TRACE)
    rewards = whole.rewards[places if mode in (OWN, CHANCES) else part]
    ends = whole.ends[part] - part.start
    task = Task(mode, rewards, whole.logged[part], whole.limits[part], whole.slots[part], ends)
    _run(runner, Offer(encoded[0], rows, encoded[1], slots), starts, task, trace)
    if runner.early is not None and mode not in (NONE, CHANCES):
        for t in np.flatnonzero(trace["accepted"]) if mode == MATCHED else np.arange(count):
            place = starts[t] + (trace["chosen"][t] if mode == OWN else task.logged[t])
            row = copied_row(features, rows[place] if len(rows) else place)
            context = copied_row(contexts, t)
            slot, reward = slots[place] if len(slots) else 0, rewards[place if mode == OWN else t]
            runner.early.append(Observation(row, context, int(slot), float(reward), 1))
    return trace


def _run(runner: Runner, offers: Offer, starts: np.ndarray, task: Task, trace: np.ndarray) -> None:
    model, decided, learned = runner.model, 0, 0
    rest = model.detector, offers, starts, task, trace
    kernel = rounds.compiled(rounds.play, model)
    while True:
        status, t, decided, learned = kernel(model.arrays, model.sheet, *rest, decided, learned)
        if status == DONE:
            return
        if status != RETRY:
            model.maintain()
            continue
        features, contexts = offers.features, offers.context
        if model.dense:
            features, contexts = features[starts[t] : starts[t + 1]], contexts[t : t + 1]
        runner.prepare(features, contexts, starts[t + 1] - starts[t])


def _is_indexed(runner: Runner, batch: RoundBatch) -> bool:
    """Whether the batch offers rows of a catalogue that the model has encoded already."""
    catalogue = runner.catalogue
    return runner.items is not None and catalogue is not None and batch.features is catalogue.rows


def _part_of(runner: Runner, rows: Matrix, picks: np.ndarray | slice, count: int) -> Matrix:
    if rows is None:
        return blank(count, runner.dense)
    if isinstance(rows, np.ndarray):
        return runner.stored(rows[picks], "")
    if isinstance(picks, slice):
        ends = rows.indptr[picks.start : picks.stop + 1]
        return runner.stored(Csr(rows.data, rows.indices, ends, (count, rows.shape[1])), "")
    return runner.stored(picked(rows, picks), "")


def _entries(rows: Matrix) -> float:
    """The mean number of values that a row stores."""
    if rows is None or isinstance(rows, np.ndarray):
        return 0 if rows is None else rows.shape[1]
    return int(rows.indptr[rows.shape[0]]) / max(rows.shape[0], 1)
