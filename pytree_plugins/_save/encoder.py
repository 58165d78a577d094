"""What each kind of value becomes in the document."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .._document.packing import LONG, Slot, Slots
from .._document.plain import are_strings
from .._document.wire import split_keys
from .._model.ancestors import OPEN_IDS
from .._model.array import BYTEARRAY_INFO, ITEMSIZES, Array
from .._model.code import describe_omitted, holds_no_data, is_code
from .._model.declarations import ArrayType, LeafType, NodeType, TypeDeclaration
from .._model.errors import PytreeError, UnsupportedTypeError, from_encoder
from .._model.keys import Key
from .._model.limits import Limits
from .._model.names import Name
from .._model.object_types import is_by_trust
from .._model.placeholder import Placeholder, stored_type_of
from .._model.sharded import ShardedArray
from .._model.text import class_name, printable
from .._model.trampoline import Recursion, run
from .._model.trust import Trust
from .._storage.writer import Segment
from .._trees.nodes import Walker
from .._trees.ordering import Omit
from .encoder_base import EncoderBase
from .long_bytes import LongBytes
from .problems import EnoughProblemsError
from .refusals import check_dict_keys, check_node_keys, saveable_attributes
from .surveys import WithoutRunsError
from .trail import Step


class Encoder(EncoderBase):
    """Methods that return `Any` return a slot, or a `Recursion` that results in one."""

    def __init__(
        self,
        walker: Walker,
        omit: Omit,
        trust: Trust,
        limits: Limits,
        every_problem: bool,
        with_runs: bool,
    ) -> None:
        super().__init__(walker, omit, trust, limits, every_problem, with_runs)
        self._bytes = LongBytes(self.entries, self._arrays, self.trail)
        self._metadata_differs = False  # Whether the metadata got a number in an array's place.
        self._encoders: dict[type, Callable[[Any], Any]] = {
            list: self._list_or_dict,
            dict: self._list_or_dict,
            tuple: self._sequence,
            int: self.entries.add_integer,
            str: self.entries.add_text,
            bytes: self._bytes.add,
        }

    def encode(self, tree: Any, metadata: Any) -> tuple[bytes, list[Segment]] | None:
        """Return the document and the segments; or `None`, if there are `problems`."""
        token = OPEN_IDS.set(self._open)
        try:
            return run(self._document(tree, metadata))
        except PytreeError as error:
            self.problems.append(error.at(self.trail.path()))
        except (EnoughProblemsError, WithoutRunsError):
            pass
        finally:
            OPEN_IDS.reset(token)
            self._encoders.clear()  # They refer back to this, which would keep the tree alive.
        return None

    def shared_states(self) -> dict[int, Any]:
        """Return the objects' dicts of state that have turned out to be elsewhere in the tree."""
        return self.objects.states_shared_with(
            self._seen.keys(), self._plain.wholes.keys(), self._members.met
        )

    def _document(self, tree: Any, metadata: Any) -> Recursion[tuple[bytes, list[Segment]] | None]:
        self._arrays.allowed = False
        (metadata_slot,) = yield self._slots([metadata], Step("-", ["metadata"]))
        if self._metadata_differs:  # The tree may hold the same values, and wants them exactly.
            self._seen.clear()
            self._excused.clear()
        self._arrays.allowed, self._singles = True, 0
        (root,) = yield self._slots([tree], Step("-", [""]))
        if self.problems:
            return None
        arrays, placement = self._arrays.finish()
        fields = {"types": self.types.rows(), **arrays, "tree": root, "metadata": metadata_slot}
        return self.entries.document(fields), placement.segments()

    def _encode(self, value: Any) -> Any:
        return self._excusable(value) if self._excusing else self._encoder_of(type(value))(value)

    def _excusable(self, value: Any) -> Any:
        """Encode a value within a context that may hold code, or else a placeholder for it."""
        if id(value) not in self._excused:
            try:
                return self._encoder_of(type(value))(value)
            except UnsupportedTypeError:
                if not holds_no_data(value):
                    raise
        self._excuses += 1
        if id(value) in self._excused:
            return self._excused[id(value)]
        return self.entries.add_omitted(describe_omitted(value))

    # Choosing how to encode a class. Whatever refuses a value does so in these functions, before
    # any `Recursion` starts. `Batcher.batches` must choose alike.

    def _encoder_of(self, cls: type) -> Callable[[Any], Any]:
        try:
            return self._encoders.get(cls) or self._first_of_its_class
        except TypeError:  # Its metaclass has no hash.
            return self._undeclared

    def _first_of_its_class(self, value: Any) -> Any:
        cls = type(value)
        if self.objects.takes_over(cls):
            self._encoders[cls] = self._object
        elif (declared := self.types.declared(cls)) is not None:
            self._encoders[cls] = self._declared_encoder(*declared)
        else:
            self._encoders[cls] = self._undeclared
        return self._encoders[cls](value)

    def _declared_encoder(self, declaration: TypeDeclaration, number: int) -> Callable[[Any], Any]:
        if isinstance(declaration, NodeType):
            return partial(self._declared_node, declaration, number)
        if isinstance(declaration, ArrayType):
            return self._array_encoder(declaration, number)
        return partial(self._declared_leaf, declaration, number)

    def _undeclared(self, value: Any) -> Any:
        if type(value) is Array:
            if not self._arrays.allowed and value.info == BYTEARRAY_INFO:
                self._metadata_differs = True
                return self._bytes.add(bytes(value.span()))
            return self._arrays.add(value, None)
        if type(value) is ShardedArray:
            number = None if value.framework is None else self.types.of_framework(value.framework)
            self._arrays.check_sharded(value, number)
            return self.entries.add_sharded(number, value)
        if isinstance(value, Placeholder):
            return self._placeholder(value)
        if isinstance(value, type) and (number := self.types.of_class_value(value)) is not None:
            return self.entries.add_class(number)
        if self._omit is not None and self._omit(value):
            return self.entries.add_omitted(describe_omitted(value))
        return self._last_tier(value)

    def _last_tier(self, value: Any) -> Any:
        if isinstance(value, type):
            if (number := self.types.of_class_value(value, last=True)) is not None:
                return self.entries.add_class(number)
        elif (declared := self.types.declared(type(value), last=True)) is not None:
            if self._excusing and is_code(value):  # Such as a partial: the template has its own.
                raise UnsupportedTypeError("it is code")
            try:
                return self._declared_encoder(*declared)(value)
            except UnsupportedTypeError:
                # Such as a bare `object()`. Whoever names such a class asks for its own protocol.
                if not (
                    Name.of_class(type(value)).is_standard and self.objects.is_trusted(type(value))
                ):
                    raise
        return self._object(value)

    def _object(self, value: Any) -> Any:
        described, is_trusted = self.objects.describe(value, in_context=bool(self._excusing))
        self._excuses += bool(self._excusing and not is_trusted)
        return self._placeholder(described)

    # The core's types.

    def _list_or_dict(self, value: Any) -> Any:
        if (slot := self._plain.add(value)) is not None:
            return slot
        self._tally.check_room(len(value))
        snapshot = value.copy()  # In one step, as another thread may be changing it.
        return self._dict(snapshot, "k") if type(value) is dict else self._sequence(snapshot)

    def _sequence(self, value: Any) -> Recursion[Slot]:
        slots = yield from self._slots(value, Step("i", range(len(value))))
        if type(value) is tuple:
            return self.entries.add_tuple(slots)
        return self.entries.add_list(slots)

    def _dict(self, value: dict[Any, Any], key_kind: str) -> Recursion[Slot]:
        keys = list(value)
        key_slots: Slots = keys
        if not (are_strings(keys) and len(text := "".join(keys)) < LONG and text.isascii()):
            key_slots = yield from self._slots(keys, Step(key_kind, keys, role="key"))
            self._check(check_dict_keys, keys)
        slots = yield from self._slots(value.values(), Step(key_kind, keys))
        return self.entries.add_dict(slots, key_slots)

    # Declared types.

    def _declared_node(self, declaration: NodeType, number: int, value: Any) -> Any:
        keys, children, context = self._ordering.flatten(declaration, value)
        attributes = saveable_attributes(declaration, value)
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
        return self._leaf(number, payload, saveable_attributes(declaration, value))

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
            if has_attributes and (attributes := saveable_attributes(declaration, value)):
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
            return self.entries.add_omitted(printable(value.type_name))
        number = self.types.number(stored)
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
            return self.entries.add_class(number)
        slot = self._arrays.add(value.context, number)
        return self._attributed(slot, attributes) if attributes else slot

    def _attributes(self, attributes: dict[str, Any] | None) -> Recursion[Slot]:
        return (yield from self._dict(attributes, "a")) if attributes else None

    def _attributed(self, array: Slot, attributes: dict[str, Any]) -> Recursion[Slot]:
        return self.entries.add_attributed(array, (yield from self._attributes(attributes)))

    def _node(
        self,
        number: int,
        keys: Sequence[Key],
        children: Sequence[Any],
        context: Any,
        attributes: dict[str, Any] | None,
        excusing: bool = False,
    ) -> Recursion[Slot]:
        kinds, bare_keys = split_keys(keys)
        self._check(check_node_keys, keys, kinds, bare_keys)
        key_slots: Slots = bare_keys
        if kinds != "i" or self.problems or bare_keys != list(range(len(keys))):
            key_slots = yield from self._slots(bare_keys, Step(kinds, bare_keys, role="key"))
        slots = yield from self._slots(children, Step(kinds, bare_keys))
        excuses = self._excuses
        self._excusing += excusing
        context_slot = yield from self._part("context", context)
        self._excusing -= excusing
        if excusing:  # The node itself is as good in any place.
            self._excuses = excuses
        attributes_slot = yield from self._attributes(attributes)
        is_object = is_by_trust(self.types.listed[number])
        return self.entries.add_node(
            number, slots, key_slots, kinds, context_slot, attributes_slot, is_object
        )

    def _leaf(
        self, number: int, payload: Any, attributes: dict[str, Any] | None
    ) -> Recursion[Slot]:
        payload_slot = yield from self._part("payload", payload)
        attributes_slot = yield from self._attributes(attributes)
        return self.entries.add_leaf(number, payload_slot, attributes_slot)
