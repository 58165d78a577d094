"""The values of a stored tree as items with paths, types and sizes."""

from collections.abc import Iterator
from typing import Any

from .._base.keys import Key, KeyPath, where
from .._base.text import brief
from .._document import wire
from .._document.document import Document
from .._document.entries import Entry, array_of, is_container, search
from .._document.labels import preview, shown_keys, type_label
from .._document.layouts import StoredShards

_COUNTED_TEXT_FROM = 1000
_MOST_REPEATED_ITEMS = 8


class Item:
    """One value of an inspected file.

    Attributes:
        type_name: The stored name of its type.
        dtype: The dtype of an array, or of the only array within a leaf; else `None`.
        shape: The shape of that array; else `None`.
        nbytes: The bytes of array data that it holds, without those of earlier items.
        preview: A short text for a scalar or a leaf's payload; else `None`.
        shared_with: The path of an earlier item that is the same object, or that overlaps it.
        children: A container's items; `None` for a leaf, and for a container listed earlier.
    """

    __slots__ = (
        "_key",
        "_parent",
        "_same",
        "_text_bytes",
        "children",
        "dtype",
        "nbytes",
        "preview",
        "shape",
        "type_name",
    )

    def __init__(self, parent: "Item | None", key: Key | None, type_name: str) -> None:
        self._parent, self._key = parent, key
        self._same: Item | None = None
        self.type_name = type_name
        self.dtype: str | None = None
        self.shape: tuple[int, ...] | None = None
        self.nbytes = self._text_bytes = 0
        self.preview: str | None = None
        self.children: list[Item] | None = None

    @property
    def path(self) -> KeyPath:
        """The value's path in the file's tree."""
        keys, item = [], self
        while item._parent is not None and item._key is not None:
            keys.append(item._key)
            item = item._parent
        return tuple(reversed(keys))

    @property
    def shared_with(self) -> KeyPath | None:
        """The path of an earlier value that shares this value's identity or memory, if any."""
        return None if self._same is None else self._same.path

    def __repr__(self) -> str:
        return f"<Item {where(self.path)}: {self.type_name}>"


def key_of(item: Item) -> Key | None:
    """Return the last key of an item's path, or `None` for the root."""
    return item._key


def shown_bytes(item: Item) -> int:
    """Return the size in bytes that `inspect` prints for a value: arrays plus long strings."""
    return item.nbytes + item._text_bytes


def outline(document: Document) -> list[Item]:
    """List a file's values for display, parents first, with each shared value only once."""
    outliner = _Outliner(document)
    items: list[Item] = []
    stack: list[Iterator[tuple[Item | None, Key | None, Any]]] = [
        iter([(None, None, document.tree)])
    ]
    while stack:
        for parent, key, stored in stack[-1]:
            item, children = outliner.visit(parent, key, stored)
            items.append(item)
            if parent is not None and parent.children is not None:
                parent.children.append(item)
            if children:
                stack.append(iter(children))
                break
        else:
            stack.pop()
    for item in reversed(items):
        if item._parent is not None:
            item._parent.nbytes += item.nbytes
            item._parent._text_bytes += item._text_bytes
    return items


class _Outliner:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._first: dict[Entry, Item] = {}
        # Maps each buffer to the first item that uses it, so shared bytes are counted once.
        self._owners: dict[int, Item] = {}
        self._seen: set[Entry] = set()
        # The ids of the long strings whose sizes are already in the totals.
        self._texts: set[int] = set()

    def visit(
        self, parent: Item | None, key: Key | None, stored: Any
    ) -> tuple[Item, list[tuple[Item, Key, Any]]]:
        item = Item(parent, key, type_label(stored))
        if not isinstance(stored, Entry):
            item.preview = brief(stored)
            self._add_long_text(item, stored)
            return item, []
        first = self._first.setdefault(stored, item)
        if first is not item and not _is_small_value(stored):
            item._same, item.dtype, item.shape = first, first.dtype, first.shape
            item.preview = first.preview
            return item, []
        self._add_own_arrays(item, stored, first)
        if not is_container(stored):
            return item, []
        item.children = []
        pairs = zip(shown_keys(stored), stored.children, strict=True)
        return item, [(item, *pair) for pair in pairs]

    def _add_long_text(self, item: Item, scalar: Any) -> None:
        """Add a long string's size to the size shown for `item`, counting each string once."""
        is_long = type(scalar) in (str, bytes) and len(scalar) >= _COUNTED_TEXT_FROM
        if is_long and id(scalar) not in self._texts:
            self._texts.add(id(scalar))
            data = scalar.encode(errors="surrogatepass") if type(scalar) is str else scalar
            item._text_bytes += len(data)

    def _add_own_arrays(self, item: Item, stored: Entry, first: Item) -> None:
        """Count the bytes of arrays that a value holds internally, as a sparse tensor does."""
        own: list[Any] = [stored]
        if is_container(stored):
            own = [stored.static, stored.attributes]
            own += stored.keys if stored.shape.has_own_keys else ()
        parts = search(own, Entry.parts, self._seen)
        for part in parts:
            if part.kind == wire.SCALAR:
                self._add_long_text(item, part.value)
        arrays = [part.value for part in parts if part.kind in (wire.ARRAY, wire.BYTES)]
        main: Any = array_of(stored)
        # The search skips arrays seen earlier, so make sure this value's own array is listed.
        if main is not None and main not in arrays:
            arrays.append(main)
        if main is None and not is_container(stored) and len(arrays) == 1:
            (main,) = arrays
        if main is not None:
            item.dtype, item.shape = main.layout.dtype, main.layout.shape
        for array in arrays:
            if isinstance(array, StoredShards):
                item.nbytes += array.layout.nbytes
            elif (owner := self._owners.setdefault(array.buffer, item)) is item:
                item.nbytes += self._document.buffers.sizes[array.buffer]
            elif array is main:
                item._same = owner
        if stored.kind == wire.LEAF and not arrays:
            item.preview = first.preview or preview(stored.static)


def _is_small_value(stored: Entry) -> bool:
    """Tell whether a repeated value is so small that it is printed again, not marked as shared."""
    is_short_tuple = stored.kind == wire.TUPLE and stored.size <= _MOST_REPEATED_ITEMS
    return stored.kind in (wire.CLASS, wire.OMITTED) or (is_short_tuple and not stored.parts())
