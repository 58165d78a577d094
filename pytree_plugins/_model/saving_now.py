"""`is_being_saved`: what a plugin's function may ask about the save that has called it."""

from collections.abc import Container
from contextvars import ContextVar

OPEN_IDS: ContextVar[Container[int]] = ContextVar("open_ids", default=())
"""The ids of the values on the path from the root to the one that is being encoded."""


def is_being_saved(value: object) -> bool:
    """Tell, within a flatten or an encode function, whether a save has come there through `value`.

    A part that refers to its parent can so store that link only if the parent is stored anyway.
    Outside a save the answer is no.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.is_being_saved([])
        False
    """
    return id(value) in OPEN_IDS.get()
