"""Put a set's items in an order that depends on their values alone, and so on no process."""

from contextlib import suppress
from typing import Any

import msgpack
import xxhash

from .._document.tally import Tally
from .._model.array import Array
from .._model.declarations import LeafType
from .._model.errors import PytreeError
from .._model.keys import bare
from .._model.placeholder import Placeholder
from .._model.scalars import SCALARS
from .._model.text import class_name, what_is
from .._model.trampoline import Recursion, run
from .._trees.nodes import Walker, attributes_of, contents_of


class Ordering:
    """Sorts by digests. Each object's is worked out once, however many items hold it."""

    def __init__(self, walker: Walker, tally: Tally) -> None:
        self._walker, self._tally = walker, tally
        self._digests: dict[int, tuple[bytes, Any]] = {}  # The value keeps its id its own.

    def sorted(self, items: list[Any]) -> list[Any]:
        """Return the items in their order."""
        first = type(items[0]) if items else str
        if first in (str, int, bytes) and all(type(item) is first for item in items):
            return sorted(items)
        return sorted(items, key=lambda item: _packed(item) or run(self._digest(item, 0)))

    def _digest(self, value: Any, depth: int) -> Recursion[bytes]:
        if id(value) in self._digests:
            return self._digests[id(value)][0]
        self._tally.check_height(depth // 2)  # Some values take two levels here.
        self._digests[id(value)] = (b"", value)  # What a cycle finds.
        digest = xxhash.xxh3_128(what_is(value).encode())
        try:
            parts, is_ordered = self._parts(value)
        except PytreeError:  # The save itself will come to that, and knows the path.
            parts, is_ordered = [], True
        inner = []
        for part in parts:
            inner.append(_packed(part) or (yield self._digest(part, depth + 1)))
        digest.update(b"".join(inner if is_ordered else sorted(inner)))
        self._digests[id(value)] = (digest.digest(), value)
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
        if (opened := self._walker.open(value)) is not None:
            node, children = opened
            return [*map(bare, node.keys), *children, node.context, node.attributes], True
        declaration = self._walker.declaration(type(value))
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
