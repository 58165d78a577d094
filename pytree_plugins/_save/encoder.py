"""Turn a tree into a document, and the segments that hold its arrays."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from types import GeneratorType
from typing import Any, NamedTuple, TypeAlias

from .._document.packing import LONG, Entries, Slot
from .._document.plain import are_strings
from .._document.plain_packing import PlainPacker
from .._document.tally import Tally
from .._document.wire import KIND_OF_KEY_CLASS
from .._model.array import BYTEARRAY_INFO, ITEMSIZES, Array
from .._model.declarations import ArrayType, LeafType, NodeType, TypeDeclaration
from .._model.errors import PytreeError, UnsupportedTypeError, cycle, from_encoder
from .._model.keys import Key, bare
from .._model.limits import Limits
from .._model.placeholder import Placeholder, stored_type_of
from .._model.sharded import ShardedArray
from .._model.text import class_name, printable, what_is
from .._model.trampoline import Recursion, run
from .._registry.registry import Registry
from .._storage.writer import Segment
from .._trees.nodes import Walker, attributes_of, check_attributes, flatten_node
from .array_table import ArrayTable
from .ordering import Ordering
from .problems import EnoughProblemsError, Problems
from .refusals import check_dict_keys, check_node_keys, unsupported
from .trail import Step, Trail
from .type_table import TypeTable

Omit: TypeAlias = Callable[[Any], bool] | None

# Long bytes stay in the document until it holds this many, and the rest lie with the arrays.
_MOST_BYTES_IN_DOCUMENT = 1 << 20
_SMALLEST_INT, _LARGEST_INT = -(1 << 63), (1 << 64) - 1


class Encoded(NamedTuple):
    """A document, its segments, and what to warn of."""

    document: bytes
    segments: list[Segment]
    warnings: list[str]


def encode(
    tree: Any, *, metadata: Any, omit: Omit, limits: Limits, registry: Registry | None
) -> Encoded:
    """Encode a tree. The arrays' bytes are not read until a segment is asked for its parts."""
    encoder = _Encoder(Walker(registry), omit, limits, every_problem=False)
    if (encoded := encoder.encode(tree, metadata)) is None:
        raise encoder.problems.as_one()
    return encoded


def problems_of(
    tree: Any, *, metadata: Any, omit: Omit, limits: Limits, registry: Registry | None
) -> list[PytreeError]:
    """Walk a tree as `encode` does, and return every problem."""
    encoder = _Encoder(Walker(registry), omit, limits, every_problem=True)
    encoder.encode(tree, metadata)
    return list(encoder.problems)


class _Encoder:
    """Methods that return `Any` return a slot, or a `Recursion` that results in one."""

    def __init__(self, walker: Walker, omit: Omit, limits: Limits, *, every_problem: bool) -> None:
        if omit is not None and not callable(omit):
            raise TypeError("omit= takes a predicate, such as callable")
        self.trail = Trail()
        self.problems = Problems(self.trail, every=every_problem)
        self._walker, self._omit = walker, omit
        self._tally = Tally(limits)
        self._entries = Entries(self._tally)
        self._plain = PlainPacker(self._entries)
        self._types = TypeTable(walker, self.trail)
        self._arrays = ArrayTable(self._tally, self._types.listed)
        self._ordering = Ordering(walker, self._tally)

        self._seen: dict[int, Slot] = {}  # By the id of each value that has been saved.
        self._alive: list[Any] = []  # A freed object's id could pass to another.
        self._open: set[int] = set()  # The ids of the values that the trail leads through.
        self._metadata_differs = False  # Whether the metadata got a number in an array's place.

        self._excusing = 0  # Within how many contexts that may hold code.
        self._excused: dict[int, Slot] = {}  # Holds code, so is only for such contexts.
        self._excuses = 0  # How often code has been excused so far.

        self._bytes_in_document = 0
        self._long_bytes: dict[bytes, Slot] = {}
        self._encoders: dict[type, Callable[[Any], Any]] = {
            list: self._list_or_dict,
            dict: self._list_or_dict,
            tuple: self._sequence,
            int: self._entries.add_integer,
            str: self._entries.add_text,
            bytes: self._bytes,
        }

    def encode(self, tree: Any, metadata: Any) -> Encoded | None:
        """Return the encoded tree; or `None`, if there are `problems`."""
        try:
            return run(self._document(tree, metadata))
        except PytreeError as error:
            self.problems.append(error.at(self.trail.path()))
        except EnoughProblemsError:
            pass
        finally:
            self._encoders.clear()  # They refer back to this, which would keep the tree alive.
        return None

    def _document(self, tree: Any, metadata: Any) -> Recursion[Encoded | None]:
        self._arrays.allowed = False
        (metadata_slot,) = yield self._slots([metadata], Step("-", ["metadata"]))
        if self._metadata_differs:  # The tree may hold the same values, and wants them exactly.
            self._seen.clear()
            self._excused.clear()
        self._arrays.allowed = True
        (root,) = yield self._slots([tree], Step("-", [""]))
        if self.problems:
            return None
        arrays, placement = self._arrays.finish()
        fields = {"types": self._types.rows(), **arrays, "tree": root, "metadata": metadata_slot}
        return Encoded(self._entries.document(fields), placement.segments(), self._types.warnings)

    def _slots(self, values: Iterable[Any], step: Step) -> Recursion[list[Slot]]:
        """Encode some siblings, each object only once."""
        self._tally.check_room(len(step.keys))
        seen, slots = self._seen, list(values)
        self.trail.append(step)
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
            step.index, excuses = index, self._excuses
            try:
                if self._excusing:
                    slot = self._excusable(value)
                elif identity in self._open:
                    raise cycle(value)
                else:
                    slot = self._encoder_of(cls)(value)
            except PytreeError as error:
                self.problems.add(error)
                slots[index] = None
                continue
            if type(slot) is GeneratorType:
                self._open.add(identity)
                self._tally.check_height(len(self._open))
                slot = yield slot
                self._open.remove(identity)
            slots[index] = (seen if excuses == self._excuses else self._excused)[identity] = slot
            self._alive.append(value)
        self.trail.pop()
        return slots

    def _check(self, check: Callable[..., None], *arguments: Any) -> None:
        try:
            check(*arguments)
        except PytreeError as error:
            self.problems.add(error)

    def _part(self, role: str, value: Any) -> Recursion[Slot]:
        """Encode a context or a payload."""
        return (yield from self._slots([value], Step("-", [role], role=role)))[0]

    def _excusable(self, value: Any) -> Any:
        """Encode a value within a context that may hold code, or else a placeholder for it."""
        if id(value) not in self._excused and id(value) not in self._open:
            with suppress(UnsupportedTypeError):
                return self._encoder_of(type(value))(value)
        self._excuses += 1
        if id(value) not in self._open:
            self._types.note_dropped(value)
        return self._excused.get(id(value)) or self._entries.add_omitted(what_is(value))

    # Choosing how to encode a class. Whatever refuses a value does so in these functions, before
    # any `Recursion` starts.

    def _encoder_of(self, cls: type) -> Callable[[Any], Any]:
        try:
            return self._encoders.get(cls) or self._first_of_its_class
        except TypeError:  # Its metaclass has no hash.
            return self._undeclared

    def _first_of_its_class(self, value: Any) -> Any:
        cls = type(value)
        declared = self._types.declared(cls)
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

    def _undeclared(self, value: Any) -> Any:
        if type(value) is Array:
            if not self._arrays.allowed and value.info == BYTEARRAY_INFO:
                self._metadata_differs = True
                return self._bytes(bytes(value.span()))
            return self._arrays.add(value, None)
        if type(value) is ShardedArray:
            number = None if value.framework is None else self._types.of_framework(value.framework)
            self._arrays.check_sharded(value, number)
            return self._entries.add_sharded(number, value)
        if isinstance(value, Placeholder):
            return self._placeholder(value)
        if isinstance(value, type) and (number := self._types.of_class_value(value)) is not None:
            return self._entries.add_class(number)
        if self._omit is not None and self._omit(value):
            return self._entries.add_omitted(what_is(value))
        raise unsupported(value, self._walker.registry)

    # The core's types.

    def _bytes(self, value: bytes) -> Slot:
        size = len(value)
        if size < LONG:
            return value
        if size >= _MOST_BYTES_IN_DOCUMENT and self._arrays.allowed:
            return self._bytes_as_array(value)
        # Keys are compared before any array is read, and metadata is read without arrays.
        if self.trail.is_within("key") or not self._arrays.allowed:
            return self._entries.add_bytes(value, size)
        if value not in self._long_bytes:
            self._bytes_in_document += size
            if self._bytes_in_document <= _MOST_BYTES_IN_DOCUMENT:
                self._long_bytes[value] = self._entries.add_bytes(value, size)
            else:
                self._long_bytes[value] = self._bytes_as_array(value)
        return self._long_bytes[value]

    def _bytes_as_array(self, value: bytes) -> Slot:
        array = self._arrays.add(Array("uint8", (len(value),), value), None)
        return self._entries.add_bytes(array, len(value))

    def _list_or_dict(self, value: Any) -> Any:
        if (slot := self._plain.add(value)) is not None:
            return slot
        self._tally.check_room(len(value))
        snapshot = value.copy()  # In one step, as another thread may be changing it.
        return self._dict(snapshot, "k") if type(value) is dict else self._sequence(snapshot)

    def _sequence(self, value: Any) -> Recursion[Slot]:
        slots = yield from self._slots(value, Step("i", range(len(value))))
        if type(value) is tuple:
            return self._entries.add_tuple(slots)
        return self._entries.add_list(slots)

    def _dict(self, value: dict[Any, Any], key_kind: str) -> Recursion[Slot]:
        keys = key_slots = list(value)
        if not (are_strings(keys) and len(text := "".join(keys)) < LONG and text.isascii()):
            key_slots = yield from self._slots(keys, Step(key_kind, keys, role="key"))
            self._check(check_dict_keys, keys)
        slots = yield from self._slots(value.values(), Step(key_kind, keys))
        return self._entries.add_dict(slots, key_slots)

    # Declared types.

    def _declared_node(self, declaration: NodeType, number: int, value: Any) -> Any:
        keys, children, context = flatten_node(declaration, value)
        attributes = _saveable_attributes(declaration, value)
        return self._node(
            number, keys, children, context, attributes, declaration.context_holds_code
        )

    def _declared_leaf(self, declaration: LeafType | ArrayType, number: int, value: Any) -> Any:
        if declaration.encode is None:
            raise UnsupportedTypeError(f"this {class_name(declaration.cls)} is not a plain array")
        try:
            payload = declaration.encode(value)
        except Exception as error:
            raise from_encoder(error, "encode", class_name(declaration.cls))
        if isinstance(declaration, LeafType) and declaration.unordered:
            payload = self._ordering.sorted(list(payload))
        return self._leaf(number, payload, _saveable_attributes(declaration, value))

    def _array_encoder(self, declaration: ArrayType, number: int) -> Callable[[Any], Any]:
        to_array, arrays = declaration.to_array, self._arrays
        has_attributes = declaration.attributes is not None
        if not declaration.views:
            arrays.copied_types.add(number)

        def encode_array(value: Any) -> Any:  # A closure, as this runs for every array.
            try:
                array = to_array(value)
            except Exception as error:
                raise from_encoder(error, "encode", class_name(declaration.cls))
            if array is None:
                return self._declared_leaf(declaration, number, value)
            if not arrays.allowed and self._is_number_in_metadata(value, array):
                return self._number(value.item())
            if has_attributes and (attributes := _saveable_attributes(declaration, value)):
                return self._attributed(arrays.add(array, number), attributes)
            return arrays.add(array, number)

        return encode_array

    def _is_number_in_metadata(self, value: Any, array: Array) -> bool:
        is_number = array.shape == () and array.dtype in ITEMSIZES and hasattr(value, "item")
        return is_number and not self.trail.is_within("key", "context", "payload")

    def _number(self, number: Any) -> Any:
        self._metadata_differs = True
        return self._first_of_its_class(number) if type(number) is complex else number

    def _placeholder(self, value: Placeholder) -> Any:
        stored = stored_type_of(value)
        if stored is None:
            return self._entries.add_omitted(printable(value.type_name))
        number = self._types.number(stored)
        if len(value.keys) != len(value.children) or not are_strings(value.attributes or ()):
            raise UnsupportedTypeError(
                "a placeholder needs one key for each child, and strings to name its attributes"
            )
        attributes = dict(value.attributes or {})
        if value.kind == "node":
            return self._node(number, value.keys, value.children, value.context, attributes)
        if value.kind == "leaf":
            return self._leaf(number, value.context, attributes)
        if value.kind == "class":
            return self._entries.add_class(number)
        slot = self._arrays.add(value.context, number)
        return self._attributed(slot, attributes) if attributes else slot

    def _attributes(self, attributes: dict[str, Any] | None) -> Recursion[Slot]:
        return (yield from self._dict(attributes, "a")) if attributes else None

    def _attributed(self, array: Slot, attributes: dict[str, Any]) -> Recursion[Slot]:
        return self._entries.add_attributed(array, (yield from self._attributes(attributes)))

    def _node(
        self,
        number: int,
        keys: Sequence[Key],
        children: Sequence[Any],
        context: Any,
        attributes: dict[str, Any] | None,
        excusing: bool = False,
    ) -> Recursion[Slot]:
        kinds = "".join([KIND_OF_KEY_CLASS[type(key)] for key in keys])
        bare_keys = list(map(bare, keys))
        self._check(check_node_keys, keys, kinds, bare_keys)
        key_slots = yield from self._slots(bare_keys, Step(kinds, bare_keys, role="key"))
        slots = yield from self._slots(children, Step(kinds, bare_keys))
        excuses = self._excuses
        self._excusing += excusing
        context_slot = yield from self._part("context", context)
        self._excusing -= excusing
        if excusing:  # The node itself is as good in any place.
            self._excuses = excuses
        attributes_slot = yield from self._attributes(attributes)
        return self._entries.add_node(
            number, slots, key_slots, kinds, context_slot, attributes_slot
        )

    def _leaf(
        self, number: int, payload: Any, attributes: dict[str, Any] | None
    ) -> Recursion[Slot]:
        payload_slot = yield from self._part("payload", payload)
        attributes_slot = yield from self._attributes(attributes)
        return self._entries.add_leaf(number, payload_slot, attributes_slot)


def _saveable_attributes(declaration: TypeDeclaration, value: Any) -> dict[str, Any] | None:
    attributes = attributes_of(declaration, value)
    if attributes:
        check_attributes(declaration, attributes)
    return attributes
