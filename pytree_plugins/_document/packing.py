"""Pack a document, entry by entry."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import msgpack

from .._base.limits import past_limit
from .._base.sharded import ShardedArray, table_of
from . import runs, wire
from .columns import Column
from .plain import are_strings, measure_plain
from .runs import Run
from .tally import Tally
from .unpacking import needs_counting, unpack

LONG = 4096
"""From this length on, a string or bytes is an entry, so that repeats are stored once."""

SMALLEST_INT, LARGEST_INT = -(1 << 63), (1 << 64) - 1
"""Beyond these, an integer is an entry."""

_TABLE_FROM = 16  # Fewer shards keep the entry that every release can read.
_FARTHEST = 1 << 31  # No shorter, when packed, than the number that will replace it.

Slot: TypeAlias = Any
"""A short scalar, or a reference to an entry or an array."""
Slots: TypeAlias = list[Slot] | Column
"""Those of a container. With a column, its entry is a run of one row."""


def array_slot(number: int) -> Slot:
    """Refer to an array."""
    return [-1 - number]


class Entries:
    """Packs entries as they come. Each `add_` method returns the slot that refers to its entry."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.packed: dict[int, bytes] = {}  # By the number of the entry, or of a run's first row.
        self.count = 0
        self.has_links = self.has_runs = self.has_shard_tables = self.has_rank_copies = False
        self._shard_files: dict[str, int] = {}
        self._pack = msgpack.Packer(buf_size=1024).pack
        self._bytes, self._most_bytes = 0, tally.limits.max_document_bytes
        self._by_value: dict[bytes, Slot] = {}

    def check_room(self, size: int) -> None:
        """Raise if the document cannot take this many more bytes."""
        if self._bytes + size > self._most_bytes:
            raise past_limit(self.tally.limits, "max_document_bytes", "the document is too large")

    def append(self, packed: bytes, rows: int = 1) -> Slot:
        """Add an entry that has been counted and packed."""
        self._bytes += len(packed)
        if self._bytes > self._most_bytes:
            self.check_room(0)
        self.packed[self.count] = packed
        self.count += rows
        return [self.count - rows]

    def add_run(self, run: Run[Column], *, is_object: bool = False) -> Slot:
        """Add many entries of one kind. The slot refers to the first."""
        self.tally.add_run(run, is_object=is_object)
        self.has_runs = True
        return self.append(self._pack(runs.to_wire(run)), run.count)

    def _holder(self, entry: list[Any], slots: Sequence[Slot], static: Sequence[Slot] = ()) -> Slot:
        self.tally.add_holder(slots, static)
        return self.append(self._pack(entry))

    def _scalar(self, entry: list[Any], size: int = 0) -> Slot:
        """Add an entry that holds no other, unless an equal one exists."""
        packed = self._pack(entry)
        if packed not in self._by_value:
            self.tally.add_scalar(size)
            self._by_value[packed] = self.append(packed)
        return self._by_value[packed]

    def add_list(self, slots: Slots) -> Slot:
        """Add a list."""
        if isinstance(slots, Column):
            return self.add_run(Run("list", 1, [slots], [len(slots)]))
        return self._holder([wire.LIST, slots], slots)

    def add_tuple(self, slots: Slots) -> Slot:
        """Add a tuple. Equal ones are one entry, as Python shares them or not by chance."""
        if isinstance(slots, Column):
            return self.add_run(Run("tuple", 1, [slots], [len(slots)]))
        if any(slot != slot for slot in slots):  # With a NaN, it equals no other tuple.
            return self._holder([wire.TUPLE, slots], slots)
        packed = self._pack([wire.TUPLE, slots])
        if packed not in self._by_value:
            self.tally.add_holder(slots)
            self._by_value[packed] = self.append(packed)
        return self._by_value[packed]

    def add_dict(self, slots: Slots, keys: Slots) -> Slot:
        """Add a dict."""
        if isinstance(slots, Column) or isinstance(keys, Column):
            return self.add_run(
                Run("dict", 1, [Column.of(slots)], [len(slots)], Column.of(keys), "k")
            )
        return self._holder([wire.DICT, slots, keys], slots, () if are_strings(keys) else keys)

    def add_node(
        self,
        type_number: int,
        slots: Slots,
        keys: Slots,
        kinds: str,
        context: Slot,
        attributes: Slot,
        is_object: bool,
    ) -> Slot:
        """Add a container of a declared type, or an ordinary object."""
        if isinstance(slots, Column) or isinstance(keys, Column):
            are_positions = kinds == "i" and keys == runs.positions([len(slots)])
            run: Run[Any] = Run(
                "node",
                count=1,
                children=[slots],
                lengths=[len(slots)],
                keys=None if are_positions else keys,
                key_kinds=kinds,
                type_number=type_number,
                static=[context],
                attributes=attributes and [attributes],
            )
            return self.add_run(run.converted(Column.of), is_object=is_object)
        entry = [wire.NODE, slots, keys, kinds, type_number, context, attributes]
        self.tally.add_holder([*slots, attributes], [*keys, context], is_object=is_object)
        return self.append(self._pack(entry))

    def add_leaf(self, type_number: int, payload: Slot, attributes: Slot) -> Slot:
        """Add a single value of a declared type."""
        return self._holder([wire.LEAF, type_number, payload, attributes], [attributes], [payload])

    def add_link(self) -> Slot:
        """Add a reference to an entry that is still to come. `close_link` says which."""
        self.tally.add_link()
        self.has_links = True
        return self.append(self._pack([wire.LINK, _FARTHEST]))

    def close_link(self, link: Slot, target: Slot) -> None:
        """Have a link lead to the entry that has just been added."""
        self.packed[link[0]] = self._pack([wire.LINK, target[0]])

    def add_integer(self, value: int) -> Slot:
        """Add an integer of any size."""
        data = value.to_bytes(value.bit_length() // 8 + 1, signed=True)
        return self._scalar([wire.INTEGER, data], len(data))

    def add_text(self, value: str) -> Slot:
        """Add a string, unless it is short and valid UTF-8, and so is its own slot."""
        data = value.encode(errors="surrogatepass")
        if len(value) < LONG and data == value.encode(errors="ignore"):
            return value
        return self._scalar([wire.TEXT, data], len(data))

    def add_bytes(self, data: bytes | Slot, size: int) -> Slot:
        """Add bytes, given as they are or as the slot of an array."""
        return self._scalar([wire.BYTES, data], size)

    def add_class(self, type_number: int) -> Slot:
        """Add a class as a value."""
        return self._scalar([wire.CLASS, type_number])

    def add_omitted(self, description: str) -> Slot:
        """Add a placeholder. Two that are described alike are still two."""
        self.tally.add_scalar(0)
        return self.append(self._pack([wire.OMITTED, description]))

    def add_attributed(self, array: Slot, attributes: Slot) -> Slot:
        """Add an array with instance attributes."""
        return self._holder([wire.ATTRIBUTED, array, attributes], [array, attributes])

    def add_sharded(self, type_number: int | None, array: ShardedArray) -> Slot:
        """Add an array that is spread over other files."""
        files, keys, axes = table_of(array)
        if len(files) < _TABLE_FROM and not array.info and not array.rank_copies:
            shards = [[shard.file, shard.key, shard.start, shard.shape] for shard in array.shards]
            entry: list[Any] = [wire.SHARDED, type_number, array.dtype, array.shape, shards]
        else:
            self.has_shard_tables = True
            known = self._shard_files
            numbers = [known.setdefault(name, len(known)) for name in files]
            columns = [numbers, keys, axes]
            entry = [
                wire.SHARD_TABLE,
                type_number,
                array.dtype,
                array.shape,
                array.info or None,
                *columns,
            ]
            if array.rank_copies:
                self.has_rank_copies = True
                entry.append([[copy.file, copy.key] for copy in array.rank_copies])
            self.tally.count(measure_plain(array.info, self.tally)[1] if array.info else 0)
        self.tally.add_plain(1, len(files) + len(array.rank_copies))
        return self.append(self._pack(entry))

    def document(self, fields: dict[str, Any]) -> bytes:
        """Return the whole document, given its other fields."""
        if self.has_shard_tables:
            fields = {**fields, "shard_files": list(self._shard_files)}
        limits, pack = self.tally.limits, msgpack.Packer()
        parts = [pack.pack_map_header(len(fields) + 1)]
        parts += [pack.pack(item) for field in fields.items() for item in field]
        parts += [pack.pack("entries"), pack.pack_array_header(len(self.packed))]
        self.check_room(sum(map(len, parts)))
        document = b"".join([*parts, *self.packed.values()])
        if needs_counting(document, limits):
            unpack(document, limits)
        return document
