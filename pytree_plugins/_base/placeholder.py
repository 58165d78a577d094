"""Placeholders, which stand in a tree for values that were not saved or cannot be built."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .array import Array
from .keys import Key, bare, keystr
from .scalars import SCALARS
from .text import brief, printable


class StoredType(NamedTuple):
    """What a file records of a type.

    `module` and `qualname` name a member of a family, or an ordinary class. `maker` and `setter`
    name the functions that the copy protocol calls for the latter, as `module:qualname`.
    """

    name: str
    version: int
    distribution: str | None = None
    distribution_version: str | None = None
    framework: str | None = None
    module: str | None = None
    qualname: str | None = None
    maker: str | None = None
    setter: str | None = None

    @property
    def label(self) -> str:
        """Return the name by which a user knows this type, for messages."""
        return self.name if self.qualname is None else f"{self.module}.{self.qualname}"

    @property
    def origin(self) -> str:
        """Return the name and version of the package whose plugin saved this type."""
        if self.distribution is None:
            return "a script"
        return f"{self.distribution} {self.distribution_version or '(unknown version)'}"


class NodeKeys(tuple[Key, ...]):
    """A node's keys. Calling them gives the plain keys, which makes `dict(placeholder)` work."""

    __slots__ = ()

    def __call__(self) -> list[Any]:
        return list(map(bare, self))


class Placeholder:
    """Stands for omitted code, or for a value whose type is unknown. Saving it loses nothing.

    Tree operations reach the children of an unknown node or an untrusted object, and so does
    `placeholder[key]`. `dict(placeholder)` gives them all, such as the fields of a missing record.

    Attributes:
        kind: `"omitted"`, `"node"`, `"leaf"`, `"array"`, or `"class"`, which is also the kind
            of a function or a constant.
        type_name: The stored name of the type, or a description of what was omitted.
        keys: A node's keys.
        children: A node's children, in the order of `keys`.
        context: A node's context, a leaf's payload, or an array's `Array`.
        attributes: The stored instance attributes, if there were any.
    """

    __slots__ = ("_stored_type", "attributes", "children", "context", "keys", "kind", "type_name")

    def __init__(
        self,
        kind: str,
        what: StoredType | str,
        context: Any = None,
        attributes: dict[str, Any] | None = None,
        keys: Sequence[Key] = (),
        children: Sequence[Any] = (),
    ) -> None:
        self.kind = kind
        self._stored_type = None if isinstance(what, str) else what
        self.type_name = what if isinstance(what, str) else what.label
        self.context = context
        self.attributes = attributes
        self.keys = NodeKeys(keys) if kind == "node" else tuple(keys)
        self.children = list(children)

    def __getitem__(self, key: object) -> Any:
        for own, child in zip(self.keys, self.children, strict=True):
            if bare(own) == bare(key):
                return child
        raise KeyError(key)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            problem = f"a Placeholder has no attribute {name!r}"
            if name not in Placeholder.__slots__ and name in map(bare, self.keys):
                problem += f"; for that of the stored {self.type_name}, use [{name!r}]"
            raise AttributeError(problem)

    __iter__ = None  # `__getitem__` takes keys, so Python must not iterate by position.

    def __repr__(self) -> str:
        detail = f" with {keystr(self.keys[:8])}" if self.keys else ""
        parts = self.context if type(self.context) in (list, tuple) else [self.context]
        if self.kind in ("leaf", "array") and all(type(p) in SCALARS | {Array} for p in parts):
            detail = f" {brief(self.context)}"
        kind = f"{self.kind} " if self.kind in ("omitted", "class") else ""
        return f"<Placeholder {kind}{printable(self.type_name)}{detail}>"


class NodePlaceholder(Placeholder):
    """A placeholder with children: a class of its own, as tree operations go by class."""

    __slots__ = ()


def stored_type_of(placeholder: Placeholder) -> StoredType | None:
    """Return the saved type of the value that a `Placeholder` represents.

    The result is `None` if the file records no type for that value.
    """
    return placeholder._stored_type
