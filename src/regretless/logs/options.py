"""The keywords of `read_log`. A field that is added here becomes a keyword and a flag.

Besides its help, a field may have these traits:

role: it names the one column that plays this role, which is then no state.
by_name: the role falls to a column of its own name, if the option is left out.
label: the columns that it names hold labels, and so keep their spelling.
many: it names several columns. Its flag takes them with commas between.
flag: the flag's spelling, if that is not the field's name, as in "--yes/--no".
"""

from collections.abc import Iterable
from dataclasses import Field, dataclass, fields
from typing import Any

from regretless.core.errors import InputError
from regretless.tables.notation import Notation, setting

NO_CLUSTERS = "none"  # the `cluster` of rows that are known to be independent

# The options that also apply to a log without rewards, such as an expert's choices.
WITHOUT_REWARDS = (
    *("action", "episode", "step", "terminated", "truncated", "allowed"),
    *("state", "exclude", "categorical", "ends", "date_format"),
    *(field.name for field in fields(Notation)),
)


def _role(help: str, *, label: bool = False) -> Any:
    return setting(help, "COLUMN", role=True, by_name=True, label=label)


@dataclass(frozen=True, kw_only=True)
class LogOptions(Notation):
    """What the user has said of a log. None leaves a matter to the table."""

    reward: str | None = _role("What each decision earned.")
    action: str | None = _role("What was decided.", label=True)
    episode: str | None = _role("Whose decision it is: a customer, say.", label=True)
    step: str | None = _role("A number or date that orders an episode.")
    terminated: str | None = _role("True where nothing follows.")
    truncated: str | None = _role("True where only the log stops.")
    propensity: str | None = _role("The chance the action had.")
    allowed: str | None = _role("The actions on offer, as a|b|c.", label=True)
    state: Iterable[str] | None = setting(
        "Known when deciding. Default: the rest.", "A,B", many=True
    )
    exclude: Iterable[str] | None = setting("Keep these out of the state.", "A,B", many=True)
    categorical: Iterable[str] | None = setting(
        "Numbers that are labels.", "A,B", many=True, label=True
    )
    ends: str | None = setting("Is an episode over at its last row, or cut off?", "terminal|cut")
    cluster: str | None = setting(
        "Rows that share luck, or were assigned together.", "COLUMN|none", role=True, label=True
    )
    weight: str | None = setting("Each row's sampling weight.", "COLUMN", role=True)
    outcomes: Iterable[str] | None = setting("Other results to watch.", "A,B", many=True)
    minimize: bool | None = setting(
        "Whether less of the reward is better, or more.", "", flag="--minimize/--maximize"
    )
    missing: str | None = setting("What an empty reward means.", "zero|unknown")
    repeats: str | None = setting("What to do with rows that are equal.", "drop|keep")
    continuous: bool | None = setting(
        "Whether the action is an amount, such as a price.", "", flag="--continuous/--discrete"
    )
    amounts: Iterable[float | str] | None = setting(
        "The only amounts that a new policy may take.", "A,B", many=True
    )
    items: str | None = setting("A table with a row of features for each action.", "TABLE")
    slot: str | None = setting("The action's place in a list.", "COLUMN", role=True, label=True)
    date_format: str | None = setting("Such as %d/%m/%Y.", "FORMAT", notation=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ends not in (None, "terminal", "cut"):
            raise InputError(f"ends is {self.ends!r}; give 'terminal' or 'cut'")
        if self.missing not in (None, "zero", "unknown"):
            raise InputError(f"missing is {self.missing!r}; give 'zero' or 'unknown'")
        if self.repeats not in (None, "drop", "keep"):
            raise InputError(f"repeats is {self.repeats!r}; give 'drop' or 'keep'")
        for name in ("minimize", "continuous"):
            if getattr(self, name) not in (None, True, False):
                raise InputError(f"{name} is {getattr(self, name)!r}; give True or False")
        for field in self._having("many"):
            if (names := getattr(self, field.name)) is not None:
                is_one = isinstance(names, str) or not isinstance(names, Iterable)
                object.__setattr__(self, field.name, tuple(map(str, [names] if is_one else names)))

    @property
    def roles(self) -> dict[str, str | None]:
        """Each role in play, with the column given for it, or None if its own name decides."""
        given = ((field, getattr(self, field.name)) for field in self._having("role"))
        roles = {f.name: n for f, n in given if n is not None or f.metadata.get("by_name")}
        return {role: n for role, n in roles.items() if (role, n) != ("cluster", NO_CLUSTERS)}

    @property
    def labels(self) -> list[str]:
        """The names of the columns that hold labels, if the table has them."""
        roles = self.roles
        many = (getattr(self, f.name) or () for f in self._having("label", "many"))
        single = (f.name for f in self._having("label", "role") if f.name in roles)
        return [*(str(roles[role] or role) for role in single), *(n for part in many for n in part)]

    def _having(self, *traits: str) -> list[Field]:
        return [field for field in fields(self) if all(map(field.metadata.get, traits))]
