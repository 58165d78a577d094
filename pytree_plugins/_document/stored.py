"""A tree as its document describes it, which takes no plugin to look at.

There is one immutable class for each kind of value. Scalars, and lists and dicts of nothing but
plain data, stand for themselves. Two places that hold one stored value get one live object, so
these classes compare by identity. A value may hold itself, at any distance.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, ClassVar, Self, dataclass_transform

from .._base.array import Array
from .._base.keys import Key
from .._base.placeholder import StoredType
from .._base.sharded import ShardedArray
from .columns import Column
from .layouts import ArrayLayout
from .runs import Run
from .wire import KEY_CLASS_OF_KIND

KINDS: set[type] = set()
"""The classes below. Asking this set is quicker than `isinstance`."""


@dataclass_transform(frozen_default=True, eq_default=False)
def kind(cls: type[Any]) -> Any:
    """Make a class of stored values."""
    cls = dataclass(cls, frozen=True, slots=True, eq=False, repr=False, match_args=False)
    KINDS.add(cls)
    return cls


class Stored:
    """The base of the kinds.

    Attributes:
        SEQUENCES: The names of the fields that hold several other values.
        VALUES: The names of those that hold one.
    """

    __slots__: tuple[str, ...] = ()
    SEQUENCES: ClassVar[tuple[str, ...]] = ()
    VALUES: ClassVar[tuple[str, ...]] = ()

    def parts(self) -> Iterator[Any]:
        """Yield all that this holds directly."""
        for name in self.SEQUENCES:
            yield from getattr(self, name)
        for name in self.VALUES:
            yield getattr(self, name)

    def blank(self) -> Self:
        """Return an unfinished value of this kind, so that copies can refer to each other."""
        return object.__new__(type(self))

    def finish(self, original: Self, change: Callable[[Any], Any]) -> None:
        """Make a blank a copy of `original`, with each part changed."""
        for name in self.__slots__:
            value = getattr(original, name)
            if name in self.SEQUENCES:
                value = list(map(change, value))
            elif name in self.VALUES:
                value = change(value)
            object.__setattr__(self, name, value)


class Container(Stored):
    """What has children under keys.

    Attributes:
        children: Stored values.
        keys: For each child, a stored value: its position, its mapping key or its name.
        key_kinds: Which of these each key is, as `"i"`, `"k"` or `"a"`; or one letter for all.
    """

    __slots__ = ()
    children: Sequence[Any]
    keys: Sequence[Any]
    key_kinds: str

    def keyed(self, keys: Iterable[Any]) -> list[Key]:
        """Wrap one value for each of the keys in the key class of its kind."""
        kinds = cycle(self.key_kinds)
        return [KEY_CLASS_OF_KIND[kind](key) for kind, key in zip(kinds, keys, strict=False)]


@kind
class StoredSequence(Container):
    """A list or a tuple, as `cls` says."""

    SEQUENCES = ("children",)
    key_kinds = "i"

    cls: type
    children: Sequence[Any]

    @property
    def keys(self) -> range:  # type: ignore[override]
        """The positions."""
        return range(len(self.children))


@kind
class StoredDict(Container):
    """A dict."""

    SEQUENCES = ("children", "keys")
    key_kinds = "k"
    cls: ClassVar[type] = dict

    keys: Sequence[Any]
    children: Sequence[Any]


@kind
class StoredAttributes(Container):
    """A dict of instance attributes, seen as a path sees it. No tree holds one."""

    key_kinds = "a"

    keys: Sequence[Any]
    children: Sequence[Any]


@kind
class StoredNode(Container):
    """A declared container, or an object. With `moved`, its keys are not those that were saved."""

    SEQUENCES = ("children", "keys")
    VALUES = ("context", "attributes")

    type: StoredType
    keys: Sequence[Any]
    key_kinds: str
    children: Sequence[Any]
    context: Any = None
    attributes: Any = None
    moved: bool = False


@kind
class StoredLeaf(Stored):
    """A single value of a declared type."""

    VALUES = ("payload", "attributes")

    type: StoredType
    payload: Any
    attributes: Any = None


@kind
class StoredClass(Stored):
    """A class as a value; or, by trust, a function or a constant."""

    type: StoredType


@kind
class Omitted(Stored):
    """What stands in the file for something that was left out, such as a function."""

    description: str


@kind
class StoredArray(Stored):
    """An array at `offset` in one of the file's buffers."""

    layout: ArrayLayout
    buffer: int
    offset: int


@kind
class StoredBytes(Stored):
    """Long `bytes`, which lie in a buffer as an array does."""

    layout: ArrayLayout
    buffer: int
    offset: int


@kind
class StoredShards(Stored):
    """An array that is spread over other files."""

    layout: ArrayLayout
    sharded: ShardedArray


@kind
class Attributed(Stored):
    """An array with instance attributes."""

    VALUES = ("array", "attributes")

    array: Any
    attributes: Any


@kind
class LiveArray(Stored):
    """An array that an upgrade has returned, and so is in memory already."""

    layout: ArrayLayout
    array: Array
    value: Any


@kind
class Given(Stored):
    """A value that comes from the caller, as from a template, and not from the file."""

    value: Any


@kind
class StoredRun(Stored):
    """A run that has not been unrolled. Only a `CompactTree` holds one.

    Attributes:
        first: The number of its first row.
        singles: By number, what its columns refer to besides rows.
        held: Those values, and the runs and stacks that have those rows.
    """

    SEQUENCES = ("held",)

    run: Run[Column]
    type: StoredType | None
    first: int
    singles: dict[int, Any]
    held: Sequence[Any]


@kind
class StoredStack(Stored):
    """Arrays in neighbouring buffers, seen as one with a further axis. `first` is their first."""

    layout: ArrayLayout
    buffer: int
    offset: int
    first: int


@kind
class StoredRow(Stored):
    """One row of a run or a stack."""

    VALUES = ("whole",)

    whole: StoredRun | StoredStack
    index: int


AnyArray = StoredArray | StoredShards | LiveArray
InBuffer = StoredArray | StoredBytes | StoredStack


def as_container(stored: Any) -> Container | None:
    """Return a stored value as a container, even if it is plain data; `None` for a leaf."""
    if type(stored) is dict:
        return StoredDict(list(stored), list(stored.values()))
    if type(stored) is list:
        return StoredSequence(list, stored)
    return stored if isinstance(stored, Container) else None


def as_array(stored: Any) -> AnyArray | None:
    """Return a stored array, with or without attributes; `None` for anything else."""
    if type(stored) is Attributed:
        stored = stored.array
    return stored if isinstance(stored, AnyArray) else None


def stored_attributes(stored: Any) -> StoredAttributes | None:
    """Return a stored value's instance attributes, if it has any."""
    if not isinstance(stored, StoredNode | StoredLeaf | Attributed):
        return None
    attributes = as_container(stored.attributes)
    return None if attributes is None else StoredAttributes(attributes.keys, attributes.children)
