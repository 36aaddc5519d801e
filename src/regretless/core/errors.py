"""The errors that bad input raises."""

from regretless.core.text import printable


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__(), keep="\n")


class NotFittedError(InputError, AttributeError):
    """Something learned was asked of a model that has not learned."""

    def __init__(self, model: object) -> None:
        super().__init__(f"this {type(model).__name__} has learned nothing yet; call fit first")
