"""The one walk over a live tree: depth first, on an explicit stack.

The walk knows lists, tuples and dicts. For any other class it asks once for a *handler*, which
takes an instance apart into a row of cells. It then visits the cells that are not scalars, and puts
the finished row into its group.

The *memo* maps the id of each value that has been met to its row, as pickle's memo does. A list
that the tree holds twice is therefore stored once, and a value that contains itself is noticed.

There is a second memo, because one value can be acceptable in one place and an error in another.
Take a function `f` that is not trusted, in the tree `[jax_node, f]`. The node's context also holds
`f`, and a JAX context may hold code: there `f` is replaced by a note that it was omitted, and a
load takes it from the template. But the second `f` is an ordinary child, so it must fail the save.
With one memo, the walk would find `f` there, reuse the note, and lose the function in silence.

So a row that is or holds omitted code or untrusted data is called *restricted*, and goes into the
second memo. That memo is consulted only in *lenient* places, where such a row is acceptable: within
a context that may hold code, and within an untrusted object, which is walked only to list all the
trust that the tree needs. In any other place the value is walked afresh, and is refused.
"""

import sys
from collections.abc import Callable
from typing import Any, Final

from librt.vecs import vec
from mypy_extensions import i64

from .._base.errors import LimitError, PytreeError
from .._base.hashed_keys import HashedKeys
from .._base.int_map import IntMap
from .._base.keys import GetAttrKey, Part, wrap_keys
from .._base.short_scalars import is_short_scalar
from .._document import wire
from .._document.graph import check_every
from .._document.table import (
    ATTRIBUTES_FROM_END,
    NO_REF,
    STATIC_FROM_END,
    LimitCounter,
    Shape,
    no_refs,
)
from .groups import Group, Groups, Row, has_nan
from .refusals import check_dict_keys

# Flags that a value inherits from its ancestors.
IN_KEY: Final = 1
IN_STATIC_DATA: Final = 2  # Inside a node's context or a leaf's payload.
MAY_BE_CODE: Final = 4  # Inside the context of a node that has `context_holds_code`.
IN_UNTRUSTED: Final = 8  # Inside an object whose class is not trusted.
# The places where untrusted data does not fail the save at once.
_LENIENT: Final = MAY_BE_CODE | IN_UNTRUSTED

_MOST_CELLS_UNMEMOIZED: Final = 8
_WATCHED_FROM_DEPTH: Final = 1000
_LEVELS_PER_OBJECT: Final = 4
UNSEEN: Final[i64] = -(1 << 60)


class Handler:
    """Turns the values of one class into table rows, by calling `function` or by overriding."""

    def __init__(self, function: Any = None) -> None:
        self._function = function

    def take_apart(self, value: Any) -> Row:
        """Split a value into the parts that will be stored for it."""
        row: Row = self._function(value)
        return row


class _Frame:
    """An unfinished container on the walk's stack, between the root and the current value.

    Attributes:
        refs: A handle for each cell that has been visited; empty until there is one.
        at: The position of the cell that is being visited.
        height: One more than the greatest height among the cells visited so far.
        flags: The flags that the container inherits from its ancestors, such as `IN_KEY`.
        link: The container's stand-in handle, if a descendant refers back to it.
        is_restricted: The container is or holds untrusted data or omitted code, so only a
            `_LENIENT` place may reuse its row.
    """

    def __init__(self, value: Any, group: Group, cells: list[Any], at: int, flags: int) -> None:
        self.value = value
        self.group = group
        self.cells = cells
        self.refs = vec[i64]()
        self.at = at
        self.height = 0
        self.flags = flags
        self.link = NO_REF
        self.is_restricted = group.is_untrusted

    def is_at_static_data(self) -> bool:
        shape = self.group.shape
        has_static_data = shape.tail > 0 and shape.kind != wire.ATTRIBUTED
        return has_static_data and self.at == len(self.cells) - STATIC_FROM_END

    def flags_of_cell(self) -> int:
        group, flags = self.group, self.flags
        if self.at < group.shape.key_cells(len(self.cells)):
            flags |= IN_KEY
        elif self.is_at_static_data():
            flags |= IN_STATIC_DATA | (MAY_BE_CODE if group.context_holds_code else 0)
        return flags | IN_UNTRUSTED if group.is_untrusted and not flags & MAY_BE_CODE else flags


class Walk:
    """Walks a live tree depth first, and turns each value into a table row.

    Args:
        counter: Counts values, and raises past the `max_nodes` limit.
        handler_of: Gives the handler of a class.
        instead_of: Is given a value that has failed, and the error. It returns the row that is to
            stand for the value, or raises.

    Attributes:
        groups: The rows so far.
        inline: A marker that a handler returns as the group. The value then gets no row, and its
            parent stores `cells[0]` instead.
        left_out: If this function is set, it is asked about each value first, and may give the row
            that is to stand for the value.
        in_metadata: The root is the metadata, which `inspect` reads from the document alone.
        has_inlined: A value has been stored in another's place, as a number for an array.
    """

    def __init__(
        self,
        counter: LimitCounter,
        handler_of: Callable[[Any], Handler],
        instead_of: Callable[[Any, PytreeError | None], Row],
    ) -> None:
        self._counter = counter
        self._most_values: int = counter.limits.max_nodes
        self._handler_of = handler_of
        self._instead_of = instead_of
        self._handlers: list[Handler] = []
        # Keyed by the class's id, because a metaclass may make the class itself unhashable.
        self._handler_positions = IntMap()
        self.groups = Groups(counter)
        # The memo maps a finished value's id to its handle, and an unfinished value's id to minus
        # its depth. The rows keep the values alive, so no id can be reused.
        self._memo = IntMap()
        # Like `_memo`, but for values that hold untrusted data or omitted functions. See the
        # module's docstring.
        self._restricted_memo = IntMap()
        self._hashed_keys = HashedKeys()
        self._roots: list[Any] = []
        self._stack: list[_Frame] = []
        self._path_of_root: list[Any] = []
        self._most_depth = 0
        self._lists = Group(Shape(wire.LIST))
        self._tuples = Group(Shape(wire.TUPLE), True)
        self._dicts = Group(Shape(wire.DICT, None, "k", None, True))
        self.inline = Group(Shape(wire.SCALAR))
        self.left_out: Callable[[Any], Row | None] | None = None
        self.in_metadata = False
        self.has_inlined = False

    def add(self, root: Any, path: list[Any]) -> tuple[Any, int]:
        """Flatten the tree `root` and add its values to those being saved.

        The result is the pair of `root` and its handle.

        If the root is a scalar, the handle is `NO_REF`.

        `path` is put in front of the paths in errors.
        """
        self._path_of_root = path
        frame = top = _Frame(None, self._lists, [root], 0, 0)
        self._roots.append(top)
        self._stack = [top]
        visits = 0
        while True:
            frame.at = _next_non_scalar(frame.cells, frame.at)
            if frame.at < len(frame.cells):
                visits += 1
                check_every(visits)
                frame = self._visit(frame, frame.cells[frame.at])
            elif frame is not top:
                frame = self._leave()
            else:
                return top.cells[0], top.refs[0] if len(top.refs) else NO_REF

    def _visit(self, holder: _Frame, value: Any) -> _Frame:
        """Process one child. For a container, push it on the stack of containers to traverse.

        The result is the frame with which the walk continues.
        """
        known = self._memo.get(id(value), UNSEEN)
        if known == UNSEEN and self._restricted_memo.size and holder.flags_of_cell() & _LENIENT:
            known = self._restricted_memo.get(id(value), UNSEEN)
            if known != UNSEEN:
                self._note_restricted_cell(holder)
        if known != UNSEEN:
            self._refer(holder, known if known >= 0 else self._link_to(-known, holder))
            return holder
        try:
            group, cells = self._take_apart(value)
        except PytreeError as error:
            self._refer(holder, self._stand_in(holder, value, error))
            return holder
        if group is self.inline:
            holder.cells[holder.at] = cells[0]
            self.has_inlined = True
            return holder
        shape = group.shape
        at = _next_non_scalar(cells, 0) if shape.is_container or shape.tail else len(cells)
        if at < len(cells) or group.is_untrusted:
            return self._enter(_Frame(value, group, cells, at, holder.flags_of_cell()))
        key = value if group is self._tuples or shape.kind == wire.SCALAR else None
        handle = self.groups.add(group, cells, vec[i64](), 0, key)
        # Do not remember the id of a short tuple of scalars, since equal tuples are stored only
        # once anyway.
        if group is not self._tuples or len(cells) > _MOST_CELLS_UNMEMOIZED or has_nan(cells):
            self._memo.put(id(value), handle)
        self._refer(holder, handle)
        return holder

    def _take_apart(self, value: Any) -> Row:
        if self.left_out is not None and (row := self.left_out(value)) is not None:
            return row
        cls = type(value)
        if cls is dict or cls is list or cls is tuple:
            # Raise the `max_nodes` error now, before a container that is too large is copied.
            if len(value) > self._most_values:
                self._counter.add(len(value))
            if cls is not dict:
                return self._lists if cls is list else self._tuples, list(value)
            # Copy the dict, because another thread may be changing it.
            return self._dicts, self._cells_of_dict(value.copy())
        position = self._handler_positions.get(id(cls), -1)
        if position < 0:
            self._handlers.append(self._handler_of(cls))
            position = len(self._handlers) - 1
            self._handler_positions.put(id(cls), position)
            self._roots.append(cls)
        return self._handlers[position].take_apart(value)

    def _cells_of_dict(self, mapping: dict[Any, Any]) -> list[Any]:
        size, are_scalars = len(mapping), True
        cells: list[Any] = [None] * (2 * size)
        for position, (key, child) in enumerate(mapping.items()):
            cells[position] = key
            cells[size + position] = child
            are_scalars = are_scalars and is_short_scalar(key)
        if not are_scalars:
            check_dict_keys(cells[:size], self._hashed_keys)
        return cells

    def _enter(self, frame: _Frame) -> _Frame:
        depth = len(self._stack)
        if depth >= _WATCHED_FROM_DEPTH:
            self._check_not_endless(depth)
        self._memo.put(id(frame.value), -depth)
        self._stack.append(frame)
        return frame

    def _check_not_endless(self, depth: int) -> None:
        """Raise `LimitError` if the tree is so deep that it must be infinite.

        That happens if a flatten or `__reduce__` function creates a new value each time, without
        end.
        """
        # Fall back to `max_nodes` if `getallocatedblocks` returns 0, as it does under another
        # allocator.
        if not self._most_depth:
            self._most_depth = _LEVELS_PER_OBJECT * sys.getallocatedblocks() or self._most_values
        if depth > self._most_depth:
            # The error's path lists all the open containers, so drop most of them to keep it
            # readable.
            del self._stack[_WATCHED_FROM_DEPTH // 100 :]
            raise LimitError(
                "this value never ends: taking one part apart gives a new part, again and again; "
                "look at the flatten, encode or __reduce__ functions of the types on this path"
            )

    def _leave(self) -> _Frame:
        """Pop a finished container off the stack, and record it as a child of its parent.

        The result is the parent's stack frame.
        """
        frame = self._stack.pop()
        holder = self._stack[-1]
        handle: i64 = self.groups.add(frame.group, frame.cells, frame.refs, frame.height)
        if frame.link != NO_REF:
            self.groups.close_link(frame.link, handle)
        self._memo.put(id(frame.value), UNSEEN if frame.is_restricted else handle)
        if frame.is_restricted:
            self._restricted_memo.put(id(frame.value), handle)
            self._note_restricted_cell(holder)
        self._refer(holder, handle)
        return holder

    def _refer(self, holder: _Frame, handle: int) -> None:
        """Record the value that has this `handle` as the next child of the container `holder`."""
        if not len(holder.refs):
            holder.refs = no_refs(len(holder.cells))
        holder.refs[holder.at] = handle
        holder.at += 1
        holder.height = max(holder.height, self.groups.height_of(handle) + 1)

    def _note_restricted_cell(self, holder: _Frame) -> None:
        # Code omitted from a node's own context does not restrict the node itself, which is valid
        # anywhere.
        is_own_context = holder.group.context_holds_code and holder.is_at_static_data()
        if holder.flags & _LENIENT and not is_own_context:
            holder.is_restricted = True

    def _link_to(self, depth: int, holder: _Frame) -> i64:
        """Return a reference to an enclosing container, for a child that forms a cycle."""
        ancestor = self._stack[depth]
        if holder.flags_of_cell() & MAY_BE_CODE:
            # The context refers to its own node, so store a note of omission there instead of a
            # link.
            if not ancestor.flags & MAY_BE_CODE:
                return self._stand_in(holder, ancestor.value, None)
            self._note_restricted_cell(holder)
        if ancestor.link == NO_REF:
            ancestor.link = self.groups.new_link()
        return ancestor.link

    def _stand_in(self, holder: _Frame, value: Any, error: PytreeError | None) -> int:
        group, cells = self._instead_of(value, error)
        handle = self.groups.add(group, cells, vec[i64](), 0)
        if holder.flags_of_cell() & _LENIENT:
            self._note_restricted_cell(holder)
            if error is not None:
                self._restricted_memo.put(id(value), handle)
        return handle

    def handles_of(self, identities: IntMap) -> list[tuple[int, int]]:
        """Return `(reference, id)` for each already saved object whose `id` is in `identities`."""
        seen = [each for each in identities.keys() if self.handle_of(each) != UNSEEN]  # noqa: SIM118
        return sorted([(self.handle_of(identity), identity) for identity in seen])

    def handle_of(self, identity: int) -> i64:
        """Look up an already visited object by its `id()`, and return its integer handle.

        The result is `UNSEEN` if the walk has not met the object.
        """
        return self._memo.get(identity, UNSEEN)

    def clear_memo(self) -> None:
        """Clear the record of saved objects, so that the next tree is saved independently."""
        self._memo, self._restricted_memo = IntMap(), IntMap()

    def forget(self) -> None:
        """Drop all references to the tree.

        The walk and its handlers form a reference cycle, which would otherwise keep the tree alive
        until the next garbage collection.
        """
        self.clear_memo()
        self._handlers, self._roots, self._stack = [], [], []
        self._hashed_keys = HashedKeys()
        self._handler_of = self._instead_of = _after_the_end
        self.left_out = None

    # Methods through which a handler asks about the value now being walked.

    def flags(self) -> int:
        """Return bit flags, such as `IN_KEY`, for what the value being saved is nested in."""
        return self._stack[-1].flags_of_cell()

    def is_at_a_plugins_container(self) -> bool:
        """Tell whether the value being saved is a plugin's output, as opposed to user data.

        Only a leaf's whole payload and a dict of instance attributes count as such output.
        """
        frame = self._stack[-1]
        shape = frame.group.shape
        is_at_attributes = shape.tail > 0 and frame.at == len(frame.cells) - ATTRIBUTES_FROM_END
        return shape.kind == wire.LEAF or is_at_attributes

    def path(self) -> list[Any]:
        """Return the path from the root to the value now being walked."""
        path = self._path_of_root.copy()
        are_attributes = False
        for frame in self._stack[1:]:
            shape, cells = frame.group.shape, frame.cells
            in_tail = frame.at - (len(cells) - shape.tail)
            if in_tail < 0:
                position = frame.at % shape.child_cells(len(cells))
                keys = cells if shape.has_own_keys else shape.keys or range(len(cells))
                kind = shape.key_kinds[position % len(shape.key_kinds)]
                key: Any = keys[position]
                path += [GetAttrKey(key)] if are_attributes else wrap_keys(kind, [key])
            elif frame.is_at_static_data() and shape.type is not None:
                path.append(Part.inside(shape.type.label))
            are_attributes = in_tail == 1
        return path

    def ancestors(self) -> list[Any]:
        """Return the containers between the root and the value now being walked."""
        return [frame.value for frame in self._stack[1:]]

    def siblings_like(self, value: Any) -> list[Any]:
        """Return `value` and its later siblings of the same class, skipping any already seen."""
        frame, cls = self._stack[-1], type(value)
        found: list[Any] = []
        seen = IntMap()
        # `value` is not the container's own cell if a plugin has substituted it for a refused
        # value.
        is_a_cell = frame.cells[frame.at] is value
        for cell in frame.cells[frame.at :] if is_a_cell else [value]:
            is_new = type(cell) is cls and self.handle_of(id(cell)) == UNSEEN
            if is_new and not seen.get(id(cell), 0):
                seen.put(id(cell), 1)
                found.append(cell)
        return found

    def cells_left(self) -> int:
        """Count the current container's children that have not been visited yet."""
        frame = self._stack[-1]
        return len(frame.cells) - frame.at

    def __contains__(self, identity: object) -> bool:
        """Tell whether `identity` is the id of an ancestor of the value now being walked."""
        return isinstance(identity, int) and UNSEEN < self.handle_of(identity) < 0


def _next_non_scalar(cells: list[Any], start: int) -> int:
    end = len(cells)
    while start < end and is_short_scalar(cells[start]):
        start += 1
    return start


def _after_the_end(*arguments: Any) -> Any:
    raise RuntimeError("the walk has ended")
