"""Match a stored tree against a state that is to be filled in place.

Each of the state's arrays takes the place of the stored one, and is listed for its caller to fill.
Each mutable container is *entered*: the builder will empty and fill it, and not make a new one.
"""

from collections.abc import Callable, MutableMapping, MutableSequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..._base.array import ArraySpec, describe
from ..._base.errors import UnsupportedTypeError
from ..._base.keys import GetAttrKey, KeyPath, bare
from ..._base.scalars import SCALARS, is_hashable
from ..._base.sharded import ShardedArray
from ..._base.short_scalars import is_short_scalar
from ..._base.text import brief, class_name
from ..._base.trampoline import Recursion
from ..._document import graph, wire
from ..._document.entries import (
    Entry,
    add_container,
    array_of,
    is_container,
    kind_of,
    marked_entries,
    numbers_of,
)
from ..._document.labels import description
from ..._document.table import Shape
from ..._objects.attributes import class_attribute, slots_of, state_of
from ..._objects.reduction import reduce
from ..._trees.nodes import Node, is_ordinary, keys_of
from ..._types.rebuilding import is_argument, named_children
from ..resolve.resolver import Resolver
from ..subtree import Subtree
from .keys import KeyFinder
from .matcher import Matcher
from .mismatch_report import MismatchReport
from .scalar_rows import Containers, ScalarRows
from .specs import is_array_like


class ArrayPair(NamedTuple):
    """An array in the caller's state, paired with the stored array that will be copied into it."""

    path: KeyPath
    given: Any
    spec: ArraySpec
    stored: Entry


class _Filling:
    """How the first container of a stored shape was filled. Later ones are filled the same way.

    Attributes:
        is_entered: The state's container was filled. Otherwise it is immutable, and was replaced.
        has_items: The container has items, which must be cleared first.
        read_attributes: Gives a container's instance attributes, if its declaration keeps any.
    """

    def __init__(self, node: Node, is_entered: bool, has_items: bool) -> None:
        self.is_entered = is_entered
        self.has_items = has_items
        self.read_attributes: Any = node.declaration and node.declaration.attributes


class StateMatcher(Matcher):
    """Plans a `load_into` by matching the file with the state. It does not change the state.

    Args:
        array_spec: Describes the arrays that are to be filled; gives `None` for other values.

    Attributes:
        pairs: Each array of the state, with its stored array.
        into: For the number of each entered container, a function that empties and returns it.
    """

    def __init__(
        self,
        tree: Subtree,
        resolver: Resolver,
        keys: KeyFinder,
        report: MismatchReport,
        array_spec: Callable[[Any], ArraySpec | None],
    ) -> None:
        super().__init__(tree, resolver, keys, report)
        self._array_spec = array_spec
        self.pairs: list[ArrayPair] = []
        self.into: dict[int, Callable[[], Any]] = {}
        # The user's containers that `load_into` will overwrite in place, keyed by `id`.
        self._entered: dict[int, Any] = {}
        # The ids of the caller's containers that are known to hold no array.
        self._array_free: dict[int, Any] = {}
        self._objects_open = 0
        self._fillings: dict[Shape, _Filling] = {}
        self.scalar_rows = ScalarRows(self.table, self._enter_as_stored)
        entries = marked_entries(
            self.table, self.marks, wire.ARRAY, wire.ATTRIBUTED, wire.LIVE_VALUE
        )
        arrays = [entry.number for entry in entries if self.stored_spec(entry) is not None]
        self._holds_arrays = graph.holders_of(self.table, self.marks, arrays, self._children_of)

    def result(self, state: Any) -> Subtree:
        """Return the saved tree, adapted for loading into the caller's `state`.

        Mismatches between the two are added to `self.report`.

        In the result, the state's own arrays take the places of the stored arrays.
        """
        root = self.match(state)
        is_filled = isinstance(root, Entry) and (root.number in self.into or self.pairs)
        if not (is_filled or self.report.lines or self._is_rebuilt(root)):
            problem = f"{class_name(type(state))}, which cannot be filled in place; use load"
            self.report.differ(self.path, description(self.tree.root), problem)
        return self.tree.at(root).redirected(
            {n: new for n, new in self.changed.items() if n != new}
        )

    def _is_rebuilt(self, root: Any) -> bool:
        """Tell whether the root is an immutable container, which `load_into` builds anew."""
        is_opaque = kind_of(root) == wire.NODE and self.resolver.is_opaque(root.type)
        return is_container(root) and not is_opaque

    def _children_of(self, number: int) -> list[int]:
        entry = Entry(self.table, number)
        return [] if self._is_opaque_leaf(entry) else numbers_of(entry.children)

    def _is_opaque_leaf(self, stored: Any) -> bool:
        """Tell whether `load_into` replaces a value whole instead of filling it in place.

        This concerns the containers that tree operations treat as leaves, such as data frames.
        """
        is_node = kind_of(stored) == wire.NODE and not self.is_object(stored)
        return is_node and self.resolver.is_opaque(stored.type)

    def spec_of(self, value: Any) -> ArraySpec | None:
        return self._array_spec(value)

    def stored_spec(self, stored: Any) -> ArraySpec | None:
        """Return the shape and dtype of a stored dense array, or `None` for any other value."""
        if (array := array_of(stored)) is not None:
            return ArraySpec(array.layout.shape, array.layout.dtype)
        if kind_of(stored) != wire.LIVE_VALUE:
            return None
        if isinstance(stored.value, ShardedArray):
            return ArraySpec(stored.value.shape, stored.value.dtype)
        return self.spec_of(stored.value)

    def fit_leaf(self, stored: Any, template: Any) -> Any:
        spec, found = self.spec_of(template), self.stored_spec(stored)
        if self._objects_open and (spec is None or not self._has_filler(template)):
            # Inside an ordinary object, a value that cannot be filled in place is simply loaded
            # anew.
            return stored
        is_array = found is not None or (
            kind_of(stored) == wire.LEAF and is_array_like(self.resolver.resolve(stored.type))
        )
        if spec is not None and is_array:
            self.pairs.append(ArrayPair(tuple(self.path), template, spec, stored))
            if stored.kind == wire.ATTRIBUTED:
                self.note_change(stored.static, self.live(template))
            return self.note_change(stored, self.live(template))
        if spec is not None or found is not None:
            self._differ(stored, template)
        return stored

    def _has_filler(self, array: Any) -> bool:
        return getattr(self.walker.declaration(type(array)), "filler", None) is not None

    def _differ(self, stored: Any, template: Any) -> None:
        found, spec = self.stored_spec(stored), self.spec_of(template)
        is_scalar = is_hashable(type(template)) and type(template) in SCALARS
        other = brief(template) if is_scalar else class_name(type(template))
        self.report.differ(
            self.path,
            describe(found.dtype, found.shape) if found else description(stored),
            describe(spec.dtype, spec.shape) if spec else other,
        )

    def fit(self, stored: Any, template: Any, fill_only: bool = False) -> Recursion[Any]:
        is_object = self.is_object(stored)
        self._objects_open += is_object
        is_replaced = self._is_opaque_leaf(stored) and self.spec_of(template) is None
        result = yield from super().fit(stored, template, fill_only or is_replaced)
        self._objects_open -= is_object
        return result

    def can_match(self, stored: Entry, template: Any) -> bool:
        if super().can_match(stored, template):
            return True
        # A state dict may be an `OrderedDict` on one side, and a `dict` on the other.
        are_mappings = isinstance(template, MutableMapping) and stored.key_kinds == "k"
        is_mapping = issubclass(self.class_of(stored) or object, MutableMapping)
        return are_mappings and is_mapping and not self._comes_as_saved(stored, template)

    def fit_other(self, stored: Any, template: Any, is_node: bool) -> Recursion[Any]:
        if not self._comes_as_saved(stored, template):
            self._differ(stored, template)
        return stored
        yield

    def keys_may_differ(self, stored: Entry, template: Any) -> bool:
        if stored.key_kinds == "i":
            return self._is_array_free(stored, template)
        return self.report.strict and self._comes_as_saved(stored, template)

    def _comes_as_saved(self, stored: Any, template: Any) -> bool:
        """Tell whether `load_into` can replace a value outright rather than fill it in place.

        The user's value must hold no arrays. The file's value may hold some only inside an ordinary
        object.
        """
        is_root = len(self.path) == len(self.tree.path)
        return (not is_root or self.is_object(stored)) and self._is_array_free(stored, template)

    def _is_array_free(self, stored: Any, template: Any) -> bool:
        in_file = isinstance(stored, Entry) and stored.number in self._holds_arrays
        return (bool(self._objects_open) or not in_file) and not self._has_arrays(template)

    def _has_arrays(self, template: Any) -> bool:
        seen, pending = {id(template): template}, [template]
        for value in pending:
            if id(value) in self._array_free:
                continue
            if self.spec_of(value) is not None:
                return True
            if is_ordinary(type(value), self.walker) and self.resolver.trusts(type(value)):
                with suppress(UnsupportedTypeError):
                    value = reduce(value).stored
            _, children = self.walker.open(value) or (None, ())
            for child in children:
                if not is_short_scalar(child) and id(child) not in seen:
                    seen[id(child)] = child
                    pending.append(child)
        self._array_free |= seen
        return False

    def finish(self, stored: Entry, template: Any, node: Node, fitted: Entry) -> Entry:
        # The state uses this container at two paths, where the file has two containers. So build a
        # new one here.
        if id(template) in self._entered:
            return fitted
        kind, tail = stored.kind, [fitted.static, fitted.attributes]
        if not self._can_fill(stored, template, node):
            if not (isinstance(template, MutableMapping) and stored.key_kinds == "k"):
                if _is_frozen(template):
                    self._allow_rows_like(stored, node, _Filling(node, False, False))
                return fitted
            kind = wire.DICT
        entered = add_container(
            self.table,
            kind,
            fitted.keys,
            fitted.children,
            fitted.key_kinds,
            fitted.type if kind == wire.NODE else None,
            tail if kind == wire.NODE else (),
        )
        stale = _stale_attributes(entered, node) if "a" in entered.key_kinds else []
        has_items = isinstance(template, MutableMapping | MutableSequence) and not (
            entered.key_kinds == "a" and all(type(key) is GetAttrKey for key in keys_of(node))
        )
        self._entered[id(template)] = template
        self.into[entered.number] = partial(_emptied, template, has_items, stale)
        if kind == stored.kind and fitted == stored and not stale:
            self._allow_rows_like(stored, node, _Filling(node, True, has_items))
        return entered

    def _allow_rows_like(self, stored: Entry, node: Node, filling: _Filling) -> None:
        """Enable a faster check for later containers that have the same class as `node`.

        This applies only to containers that hold only scalars.
        """
        # Whether a node can be filled depends on its keys, so skip only nodes whose shape fixes the
        # keys.
        has_known_keys = stored.kind != wire.NODE or stored.shape.keys is not None
        if has_known_keys and self.scalar_rows.allow(stored.shape, node):
            self._fillings[stored.shape] = filling

    def _enter_as_stored(self, containers: Containers) -> bool:
        """Schedule the user's `containers` to be refilled from the file by `load_into`.

        The containers hold no arrays.

        If a container is shared, on either side, return false and leave them all to `fit`.
        """
        runs = self.table.runs
        for position, (number, template) in enumerate(containers):
            read_attributes = self._fillings[runs[number].shape].read_attributes
            if number in self.changed or id(template) in self._entered:
                return False
            if read_attributes is not None and read_attributes(template):
                return False
            for earlier in range(position):
                if containers[earlier][0] == number or containers[earlier][1] is template:
                    return False
        for number, template in containers:
            filling = self._fillings[runs[number].shape]
            if filling.is_entered:
                # Mark the file's container as handled, so that it is not compared with the user's
                # again.
                self.changed[number] = number
                self._entered[id(template)] = template
                self.into[number] = partial(_emptied, template, filling.has_items, [])
        return True

    def _can_fill(self, stored: Entry, template: Any, node: Node) -> bool:
        """Tell whether the caller's container can be overwritten in place from the file."""
        if stored.kind != wire.NODE:
            return stored.kind != wire.TUPLE and self.class_of(stored) is type(template)
        declaration = self.resolver.resolve(stored.type)
        if getattr(declaration, "cls", None) is not type(template) or _is_frozen(template):
            return False
        named = named_children(stored.key_kinds, stored.keys, stored.children)
        has_arguments = any(is_argument(name) and not _is_empty(named[name]) for name in named)
        is_collection = isinstance(template, MutableMapping | MutableSequence)
        has_only_names = len(named) == stored.size and all(
            type(key) is GetAttrKey for key in keys_of(node)
        )
        can_fill = getattr(declaration, "fill", None) is not None and not has_arguments
        return can_fill and (is_collection or has_only_names)


def _is_empty(stored: Any) -> bool:
    return kind_of(stored) == wire.TUPLE and not stored.size


def _is_frozen(value: Any) -> bool:
    cls = type(value)
    is_frozen = getattr(class_attribute(cls, "__dataclass_params__"), "frozen", False)
    by_attrs = getattr(class_attribute(cls, "__setattr__"), "__name__", "") == "_frozen_setattrs"
    return bool(is_frozen or by_attrs or isinstance(value, tuple))


def _stale_attributes(stored: Entry, node: Node) -> list[str]:
    """List the attributes that the caller's object has but the file lacks.

    `load_into` deletes these attributes.
    """
    own = [bare(key) for key in keys_of(node) if type(key) is GetAttrKey]
    kept = {*stored.keys, *(stored.attributes.keys if stored.attributes else ())}
    return [name for name in (*own, *(node.attributes or ())) if name not in kept]


def _emptied(container: Any, has_items: bool, stale: list[str]) -> Any:
    if has_items:
        container.clear()
    for name in state_of(container, slots_of(type(container))).keys() & stale if stale else ():
        object.__delattr__(container, name)
    return container
