"""Parse a document and check all of it, without a plugin and without building anything."""

from collections.abc import Callable, Sequence
from itertools import islice, repeat
from typing import Any

from .._model.array import ITEMSIZES
from .._model.errors import CorruptFileError, LimitError, invalid
from .._model.limits import Limits
from .._model.object_types import is_by_trust
from .._model.placeholder import StoredType
from .._model.scalars import SCALARS
from .._model.sharded import Shard, ShardedArray
from .._model.text import brief
from . import wire
from .cycles import check_hashing, components, is_cycle, is_tuple
from .layouts import are_counts, is_name, read_layout, require
from .plain import are_strings, measure_plain
from .stored import (
    KINDS,
    Attributed,
    Given,
    InBuffer,
    Omitted,
    Stored,
    StoredArray,
    StoredBytes,
    StoredClass,
    StoredDict,
    StoredLeaf,
    StoredNode,
    StoredSequence,
    StoredShards,
    as_container,
)
from .tally import Tally
from .traversal import reachable, with_replacements
from .unpacking import unpack

_HOLDERS = StoredSequence | StoredDict | StoredNode | StoredLeaf | Attributed


class Document:
    """The stored `tree` and `metadata`, and where each buffer lies within the segments.

    Attributes:
        has_cycles: Some value holds itself.
        limits: Those that it is within.
    """

    def __init__(self, data: bytes | bytearray, limits: Limits) -> None:
        self.limits = limits
        self.segment_sizes: list[int] = []
        self.buffer_segments: list[int] = []
        self.buffer_starts: list[int] = []
        self.buffer_sizes: list[int] = []
        try:
            fields = unpack(data, limits)
            require(type(fields) is dict, "the document is not a map")
            self._read_buffers(_list(fields["buffers"]))
            parser = _Parser(fields, self.buffer_sizes, Tally(limits))
            self.types, self.arrays = parser.types, parser.arrays
            self.tree, self.metadata = parser.roots([fields["tree"], fields["metadata"]])
            self.has_cycles = bool(parser.links)
            in_metadata = reachable([self.metadata])
            require(
                not any(isinstance(part, InBuffer | StoredShards) for part in in_metadata),
                "the metadata holds an array",
            )
            self._in_tree = None if in_metadata else parser.everything()
        except MemoryError:
            raise LimitError("the file's document needs more memory than there is") from None
        except (TypeError, ValueError, LookupError, OverflowError, AttributeError) as error:
            if isinstance(error, LimitError | CorruptFileError):
                raise
            what = error if type(error) is ValueError else f"its document is malformed ({error!r})"
            raise invalid(str(what)[:300]) from error

    def _read_buffers(self, segments: list[Any]) -> None:
        for number, sizes in enumerate(segments):
            require(sizes and are_counts(sizes), "a buffer's size is invalid")
            starts, size = wire.buffer_starts(sizes)
            self.segment_sizes.append(size)
            self.buffer_segments += repeat(number, len(sizes))
            self.buffer_starts += starts
            self.buffer_sizes += sizes

    def reachable(self, root: Any) -> list[Stored]:
        """Return what `reachable` would, without a walk if it is all that the document lists."""
        if root is self.tree and self._in_tree is not None:
            return self._in_tree
        return reachable([root])

    def range_of(self, array: InBuffer) -> tuple[int, int, int]:
        """Return an array's segment, and the start and the end of its bytes in there."""
        first = self.buffer_starts[array.buffer] + array.offset
        return (
            self.buffer_segments[array.buffer],
            first + array.layout.low,
            first + array.layout.high,
        )


def _list(value: Any) -> list[Any]:
    if type(value) is not list:
        raise ValueError(f"{brief(value)} stands where a list should")
    return value


def _items_of_tuple(stored: Any) -> Sequence[Any]:
    return stored.children if is_tuple(stored) else ()


def _stored_type(row: dict[str, Any]) -> StoredType:
    require(type(row) is dict, "a type is not a map")
    stored = StoredType(*map(row.get, StoredType._fields))  # type: ignore[arg-type]
    require(is_name(stored.name) and are_counts([stored.version]), "a type has no valid name")
    require(all(text is None or type(text) is str for text in stored[2:]), "a type is malformed")
    require((stored.module is None) == (stored.qualname is None), "a class is half named")
    return stored


class _Parser:
    def __init__(self, fields: dict[str, Any], buffer_sizes: list[int], tally: Tally) -> None:
        self._tally = tally
        self.types = list(map(_stored_type, _list(fields["types"])))
        self.arrays = self._read_arrays(fields, buffer_sizes)
        # Holds only what has been read so far, so a reference cannot dangle or loop.
        self._table: dict[int, Any] = dict(enumerate(reversed(self.arrays), -len(self.arrays)))
        self._plain: set[int] = set()
        self._has_long_bytes = False
        self.links: dict[
            Given, int
        ] = {}  # Stand-ins, until the entries that they lead to are read.
        readers: dict[int, Callable[..., Any]] = {
            wire.PLAIN: self._read_plain,
            wire.PART: self._read_part,
            wire.LIST: lambda slots: self._read_sequence(list, slots),
            wire.TUPLE: lambda slots: self._read_sequence(tuple, slots),
            wire.DICT: self._read_dict,
            wire.NODE: self._read_node,
            wire.LEAF: self._read_leaf,
            wire.INTEGER: lambda data: int.from_bytes(self._read_bytes(data), signed=True),
            wire.TEXT: lambda data: self._read_bytes(data).decode(errors="surrogatepass"),
            wire.BYTES: self._read_long_bytes,
            wire.CLASS: self._read_class,
            wire.OMITTED: self._read_omitted,
            wire.ATTRIBUTED: self._read_attributed,
            wire.SHARDED: self._read_sharded,
            wire.LINK: self._read_link,
        }
        for number, entry in enumerate(_list(fields["entries"])):
            self._table[number] = readers[entry.pop(0)](*entry)
            entry.clear()  # Frees its references before the garbage collector visits them.

    def _read_arrays(self, fields: dict[str, Any], sizes: list[int]) -> list[StoredArray]:
        rows = [read_layout(row, self.types, self._tally) for row in _list(fields["layouts"])]
        numbers, buffers, offsets = columns = fields["arrays"]
        require(all(map(are_counts, columns)), "the table of arrays is malformed")
        layouts = list(map(rows.__getitem__, numbers))
        for number, size, offset in set(
            zip(numbers, map(sizes.__getitem__, buffers), offsets, strict=True)
        ):
            if offset + rows[number].low < 0 or offset + rows[number].high > size:
                raise ValueError("an array reaches outside its buffer")
        return list(map(StoredArray, layouts, buffers, offsets))

    def everything(self) -> list[Stored] | None:
        """Return the arrays and the entries, in the order in which they can be built."""
        if self._has_long_bytes or self.links:  # The tree then holds other values than the table.
            return None
        return self.arrays + [
            stored
            for stored in islice(self._table.values(), len(self.arrays), None)
            if type(stored) in KINDS
        ]

    def roots(self, slots: list[Any]) -> Sequence[Any]:
        """Return some values, with each link replaced by what it leads to."""
        roots = StoredSequence(tuple, self.values(slots))
        if not self.links:
            return roots.children
        parts, targets = set(reachable([roots])), {}
        for link, number in self.links.items():
            targets[id(link)] = target = self._table.get(number)
            # So every value is within `max_depth` of a root.
            require(isinstance(target, _HOLDERS) and target in parts, "a link leads to no holder")
        closed = reachable([roots := with_replacements(roots, targets)])
        for group in components(closed, _items_of_tuple):
            require(not is_cycle(group, _items_of_tuple), "a tuple holds itself")
        check_hashing(closed, is_tuple, self._tally.limits)
        return list(roots.children)

    def values(self, slots: Any) -> list[Any]:
        table = self._table
        try:
            return [slot if type(slot) in SCALARS else table[slot[0]] for slot in _list(slots)]
        except KeyError:
            raise ValueError("a reference leads to nothing that came before it") from None

    def _type(self, number: int) -> StoredType:
        require(are_counts([number]), "a type's number is invalid")
        return self.types[number]

    def _attributes(self, slot: Any) -> Any:
        (attributes,) = self.values([slot])
        if attributes is not None:
            names = as_container(attributes)
            is_valid = isinstance(names, StoredDict) and are_strings(names.keys)
            require(is_valid, "attributes must be a dict with str keys")
        return attributes

    def _read_plain(self, value: Any, count: int) -> Any:
        require(type(value) in (list, dict), "a plain entry is not a list or a map")
        height, found = measure_plain(value, self._tally)
        require(found == count, "a plain entry repeats a key, or miscounts its values")
        self._tally.add_plain(height, found)
        self._plain.add(len(self._table) - len(self.arrays))
        return value

    def _read_part(self, whole: int, path: list[Any]) -> Any:
        require(whole in self._plain and _list(path), "a part is not within a plain entry")
        value = self._table[whole]
        for key in path:
            value = value[key]
            require(type(value) in (list, dict), "a part is not a list or a map")
        self._tally.add_part(whole, len(path))
        return value

    def _read_sequence(self, cls: type, slots: list[Any]) -> StoredSequence:
        children = self.values(slots)
        self._tally.add_holder(slots)
        return StoredSequence(cls, children)

    def _read_dict(self, slots: list[Any], key_slots: list[Any]) -> StoredDict:
        children, named = self.values(slots), are_strings(_list(key_slots))
        keys = key_slots if named else self.values(key_slots)
        if len(keys) != len(children):
            raise ValueError("a dict has not one key for each value")
        self._tally.add_holder(slots, () if named else key_slots)
        return StoredDict(keys, children)

    def _read_node(
        self, slots: Any, key_slots: Any, kinds: str, number: int, context: Any, attributes: Any
    ) -> StoredNode:
        children, keys = self.values(slots), self.values(key_slots)
        require(len(keys) == len(children), "a node has not one key for each child")
        wire.check_keys(kinds, keys)
        static = self.values([context])[0], self._attributes(attributes)
        is_object = is_by_trust(stored_type := self._type(number))
        self._tally.add_holder([*slots, attributes], [*key_slots, context], is_object=is_object)
        return StoredNode(stored_type, keys, kinds, children, *static)

    def _read_leaf(self, number: int, payload: Any, attributes: Any) -> StoredLeaf:
        static = self.values([payload])[0], self._attributes(attributes)
        self._tally.add_holder([attributes], [payload])
        return StoredLeaf(self._type(number), *static)

    def _read_bytes(self, data: Any) -> bytes:
        if type(data) is not bytes:
            raise ValueError("a long scalar is not binary")
        self._tally.add_scalar(len(data))
        return data

    def _array(self, slot: Any) -> StoredArray:
        (array,) = self.values([slot])
        if type(array) is not StoredArray:
            raise ValueError("a reference to an array leads to something else")
        return array

    def _read_long_bytes(self, slot: Any) -> Any:
        if type(slot) is bytes:
            return self._read_bytes(slot)
        array = self._array(slot)
        require(
            (array.layout.type, array.layout.strides) == (None, None), "bytes need a plain array"
        )
        self._tally.add_scalar(array.layout.nbytes)
        self._has_long_bytes = True
        return StoredBytes(array.layout, array.buffer, array.offset)

    def _read_class(self, number: int) -> StoredClass:
        self._tally.add_scalar(0)
        return StoredClass(self._type(number))

    def _read_link(self, number: int) -> Given:
        is_later = are_counts([number]) and number > len(self._table) - len(self.arrays)
        require(is_later, "a link does not lead to a later entry")
        self._tally.add_link()
        self.links[link := Given(None)] = number
        return link

    def _read_omitted(self, text: str) -> Omitted:
        require(is_name(text), "a placeholder has no valid description")
        self._tally.add_scalar(0)
        return Omitted(text)

    def _read_attributed(self, slot: Any, attributes: Any) -> Attributed:
        stored = Attributed(self._array(slot), self._attributes(attributes))
        self._tally.add_holder([slot, attributes])
        return stored

    def _read_sharded(self, number: Any, dtype: str, shape: Any, rows: Any) -> StoredShards:
        self._tally.add_holder([None] * len(_list(rows)))
        row = [number, dtype, ITEMSIZES[dtype], shape, None, None, None]
        layout = read_layout(row, self.types, self._tally)
        shards = tuple(
            Shard(file, key, tuple(_list(start)), tuple(_list(size)))
            for file, key, start, size in rows
        )
        framework = None if layout.type is None else layout.type.framework
        return StoredShards(layout, ShardedArray(dtype, layout.shape, shards, framework))
