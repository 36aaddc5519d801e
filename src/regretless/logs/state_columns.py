"""Choose the columns that make up the state, and say why the others do not."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.copies import relabels, rescales
from regretless.logs.drawing import is_earlier_decision, is_effect
from regretless.logs.episodes import EpisodeLayout
from regretless.logs.log import Columns
from regretless.logs.options import LogOptions
from regretless.logs.roles import named_columns
from regretless.tables.dates import looks_like_date
from regretless.tables.labels import holds_single_values, note_near_spellings, read_labels
from regretless.tables.names import is_unnamed, name_key, name_words
from regretless.tables.numbers import Numerals, holds_flags, read_numbers
from regretless.tables.readers.casting import ID_DIGITS
from regretless.tables.table import Table
from regretless.tables.wording import option

EXCLUDED, OUTCOME, NOT_LISTED = "excluded", "an outcome to watch", "not listed as state"
DATE, ROW_ID = "a date or time", "a row id"

_SAMPLE = 500
_MANY = 30  # in fewer rows than this, a true state may well never repeat
_STATE_NAMES = ("state", "stateid", "observation", "obs")
_ID_WORDS = {"id", "uuid", "guid", "key", "index", "idx", "row", "rowid", "rownum", "no", "nr"}
_TIME_WORDS = {"timestamp", "time", "datetime", "date", "day", "ts", "epoch", "at", "created"}
_PROPENSITY = re.compile(
    r"(logg(ed|ing)|action|behaviou?r)?(propensit(y|ies)(score)?|pscore)"
    r"|(logg(ed|ing)|action|behaviou?r)(policy)?prob(ability)?"
)
_FIGURE = re.compile(r"\W*([A-Z]{0,3}|INTERVAL)\W*\d")
_END_NAMES = ("done", "isdone", "terminal", "isterminal", "isterminated", "istruncated")


def choose_state(
    table: Table, roles: dict[str, str], options: LogOptions, screen: "StateScreen"
) -> tuple[Columns, pl.DataFrame]:
    """Read the columns that `options` list as state, or else those that pass the screen."""
    listed, labels = (named_columns(table, options, name) for name in ("state", "categorical"))
    others = [name for name in table.frame.columns if name not in roles.values()]
    outcomes = named_columns(table, options, "outcomes")
    _refuse_results_as_state(listed, roles, outcomes)
    barred = dict.fromkeys(named_columns(table, options, "exclude"), EXCLUDED)
    barred |= dict.fromkeys(outcomes, OUTCOME)
    kept, left_out = [], {}
    for name in others if options.state is None else listed:
        if name in barred:
            continue
        original, is_label = table.frame[name], name in labels
        reason = None if name in listed else _unfit_by_kind(original, is_label)
        if reason is None:
            column = read_state_column(table, name, is_label, options.decimal)
            is_whole = not original.dtype.is_float()
            reason = None if name in listed else screen.unfit_by_values(column, is_whole, is_label)
        if reason is None:
            kept.append(column)
        else:
            left_out[name] = reason
    if options.state is not None:
        left_out = {name: NOT_LISTED for name in others if name not in listed}
    left_out |= {name: why for name, why in barred.items() if name in others}
    numbers = [column for column in kept if column.dtype == pl.Float64]
    texts = [column for column in kept if column.dtype == pl.String]
    for column in texts:
        note_near_spellings(column)
    columns = Columns(roles, tuple(c.name for c in numbers), tuple(c.name for c in texts), left_out)
    return columns, pl.DataFrame(numbers + texts or None, height=table.frame.height)


def _refuse_results_as_state(listed: list[str], roles: dict[str, str], outcomes: list[str]) -> None:
    for name in listed:
        if name == roles.get("reward") or name in outcomes:
            what = "an outcome" if name in outcomes else "the reward"
            raise InputError(
                f"column {name!r} is {what}, so it is not known when the decision is made; "
                f"take it out of {option('state')}"
            )


def read_state_column(table: Table, name: str, is_label: bool, decimal: str | None) -> pl.Series:
    """Return a column as Float64 if it holds numbers, and otherwise as labels."""
    column = table.frame[name]
    if not is_label and (column.dtype.is_numeric() or column.dtype == pl.Duration):
        return read_numbers(table, name)
    if not is_label and column.dtype == pl.String and _is_numbers(column):
        remedy = f"correct it, or name the column in {option('categorical')} if it holds labels"
        return read_numbers(table, name, decimal, remedy)
    return read_labels(table, name)


def _is_numbers(text: pl.Series) -> bool:
    """Whether a column of text is meant as numbers, be it with slips that must be corrected."""
    distinct = text.unique(maintain_order=True).drop_nulls()
    if not any(_FIGURE.match(cell[:60]) for cell in _spread(distinct)):
        return False
    if distinct.str.contains(ID_DIGITS).any():
        return False
    cells = Numerals(distinct)
    numbers, words = ~cells.words & ~cells.missing, cells.words
    units = distinct.str.extract(r"^-?\d[\d.,]* ?([^\d.,]+)$")
    if len(distinct) > _MANY and not units.has_nulls() and units.n_unique() == 1:
        return True  # "71 kg" and its like would each become a label of their own
    if numbers.sum() > _MANY and words.sum() <= 3:
        return True
    if not words.any():
        return bool(numbers.any()) and not cells.odd_units.any()
    if text.is_in(distinct.filter(words).implode()).sum() > 0.2 * text.count():
        return False
    # Sizes such as 1, 2 and "3+" are labels.
    return numbers.sum() > 10 or bool(distinct.filter(numbers).str.contains(r"[.,]\d").any())


def _spread(column: pl.Series) -> list[str]:
    return column.gather_every(len(column) // _SAMPLE + 1).drop_nulls().to_list()


def _unfit_by_kind(column: pl.Series, is_label: bool) -> str | None:
    """Why a column is no state, going by its name and type; None if it may be one."""
    name = column.name
    key, words = name_key(name), name_words(name)
    if not holds_single_values(column):
        return "holds lists or objects"
    if not column.count():
        return "empty"
    if is_label:
        return None
    if is_unnamed(name):
        return "an unnamed index"
    if is_effect(name):
        return "an effect that `act` wrote"
    if is_earlier_decision(name):
        return "replaced by act"
    if key == "reward":
        return "not known when deciding"
    if len(words) > 1 and words[0] == "next":
        return "looks like the next state"
    if _PROPENSITY.fullmatch(key):
        return "looks like a propensity; name it as the propensity to use it"
    if key in _END_NAMES and holds_flags(column):
        return "looks like the end of an episode; name it as terminated to use it"
    return DATE if holds_dates(column) else None


def holds_dates(column: pl.Series) -> bool:
    """Whether a column of single values holds dates, by its type, or its spelling and name."""
    if column.dtype.is_temporal():
        return column.dtype != pl.Duration
    words = name_words(column.name)
    if not column.dtype.is_numeric():
        head = column.drop_nulls().head(50).cast(pl.String).to_list()
        return sum(map(looks_like_date, set(head))) > len(set(head)) / 2
    if _TIME_WORDS.isdisjoint(words):
        return False
    values = column.cast(pl.Float64).drop_nulls().drop_nans()
    spans = [(3e8 * unit, 4.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]  # since 1970
    spans += [(19000101, 21001231), (19000101e6, 21001232e6)]  # 20240131, with or without a time
    if {"date", "timestamp", "datetime"} & set(words):
        spans.append((20_000, 75_000))  # a spreadsheet's days since 1900
    return any(values.is_between(low, high).all() for low, high in spans)


@dataclass(frozen=True)
class StateScreen:
    """What the rows say besides their state, against which each column is checked."""

    episodes: EpisodeLayout
    rewards: np.ndarray
    actions: np.ndarray | None = None
    action_values: np.ndarray | None = None  # where the labels are numbers
    propensities: np.ndarray | None = None
    share: float = 1.0  # of the log that these rows are

    def unfit_by_values(self, column: pl.Series, is_whole: bool, is_label: bool) -> str | None:
        """Why a column of Float64 or labels is no state; None if it is one."""
        if not column.count():
            return "empty"
        is_text = column.dtype == pl.String
        values = _codes(column) if is_text else column.to_numpy()
        if (values[:_SAMPLE] == values[0]).all() and (values == values[0]).all():
            return "constant" if self.share == 1 else f"constant in {len(values):,} sampled rows"
        if name_key(column.name) in _STATE_NAMES:
            return None
        is_named_id = not _ID_WORDS.isdisjoint(name_words(column.name)[-1:])
        may_be_id = not is_label and (is_text or is_whole or is_named_id)
        if may_be_id and (reason := self._identifies(values, is_text, is_named_id)):
            return reason
        return self._restates(values, is_text)

    def _identifies(self, values: np.ndarray, is_text: bool, is_named_id: bool) -> str | None:
        if _is_id(values, is_text, is_named_id, self.share):
            return ROW_ID
        bounds = self.episodes.bounds
        if 1 < len(bounds) - 1 < len(values):
            firsts = values[bounds[:-1]]
            is_fixed = (np.repeat(firsts, np.diff(bounds)) == values).all()
            if is_fixed and _is_id(firsts, is_text, is_named_id, self.share):
                return "an episode id"
        return None

    def _restates(self, values: np.ndarray, is_text: bool) -> str | None:
        if self.actions is not None and relabels(values, self.actions):
            return "copies the action"
        if is_text:
            if relabels(values, self.rewards):
                return "copies the reward"
        else:
            for role, target in self._amounts:
                if rescales(values, target):
                    return f"copies the {role}"
        for role, flags in self._endings:
            if relabels(values, flags):
                return f"copies {role}"
        return None

    @cached_property
    def _amounts(self) -> list[tuple[str, np.ndarray]]:
        amounts = [("reward", self.rewards)]
        if self.action_values is not None:
            amounts.append(("action", self.action_values))
        chances = self.propensities
        # Two levels of propensity may just follow a true state of two levels.
        if chances is not None and ((chances > chances.min()) & (chances < chances.max())).any():
            with np.errstate(over="ignore"):
                amounts += [("propensity", p) for p in (chances, 1 / chances, np.log(chances))]
        return amounts

    @cached_property
    def _endings(self) -> list[tuple[str, np.ndarray]]:
        """The flags that give the future away; when all episodes are as long, none does."""
        lengths = np.diff(self.episodes.bounds)
        return list(self.episodes.flags.items()) if lengths.min() < lengths.max() else []


def _codes(labels: pl.Series) -> np.ndarray:
    return labels.cast(pl.Enum(labels.unique().drop_nulls())).to_physical().to_numpy()


def _is_id(values: np.ndarray, is_text: bool, is_named_id: bool, sampled: float) -> bool:
    if len(values) < (3 if is_named_id else _MANY):
        return False
    spare = 1 if sampled == 1 else 1.2  # a sample shows the count of all rows only roughly
    if not is_text and not is_named_id and not np.ptp(values) < spare * len(values) / sampled:
        return False  # distinct amounts are state, unless they count the rows
    present = values[~np.isnan(values)]
    if not is_text and (present != np.round(present)).any():
        return False
    # Ids of a real export repeat now and then.
    share = 0.95 if is_text or is_named_id else 1 if sampled == 1 else 0.999
    return len(np.unique(present)) >= share * len(values)
