"""The libraries of other formats, which are imported only when a conversion needs them."""

import importlib
from typing import Any

from .._base.errors import FormatError


class ConversionError(FormatError):
    """A file cannot be converted, for a reason that its user can act on."""


def need(module: str, package: str | None = None) -> Any:
    """Import a library that a conversion needs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise ConversionError(f"this conversion needs {package}; install it ({error})") from None
