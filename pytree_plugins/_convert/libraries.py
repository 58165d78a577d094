"""The libraries of other formats, which are imported only when needed; and their errors."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._base.errors import CheckpointGoneError, FormatError, PytreeError
from .._base.text import cause


class ConversionError(FormatError):
    """A file cannot be converted, for a reason that its user can act on."""


def need(module: str, package: str | None = None) -> Any:
    """Import a library that a conversion needs, or raise an error that says what to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise ConversionError(f"this conversion needs {package}; install it ({error})") from None


@contextmanager
def library_errors(problem: str) -> Iterator[None]:
    """Re-raise another library's exceptions as `ConversionError`.

    The message starts with `problem`.

    Errors of the system, such as a full disk, pass unchanged.
    """
    try:
        yield
    except (PytreeError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise ConversionError(f"{problem}: {cause(error)}") from error


def replaced_meanwhile(name: str) -> CheckpointGoneError:
    """Return the error for a checkpoint that was overwritten while we were reading it."""
    return CheckpointGoneError(f"{name} was replaced while it was being read; open it again")
