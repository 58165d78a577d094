"""Let a plugin's flatten or encode function see the containers above the current value."""

from collections.abc import Container
from contextvars import ContextVar

OPEN_IDS: ContextVar[Container[int]] = ContextVar("open_ids", default=())
"""The ids of the values on the path from the root to the one that is being taken apart."""


def is_ancestor(value: object) -> bool:
    """Tell whether `value` is a parent, at any level, of the object now being saved.

    Call this from a flatten or an encode function. An object that refers to its parent can then
    store that reference only when the parent is being saved anyway. The result is true only during
    a save or a `tree_diff`, because only those can follow such a cycle.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.is_ancestor([])
        False
    """
    return id(value) in OPEN_IDS.get()


def ancestors() -> list[object]:
    """List the containers above the value that a plugin is now flattening or encoding.

    The root comes first. Outside a save the list is empty.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.ancestors()
        []
    """
    return list(getattr(OPEN_IDS.get(), "ancestors", list)())
