"""Parameters, and the map between their settings and points of the unit cube."""

import json
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from regretless.core.errors import InputError
from regretless.core.schema import Schema
from regretless.core.storage import Stored, stored
from regretless.tune.migrations import parameter_from_version_1
from regretless.tune.search import cube

MOST_PARAMETERS = 1_000
MOST_OPTIONS = 100_000
MOST_CONDITIONS = 1_000  # values in the conditions of one parameter, with those it inherits
# Beyond this a float no longer tells neighbouring levels apart.
_MOST_LEVELS = 2**48
_RANGE: Schema = {"low": int | float, "high": int | float, "log": int, "step": int | float | None}


Conditions = tuple[tuple[str, object], ...]


class _Conditional(Stored):
    _SCHEMA: ClassVar[Schema] = {"conditions": Conditions}

    conditions: Conditions = ()

    def when(self, /, **conditions: object) -> Self:
        """This parameter, existing only where each named one has that value, or one of a list.

        >>> Real(0, 1).when(opt="sgd", layers=range(2, 9)).conditions
        (('opt', 'sgd'), ('layers', (2, 3, 4, 5, 6, 7, 8)))
        """
        lists = (range, set, frozenset, np.ndarray)
        added = {
            n: tuple(sorted(v, key=repr)) if isinstance(v, lists) else v
            for n, v in conditions.items()
        }
        limited = object.__new__(type(self))
        vars(limited).update(vars(self), conditions=(*self.conditions, *added.items()))
        return limited


@stored("tune.Real", upgrades=[parameter_from_version_1])
@dataclass(frozen=True)
class Real(_Conditional):
    """A number from `low` to `high`, searched by its logarithm or on a grid if you ask."""

    _SCHEMA: ClassVar[Schema] = _RANGE

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None
    conditions: Conditions = field(default=(), init=False, repr=False)


@stored("tune.Integer", upgrades=[parameter_from_version_1])
@dataclass(frozen=True)
class Integer(_Conditional):
    """A whole number from `low` to `high`, both included."""

    _SCHEMA: ClassVar[Schema] = _RANGE

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int = 1
    conditions: Conditions = field(default=(), init=False, repr=False)


@stored("tune.Choice", upgrades=[parameter_from_version_1])
@dataclass(frozen=True, init=False)
class Choice(_Conditional):
    """One of several options, which have no order: `Choice(["a", "b"])` or `Choice("a", "b")`."""

    _SCHEMA: ClassVar[Schema] = {"options": tuple[object, ...]}

    options: tuple[object, ...]
    conditions: Conditions = field(default=(), init=False, repr=False)

    def __init__(self, *options: object) -> None:
        if len(options) == 1 and isinstance(options[0], set | frozenset):
            options = tuple(sorted(options[0], key=repr))
        elif len(options) == 1 and isinstance(options[0], Iterable):
            options = options if isinstance(options[0], str | bytes) else tuple(options[0])
        plain = (option.item() if isinstance(option, np.generic) else option for option in options)
        object.__setattr__(self, "options", tuple(plain))


Parameter = Real | Integer | Choice


def label(option: object) -> object:
    """An option as JSON, which is the same in every run: a function goes by its name."""
    if option is None or isinstance(option, str | int):
        return option
    if isinstance(option, float):
        return option if math.isfinite(option) else repr(option)
    if isinstance(option, list | tuple):
        return [label(part) for part in option]
    if isinstance(option, dict):
        return {str(key): label(part) for key, part in option.items()}
    if hasattr(option, "__qualname__"):
        return option.__qualname__
    return type(option).__qualname__ if " at 0x" in repr(option) else repr(option)


class SearchAxis:
    """A checked parameter. One with `levels` has its settings at the centres of equal bins."""

    def __init__(self, name: str, parameter: Parameter) -> None:
        self.name, self.parameter = name, parameter
        self.levels, self.start, self.end, self.log = 0, 0.0, 0.0, False
        if isinstance(parameter, Choice):
            self.levels = len(parameter.options)
            if not 0 < self.levels <= MOST_OPTIONS:
                raise self.error(f"it has {self.levels:,} options; give 1 to {MOST_OPTIONS:,}")
        elif isinstance(parameter, Real | Integer):
            self._measure(parameter)
        else:
            raise self.error(f"{parameter!r} is no range; give Real, Integer or Choice")

    def _measure(self, parameter: Real | Integer) -> None:
        low, high, step = parameter.low, parameter.high, parameter.step
        whole, self.log = isinstance(parameter, Integer), bool(parameter.log)
        for number in (low, high, 1 if step is None and not whole else step):
            if not isinstance(number, numbers.Real) or not abs(float(number)) < 1e300:
                raise self.error(f"{number!r} is not a finite number; give one")
            if whole and number % 1:
                raise self.error(f"{number!r} is not a whole number; give one, or use Real")
        if low > high:
            raise self.error(f"the range {low}..{high} is reversed; put the lower end first")
        if low == high and not whole:
            raise self.error(f"the range {low}..{high} is empty; widen it, or give one choice")
        if self.log and low <= 0:
            raise self.error(f"a log scale cannot reach {low}; start the range above zero")
        if step is not None and (step <= 0 or (self.log and (step != 1 or not whole))):
            raise self.error(f"its step is {step}; give one above zero, and none on a log scale")
        if step is not None and (high - low) / step > _MOST_LEVELS:
            raise self.error("it has more than 2⁴⁸ values; use a real range with no step")
        if self.log:
            self.start, self.end = math.log(low - whole / 2), math.log(high + whole / 2)
        elif step is not None:
            self.levels = math.floor((high - low) / step + 1e-9) + 1
        else:
            self.start, self.end = float(low), float(high)

    def error(self, problem: str) -> InputError:
        return InputError(f"parameter {self.name!r}: {problem}")

    def setting(self, place: float) -> Any:
        """The parameter's value at this place from 0 to 1."""
        parameter = self.parameter
        level = min(int(place * self.levels), self.levels - 1)
        if isinstance(parameter, Choice):
            return parameter.options[level]
        if self.levels:
            if isinstance(parameter, Integer):
                return int(parameter.low) + level * int(parameter.step)
            value = float(f"{parameter.low + level * (parameter.step or 0):.15g}")
        elif place in (0, 1):
            value = parameter.high if place else parameter.low
        else:
            value = self.start + place * (self.end - self.start)
            value = math.exp(value) if self.log else value
        value = min(max(value, parameter.low), parameter.high)
        return round(value) if isinstance(parameter, Integer) else float(value)

    def place(self, value: Any) -> float:
        """The inverse of `setting`, which refuses a value that the parameter cannot take."""
        parameter = self.parameter
        if isinstance(parameter, Choice):
            same = [i for i, o in enumerate(parameter.options) if o is value or o == value]
            if not same:
                raise self.error(f"{value!r} is not among its options; give one of them")
            # True equals 1, so an option of the same type comes first.
            level = min(same, key=lambda i: type(parameter.options[i]) is not type(value))
            return (level + 0.5) / self.levels
        if (
            not isinstance(value, numbers.Real)
            or not parameter.low <= float(value) <= parameter.high
        ):
            raise self.error(f"{value!r} is outside {parameter.low}..{parameter.high}")
        if parameter.step is not None:
            steps = (float(value) - parameter.low) / parameter.step
            if abs(steps - round(steps)) > 1e-6:
                raise self.error(f"{value!r} is off its steps of {parameter.step}; round it")
            if self.levels:
                return (round(steps) + 0.5) / self.levels
        place = ((math.log(value) if self.log else float(value)) - self.start) / (
            self.end - self.start
        )
        return min(max(float(place), 0.0), 1.0)

    def record(self) -> dict[str, Any]:
        parameter = self.parameter
        if isinstance(parameter, Choice):
            return {"kind": "Choice", "options": label(parameter.options)}
        number = int if isinstance(parameter, Integer) else float
        step = None if parameter.step is None else number(parameter.step)
        ends = {"low": number(parameter.low), "high": number(parameter.high)}
        return {"kind": type(parameter).__name__, **ends, "log": self.log, "step": step}


class Space:
    """Named parameters, as the axes of a cube. `grid` describes them for kernels; see `cube`."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        if not isinstance(parameters, Mapping) or not parameters:
            raise InputError('the space has no parameters; give a dict such as {"x": Real(0, 1)}')
        if len(parameters) > MOST_PARAMETERS:
            raise InputError(f"{len(parameters):,} parameters; give {MOST_PARAMETERS:,} at most")
        for name in parameters:
            if not isinstance(name, str) or not name:
                raise InputError(f"parameter {name!r}: its name is not text; give it one")
        self.parameters = dict(parameters)
        self.axes = [SearchAxis(name, parameter) for name, parameter in parameters.items()]
        self.unordered = np.array([isinstance(p, Choice) for p in parameters.values()])
        self._own = [self._own_conditions(axis) for axis in self.axes]
        self._conditions = [self._all_conditions(index) for index in range(len(self.axes))]
        most = max(sum(map(len, conditions.values())) for conditions in self._conditions)
        self.grid = np.zeros((len(self.axes), 4 + 2 * most))
        for row, axis in zip(self.grid, self.axes, strict=True):
            row[:2] = axis.levels, isinstance(axis.parameter, Choice)
            if axis.log and isinstance(axis.parameter, Integer):
                row[2:4] = axis.start, axis.end
        for row, conditions in zip(self.grid, self._conditions, strict=True):
            pairs = [(parent + 1, place) for parent in conditions for place in conditions[parent]]
            row[4 : 4 + 2 * len(pairs)] = np.ravel(pairs)

    def _own_conditions(self, axis: SearchAxis) -> dict[int, list[float]]:
        """For each axis that this one's conditions name, the places at which they hold."""
        found: dict[int, list[float]] = {}
        for name, wanted in axis.parameter.conditions:
            if name not in self.parameters:
                raise axis.error(f"its condition names {name!r}, which is not in the space; add it")
            index = list(self.parameters).index(name)
            parent = self.axes[index]
            if not parent.levels and not isinstance(parent.parameter, Integer):
                raise axis.error(f"it depends on {name!r}, which is continuous; give that a step")
            is_option = isinstance(wanted, list | tuple) and wanted in getattr(
                parent.parameter, "options", ()
            )
            values = wanted if isinstance(wanted, list | tuple) and not is_option else [wanted]
            try:
                places = sorted({parent.place(value) for value in values})
            except InputError as error:
                raise axis.error(f"its condition cannot hold: {error}") from None
            found[index] = [place for place in places if place in found.get(index, places)]
        return found

    def _all_conditions(self, index: int) -> dict[int, list[float]]:
        """An axis's own conditions, and those of the axes that it depends on."""
        axis, found, waiting = self.axes[index], dict[int, list[float]](), [index]
        for each in waiting:
            for parent, places in self._own[each].items():
                if parent == index:
                    raise axis.error("its conditions lead back to itself; remove one")
                waiting += [parent] * (parent not in found)
                found[parent] = [place for place in places if place in found.get(parent, places)]
        if not all(found.values()):
            raise axis.error("its conditions can never all hold; change one")
        if sum(map(len, found.values())) > MOST_CONDITIONS:
            raise axis.error(f"its conditions name over {MOST_CONDITIONS:,} values; give fewer")
        return found

    def is_active(self, index: int, point: np.ndarray) -> bool:
        """Whether the conditions of this axis hold at this point."""
        return not self._conditions[index] or cube.is_active(self.grid, index, point)

    def settings(self, point: np.ndarray) -> dict[str, Any]:
        """The values of the parameters that exist at this point."""
        places = enumerate(zip(self.axes, point.tolist(), strict=True))
        return {a.name: a.setting(place) for i, (a, place) in places if self.is_active(i, point)}

    def point(self, params: Mapping[str, Any]) -> np.ndarray:
        """The inverse of `settings`. A parameter that does not exist there may be given as None."""
        if not isinstance(params, Mapping):
            raise InputError(f"{params!r} is no setting; give a dict of the parameters' values")
        for name in sorted(params.keys() - self.parameters.keys(), key=str):
            raise InputError(f"parameter {name!r} is not in the space; leave it out")
        point = np.full(len(self.axes), 0.5)
        if any(self._conditions):
            cube.snap(self.grid, point)
        # An axis has more conditions than any that it depends on, and so comes after them.
        for index in sorted(range(len(point)), key=lambda index: len(self._conditions[index])):
            axis, active = self.axes[index], self.is_active(index, point)
            if active and axis.name not in params:
                raise InputError(f"parameter {axis.name!r} needs a value")
            if active:
                point[index] = axis.place(params[axis.name])
            elif params.get(axis.name) is not None:
                raise axis.error("its condition does not hold in this setting; leave it out")
        return point

    def record(self) -> dict[str, Any]:
        """The space as JSON values."""
        record = {axis.name: axis.record() for axis in self.axes}
        for axis, conditions in zip(self.axes, self._own, strict=True):
            for parent, places in conditions.items():
                values = [label(self.axes[parent].setting(place)) for place in places]
                record[axis.name].setdefault("when", {})[self.axes[parent].name] = values
        return record

    def arranged_as(self, record: dict[str, Any]) -> "Space":
        """This space in the order of a stored one, from which it may not differ otherwise."""
        own, remedy = self.record(), "give the same space, or start a new study"
        for name in (*record, *own):
            if name not in own or name not in record:
                problem = "is not in the study" if name in own else "of the study is missing"
                raise InputError(f"parameter {name!r} {problem}; {remedy}")
            if json.dumps(own[name], sort_keys=True) != json.dumps(record[name], sort_keys=True):
                was, now = (
                    f"{parameters_of(each)[name]}{_when(each[name])}" for each in (record, own)
                )
                raise InputError(f"parameter {name!r} was {was} and is now {now}; {remedy}")
        return Space({name: self.parameters[name] for name in record})


def parameters_of(record: dict[str, Any]) -> dict[str, Parameter]:
    """The inverse of `Space.record`, with labels for options."""
    kinds = {"Real": Real, "Integer": Integer}
    parameters: dict[str, Any] = {}
    for name, fields in record.items():
        own = {key: value for key, value in fields.items() if key not in ("kind", "when")}
        made = (
            Choice(own["options"]) if fields["kind"] == "Choice" else kinds[fields["kind"]](**own)
        )
        parameters[name] = made.when(**fields.get("when", {}))
    return parameters


def _when(fields: dict[str, Any]) -> str:
    return f" when {fields['when']}" if "when" in fields else ""
