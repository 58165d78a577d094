"""What the plugin needs to know of a sparse format."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import pytree_plugins as pt

Payload: TypeAlias = dict[str, Any]


class Format(NamedTuple):
    """How one format is stored.

    Attributes:
        parts: Returns a value's entries for its payload, without changing the value.
        check: Raises unless those fit together and fit the payload's shape, which is valid.
        fill: Puts checked parts into a value that has its shape already.
    """

    parts: Callable[[Any], Payload]
    check: Callable[[Payload], None]
    fill: Callable[[Any, Payload], None]


def check_dtype(dtype: Any) -> None:
    """Raise unless this is a dtype of numbers."""
    is_numeric = pt.expect(dtype, np.dtype).kind in "biufc"
    pt.expect(dtype, is_numeric, "its dtype is not one of numbers")
