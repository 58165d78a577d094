"""What a plugin's function may ask about the walk that has called it."""

from collections.abc import Container
from contextvars import ContextVar

OPEN_IDS: ContextVar[Container[int]] = ContextVar("open_ids", default=())
"""The ids of the values on the path from the root to the one that is being taken apart."""


def is_ancestor(value: object) -> bool:
    """Tell, within a flatten or an encode function, whether the path there leads through `value`.

    A part that refers to its parent can so store that link only if the parent is stored anyway.
    The answer is yes only in a save or a `tree_diff`, which can follow such a link.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.is_ancestor([])
        False
    """
    return id(value) in OPEN_IDS.get()


def ancestors() -> list[object]:
    """List, within a flatten or an encode function, the values that a save has gone through.

    The root comes first. Outside a save the list is empty.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.ancestors()
        []
    """
    return list(getattr(OPEN_IDS.get(), "ancestors", list)())
