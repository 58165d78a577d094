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
    """A step of a path that has no key, such as into a set's items. Only error messages use it."""

    @classmethod
    def inside(cls, type_name: str) -> "Part":
        """Return a label such as `<in Decimal>` for the path in an error message.

        The label means that the error is inside the data that a plugin encoded for that type.
        """
        return cls(f"in {printable(type_name.rpartition('.')[2])}")

    def __str__(self) -> str:
        return "<" + self + ">"


Key: TypeAlias = SequenceKey | MappingKey | GetAttrKey
"""One step of a path. A path is a tuple of these."""
KeyPath: TypeAlias = tuple[Key, ...]

KEY_CLASSES = (SequenceKey, MappingKey, GetAttrKey)

# Files, and code that handles many keys, use *bare* keys such as `3` or `"name"`, without the
# wrapping class. A letter, the key's *kind*, says which class each bare key stands for.
_CLASS_OF_KIND: dict[str, Any] = {"i": SequenceKey, "k": MappingKey, "a": GetAttrKey}
_KIND_OF_CLASS = {cls: kind for kind, cls in _CLASS_OF_KIND.items()}
_BARE_OF_KIND = {"i": attrgetter("idx"), "k": attrgetter("key"), "a": attrgetter("name")}


def shortest_kinds(kinds: str) -> str:
    """Shorten a string such as `"aaa"` to `"a"` if all of its letters are the same.

    Each letter gives the class of one key: `i` for an index, `k` for a dict key, `a` for an
    attribute.
    """
    return kinds if kinds.strip(kinds[:1]) else kinds[:1] or "k"


def split_keys(keys: Sequence[Key]) -> tuple[str, tuple[Any, ...]]:
    """Split path keys into a string of one-letter type codes and a tuple of plain values.

    For example, `[GetAttrKey("x"), SequenceKey(0)]` gives `("ai", ("x", 0))`: an attribute, then an
    index.
    """
    kinds = shortest_kinds("".join(map(_KIND_OF_CLASS.__getitem__, map(type, keys))))
    return kinds, tuple(map(_BARE_OF_KIND.get(kinds, bare), keys))


def wrap_keys(kinds: str, keys: Iterable[Any]) -> list[Key]:
    """Convert plain keys to key objects, such as `GetAttrKey("x")`.

    `kinds` has a letter for each key, so `("ai", ["x", 0])` is an attribute, then an index.
    """
    if len(kinds) == 1:
        return list(map(_CLASS_OF_KIND[kinds], keys))
    return [_CLASS_OF_KIND[kind](key) for kind, key in zip(kinds, keys, strict=True)]


def check_kinds(kinds: Any, count: int) -> None:
    """Validate a string of one-letter key kinds, such as `"kka"`.

    The letters are `i`, `k` and `a`. There is one for each of `count` keys, or one for all.
    """
    if type(kinds) is not str or len(kinds) not in (1, count) or kinds.strip("ika"):
        raise ValueError("the kinds of a node's keys are invalid")


def check_keys(kinds: str, keys: Iterable[Any]) -> None:
    """Raise `ValueError` if an index key is not an `int`, or an attribute key not a `str`.

    `kinds` marks each index key with the letter `i`, and each attribute key with `a`.
    """
    for kind, cls in () if kinds == "k" else set(zip(cycle(kinds), map(type, keys))):
        if kind != "k" and cls is not (int if kind == "i" else str):
            raise ValueError("a position must be an int, and an attribute's name a str")


def keystr(path: Iterable[object], *, simple: bool = False, separator: str = "") -> str:
    """Format a path as the Python expression that would reach the value, such as `['a'][0].b`.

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
    """Format a path for a message. The empty path is "the root", and a long path is shortened."""
    keys = list(path)
    if (hidden := len(keys) - 2 * _KEYS_AT_EACH_END) > _KEYS_AT_EACH_END:
        first, last = keys[:_KEYS_AT_EACH_END], keys[-_KEYS_AT_EACH_END:]
        return f"{keystr(first)} ... {hidden:,} more ... {keystr(last)}"
    return keystr(keys) or "the root"


def bare(key: object) -> Any:
    """Unwrap a key, so that `GetAttrKey("x")` gives `"x"`. Other values pass unchanged."""
    if type(key) is MappingKey:
        return key.key
    if type(key) is GetAttrKey:
        return key.name
    if type(key) is SequenceKey:
        return key.idx
    return key
