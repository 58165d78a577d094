"""Order a set's items, or an unordered node's keys, by their values alone, in any process."""

from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Any, TypeAlias

import msgpack
import xxhash

from .._base.array import Array
from .._base.errors import PytreeError
from .._base.keys import bare
from .._base.placeholder import Placeholder
from .._base.scalars import CORE_TYPES, SCALARS
from .._base.text import class_name, what_is
from .._base.trampoline import Recursion, run
from .._objects.attributes import slots_of, state_of
from .._objects.reduction import reduce
from .._types.declarations import LeafType
from .nodes import Walker, attributes_of, contents_of, is_ordinary

Omit: TypeAlias = Callable[[Any], bool] | None

_LEVELS_IN_A_CYCLE, _MOST_LEVELS = 6, 400


class _CycleError(Exception):
    """A value has been reached from inside itself, so it has no digest as a whole."""


class Ordering:
    """Sorts by digests. Each object's is worked out once, however many items hold it."""

    def __init__(
        self,
        walker: Walker,
        omit: Omit = None,
        is_trusted: Callable[[type], bool] = lambda cls: True,
    ) -> None:
        self._walker = walker
        self._omit, self._is_trusted = omit, is_trusted
        # By the id of a value, which is kept, and by how many of its levels count.
        self._digests: dict[tuple[int, float], tuple[bytes | None, Any]] = {}
        self._levels = inf

    def sorted(self, items: list[Any]) -> list[Any]:
        """Return the items in their order."""
        first = type(items[0]) if items else str
        if first in (str, int, bytes) and all(type(item) is first for item in items):
            return sorted(items)
        try:
            return sorted(items, key=lambda item: _packed(item) or run(self._digest(item, 0)))
        except _CycleError:
            self._levels = _LEVELS_IN_A_CYCLE
            return self.sorted(items)

    def in_order_of_keys(
        self, kinds: str, keys: tuple[Any, ...], children: list[Any]
    ) -> tuple[str, tuple[Any, ...], list[Any]]:
        """Sort an unordered node's kinds of keys, bare keys and children."""
        ranks = {id(key): rank for rank, key in enumerate(self.sorted(list(keys)))}
        order = sorted(range(len(keys)), key=lambda position: ranks[id(keys[position])])
        kinds = kinds if len(kinds) == 1 else "".join(kinds[n] for n in order)
        return kinds, tuple(keys[n] for n in order), [children[n] for n in order]

    def _digest(self, value: Any, depth: int) -> Recursion[bytes]:
        key = (id(value), self._levels - depth)
        if key in self._digests:
            if (known := self._digests[key][0]) is None:
                raise _CycleError
            return known
        if self._levels == inf and depth > _MOST_LEVELS:
            raise _CycleError  # A chain so long is treated alike, as its hooks may invent it.
        self._digests[key] = (None, value)
        digest = xxhash.xxh3_128(what_is(value).encode())
        try:
            parts, is_ordered = self._parts(value) if depth < self._levels else ([], True)
        except PytreeError:  # The save itself will come to that, and knows the path.
            parts, is_ordered = [], True
        inner = []
        for part in parts:
            inner.append(_packed(part) or (yield self._digest(part, depth + 1)))
        digest.update(b"".join(inner if is_ordered else sorted(inner)))
        self._digests[key] = (digest.digest(), value)
        return digest.digest()

    def _parts(self, value: Any) -> tuple[list[Any], bool]:
        """Return what a save would store of a value, and whether its order counts."""
        if type(value) is int:
            return [hex(value)], True
        if type(value) is str:
            return [value.encode(errors="surrogatepass")], True
        if isinstance(value, type):
            return [class_name(value)], True
        if isinstance(value, Placeholder):
            keys = list(map(bare, value.keys))
            return [value.type_name, keys, value.children, value.context, value.attributes], True
        walker = self._walker.inside
        declaration = walker.declaration(type(value))
        if declaration is None or declaration.fallback:
            is_core = any(type(value) is cls for cls in (*CORE_TYPES, Array))
            if not is_core and self._omit is not None and self._omit(value):
                return [], True
            if is_ordinary(type(value), walker) and self._is_trusted(type(value)):
                # The reduction of a subclass of set lists the items in an order that varies.
                if isinstance(value, set | frozenset):
                    return [*value, state_of(value, slots_of(type(value)))], False
                return self._parts(reduce(value).stored)
        if (opened := walker.open(value)) is not None:
            node, children = opened
            if node.is_unordered:
                pairs = zip(map(bare, node.keys), children, strict=True)
                return [*pairs, [node.context, node.attributes]], False
            return [*map(bare, node.keys), *children, node.context, node.attributes], True
        contents = contents_of(value, declaration)
        attributes = declaration and attributes_of(declaration, value)
        if type(contents) is Array:
            start, end = contents.bounds()
            is_broadcast = contents.nbytes > end - start
            data = xxhash.xxh3_128(contents.span() if is_broadcast else contents.contiguous())
            return [contents.dtype, contents.shape, data.digest(), contents.info, attributes], True
        if isinstance(declaration, LeafType) and declaration.unordered:
            return [*contents, attributes], False
        return [contents, attributes], True


def _packed(item: Any) -> bytes | None:
    """Return a scalar, or a tuple of them, as msgpack; `None` for anything else."""
    with suppress(OverflowError, UnicodeEncodeError, TypeError):
        if SCALARS.issuperset(map(type, item if type(item) is tuple else [item])):
            return bytes(msgpack.Packer(buf_size=64).pack(item))
    return None
