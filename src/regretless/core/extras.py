"""Import what an extra provides, or say how to install it."""

from importlib import import_module
from typing import Any

from regretless.core.errors import InputError


class MissingExtra(InputError, ImportError):
    """A feature needs a library that is not installed."""


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"this needs {error.name or module}, which is not installed; in your clone of "
            f'regretless, run: pip install ".[{extra}]"'
        ) from error
