"""Keys, which name a child within its parent, and paths, which are tuples of keys."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from operator import attrgetter
from typing import Any, TypeAlias

from .text import printable

_KEYS_AT_EACH_END = 8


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
    """A step into something that is not a child, such as a set's items. Only errors show one."""

    @classmethod
    def inside(cls, type_name: str) -> "Part":
        """Return the step into a node's context or a leaf's payload."""
        return cls(f"in {printable(type_name.rpartition('.')[2])}")

    def __str__(self) -> str:
        return "<" + self + ">"


Key: TypeAlias = SequenceKey | MappingKey | GetAttrKey
"""One step of a path. A path is a tuple of these."""
KeyPath: TypeAlias = tuple[Key, ...]

KEY_CLASSES = (SequenceKey, MappingKey, GetAttrKey)

# A file, and all code that deals with many keys, has them bare, with a letter for their class.
_CLASS_OF_KIND: dict[str, Any] = {"i": SequenceKey, "k": MappingKey, "a": GetAttrKey}
_KIND_OF_CLASS = {cls: kind for kind, cls in _CLASS_OF_KIND.items()}
_BARE_OF_KIND = {"i": attrgetter("idx"), "k": attrgetter("key"), "a": attrgetter("name")}


def shortest_kinds(kinds: str) -> str:
    """Return one letter for all of a node's keys, if they are of one kind."""
    return kinds if kinds.strip(kinds[:1]) else kinds[:1] or "k"


def split_keys(keys: Sequence[Key]) -> tuple[str, tuple[Any, ...]]:
    """Return the kinds of a node's keys, and the bare keys."""
    kinds = shortest_kinds("".join(map(_KIND_OF_CLASS.__getitem__, map(type, keys))))
    return kinds, tuple(map(_BARE_OF_KIND.get(kinds, bare), keys))


def wrap_keys(kinds: str, keys: Iterable[Any]) -> list[Key]:
    """Undo `split_keys`."""
    if len(kinds) == 1:
        return list(map(_CLASS_OF_KIND[kinds], keys))
    return [_CLASS_OF_KIND[kind](key) for kind, key in zip(kinds, keys, strict=True)]


def check_kinds(kinds: Any, count: int) -> None:
    """Raise `ValueError` unless `kinds` can describe so many keys."""
    if type(kinds) is not str or len(kinds) not in (1, count) or kinds.strip("ika"):
        raise ValueError("the kinds of a node's keys are invalid")


def check_keys(kinds: str, keys: Iterable[Any]) -> None:
    """Raise `ValueError` unless each bare key is of its kind."""
    for kind, cls in () if kinds == "k" else set(zip(cycle(kinds), map(type, keys))):
        if kind != "k" and cls is not (int if kind == "i" else str):
            raise ValueError("a position must be an int, and an attribute's name a str")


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
    """Name a place for a message: never with an empty string, nor with hundreds of keys."""
    keys = list(path)
    if (hidden := len(keys) - 2 * _KEYS_AT_EACH_END) > _KEYS_AT_EACH_END:
        first, last = keys[:_KEYS_AT_EACH_END], keys[-_KEYS_AT_EACH_END:]
        return f"{keystr(first)} ... {hidden:,} more ... {keystr(last)}"
    return keystr(keys) or "the root"


def bare(key: object) -> Any:
    """Return the index, mapping key or name inside a key; anything else as it is."""
    if type(key) is MappingKey:
        return key.key
    if type(key) is GetAttrKey:
        return key.name
    if type(key) is SequenceKey:
        return key.idx
    return key
