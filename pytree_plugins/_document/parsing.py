"""Parse a document's entries and check them, without a plugin and without building anything."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from .._base.array import ITEMSIZES
from .._base.placeholder import StoredType
from .._base.scalars import SCALARS
from .._base.shard_table import Axis, ShardTable, is_file_name
from .._base.sharded import Shard, ShardedArray, from_table
from .._objects.object_types import is_by_trust
from . import runs, wire
from .checks import are_counts, as_list, is_name, require
from .columns import Column
from .cycles import check_hashing, components, is_cycle, is_tuple
from .layouts import read_layout
from .plain import are_strings, measure_plain
from .runs import Run
from .stored import (
    KINDS,
    Attributed,
    Given,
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

_HOLDERS = StoredSequence | StoredDict | StoredNode | StoredLeaf | Attributed


def _items_of_tuple(stored: Any) -> Sequence[Any]:
    return stored.children if is_tuple(stored) else ()


def _stored_type(row: dict[str, Any]) -> StoredType:
    require(type(row) is dict, "a type is not a map")
    stored = StoredType(*map(row.get, StoredType._fields))  # type: ignore[arg-type]
    require(is_name(stored.name) and are_counts([stored.version]), "a type has no valid name")
    require(all(text is None or type(text) is str for text in stored[2:]), "a type is malformed")
    require((stored.module is None) == (stored.qualname is None), "a class is half named")
    return stored


def read_types(rows: Any) -> list[StoredType]:
    """Check the document's table of types."""
    return list(map(_stored_type, as_list(rows)))


class Parser:
    """Makes a stored value of each entry, and of each row of a run.

    Attributes:
        entries: Those values by number. It holds only what has been read so far, so a reference
            cannot dangle or loop.
        links: Stand-ins, until the entries that they lead to are read.
    """

    def __init__(self, types: list[StoredType], arrays: list[Any], tally: Tally) -> None:
        self._types, self._arrays, self._tally = types, arrays, tally
        self.entries: list[Any] = []
        self.links: dict[Given, int] = {}
        self._plain: set[int] = set()
        self._has_long_bytes = False

    def read(self, fields: dict[str, Any]) -> None:
        """Read the document's entries, and use them up."""
        shard_files = as_list(fields.get("shard_files", []))
        require(all(map(is_file_name, shard_files)), "a shard file has no plain name")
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
            wire.SHARD_TABLE: partial(self._read_shard_table, shard_files),
            wire.LINK: self._read_link,
        }
        for entry in as_list(fields["entries"]):
            if (kind := entry.pop(0)) != wire.RUN:
                self.entries.append(readers[kind](*entry))
            else:
                for kind, *row in self._read_run(runs.from_wire(*entry)):
                    self.entries.append(readers[kind](*row))
            entry.clear()  # Frees its references before the garbage collector visits them.

    def _read_run(self, run: Run[Column]) -> Iterable[list[Any]]:
        """Return the entries that are to be read in a run's place."""
        self._check_references(run)
        return runs.unrolled(run)

    def _check_references(self, run: Run[Column]) -> None:
        for low, high in (column.bounds() for column in run.columns() if column.numbers):
            are_earlier = -len(self._arrays) <= low and high < len(self.entries)
            require(are_earlier, "a reference leads to nothing that came before it")

    def everything(self) -> list[Stored] | None:
        """Return the arrays and the entries, in the order in which they can be built."""
        if self._has_long_bytes or self.links:  # The tree then holds other values than the table.
            return None
        return self._arrays + [stored for stored in self.entries if type(stored) in KINDS]

    def roots(self, slots: list[Any]) -> Sequence[Any]:
        """Return some values, with each link replaced by what it leads to."""
        roots = StoredSequence(tuple, self.values(slots))
        if not self.links:
            return roots.children
        parts, targets = set(reachable([roots])), {}
        for link, number in self.links.items():
            targets[id(link)] = target = (
                self.entries[number] if number < len(self.entries) else None
            )
            # So every value is within `max_depth` of a root.
            require(isinstance(target, _HOLDERS) and target in parts, "a link leads to no holder")
        closed = reachable([roots := with_replacements(roots, targets)])
        for group in components(closed, _items_of_tuple):
            require(not is_cycle(group, _items_of_tuple), "a tuple holds itself")
        check_hashing(closed, is_tuple, self._tally.limits)
        return list(roots.children)

    def values(self, slots: Any) -> list[Any]:
        """Return what some slots stand for."""
        entries, arrays = self.entries, self._arrays
        try:
            return [
                slot if type(slot) in SCALARS else entries[n] if (n := slot[0]) >= 0 else arrays[~n]
                for slot in as_list(slots)
            ]
        except LookupError:
            raise ValueError("a reference leads to nothing that came before it") from None

    def _type(self, number: int) -> StoredType:
        require(are_counts([number]), "a type's number is invalid")
        return self._types[number]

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
        self._plain.add(len(self.entries))
        return value

    def _read_part(self, whole: int, path: list[Any]) -> Any:
        require(whole in self._plain and as_list(path), "a part is not within a plain entry")
        value = self.entries[whole]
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
        children, named = self.values(slots), are_strings(as_list(key_slots))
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
        is_later = are_counts([number]) and number > len(self.entries)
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
        self._tally.add_plain(1, len(as_list(rows)))
        row = [number, dtype, ITEMSIZES[dtype], shape, None, None, None]
        layout = read_layout(row, self._types, self._tally)
        shards = tuple(
            Shard(file, key, tuple(as_list(start)), tuple(as_list(size)))
            for file, key, start, size in rows
        )
        framework = None if layout.type is None else layout.type.framework
        return StoredShards(layout, ShardedArray(dtype, layout.shape, shards, framework))

    def _read_shard_table(
        self,
        names: list[str],
        number: Any,
        dtype: str,
        shape: Any,
        info: Any,
        files: Any,
        keys: Any,
        axes: Any,
        copies: Any = (),
    ) -> StoredShards:
        row = [number, dtype, ITEMSIZES[dtype], shape, None, None, info]
        layout = read_layout(row, self._types, self._tally)
        require(are_counts(files), "a shard's file is invalid")
        self._tally.add_plain(1, len(files) + len(copies))
        split = [None if axis is None else Axis(*axis) for axis in as_list(axes)]
        table = ShardTable(list(map(names.__getitem__, files)), as_list(keys), split)
        framework = None if layout.type is None else layout.type.framework
        array = from_table(dtype, layout.shape, table, framework, info)
        if copies:
            whole = (0,) * len(layout.shape), layout.shape
            array = replace(array, rank_copies=tuple(Shard(f, key, *whole) for f, key in copies))
        return StoredShards(layout, array)
