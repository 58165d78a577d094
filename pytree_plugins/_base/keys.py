"""Keys, which name a child within its parent, and paths, which are tuples of keys."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from .text import printable


@dataclass(frozen=True, slots=True)
class SequenceKey:
    """The position of a child in a sequence."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclass(frozen=True, slots=True)
class MappingKey:
    """The key of a child in a mapping."""

    key: Hashable

    def __str__(self) -> str:
        try:
            return f"[{printable(repr(self.key))}]"
        except (ValueError, RecursionError):  # Too many digits, or too deep, to print.
            return f"[<{type(self.key).__name__}>]"


@dataclass(frozen=True, slots=True)
class GetAttrKey:
    """The name of a child that is an attribute."""

    name: str

    def __str__(self) -> str:
        return f".{printable(self.name)}"


class Part(str):
    """A step into something that is not a child, such as a context. Only errors show one."""

    def __str__(self) -> str:
        return "<" + self + ">"


Key: TypeAlias = SequenceKey | MappingKey | GetAttrKey
"""One step of a path. A path is a tuple of these."""
KeyPath: TypeAlias = tuple[Key, ...]

KEY_CLASSES = (SequenceKey, MappingKey, GetAttrKey)


def keystr(path: Iterable[object], *, simple: bool = False, separator: str = "") -> str:
    """Write a path as Python would reach it.

    Args:
        path: The keys.
        simple: Write each key's bare index or name, without brackets, quotes or dots.
        separator: What goes between two keys.

    Examples:
        >>> import pytree_plugins as pt
        >>> path = (pt.MappingKey("layers"), pt.SequenceKey(0), pt.GetAttrKey("weight"))
        >>> print(pt.keystr(path), pt.keystr(path, simple=True, separator="/"))
        ['layers'][0].weight layers/0/weight
    """
    return separator.join(map(str, map(bare, path) if simple else path))


def where(path: Iterable[object]) -> str:
    """Name a place for a message, where an empty string would not do."""
    return keystr(path) or "the root"


def bare(key: object) -> Any:
    """Return the index, mapping key or name inside a key; anything else as it is."""
    if type(key) is MappingKey:
        return key.key
    if type(key) is GetAttrKey:
        return key.name
    if type(key) is SequenceKey:
        return key.idx
    return key
