"""Turn a tree into a document, and the segments that hold its arrays."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from types import GeneratorType
from typing import Any, NamedTuple

import msgpack
import xxhash

from .._model.array import BYTEARRAY_INFO, ITEMSIZES, Array
from .._model.declarations import ArrayType, LeafType, NodeType, Refusal, TypeDeclaration
from .._model.errors import (
    PluginError,
    PytreeError,
    UnsupportedTypeError,
    cycle,
    from_encoder,
)
from .._model.keys import Key, bare, where
from .._model.limits import Limits, past_limit
from .._model.placeholder import Placeholder, StoredType, stored_type_of
from .._model.scalars import CORE_TYPES, SCALARS, is_hashable
from .._model.sharded import ShardedArray
from .._model.text import brief, cause, class_name, printable
from .._model.trampoline import Recursion, run
from .._registry.classes import why_not_found
from .._registry.registry import Registry, tables_of
from .._registry.tables import Claim
from .._trees.nodes import attributes_of, check_attributes, flatten_node
from . import wire
from .core_types import CORE_CLASSES, core_claim
from .entries import LONG, Entries
from .tables import Tables
from .walk import Walk, what_is

_BYTES_AS_ARRAY_FROM = 1 << 20
_SMALLEST_INT, _LARGEST_INT = -(1 << 63), (1 << 64) - 1


class Encoded(NamedTuple):
    """A document, its segments as sizes and functions for their bytes, and what to warn of."""

    document: bytes
    segments: list[tuple[int, Callable[[], Iterable[memoryview]]]]
    warnings: list[str]


def encode(
    tree: Any,
    *,
    metadata: Any,
    omit: Callable[[Any], bool] | None,
    limits: Limits,
    registry: Registry | None,
) -> Encoded:
    """Encode a tree. The arrays' bytes are not read until a segment's function is called."""
    walk = Walk(registry, omit)
    encoder = _Encoder(walk, limits)
    try:
        return run(encoder.document(tree, metadata))
    except PytreeError as error:
        raise error.at(walk.path())


class _Encoder:
    """Methods that return `Any` return a slot, or a `Recursion` that results in one."""

    def __init__(self, walk: Walk, limits: Limits) -> None:
        self._walk = walk
        self._limits = limits
        self._tally = wire.Tally(limits)
        self._entries = Entries(self._tally)
        self._tables = Tables(self._tally)
        self._seen: dict[int, Any] = {}
        self._excused: dict[int, list[int]] = {}  # Holds code, so only for such contexts.
        self._excuses = 0
        self._alive: list[Any] = []  # A freed object's id could pass to another.
        self._declared: dict[type, tuple[TypeDeclaration, int]] = {}
        self._encoders: dict[type, Callable[[Any], Any]] = {
            list: self._mutable,
            dict: self._mutable,
            tuple: self._container,
            **dict.fromkeys([int, str, bytes], self._scalar),
        }
        self._warnings: list[str] = []
        self._metadata_differs = False

    def document(self, tree: Any, metadata: Any) -> Recursion[Encoded]:
        self._tables.arrays_allowed = False
        (metadata_slot,) = yield self._slots([metadata], "-", ["metadata"])
        if self._metadata_differs:  # The tree may hold the same values, and wants them exactly.
            self._seen.clear()
            self._excused.clear()
        self._tables.arrays_allowed = True
        (root,) = yield self._slots([tree], "-", [""])
        fields, placement = self._tables.finish()
        fields |= {"tree": root, "metadata": metadata_slot}
        packer = msgpack.Packer()
        parts = [packer.pack_map_header(len(fields) + 1)]
        parts += [packer.pack(item) for field in fields.items() for item in field]
        parts += [packer.pack("entries"), packer.pack_array_header(len(self._entries.packed))]
        document = b"".join(parts + self._entries.packed)
        if len(document) > self._limits.max_document_bytes:
            raise past_limit(self._limits, "max_document_bytes", "the document is too large")
        if wire.needs_counting(document, self._limits):
            wire.unpack(document, self._limits)
        self._encoders.clear()  # They refer back to this, which would keep the tree alive.
        return Encoded(document, placement.segments(), self._warnings)

    def _slots(
        self, values: Iterable[Any], kinds: str, keys: Sequence[Any]
    ) -> Recursion[list[Any]]:
        """Encode some siblings, each object only once."""
        self._tally.check_room(len(keys))
        walk, seen, slots, step = self._walk, self._seen, list(values), [kinds, keys, 0]
        walk.trail.append(step)
        for index, value in enumerate(slots):
            cls = type(value)
            if (
                (cls is str and len(value) < LONG and value.isascii())
                or (cls is int and _SMALLEST_INT <= value <= _LARGEST_INT)
                or cls is float
                or value is None
                or cls is bool
            ):
                continue
            identity = id(value)
            if identity in seen:
                slots[index] = seen[identity]
                continue
            step[2], excuses = index, self._excuses
            if walk.excusing:
                slot = self._excusable(value)
            elif identity in walk.open:
                raise cycle(value)
            else:
                slot = self._encoder_of(cls)(value)
            if type(slot) is GeneratorType:
                walk.open.add(identity)
                self._tally.check_height(len(walk.open))
                slot = yield slot
                walk.open.remove(identity)
            slots[index] = (seen if excuses == self._excuses else self._excused)[identity] = slot
            self._alive.append(value)
        walk.trail.pop()
        return slots

    def _encoder_of(self, cls: type) -> Callable[[Any], Any]:
        try:
            return self._encoders.get(cls) or self._first_of_its_class
        except TypeError:  # Its metaclass has no hash.
            return self._undeclared

    def _static(self, values: Sequence[Any], kinds: str, keys: Sequence[Any]) -> Recursion[Any]:
        """Encode keys, a context or a payload."""
        self._walk.static += 1
        slots = yield from self._slots(values, kinds, keys)
        self._walk.static -= 1
        return slots

    def _excusable(self, value: Any) -> Any:
        """Encode a value within a context that may hold code, or else a placeholder for it."""
        if id(value) not in self._excused and id(value) not in self._walk.open:
            with suppress(UnsupportedTypeError):
                return self._encoder_of(type(value))(value)
        self._excuses += 1
        return self._excused.get(id(value)) or self._omitted(value)

    def _scalar(self, value: Any) -> Any:
        if type(value) is int:
            kind, data = wire.INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True)
        elif type(value) is str:
            kind, data = wire.TEXT, value.encode(errors="surrogatepass")
            if len(value) < LONG and data == value.encode(errors="ignore"):
                return value
        elif len(value) < LONG:
            return value
        elif len(value) < _BYTES_AS_ARRAY_FROM or not self._tables.arrays_allowed:
            kind, data = wire.BYTES, value
        else:
            slot = self._tables.add_array(Array("uint8", (len(value),), value), None)
            return self._entries.scalar([wire.BYTES, slot], len(value))
        return self._entries.scalar([kind, data], len(data))

    def _first_of_its_class(self, value: Any) -> Any:
        """Choose how to encode a class, and encode this value.

        Whatever refuses a value itself does so in these functions, before any `Recursion` starts.
        """
        cls = type(value)
        declared = self._declare(cls)
        if declared is None:
            return self._undeclared(value)
        declaration, number = declared
        if isinstance(declaration, NodeType):
            self._encoders[cls] = partial(self._declared_node, declaration, number)
        elif isinstance(declaration, ArrayType):
            self._encoders[cls] = self._array_encoder(declaration, number)
        else:
            self._encoders[cls] = partial(self._declared_leaf, declaration, number)
        return self._encoders[cls](value)

    def _mutable(self, value: Any) -> Any:
        return self._entries.container(value) or self._container(value)

    def _declared_node(self, declaration: NodeType, number: int, value: Any) -> Any:
        keys, children, context = flatten_node(declaration, value)
        attributes = _saveable_attributes(declaration, value)
        return self._node(
            number, keys, children, context, attributes, declaration.context_holds_code
        )

    def _array_encoder(self, declaration: ArrayType, number: int) -> Callable[[Any], Any]:
        to_array, add_array = declaration.to_array, self._tables.add_array
        has_attributes = declaration.attributes is not None
        if not declaration.views:
            self._tables.copied_types.add(number)

        def encode_array(value: Any) -> Any:  # A closure, as this runs for every array.
            try:
                array = to_array(value)
            except Exception as error:
                raise from_encoder(error, "encode", class_name(declaration.cls))
            if array is None:
                return self._declared_leaf(declaration, number, value)
            if not self._tables.arrays_allowed and self._is_number_in_metadata(value, array):
                return self._number(value.item())
            if has_attributes and (attributes := _saveable_attributes(declaration, value)):
                return self._attributed(add_array(array, number), attributes)
            return add_array(array, number)

        return encode_array

    def _is_number_in_metadata(self, value: Any, array: Array) -> bool:
        is_number = array.shape == () and array.dtype in ITEMSIZES and hasattr(value, "item")
        return is_number and not self._walk.static

    def _number(self, number: Any) -> Any:
        self._metadata_differs = True
        return self._first_of_its_class(number) if type(number) is complex else number

    def _declared_leaf(self, declaration: LeafType | ArrayType, number: int, value: Any) -> Any:
        if declaration.encode is None:
            raise UnsupportedTypeError(f"this {class_name(declaration.cls)} is not a plain array")
        try:
            payload = declaration.encode(value)
        except Exception as error:
            raise from_encoder(error, "encode", class_name(declaration.cls))
        unordered = isinstance(declaration, LeafType) and declaration.unordered
        return self._leaf(number, payload, _saveable_attributes(declaration, value), unordered)

    def _declare(self, cls: type) -> tuple[TypeDeclaration, int] | None:
        walker = self._walk.walker
        if cls in self._declared or issubclass(cls, Placeholder):
            return self._declared.get(cls)
        claim = core_claim(cls, walker) if cls in CORE_CLASSES else walker.claim(cls)
        if isinstance(claim, Refusal):
            raise UnsupportedTypeError(f"cannot save {class_name(cls)}: {claim.advice}")
        if not isinstance(claim, Claim):
            return None
        stored = claim.stored_type()
        if claim.family is not None:
            number = self._tables.types.get(stored)
            if any(number == known for _, known in self._declared.values()):
                raise UnsupportedTypeError(
                    f"two different classes are called {stored.label}, and a load could not tell "
                    "them apart; declare them under two names with pt.register"
                )
            if reason := why_not_found(cls):
                self._warnings.append(
                    f"at {where(self._walk.path())}: {printable(stored.label)} {reason}, so "
                    "loading will need it in types= or like=, unless it is declared"
                )
        self._declared[cls] = claim.declaration, self._tables.type_number(stored)
        return self._declared[cls]

    def _undeclared(self, value: Any) -> Any:
        if type(value) is Array:
            if not self._tables.arrays_allowed and value.info == BYTEARRAY_INFO:
                self._metadata_differs = True
                return self._scalar(bytes(value.span()))
            return self._tables.add_array(value, None)
        if type(value) is ShardedArray:
            shards = [[shard.file, shard.key, shard.start, shard.shape] for shard in value.shards]
            number = None if value.framework is None else self._framework_type(value.framework)
            self._tables.check_sharded(value, number)
            entry = [wire.SHARDED, number, value.dtype, value.shape, shards]
            return self._entries.holder(entry, [None] * len(shards))
        if isinstance(value, Placeholder):
            return self._placeholder(value)
        if isinstance(value, type) and is_hashable(value):
            if value in CORE_TYPES:
                number = self._tables.type_number(StoredType(f"builtins.{value.__name__}", 1))
                return self._entries.scalar([wire.CLASS, number])
            if not isinstance(self._walk.walker.claim(value), Refusal) and (
                declared := self._declare(value)
            ):
                return self._entries.scalar([wire.CLASS, declared[1]])
        if self._walk.omit is not None and self._walk.omit(value):
            return self._omitted(value)
        raise self._walk.unsupported(value)

    def _framework_type(self, framework: str) -> int:
        claim = tables_of(self._walk.walker.registry, framework + ".").by_framework(framework)
        if claim is None:
            raise UnsupportedTypeError(
                f"no plugin makes arrays of the framework {brief(framework)}"
            )
        return self._tables.type_number(claim.stored_type())

    def _omitted(self, value: Any) -> list[int]:
        return self._entries.omitted(what_is(value))

    def _placeholder(self, value: Placeholder) -> Any:
        stored = stored_type_of(value)
        if stored is None:
            return self._entries.omitted(printable(value.type_name))
        number = self._tables.type_number(stored)
        if len(value.keys) != len(value.children) or not wire.are_strings(value.attributes or ()):
            raise UnsupportedTypeError(
                "a placeholder needs one key for each child, and strings to name its attributes"
            )
        if value.kind == "node":
            return self._node(number, value.keys, value.children, value.context, value.attributes)
        if value.kind == "leaf":
            return self._leaf(number, value.context, value.attributes)
        if value.kind == "class":
            return self._entries.scalar([wire.CLASS, number])
        slot = self._tables.add_array(value.context, number)
        return self._attributed(slot, value.attributes) if value.attributes else slot

    def _container(self, value: Any, key_kind: str = "k") -> Recursion[list[int]]:
        self._tally.check_room(len(value))
        if type(value) is not tuple:
            value = value.copy()  # In one step, as another thread may be changing it.
        if type(value) is dict:
            keys, values = list(value), list(value.values())
            if wire.are_strings(keys) and len(text := "".join(keys)) < LONG and text.isascii():
                key_slots, static = keys, []
            else:
                key_slots = static = yield from self._static(keys, key_kind, keys)
                _check_distinct(keys)
            slots = yield from self._slots(values, key_kind, keys)
            return self._entries.holder([wire.DICT, slots, key_slots], slots, static)
        slots = yield from self._slots(value, "i", range(len(value)))
        if type(value) is tuple:
            return self._entries.frozen(slots)
        return self._entries.holder([wire.LIST, slots], slots)

    def _attributes(self, attributes: Any) -> Recursion[list[int] | None]:
        return (yield from self._container(attributes, "a")) if attributes else None

    def _attributed(self, array: list[int], attributes: Any) -> Recursion[list[int]]:
        slot = yield from self._attributes(attributes)
        return self._entries.holder([wire.ATTRIBUTED, array, slot], [array, slot])

    def _node(
        self,
        number: int,
        keys: Sequence[Key],
        children: Sequence[Any],
        context: Any,
        attributes: Any,
        excusing: bool = False,
    ) -> Recursion[list[int]]:
        kinds = "".join([wire.KIND_OF_KEY_CLASS[type(key)] for key in keys])
        bare_keys = list(map(bare, keys))
        try:
            wire.check_keys(kinds, bare_keys)
            if len(set(keys)) != len(keys):
                raise ValueError("two children have the same key")
        except (TypeError, ValueError) as error:
            raise PluginError(f"this node's keys, {brief(keys)}, are invalid: {error}") from error
        key_slots = yield from self._static(bare_keys, kinds, bare_keys)
        slots = yield from self._slots(children, kinds, bare_keys)
        excuses = self._excuses
        self._walk.excusing += excusing
        (context,) = yield from self._static([context], "-", ["context"])
        self._walk.excusing -= excusing
        if excusing:  # The node itself is as good in any place.
            self._excuses = excuses
        attributes = yield from self._attributes(attributes)
        kinds = kinds[:1] if len(set(kinds)) == 1 else kinds
        entry = [wire.NODE, slots, key_slots, kinds, number, context, attributes]
        return self._entries.holder(entry, [*slots, attributes], [*key_slots, context])

    def _leaf(
        self, number: int, payload: Any, attributes: Any, unordered: bool = False
    ) -> Recursion[list[int]]:
        if unordered:
            payload = yield from self._sorted(list(payload))
        (payload,) = yield from self._static([payload], "-", ["payload"])
        attributes = yield from self._attributes(attributes)
        entry = [wire.LEAF, number, payload, attributes]
        return self._entries.holder(entry, [attributes], [payload])

    def _sorted(self, items: list[Any]) -> Recursion[list[Any]]:
        """Put items in an order that depends on their values alone, and so on no process."""
        first = type(items[0]) if items else str
        if first in (str, int, bytes) and all(type(item) is first for item in items):
            return sorted(items)
        known, keys = self._walk.sort_keys, []
        self._walk.trail.append(["-", ["payload"], 0])
        for item in items:
            key = _packed_if_simple(item)
            if key is None and id(item) not in known:
                alone: Encoded = yield _Encoder(self._walk, self._limits).document(item, None)
                digest = xxhash.xxh3_128(alone.document)
                for _, parts in alone.segments:
                    for part in parts():
                        digest.update(part)
                known[id(item)] = (digest.digest(), item)
            keys.append(key or known[id(item)][0])
        self._walk.trail.pop()
        return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__)]


def _packed_if_simple(item: Any) -> bytes | None:
    with suppress(OverflowError, UnicodeEncodeError, TypeError):
        if SCALARS.issuperset(map(type, item if type(item) is tuple else [item])):
            return bytes(msgpack.Packer(buf_size=64).pack(item))
    return None


def _check_distinct(keys: list[Any]) -> None:
    """Raise unless a load could put these keys into a dict again."""
    try:
        problem = None if len(set(keys)) == len(keys) else "two of its keys are equal"
    except Exception as error:
        problem = f"a key cannot be hashed ({cause(error)})"
    if problem is not None:
        raise UnsupportedTypeError(
            f"cannot save this dict, because {problem} now; a key must never change"
        )


def _saveable_attributes(declaration: TypeDeclaration, value: Any) -> dict[str, Any] | None:
    attributes = attributes_of(declaration, value)
    if attributes:
        check_attributes(declaration, attributes)
    return attributes
