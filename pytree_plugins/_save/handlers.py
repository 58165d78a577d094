"""Choose, once for each class, the handler that turns the class's values into table rows."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from .._base.array import BYTEARRAY_INFO, Array
from .._base.errors import PytreeError, UnsupportedTypeError, from_encoder
from .._base.keys import split_keys
from .._base.limits import Limits
from .._base.placeholder import Placeholder, StoredType, stored_type_of
from .._base.sharded import ShardedArray, table_of
from .._base.text import class_name, printable, what_is
from .._document import wire
from .._document.layouts import LiveArray, StoredShards
from .._document.table import LimitCounter, Shape
from .._objects.code import describe_omitted, holds_no_data, is_code
from .._objects.names import Name
from .._objects.trust import Trust
from .._trees.lazy import LazyArray, source_of
from .._trees.nodes import Walker
from .._trees.ordering import Omit, Ordering
from .._types.declarations import ArrayType, NodeType, TypeDeclaration
from .arrays import ArrayRows, array_in_metadata
from .declared import DeclaredTypes
from .groups import Group, Row
from .objects import Objects
from .omitting import is_left_out_as_code, is_picked
from .problems import Problems
from .rows import (
    ArrayHandler,
    LeafHandler,
    LongScalarHandler,
    NodeHandler,
    NodeRows,
    PlainObjectHandler,
)
from .walk import IN_KEY, IN_UNTRUSTED, MAY_BE_CODE, Handler, Walk

_MOST_BYTES_IN_DOCUMENT = 1 << 20


class Handlers:
    """Creates a save's walk, and gives the walk a handler for each class that it meets."""

    def __init__(
        self, walker: Walker, omit: Omit, trust: Trust, limits: Limits, every_problem: bool = False
    ) -> None:
        self._walker, self.counter = walker, LimitCounter(limits)
        self.walk = walk = Walk(self.counter, self.handler_of, self.instead_of)
        self.problems = Problems(walk.path, every=every_problem)
        self.types = DeclaredTypes(walker, walk.path)
        self.objects = Objects(walker, self.types, trust)
        # `omit=callable` applies only to values that no plugin declares. Any other predicate is
        # asked about every value first.
        self._omit: Omit = None
        if omit is callable:
            self._omit = omit = partial(is_left_out_as_code, self.objects.is_trusted)
        elif omit is not None:
            walk.left_out = partial(self._row_if, partial(is_picked, omit, walker, walk))
        self._ordering = Ordering(walker, omit, self.objects.is_trusted)
        self._arrays = ArrayRows(walk, limits)
        self._bytes_in_document = 0
        self._rows_of_bytes: dict[bytes, Row] = {}
        self._group = cache(_new_group)
        self._node_rows = cache(NodeRows)

    def handler_of(self, cls: type) -> Handler:
        """Return the `Handler` that saves instances of a class, or raise if there can be none."""
        if cls is int or cls is str:
            return LongScalarHandler(self._group(wire.SCALAR))
        if cls is bytes:
            return Handler(self._long_bytes)
        # A `LiveArray` wraps the data of an array that also has attributes. Store the data.
        if cls is LiveArray:
            return Handler(lambda array: (self._arrays.group, [array]))
        if cls is Array:
            return Handler(self._bare_array)
        if cls is LazyArray:
            return Handler(self._lazy_array)
        if cls is ShardedArray:
            return Handler(self._sharded_array)
        if issubclass(cls, Placeholder):
            return Handler(self.placeholder)
        is_metaclass = issubclass(cls, type)
        if not is_metaclass and self.objects.takes_over(cls):
            return self.object_handler(cls)
        if (declared := self.types.declared(cls)) is not None:
            return self._declared_handler(*declared)
        if is_metaclass:
            return Handler(self._class)
        return self._unless_omitted(cache(partial(self._fallback_handler, cls)))

    def _unless_omitted(self, get: Callable[[], Handler]) -> Handler:
        """Wrap a class's save function so that it skips the values that `omit=` selects.

        `omit=callable` thus takes priority over trust, and over a declaration that has
        `fallback=True`.
        """
        if (omit := self._omit) is None:
            return get()
        return Handler(lambda v: self._omitted(v) if omit(v) else get().take_apart(v))

    def _fallback_handler(self, cls: type) -> Handler:
        if (declared := self.types.declared(cls, with_fallbacks=True)) is None:
            if (substitute := self.types.substitute_for(cls)) is not None:
                return Handler(partial(self._substituted, substitute, cache(self.handler_of)))
            return self.object_handler(cls)
        handler = self._declared_handler(*declared)

        def take_apart(value: Any) -> Row:
            if self.walk.flags() & MAY_BE_CODE and is_code(value):
                # Code such as a partial is left out of this context, and a load takes it from the
                # template.
                raise UnsupportedTypeError("it is code")
            try:
                return handler.take_apart(value)
            except UnsupportedTypeError as refusal:
                # The plugin refused a standard library value, such as `object()` or a `zip`. The
                # copy protocol may still be able to store it.
                if not Name.of_class(cls).is_standard:
                    raise
                if self.objects.is_trusted(cls):
                    return self.by_protocol(value)
                if not self.walk.flags() & MAY_BE_CODE:
                    with suppress(UnsupportedTypeError):
                        return self.by_protocol(value, refusal.args[0])
                raise

        return Handler(take_apart)

    @staticmethod
    def _substituted(substitute: Any, handler_of: Callable[[type], Handler], value: Any) -> Row:
        try:
            other = substitute(value)
        except Exception as error:
            raise from_encoder(error, "find a substitute for", class_name(type(value)))
        return handler_of(type(other)).take_apart(other)

    def instead_of(self, value: Any, error: PytreeError | None) -> Row:
        """Record why a value cannot be saved, and return a dummy to store in its place.

        No error is recorded for a function inside a context that may hold code. That function is
        omitted, and a load takes it from the template.

        If `error` is `None`, the value is a node to which its own context refers.
        """
        flags = self.walk.flags()
        if error is None:
            return self._group(wire.OMITTED), [what_is(value)]
        if flags & MAY_BE_CODE and isinstance(error, UnsupportedTypeError) and holds_no_data(value):
            return self._omitted(value)
        self.problems.add(error, is_listed=not flags & IN_UNTRUSTED)
        return self._group(wire.OMITTED), ["what cannot be saved"]

    def _row_if(self, is_omitted: Callable[[Any], bool], value: Any) -> Row | None:
        return self._omitted(value) if is_omitted(value) else None

    def _omitted(self, value: Any) -> Row:
        return self._group(wire.OMITTED), [describe_omitted(value)]

    # Integers, strings and bytes that are too long to store inline.

    def long_scalar(self, value: Any) -> Row:
        """Store an integer, string or bytes value that is too large to be written inline."""
        return self._group(wire.SCALAR), [value]

    def _long_bytes(self, value: bytes) -> Row:
        """Decide where a long `bytes` value is stored: in the document, or among the arrays.

        The first megabyte of such values stays in the document. The rest are stored like arrays.
        """
        # Bytes in metadata or in a key stay in the document, because both are read before any array
        # is.
        is_huge = len(value) >= _MOST_BYTES_IN_DOCUMENT
        if self.walk.in_metadata or (self.walk.flags() & IN_KEY and not is_huge):
            return self.long_scalar(value)
        if is_huge:
            return self._bytes_as_array(value)
        if value not in self._rows_of_bytes:
            self._bytes_in_document += len(value)
            has_room = self._bytes_in_document <= _MOST_BYTES_IN_DOCUMENT
            self._rows_of_bytes[value] = (self.long_scalar if has_room else self._bytes_as_array)(
                value
            )
        return self._rows_of_bytes[value]

    def _bytes_as_array(self, value: bytes) -> Row:
        array = Array("uint8", (len(value),), value)
        return self._group(wire.BYTES), [self._arrays.live_array(array, None, value)]

    # Declared types.

    def _declared_handler(self, declaration: TypeDeclaration, stored_type: StoredType) -> Handler:
        if isinstance(declaration, NodeType):
            return NodeHandler(declaration, stored_type, self._ordering)
        as_leaf = LeafHandler(declaration, stored_type, self.walk, self._ordering)
        if not isinstance(declaration, ArrayType):
            return as_leaf

        def refuse(value: Any) -> Row:
            raise UnsupportedTypeError(f"this {class_name(declaration.cls)} is not a plain array")

        other = as_leaf if declaration.encode else Handler(refuse)
        return ArrayHandler(declaration, stored_type, self.walk, self._arrays, other)

    def _bare_array(self, value: Array) -> Row:
        if self.walk.in_metadata and value.info == BYTEARRAY_INFO:
            return self.walk.inline, [bytes(value.span())]
        return self._arrays.row(None, value, value, None)

    def _lazy_array(self, value: LazyArray) -> Row:
        source = source_of(value)
        stored_type = source.stored_type
        if stored_type is None and source.framework is not None:
            stored_type = self.types.of_framework(source.framework)
        return self._arrays.row(stored_type, value, source.array(self._walker), value.attributes)

    def _sharded_array(self, value: ShardedArray) -> Row:
        if self.walk.in_metadata:
            raise array_in_metadata()
        stored_type = None if value.framework is None else self.types.of_framework(value.framework)
        self.counter.add(len(table_of(value).files) + len(value.rank_copies))
        shards = StoredShards(self._arrays.of_sharded(value, stored_type), value)
        return self._group(wire.SHARDED), [shards]

    # Classes, ordinary objects and placeholders.

    def _class(self, value: type) -> Row:
        stored_type = self.types.of_class_value(value)
        if stored_type is None and self._omit is not None and self._omit(value):
            return self._omitted(value)
        stored_type = stored_type or self.types.of_class_value(value, with_fallbacks=True)
        if stored_type is None:
            return self.by_protocol(value)
        return self._group(wire.CLASS, stored_type), [None]

    def object_handler(self, cls: type) -> Handler:
        """Return the `Handler` that saves instances of a class that has no plugin."""
        if (stored_type := self.objects.plain_type(cls)) is None:
            return Handler(self.by_protocol)
        rows, owners = self._node_rows(stored_type, False, False), self.objects.states.owners
        return PlainObjectHandler(cls, rows, owners, Handler(self.by_protocol))

    def by_protocol(self, value: Any, refusal: str | None = None) -> Row:
        """Take apart a value that no plugin handles, the way pickle would.

        This uses the value's `__reduce__` method or importable name.

        `refusal` is the reason for which a plugin refused the value. The error quotes it if the
        value is not trusted.
        """
        flags = self.walk.flags()
        described, lacks = self.objects.describe(
            value, self._ordering.sorted, in_context=bool(flags & MAY_BE_CODE)
        )
        if lacks and not flags & MAY_BE_CODE:
            # Record the missing trust, but keep walking into the object, so that one error lists
            # all the trust needed.
            error = partial(self.objects.untrusted, value, lacks, refusal)
            self.problems.add_untrusted(lacks, error, is_listed=not flags & IN_UNTRUSTED)
        return self.placeholder(described, is_untrusted=bool(lacks))

    def placeholder(self, value: Placeholder, is_untrusted: bool = False) -> Row:
        """Save a `Placeholder`, which represents an object by its type name and its contents."""
        stored_type, attributes = stored_type_of(value), dict(value.attributes or {}) or None
        if stored_type is None:
            return self._group(wire.OMITTED), [printable(value.type_name)]
        if len(value.keys) != len(value.children) or set(map(type, attributes or ())) - {str}:
            raise UnsupportedTypeError(
                "a placeholder needs one key for each child, and strings to name its attributes"
            )
        if value.kind == "node":
            rows = self._node_rows(stored_type, False, is_untrusted)
            return rows.row(
                *split_keys(value.keys), list(value.children), value.context, attributes
            )
        if value.kind == "leaf":
            return self._group(wire.LEAF, stored_type), [value.context, attributes]
        if value.kind == "class":
            return self._group(wire.CLASS, stored_type, is_untrusted), [None]
        return self._arrays.row(stored_type, value, value.context, attributes)


def _new_group(
    kind: int, stored_type: StoredType | None = None, is_untrusted: bool = False
) -> Group:
    merges = kind in (wire.SCALAR, wire.BYTES, wire.CLASS)
    # Sharded arrays get a group apart from other arrays, because a file lists only the former among
    # its entries.
    shape = Shape(wire.ARRAY if kind == wire.SHARDED else kind, stored_type)
    return Group(shape, merges, False, is_untrusted)
