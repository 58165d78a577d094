"""The handlers that turn declared nodes, leaves, arrays and plain objects into table rows."""

from functools import partial
from typing import Any, Final

from .._base.array import Array
from .._base.errors import from_encoder
from .._base.int_map import IntMap
from .._base.placeholder import StoredType
from .._base.short_scalars import is_short_scalar
from .._base.text import class_name
from .._document import wire
from .._document.table import Shape
from .._objects.attributes import slots_of, state_of
from .._objects.object_types import NOT_PLAIN
from .._trees.ordering import Ordering
from .._types.codecs import codec_of
from .._types.declarations import NodeType
from .arrays import ArrayRows
from .groups import Group, Row
from .refusals import check_node_keys, saveable_attributes
from .walk import Handler, Walk

_BATCH_FROM: Final = 64
_UNASKED: Final = -1
_UNANSWERED: Final = -2


class NodeRows:
    """Makes the table rows for one node type. Nodes with the same attribute names share a shape."""

    def __init__(
        self, stored_type: StoredType, context_holds_code: bool = False, is_untrusted: bool = False
    ) -> None:
        self._type = stored_type
        self._holds_code = context_holds_code
        self._is_untrusted = is_untrusted
        self._groups: dict[Any, Group] = {}
        self._last_names: Any = None
        self._last = self._positions = self._group(Shape(wire.NODE, stored_type))

    def _group(self, shape: Shape) -> Group:
        return Group(shape, False, self._holds_code, self._is_untrusted)

    def row(self, kinds: str, keys: Any, children: list[Any], context: Any, attributes: Any) -> Row:
        """Join a container's keys, children and attributes into one flat list for the file.

        The list `children` is modified, and becomes the row's cells.
        """
        group = self._last if keys is self._last_names and kinds == "a" else self._find(kinds, keys)
        if group.shape.has_own_keys:
            children[:0] = keys
        children.append(context)
        children.append(attributes)
        return group, children

    def _find(self, kinds: str, keys: Any) -> Group:
        if kinds == "a" and keys and all(type(key) is str and is_short_scalar(key) for key in keys):
            group = self._groups.get(keys)
            if group is None:
                check_node_keys(kinds, keys)
                group = self._groups[keys] = self._group(Shape(wire.NODE, self._type, "a", keys))
            self._last, self._last_names = group, keys
            return group
        # A node without keys always gets the kind "k", so that a placeholder of it saves the same
        # bytes.
        kinds = kinds if keys else "k"
        check_node_keys(kinds, keys)
        if kinds == "i" and keys == tuple(range(len(keys))):
            return self._positions
        if kinds not in self._groups:
            self._groups[kinds] = self._group(Shape(wire.NODE, self._type, kinds, None, True))
        return self._groups[kinds]


class NodeHandler(Handler):
    """Turns the values of a declared `NodeType` into table rows."""

    def __init__(self, declaration: NodeType, stored_type: StoredType, ordering: Ordering) -> None:
        super().__init__()
        self._declaration = declaration
        self._codec = codec_of(declaration)
        self._attributes = AttributeReader(declaration)
        self._ordering = ordering if declaration.unordered else None
        self._rows = NodeRows(stored_type, bool(declaration.context_holds_code))

    def take_apart(self, value: Any) -> Row:
        """Take a container apart by calling its plugin's flatten function."""
        try:
            kinds, keys, children, context = self._codec.split(value)
        except Exception as error:
            raise from_encoder(error, "flatten", class_name(self._declaration.cls))
        if self._ordering is not None:
            kinds, keys, children = self._ordering.in_order_of_keys(kinds, keys, children)
        return self._rows.row(kinds, keys, children, context, self._attributes.read(value))


class AttributeReader:
    """Reads the instance attributes that a declaration's `attributes=` function asks to save."""

    def __init__(self, declaration: Any) -> None:
        self._declaration = declaration
        self._hook: Any = declaration.attributes

    def read(self, value: Any) -> Any:
        """Return a new dict of a value's attributes; `None` if it has none."""
        if self._hook is None:
            return None
        try:
            attributes = self._hook(value)
            if type(attributes) is dict and not attributes:
                return None
            attributes = dict(attributes)
        except Exception as error:
            raise from_encoder(error, "read the attributes of", class_name(self._declaration.cls))
        return saveable_attributes(self._declaration, attributes)


class LongScalarHandler(Handler):
    """Stores an integer or a string that is too long for a cell as a row of its own."""

    def __init__(self, group: Group) -> None:
        super().__init__()
        self._group = group

    def take_apart(self, value: Any) -> Row:
        """Wrap a big integer or a long string so that repeated values are stored only once.

        The result is a `Row` with the value as its only item.
        """
        return self._group, [value]


class _Batched:
    """Calls a plugin's function for each value, or its batch function for many values at once.

    Args:
        walk: The save's walk, which can list the next values of the same class.
        cls: The class of the values.
        one: The function for one value.
        many: The batch function for a list of values, which may return `None`.
    """

    def __init__(self, walk: Walk, cls: Any, one: Any, many: Any) -> None:
        self._walk = walk
        self._cls = cls
        self._one = one
        self._many = many
        self._results: list[Any] = []
        # Maps a value's id to its index in `_results`. The walk keeps the values alive, so the ids
        # stay valid.
        self._positions = IntMap()

    def result_for(self, value: Any) -> Any:
        try:
            if self._many is None:
                return self._one(value)
            position = self._positions.get(id(value), _UNASKED)
            if position == _UNASKED and self._walk.cells_left() >= _BATCH_FROM:
                self._ask_for(self._walk.siblings_like(value))
                position = self._positions.get(id(value), _UNASKED)
            return self._one(value) if position < 0 else self._results[position]
        except Exception as error:
            raise from_encoder(error, "encode", class_name(self._cls))

    def _ask_for(self, values: list[Any]) -> None:
        try:
            results = self._many(values)
        # Fall back to one value at a time, which raises the error again with the right value's
        # path.
        except Exception:
            results = None
        is_answered = results is not None and len(results) == len(values)
        for position, value in enumerate(values, len(self._results)):
            self._positions.put(id(value), position if is_answered else _UNANSWERED)
        self._results += results if is_answered else []


class LeafHandler(Handler):
    """Turns the values of a declared `LeafType` into table rows."""

    def __init__(
        self, declaration: Any, stored_type: StoredType, walk: Walk, ordering: Ordering
    ) -> None:
        super().__init__()
        many = getattr(declaration, "encode_many", None)
        self._payloads = _Batched(walk, declaration.cls, declaration.encode, many)
        self._attributes = AttributeReader(declaration)
        self._ordering = ordering if getattr(declaration, "unordered", False) else None
        self._group = Group(Shape(wire.LEAF, stored_type))

    def take_apart(self, value: Any) -> Row:
        """Take a value apart by calling its plugin's `encode` function."""
        payload = self._payloads.result_for(value)
        if self._ordering is not None:
            payload = self._ordering.sorted(list(payload))
        return self._group, [payload, self._attributes.read(value)]


class ArrayHandler(Handler):
    """Turns the values of a declared `ArrayType` into table rows.

    Args:
        declaration: The array type's declaration.
        stored_type: What a file records of that type.
        walk: The save's walk, which can list the next values of the same class.
        rows: Makes the rows of all arrays in this save.
        other: The handler for a value that has no `Array`.
    """

    def __init__(
        self, declaration: Any, stored_type: Any, walk: Walk, rows: ArrayRows, other: Handler
    ) -> None:
        super().__init__()
        many = declaration.locate_many and partial(_located, declaration)
        self._arrays = _Batched(walk, declaration.cls, declaration.to_array, many)
        self._attributes = AttributeReader(declaration)
        self._type = stored_type
        self._rows = rows
        self._other = other

    def take_apart(self, value: Any) -> Row:
        """Get an array's dtype, shape and memory by calling its plugin's `to_array` function."""
        array = self._arrays.result_for(value)
        if array is None:
            return self._other.take_apart(value)
        return self._rows.row(self._type, value, array, self._attributes.read(value))


def _located(declaration: Any, values: list[Any]) -> list[Any] | None:
    """Get the dtype, shape and memory address of many arrays with one call to their plugin."""
    located = declaration.locate_many(values)
    if located is None:
        return None
    kinds, addresses = located
    arrays: list[Any] = []
    for position, value in enumerate(values):
        if position and kinds[position] == kinds[position - 1]:
            last = arrays[-1]
            fields = last.itemsize, last.device, last.info, None, addresses[position]
            arrays.append(Array(last.dtype, last.shape, value, None, 0, *fields))
        else:
            arrays.append(declaration.to_array(value))
    return arrays


class PlainObjectHandler(Handler):
    """Turns the objects of a trusted class that has no pickling methods into table rows.

    Args:
        cls: The class.
        rows: Makes the rows of that class's stored type.
        owners: Maps the id of each `__dict__` that has been taken apart to the id of its object.
        by_protocol: The handler for an object that has more to it, such as a shared `__dict__`.
    """

    def __init__(self, cls: Any, rows: NodeRows, owners: IntMap, by_protocol: Handler) -> None:
        super().__init__()
        self._slots = slots_of(cls)
        self._has_slots = bool(self._slots)
        self._has_dict = bool(cls.__dictoffset__)
        self._rows = rows
        self._owners = owners
        self._by_protocol = by_protocol
        # The attribute names of the previous object, which the next object probably shares.
        self._names: tuple[Any, ...] = ()

    def take_apart(self, value: Any) -> Row:
        """Take an object apart into its instance attributes."""
        own: dict[Any, Any] = value.__dict__ if self._has_dict else {}
        state = state_of(value, self._slots) if self._has_slots else own
        children = _values_if_named(state, self._names)
        if children is None:
            # Copy the attributes, because another thread may be changing them.
            state = state.copy()
            names = tuple(state)
            if not (names and all(type(n) is str and n not in NOT_PLAIN for n in names)):
                return self._by_protocol.take_apart(value)
            self._names, children = names, list(state.values())
        if own:
            if self._owners.get(id(own), id(value)) != id(value):
                return self._by_protocol.take_apart(value)
            self._owners.put(id(own), id(value))
        return self._rows.row("a", self._names, children, None, None)


def _values_if_named(state: dict[Any, Any], names: tuple[Any, ...]) -> list[Any] | None:
    """Return the values of `state`, or `None` unless its keys are exactly `names`, in order."""
    values: list[Any] = []
    try:
        for name, value in state.items():
            if len(values) == len(names) or name is not names[len(values)]:
                return None
            values.append(value)
    except RuntimeError:  # Another thread changed the dict during the loop.
        return None
    return values if values and len(values) == len(names) else None
