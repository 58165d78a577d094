"""Order a set's items, or an unordered node's keys, by their values alone, in any process.

Python's own order of a set depends on hashes and addresses, which differ from run to run. So that
equal trees give equal files, each item gets a sort key of bytes. A scalar's key is its msgpack.
Any other value's key is a digest of its class's name and of the parts that a save would store.
"""

from collections.abc import Callable
from typing import Any, Final, TypeAlias

import msgpack
import xxhash

from .._base.array import Array
from .._base.errors import PytreeError
from .._base.keys import bare
from .._base.placeholder import Placeholder
from .._base.scalars import CORE_TYPES
from .._base.short_scalars import is_short_scalar
from .._base.text import class_name, what_is
from .._base.trampoline import Recursion, run
from .._objects.attributes import slots_of, state_of
from .._objects.hooks import holds_only_attributes
from .._objects.reduction import reduce
from .._types.declarations import LeafType
from .nodes import Walker, attributes_of, contents_of, is_ordinary

Omit: TypeAlias = Callable[[Any], bool] | None

_ALL_LEVELS: Final = -1
_LEVELS_IN_A_CYCLE: Final = 6
_MOST_LEVELS: Final = 400
_UNFINISHED: Final = b""


class _CycleError(Exception):
    """A set's item contains itself, so its sort key cannot cover all its contents."""


class _ClassFacts:
    """How to compute sort keys for the values of one class, worked out once for that class.

    Attributes:
        name: What a digest starts with; `None` for callables, which each have their own name.
        may_be_omitted: `omit=callable` is asked about the values.
        is_object: The values are ordinary objects of a trusted class.
        is_plain: Those objects are nothing but their attributes.
    """

    def __init__(self, value: Any, walker: Walker, is_trusted: Callable[[type], bool]) -> None:
        # Keep the class alive, because this object is cached under the class's id.
        self.cls: Any = type(value)
        cls = self.cls
        self.name: str | None = None if callable(value) else what_is(value)
        is_stored_by_the_core = cls is int or cls is str or issubclass(cls, (type, Placeholder))
        self.declaration: Any = None if is_stored_by_the_core else walker.declaration(cls)
        is_undeclared = self.declaration is None or bool(self.declaration.fallback)
        is_core = is_stored_by_the_core or any(cls is own for own in (*CORE_TYPES, Array))
        self.may_be_omitted = is_undeclared and not is_core
        self.is_object = self.may_be_omitted and is_ordinary(cls, walker) and is_trusted(cls)
        self.is_plain = self.is_object and holds_only_attributes(cls) and not callable(value)
        self.slots: Any = slots_of(cls) if self.is_object else None
        self.is_leaf = isinstance(self.declaration, LeafType)
        self.is_unordered = self.is_leaf and bool(getattr(self.declaration, "unordered", False))


class Ordering:
    """Sorts a set's items reproducibly. A value that many items share is digested only once."""

    def __init__(
        self, walker: Walker, omit: Omit = None, is_trusted: Callable[[type], bool] | None = None
    ) -> None:
        self._walker = walker
        self._omit = omit
        self._is_trusted: Callable[[type], bool] = is_trusted or _trust_all
        self._pack: Any = msgpack.Packer(buf_size=256).pack
        self._facts: dict[int, _ClassFacts] = {}
        # How many levels of an item its sort key covers. This becomes finite once a cycle has been
        # found.
        self._levels = _ALL_LEVELS
        # Caches each value's hash, as `{nesting depth that the hash covers: {id of the value:
        # hash}}`.
        self._digests: dict[int, dict[int, bytes]] = {}
        # Keeps the hashed values alive, so that their ids in `_digests` stay valid.
        self._alive: list[Any] = []

    def sorted(self, items: list[Any]) -> list[Any]:
        """Return a set's items in an order that is the same in every process."""
        first = type(items[0]) if items else str
        if (first is str or first is int or first is bytes) and all(
            type(i) is first for i in items
        ):
            return sorted(items)
        keys = self.sort_keys(items)
        return [items[position] for position in sorted(range(len(items)), key=keys.__getitem__)]

    def sort_keys(self, items: list[Any]) -> list[bytes]:
        """Compute a sort key for each item, which depends only on the item's contents."""
        try:
            return [self._packed(item) or run(self._digest(item, 0)) for item in items]
        except _CycleError:
            self._levels = _LEVELS_IN_A_CYCLE
            return self.sort_keys(items)

    def in_order_of_keys(
        self, kinds: str, keys: tuple[Any, ...], children: list[Any]
    ) -> tuple[str, tuple[Any, ...], list[Any]]:
        """Sort the items of an unordered mapping by key, so that it always saves the same way."""
        ranks = {id(key): rank for rank, key in enumerate(self.sorted(list(keys)))}
        order = sorted(range(len(keys)), key=lambda position: ranks[id(keys[position])])
        kinds = kinds if len(kinds) == 1 else "".join([kinds[n] for n in order])
        return kinds, tuple([keys[n] for n in order]), [children[n] for n in order]

    def _packed(self, item: Any) -> bytes:
        """Serialize a scalar, or a tuple or frozenset of scalars, to bytes for use as a sort key.

        Otherwise return `b""`.
        """
        if type(item) is tuple or type(item) is frozenset:
            if not all(is_short_scalar(part) for part in item):
                return b""
            # Wrap the items in a dict, so that a frozenset's key differs from that of an equal
            # tuple.
            if type(item) is frozenset:
                item = {None: self.sorted(list(item))}
        elif not is_short_scalar(item):
            return b""
        packed: bytes = self._pack(item)
        return packed

    def _digest(self, value: Any, depth: int) -> Recursion[bytes]:
        levels = _ALL_LEVELS if self._levels == _ALL_LEVELS else self._levels - depth
        if levels not in self._digests:
            self._digests[levels] = {}
        known = self._digests[levels]
        if (digest := known.get(id(value))) is not None:
            if digest == _UNFINISHED:
                raise _CycleError
            return digest
        if depth > _MOST_LEVELS:
            # Treat a very deep value as a cycle, because its `__reduce__` may be creating levels
            # without end.
            raise _CycleError
        known[id(value)] = _UNFINISHED
        self._alive.append(value)
        facts = self._facts.get(id(type(value)))
        if facts is None:
            facts = _ClassFacts(value, self._walker.inside, self._is_trusted)
            self._facts[id(facts.cls)] = facts
        try:
            parts, is_ordered = self._parts(value, facts) if levels else ([], True)
        # Ignore the error here, because the save will later raise it again with the value's path.
        except PytreeError:
            parts, is_ordered = [], True
        for position, part in enumerate(parts):
            # Replace a nested value with `[its hash]`. The list tells the hash apart from real
            # `bytes`.
            if not is_short_scalar(part):
                parts[position] = [(yield self._digest(part, depth + 1))]
        if not is_ordered:
            parts = sorted([self._pack(part) for part in parts])
        parts.append(facts.name or what_is(value))
        digest = known[id(value)] = xxhash.xxh3_128_digest(self._pack(parts))
        return digest

    def _parts(self, value: Any, facts: _ClassFacts) -> tuple[list[Any], bool]:
        """Return a value's contents, and a flag for whether the order of the contents matters."""
        if facts.may_be_omitted and self._omit is not None and self._omit(value):
            return [], True
        if facts.is_plain:
            state: dict[Any, Any] = state_of(value, facts.slots)
            return [*state, *state.values()], True
        if facts.is_object:
            # Take a set subclass's items directly, because its `__reduce__` lists them in a varying
            # order.
            if isinstance(value, (set, frozenset)):
                return [*value, state_of(value, facts.slots)], False
            return _parts_of_placeholder(reduce(value).stored), True
        if facts.declaration is None and (own := _parts_of_the_cores_own(value)) is not None:
            return own, True
        if not facts.is_leaf and (opened := self._walker.inside.open(value)) is not None:
            node, children = opened
            if node.is_unordered:
                pairs = zip(map(bare, node.keys), children, strict=True)
                return [*pairs, [node.context, node.attributes]], False
            return [*map(bare, node.keys), *children, node.context, node.attributes], True
        declaration = facts.declaration
        contents = contents_of(value, declaration)
        attributes = declaration and attributes_of(declaration, value)
        if type(contents) is Array:
            start, end = contents.bounds()
            is_broadcast = contents.nbytes > end - start
            data = xxhash.xxh3_128(contents.span() if is_broadcast else contents.contiguous())
            return [contents.dtype, contents.shape, data.digest(), contents.info, attributes], True
        if facts.is_unordered:
            return [*contents, attributes], False
        return [contents, attributes], True


def _parts_of_the_cores_own(value: Any) -> list[Any] | None:
    """List the parts to digest of a value that this library handles itself, such as a class.

    The other such values are big integers, long strings or bytes, and `Placeholder` objects.

    The result is `None` for any other value.
    """
    if type(value) is int or type(value) is str or type(value) is bytes:
        text: Any = hex(value) if type(value) is int else value
        data = text.encode(errors="surrogatepass") if type(text) is str else text
        return [xxhash.xxh3_128_digest(data)]
    if isinstance(value, type):
        return [class_name(value)]
    return _parts_of_placeholder(value) if isinstance(value, Placeholder) else None


def _parts_of_placeholder(value: Any) -> list[Any]:
    keys = [bare(key) for key in value.keys]
    return [value.type_name, keys, value.children, value.context, value.attributes]


def _trust_all(cls: type) -> bool:
    return True
