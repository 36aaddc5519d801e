"""Watch a store: the gain of the model over its control, valid however often it is read."""

import time
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple

import orjson

from regretless.core.checks import check_fraction, check_number
from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.core.intervals import Estimate
from regretless.logs.store.database import Database
from regretless.logs.store.layout import Experiment, StoreState, count_overdue, viewing
from regretless.serve.requests import checked_time
from regretless.serve.sequences import Range, bernstein_margin, check_within, difference
from regretless.serve.tally import ExperimentTally, Reading, StoreTallies


class GainPoint(NamedTuple):
    """The gain as it stood after so many decisions, of which the last was made at `time`."""

    time: float  # seconds since 1970
    decisions: int
    gain: Estimate


@dataclass(frozen=True)
class Side:
    """The settled decisions of the model, or of the control."""

    decisions: int
    units: int  # fewer than the decisions if keys came back
    mean: float | None  # of their rewards


@dataclass(frozen=True)
class VersionGain:
    """One version of the model against one control. A swap or another holdout starts a new one."""

    version: int
    control_name: str | None
    holdout: float
    gain: Estimate  # in reward a decision, on average over the decisions so far
    exact: bool  # or else asymptotic
    model: Side
    control: Side
    uncompared: int  # decisions whose offer lacked the control's action
    traffic: dict[str, tuple[int, int]] = field(repr=False)  # action -> model's, control's
    history: tuple[GainPoint, ...] = field(repr=False)

    @property
    def verdict(self) -> Literal["better", "worse", "unclear"]:
        return "better" if self.gain.low > 0 else "worse" if self.gain.high < 0 else "unclear"


@dataclass(frozen=True)
class Watch(VersionGain):
    """The contrast that had the latest decision, with the counts of the whole store."""

    level: float
    serving: int  # the version
    decisions: int
    rewarded: int
    defaulted: int  # settled at the deadline
    awaited: int
    late: int  # rewards that came after the deadline
    repeated: int  # rewards that had come before
    earlier: tuple[VersionGain, ...]  # oldest first
    candidate_value: Estimate | None = None  # the mean reward that `policy` would have had
    candidate_gain: Estimate | None = None  # over what was served, control included
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        names = ["verdict", "gain", "version", "decisions", "awaited"]
        names += ["candidate_value", "candidate_gain"] * (self.candidate_gain is not None)
        return f"Watch({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    def record(self) -> dict[str, Any]:
        """Everything as JSON values. An end of an interval that is not yet bounded is null."""
        record = _record(self) | {"earlier": list(map(_record, self.earlier))}
        return orjson.loads(orjson.dumps(record))


def _record(contrast: VersionGain) -> dict[str, Any]:
    history = [{"time": t, "decisions": n} | asdict(gain) for t, n, gain in contrast.history]
    traffic = [
        {"action": action, "model": model, "control": control}
        for action, (model, control) in contrast.traffic.items()
    ]
    return vars(contrast) | {"verdict": contrast.verdict, "history": history, "traffic": traffic}


def monitor(
    store: PathLike,
    *,
    level: float = 0.95,
    reward_range: Range | None = None,
    policy: Any = None,
    since: datetime | float | None = None,
) -> Watch:
    """Read the gain of a `Decider`'s model over its control, as a confidence sequence.

    With a chance of `level`, every interval that is ever read holds the true gain, also while a
    bandit learns. So you may look as often as you like, and stop when the verdict is clear.

    reward_range: the least and the most that a decision can earn. This makes the sequence exact,
        unless keys come back. Without it, the sequence is asymptotic.
    policy: a candidate to value on the settled decisions: a policy, a bandit or an action.
    since: value the candidate only on the decisions from this time on.
    """
    level, bounds = checked_terms(level, reward_range)
    if since is not None and policy is None:
        raise InputError("since is for a candidate; give its `policy`, or leave since out")
    start = 0.0 if since is None else checked_time("since", since)
    with viewing(store) as database:
        watch = read_watch(database, level, bounds)
    if policy is None:
        return watch
    from regretless.serve.candidates import value_candidate

    value, gain, notes = value_candidate(store, policy, start, level, bounds)
    return replace(watch, candidate_value=value, candidate_gain=gain, notes=(*watch.notes, *notes))


def checked_terms(level: object, reward_range: Any) -> tuple[float, Range | None]:
    """The options that say how sure a sequence is."""
    checked = check_fraction("level", level, zero=False, one=False)
    if reward_range is None:
        return checked, None
    if isinstance(reward_range, list | tuple) and len(reward_range) == 2:
        low, high = (check_number("reward_range", end) for end in reward_range)
        if 1e-100 < high - low < 1e100:
            return checked, (low, high)
    raise InputError(f"reward_range is {reward_range!r:.80}; give (least, most), such as (0, 1)")


def read_watch(database: Database, level: float, bounds: Range | None) -> Watch:
    """`monitor`, inside a transaction that reads."""
    now, state = time.time(), StoreState.read(database)
    tallies, overdue = StoreTallies(database, state), count_overdue(database, now)
    while tallies.advance(now):
        pass
    if not tallies.experiments:
        raise InputError(f"{database.name} has no model yet; open a Decider on it")
    *others, last = sorted(tallies.experiments, key=lambda n: (tallies[n].last_decision, n))
    earlier = [
        _contrast(tallies.experiments[number], tallies[number], level, None, [])
        for number in others
        if tallies[number].last_decision
    ]
    tally = tallies[last]
    if bounds and tally.latest.decisions:
        check_within(bounds, tally.lowest, tally.highest)
    readings = [past for past in tally.history if past.decisions < tally.latest.decisions]
    current = _contrast(tallies.experiments[last], tally, level, bounds, [*readings, tally.latest])
    return Watch(
        **vars(current),
        level=level,
        serving=state.serving,
        decisions=state.decisions,
        rewarded=state.settled - state.defaulted,
        defaulted=state.defaulted + overdue,
        awaited=state.decisions - state.settled - overdue,
        late=state.late,
        repeated=state.repeated,
        earlier=tuple(earlier),
        notes=_notes(current, bounds, state.decisions - state.summed),
    )


def gain_at(reading: Reading, holdout: float, level: float, bounds: Range | None) -> Estimate:
    """The sequence at one time. It is exact if `bounds` are given."""
    plain = difference(reading.model, reading.control, level)
    if bounds is None or not holdout:
        return plain
    span, count = bounds[1] - bounds[0], reading.decisions
    if not count:
        return Estimate(0.0, -span, span)
    reach = span / min(holdout, 1 - holdout)
    # The first decision has no earlier mean, so it adds no term, and its gain may be anything.
    margin = bernstein_margin(reading.squares, count, reach, level) + span / count
    low, high = reading.weighted / count - margin, reading.weighted / count + margin
    return Estimate(min(max(plain.value, low), high), low, high).within(-span, span)


def _contrast(
    experiment: Experiment,
    tally: ExperimentTally,
    level: float,
    bounds: Range | None,
    past: list[Reading],
) -> VersionGain:
    now, holdout = tally.latest, tally.holdout
    if now.model.units + now.control.units < now.decisions or not holdout:
        bounds = None  # what a unit earns in all has no bound
    model, control = (
        Side(int(sums.n), sums.units, tally.origin + sums.mean if sums.n else None)
        for sums in (now.model, now.control)
    )
    ranked = sorted(tally.traffic.items(), key=lambda pair: -sum(pair[1]))
    return VersionGain(
        version=experiment.version,
        control_name=_control_name(orjson.loads(experiment.control)),
        holdout=holdout,
        gain=gain_at(now, holdout, level, bounds),
        exact=bounds is not None,
        model=model,
        control=control,
        uncompared=tally.uncompared,
        traffic={action: (counts[0], counts[1]) for action, counts in ranked},
        history=tuple(
            GainPoint(reading.time, reading.decisions, gain_at(reading, holdout, level, bounds))
            for reading in past
            if reading.model.n and reading.control.n
        ),
    )


def _control_name(control: dict[str, Any]) -> str | None:
    if not control:
        return None
    if "actions" in control:
        return ", ".join(map(str, control["actions"]))
    return f"version {control['version']}"


def _notes(contrast: VersionGain, bounds: Range | None, unsummed: int) -> tuple[str, ...]:
    if not contrast.holdout:
        return ("No traffic is held out, so there is no gain to show. Give a control.",)
    notes = []
    if unsummed:
        notes.append(
            f"The latest {unsummed:,} decisions are not in the gain yet, as the first of them "
            "still awaits its reward."
        )
    if contrast.uncompared:
        notes.append(
            f"The control's action was not on offer in {contrast.uncompared:,} decisions, which "
            "are not compared."
        )
    if bounds and not contrast.exact:
        notes.append("Keys came back, so the sequence is asymptotic in the number of keys.")
    return tuple(notes)
