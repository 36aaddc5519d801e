"""Options as attributes: setting one takes effect or raises, and is never ignored."""

from typing import TYPE_CHECKING, Any, ClassVar

from regretless.core.checks import Check
from regretless.core.errors import InputError


class OptionError(InputError, AttributeError):
    """An object has no such option, or it can no longer be changed."""


class Configurable:
    """A class whose options are checked whenever they are set, from `__init__` on.

    `_OPTIONS` maps each option to its check, and adds to those of the base classes. An option is
    fixed once it is set, unless `_apply_option` puts a new value into effect. A name that neither
    starts nor ends with an underscore, and is not an option or a property, cannot be set at all.

    >>> from regretless.core.checks import check_count, check_fraction
    >>> class Learner(Configurable):
    ...     _OPTIONS = {"arms": check_count, "exploration": check_fraction}
    ...     def __init__(self, arms, exploration):
    ...         self.arms, self.exploration = arms, exploration
    ...     def _apply_option(self, name):
    ...         if name != "exploration":  # which is read at every decision
    ...             super()._apply_option(name)
    >>> learner = Learner(3, 0.5)
    >>> learner.exploration = 0.1
    >>> learner.arms = 4
    Traceback (most recent call last):
    regretless.core.options.OptionError: arms cannot be changed now; make a new Learner with it
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._OPTIONS = inherited(cls, "_OPTIONS")

    if not TYPE_CHECKING:  # so that a type checker still reports misspelt attributes

        def __setattr__(self, name: str, value: object) -> None:
            if name[0] == "_" or name[-1] == "_":
                object.__setattr__(self, name, value)
            elif name in self._OPTIONS:
                self._set_option(name, self._OPTIONS[name](name, value))
            elif isinstance(getattr(type(self), name, None), property):
                object.__setattr__(self, name, value)
            else:
                raise OptionError(
                    f"{type(self).__name__} has no option {name!r} to set; "
                    f"its options are {', '.join(self._OPTIONS) or 'none'}"
                )

    def _set_option(self, name: str, value: object) -> None:
        attributes = vars(self)
        if name not in attributes:
            attributes[name] = value
            return
        before, attributes[name] = attributes[name], value
        try:
            self._apply_option(name)
        except BaseException:
            attributes[name] = before
            raise

    def _apply_option(self, name: str) -> None:
        """Put the new value of an option into effect. If this raises, the old value comes back."""
        raise OptionError(f"{name} cannot be changed now; make a new {type(self).__name__} with it")


def inherited(cls: type, table: str) -> dict[str, Any]:
    """Merge the dicts that a class and its bases define under the name `table`."""
    bases = reversed(cls.__mro__)
    return {name: entry for base in bases for name, entry in vars(base).get(table, {}).items()}
