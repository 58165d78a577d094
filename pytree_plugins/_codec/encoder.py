"""Turn a tree into a document, and the segments that hold its arrays."""

from collections.abc import Callable, Iterable, Sequence
from types import GeneratorType
from typing import Any, NamedTuple

import msgpack

from .._model.array import Array
from .._model.declarations import ArrayType, LeafType, NodeType, Refusal, TypeDeclaration
from .._model.errors import (
    BrokenAtSaveError,
    PluginError,
    PytreeError,
    UnsupportedTypeError,
    cycle,
    from_plugin,
)
from .._model.keys import Key, Part, bare, where
from .._model.limits import Limits, past_limit
from .._model.placeholder import Placeholder, StoredType, stored_type_of
from .._model.scalars import CORE_TYPES
from .._model.sharded import ShardedArray
from .._model.text import brief, class_name, printable
from .._model.trampoline import Recursion, run
from .._registry.classes import why_not_found
from .._registry.registry import Registry, broken_plugins_note
from .._registry.tables import Claim
from .._trees.nodes import Walker, attributes_of, check_attributes, flatten_node
from . import wire
from .core_types import CORE_CLASSES, core_claim
from .entries import LONG, Entries
from .tables import Tables

_BYTES_AS_ARRAY_FROM = 1 << 20
_SMALLEST_INT, _LARGEST_INT = -(1 << 63), (1 << 64) - 1


class Encoded(NamedTuple):
    """A document, its segments as sizes and functions for their bytes, and what to warn of."""

    document: bytes
    segments: list[tuple[int, Callable[[], Iterable[memoryview]]]]
    warnings: list[str]


class _Walk:
    """Where a save is in the tree, and what it was told."""

    def __init__(self, registry: Registry | None, omit: Callable[[Any], bool] | None) -> None:
        self.walker = Walker(registry)
        self.omit = omit
        self.trail: list[list[Any]] = []  # For each level: key kinds, keys, and a position.
        self.open: set[int] = set()
        self.excusing = 0  # Within a context that may hold code.
        self.sort_keys: dict[int, tuple[bytes, Any]] = {}

    def path(self) -> list[Any]:
        return [
            wire.KEY_CLASS_OF_KIND.get(kinds[index % len(kinds)], Part)(keys[index])
            for kinds, keys, index in self.trail
        ]


def encode(
    tree: Any,
    *,
    metadata: Any,
    omit: Callable[[Any], bool] | None,
    limits: Limits,
    registry: Registry | None,
) -> Encoded:
    """Encode a tree. The arrays' bytes are not read until a segment's function is called."""
    walk = _Walk(registry, omit)
    encoder = _Encoder(walk, limits)
    try:
        return run(encoder.document(tree, metadata))
    except PytreeError as error:
        raise error.at(walk.path())


class _Encoder:
    """Methods that return `Any` return a slot, or a `Recursion` that results in one."""

    def __init__(self, walk: _Walk, limits: Limits) -> None:
        self._walk = walk
        self._limits = limits
        self._tally = wire.Tally(limits)
        self._entries = Entries(self._tally)
        self._tables = Tables(self._tally)
        self._seen: dict[int, list[int]] = {}
        self._seen_excused: dict[int, list[int]] = {}  # Holds code, so only for such contexts.
        self._excuses = 0
        self._alive: list[Any] = []  # A freed object's id could pass to another.
        self._declared: dict[type, tuple[TypeDeclaration, int]] = {}
        self._warnings: list[str] = []
        self._arrays_allowed = True

    def document(self, tree: Any, metadata: Any) -> Recursion[Encoded]:
        self._arrays_allowed = False  # So that `inspect` can return metadata from the document.
        (metadata_slot,) = yield self._slots([metadata], "-", ["metadata"])
        self._arrays_allowed = True
        root = self._slot(tree)
        if type(root) is GeneratorType:
            root = yield root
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
        return Encoded(document, placement.segments, self._warnings)

    def _slots(
        self, values: Iterable[Any], kinds: str, keys: Sequence[Any]
    ) -> Recursion[list[Any]]:
        slots = list(values)
        self._tally.check_room(len(slots))
        step = [kinds, keys, 0]
        self._walk.trail.append(step)
        for index, value in enumerate(slots):
            cls = type(value)
            if (
                (cls is str and len(value) < LONG and value.isascii())
                or (cls is int and _SMALLEST_INT <= value <= _LARGEST_INT)
                or cls is float
                or cls is bool
                or value is None
            ):
                continue
            step[2] = index
            slot = self._slot(value)
            slots[index] = (yield slot) if type(slot) is GeneratorType else slot
        self._walk.trail.pop()
        return slots

    def _part(self, name: str, value: Any) -> Recursion[Any]:
        return (yield from self._slots([value], "-", [name]))[0]

    def _slot(self, value: Any) -> Any:
        cls, identity = type(value), id(value)
        if identity in self._seen:
            return self._seen[identity]
        if cls is float or cls is bool or value is None:
            return value
        if cls is int or cls is str or cls is bytes:
            slot = self._scalar(value)
        elif self._walk.excusing and identity in self._seen_excused:
            self._excuses += 1
            return self._seen_excused[identity]
        else:
            try:
                if identity in self._walk.open:
                    raise cycle(value)
                slot = self._object(value)
            except PytreeError as error:
                if not self._walk.excusing or not (
                    isinstance(error, UnsupportedTypeError) or identity in self._walk.open
                ):
                    raise
                self._excuses += 1
                return self._omitted(value)
            if type(slot) is GeneratorType:
                return self._remember(value, slot)
        if type(slot) is list:
            self._seen[identity] = slot
            self._alive.append(value)
        return slot

    def _remember(self, value: Any, encoding: Recursion[list[int]]) -> Recursion[list[int]]:
        self._walk.open.add(id(value))
        self._tally.check_height(len(self._walk.open))
        excuses = self._excuses
        slot = yield from encoding
        self._walk.open.remove(id(value))
        (self._seen if excuses == self._excuses else self._seen_excused)[id(value)] = slot
        self._alive.append(value)
        return slot

    def _scalar(self, value: Any) -> Any:
        if type(value) is int:
            if _SMALLEST_INT <= value <= _LARGEST_INT:
                return value
            kind, data = wire.INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True)
        elif type(value) is str:
            kind, data = wire.TEXT, value.encode(errors="surrogatepass")
            if len(value) < LONG and data == value.encode(errors="ignore"):
                return value
        elif len(value) < LONG:
            return value
        elif len(value) < _BYTES_AS_ARRAY_FROM or not self._arrays_allowed:
            kind, data = wire.BYTES, value
        else:
            slot = self._array(Array("uint8", (len(value),), value), None)
            return self._entries.scalar([wire.BYTES, slot], len(value))
        return self._entries.scalar([kind, data], len(data))

    def _object(self, value: Any) -> Any:
        """Classify a value. Whatever refuses the value itself does so before this returns."""
        cls = type(value)
        declared = self._declared.get(cls)
        if declared is None:
            if cls is dict or cls is list:
                return self._entries.container(value) or self._container(value)
            if cls is tuple:
                return self._container(value)
            declared = self._declare(cls)
            if declared is None:
                return self._undeclared(value)
        declaration, number = declared
        attributes = declaration.attributes and attributes_of(declaration, value)
        if attributes:
            check_attributes(declaration, attributes)
        if isinstance(declaration, NodeType):
            keys, children, context = flatten_node(declaration, value)
            excusing = declaration.context_holds_code
            return self._node(number, keys, children, context, attributes, excusing)
        try:
            array = declaration.to_array(value) if isinstance(declaration, ArrayType) else None
            if array is None:
                if declaration.encode is None:
                    raise UnsupportedTypeError(f"this {class_name(cls)} is not a plain array")
                payload = declaration.encode(value)
        except Exception as error:
            raise from_plugin(error, "encode", class_name(cls))
        if array is not None:
            slot = self._array(array, number)
            return self._attributed(slot, attributes) if attributes else slot
        unordered = isinstance(declaration, LeafType) and declaration.unordered
        return self._leaf(number, payload, attributes, unordered)

    def _declare(self, cls: type) -> tuple[TypeDeclaration, int] | None:
        walker = self._walk.walker
        if issubclass(cls, Placeholder):
            return None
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
            return self._array(value, None)
        if type(value) is ShardedArray:
            shards = [[shard.file, shard.key, shard.start, shard.shape] for shard in value.shards]
            entry = [wire.SHARDED, value.framework, value.dtype, value.shape, shards]
            return self._entries.holder(entry, [None] * len(shards))
        if isinstance(value, Placeholder):
            return self._placeholder(value)
        if isinstance(value, type):
            if value in CORE_TYPES:
                number = self._tables.type_number(StoredType(f"builtins.{value.__name__}", 1))
                return self._entries.scalar([wire.CLASS, number])
            if declared := self._declared.get(value) or self._declare(value):
                return self._entries.scalar([wire.CLASS, declared[1]])
        if self._walk.omit is not None and self._walk.omit(value):
            return self._omitted(value)
        if callable(value):
            advice = "code is never stored; remove it, or pass omit=callable for a placeholder"
        else:
            advice = (
                "no plugin declares it; install one, declare it with pt.register, or pass omit="
            )
        note = broken_plugins_note(self._walk.walker.registry)
        error = BrokenAtSaveError if note else UnsupportedTypeError
        raise error(f"cannot save {_describe(value)}: {advice}{note}")

    def _omitted(self, value: Any) -> list[int]:
        return self._entries.scalar([wire.OMITTED, _describe(value)])

    def _placeholder(self, value: Placeholder) -> Any:
        stored = stored_type_of(value)
        if stored is None:
            return self._entries.scalar([wire.OMITTED, printable(value.type_name)])
        number = self._tables.type_number(stored)
        if value.kind == "node":
            return self._node(number, value.keys, value.children, value.context, value.attributes)
        if value.kind == "leaf":
            return self._leaf(number, value.context, value.attributes)
        if value.kind == "class":
            return self._entries.scalar([wire.CLASS, number])
        slot = self._array(value.context, number)
        return self._attributed(slot, value.attributes) if value.attributes else slot

    def _array(self, array: Array, number: int | None) -> list[int]:
        if not self._arrays_allowed:
            raise UnsupportedTypeError(
                "metadata cannot hold an array; use its item() or tolist(), or put it in the tree"
            )
        return self._tables.add_array(array, number)

    def _container(self, value: Any, key_kind: str = "k") -> Recursion[list[int]]:
        if type(value) is dict:
            keys, values = list(value), list(value.values())
            key_slots = yield from self._slots(keys, key_kind, keys)
            slots = yield from self._slots(values, key_kind, keys)
            return self._entries.holder([wire.DICT, slots, key_slots], slots, key_slots)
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
        key_slots = yield from self._slots(bare_keys, kinds, bare_keys)
        slots = yield from self._slots(children, kinds, bare_keys)
        self._walk.excusing += excusing
        context = yield from self._part("context", context)
        self._walk.excusing -= excusing
        attributes = yield from self._attributes(attributes)
        kinds = kinds[:1] if len(set(kinds)) == 1 else kinds
        entry = [wire.NODE, slots, key_slots, kinds, number, context, attributes]
        return self._entries.holder(entry, [*slots, attributes], [*key_slots, context])

    def _leaf(
        self, number: int, payload: Any, attributes: Any, unordered: bool = False
    ) -> Recursion[list[int]]:
        if unordered:
            payload = yield from self._sorted(list(payload))
        payload = yield from self._part("payload", payload)
        attributes = yield from self._attributes(attributes)
        entry = [wire.LEAF, number, payload, attributes]
        return self._entries.holder(entry, [attributes], [payload])

    def _sorted(self, items: list[Any]) -> Recursion[list[Any]]:
        """Order items by what a file of each alone would hold, which no process can change."""
        if set(map(type, items)) in ({str}, {int}, {bytes}):
            return sorted(items)
        sort_keys = self._walk.sort_keys
        self._walk.trail.append(["-", ["payload"], 0])
        for item in items:
            if id(item) not in sort_keys:
                alone: Encoded = yield _Encoder(self._walk, self._limits).document(item, None)
                arrays = [part for _, parts in alone.segments for part in parts()]
                sort_keys[id(item)] = (b"".join([alone.document, *arrays]), item)
        self._walk.trail.pop()
        return sorted(items, key=lambda item: sort_keys[id(item)][0])


def _describe(value: Any) -> str:
    """Say what a value is, in the same words in every process."""
    name = getattr(value, "__qualname__", None) if callable(value) else None
    kind = "class" if isinstance(value, type) else class_name(type(value))
    return printable(f"{kind} {name}" if type(name) is str else kind)
