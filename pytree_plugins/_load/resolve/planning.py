"""The stage that resolves types: all that a load needs is found before any array is read."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..._base.errors import PytreeError, invalid
from ..._base.geometry import c_strides
from ..._base.placeholder import StoredType
from ..._base.scalars import BUILTIN_OF_NAME
from ..._document import graph, wire
from ..._document.entries import marked_entries, numbers_of
from ..._document.graph import Marks, Stretch
from ..._document.hashing import Hashing
from ..._document.layouts import AnyArray, ArrayLayout, StoredArray, StoredShards
from ..._document.scheduling import Cycle, schedule
from ..._objects.object_types import is_by_trust
from ..._trust import addresses
from ..._trust.callables import declared_callables_given_to_code, declared_class, requirement_for
from ..._trust.finder import Unknown
from ..._trust.resolving import NamedValue
from ..subtree import Subtree
from .conversions import AS_SAVED, Conversion, Destination, Target, conversion_for
from .missing import Missing
from .resolver import Resolver

_STACKED_FROM = 16
# A stacked array has one more axis than its rows, and every framework must support that many.
_MOST_STACKED_AXES = 16


class PlannedArray(NamedTuple):
    """An array that a load will read and build.

    Attributes:
        number: The number of the array's entry.
        conversion: How to make it; `None` for long bytes.
        is_stack: The array is a stack that stands for the entries from `number` on, one for each
            index of its first axis.
    """

    number: int
    array: AnyArray
    conversion: Conversion | None
    is_stack: bool = False


class Plan(NamedTuple):
    """What to read and build.

    Attributes:
        tree: The stored tree.
        arrays: The arrays that are to be read.
        lazy: The arrays that are to become lazy arrays, each with its number and its target.
        steps: The other entries in the order of building: each after its children, or within a
            `Cycle`.
        entry_count: How many entries there are in all.
        declarations: The declaration of each stored type. Types that are absent become
            placeholders.
        device: `device=`, for leaves that live on a device.
        has_placeholders: Whether any value will become a `Placeholder`.
    """

    tree: Subtree
    arrays: list[PlannedArray]
    lazy: list[tuple[int, AnyArray, Target]]
    steps: list[Stretch | Cycle]
    entry_count: int
    declarations: dict[StoredType, Any]
    device: Any
    has_placeholders: bool


def plan(
    tree: Subtree,
    resolver: Resolver,
    destination: Destination = Destination(),  # noqa: B008 (It is immutable.)
    targets: Mapping[int, Target] | None = None,
    *,
    roots: list[int] | None = None,
    are_keys: bool = False,
    keep_unknown: bool,
) -> Plan:
    """Find the class for each value in the file, and the order in which to build the values.

    If `roots` is given, only those entries and their contents are planned.

    With `keep_unknown`, unknown values become placeholders instead. `targets` has what a template
    asks of each array, by its number. With `are_keys`, the caller is going to hash the roots.
    """
    roots, targets = numbers_of([tree.root]) if roots is None else roots, targets or {}
    marks = graph.reachable(tree.table, roots)
    pinned = _in_static_data(tree, marks) if destination.framework is not None else None

    def target_of(number: int) -> Target:
        return destination.overrule(targets.get(number, AS_SAVED), bool(pinned and pinned[number]))

    if (targets or pinned is not None) and (stripped := _stripped(tree, marks, target_of)):
        tree = tree.forked().redirected(stripped)
        roots = [stripped.get(root, root) for root in roots]
        marks = graph.reachable(tree.table, roots)
    stretches, entry_count = graph.stretches(tree.table, marks), marks.count(1)
    if resolver.has_objects:
        _import_trusted(tree, stretches, resolver, keep_unknown)
    planner, may_be_lazy = _Planner(tree, resolver, target_of), []
    for run, start, end in stretches:
        if run.shape.kind == wire.BYTES or (
            run.shape.kind == wire.ARRAY
            and (destination.assembling or type(run.cells[0]) is not StoredShards)
        ):
            marks[start:end] = bytes(end - start)
            if destination.lazy and run.shape.kind == wire.ARRAY:
                may_be_lazy.append((run, start, end))
                continue
            are_alike = not targets or _have_one_target(targets, start, end)
            is_pinned = pinned is not None and pinned.find(1, start, end) >= 0
            planner.add_arrays((run, start, end), are_alike and not is_pinned)
        else:
            planner.add_others((run, start, end))
    if may_be_lazy:
        planner.add_lazy_arrays(may_be_lazy, stretches)
    planner.drop_untrusted_callables(stretches)
    if planner.missing.unmet and not keep_unknown:
        raise planner.missing.error()
    if resolver.document.may_name_an_address:
        class_of = partial(declared_class, planner.declarations)
        if (number := addresses.entry_with_an_address(tree.table, stretches, class_of)) is not None:
            raise tree.located(invalid(addresses.PROBLEM), number)
    hashing = Hashing(tree.table, planner.declarations)
    hashing.check(stretches, resolver.document.limits, tree.located, roots if are_keys else [])
    steps, unmet = schedule(hashing, roots, marks, tree.located), bool(planner.missing.unmet)
    arrays, lazy, declarations = planner.arrays, planner.lazy, planner.declarations
    return Plan(tree, arrays, lazy, steps, entry_count, declarations, destination.device, unmet)


def _have_one_target(targets: Mapping[int, Target], start: int, end: int) -> bool:
    """Tell whether arrays `start` to `end` load with the same framework, device and dtype.

    A device that is more than a name may be a sharding, which is about the axes of one array.
    """
    wanted = [targets.get(number, AS_SAVED) for number in range(start, end)]
    return isinstance(wanted[0].device, str | None) and wanted.count(wanted[0]) == len(wanted)


class _Planner:
    """Finds the declaration for each entry of a plan, and records the types that have none."""

    def __init__(
        self, tree: Subtree, resolver: Resolver, target_of: Callable[[int], Target]
    ) -> None:
        self._tree, self._resolver, self._target_of = tree, resolver, target_of
        self._conversions: dict[object, tuple[Conversion, Unknown | None]] = {}
        self.missing = Missing(tree, resolver.walker.registry)
        self.arrays: list[PlannedArray] = []
        self.lazy: list[tuple[int, AnyArray, Target]] = []
        self.declarations: dict[StoredType, Any] = {}

    def add_others(self, stretch: Stretch) -> None:
        run, start, end = stretch
        stored_type = run.shape.type
        if run.shape.kind == wire.OMITTED:
            for number in range(start, end):
                self.missing.add_code(run.cells[run.start(number)], number)
        if stored_type is None or stored_type in self.declarations:
            return
        if run.shape.kind != wire.CLASS or stored_type.name not in BUILTIN_OF_NAME:
            try:
                answer = self._resolver.resolve(stored_type)
            except PytreeError as error:
                raise self._tree.located(error, start)
            if isinstance(answer, Unknown):
                self.missing.add_type(stored_type, answer, range(start, end))
            else:
                self.declarations[stored_type] = answer

    def drop_untrusted_callables(self, stretches: list[Stretch]) -> None:
        """Mark untrusted callables as unloadable if code such as `__setstate__` would get them.

        They are treated as unknown types.
        """
        advice = "it can be called, and it lies within an object whose code the load runs"
        given = declared_callables_given_to_code(self._tree.table, stretches, self.declarations)
        for stored, users in given.items():
            if not self._resolver.allows_callable(stored, self.declarations[stored].cls):
                unknown = Unknown(advice, lacks=(requirement_for(stored),))
                self.missing.add_type(stored, unknown, users)
                del self.declarations[stored]

    def add_arrays(self, stretch: Stretch, have_one_target: bool) -> None:
        run, start, end = stretch
        arrays = run.cells[run.start(start) : run.start(end)]
        if run.shape.kind == wire.BYTES:
            self.arrays += [PlannedArray(n, array, None) for n, array in enumerate(arrays, start)]
            return
        if have_one_target and len(arrays) >= _STACKED_FROM and type(arrays[0]) is StoredArray:
            conversion = self._conversion(start, arrays[0].layout, 0)
            if conversion.can_unstack and len(arrays[0].layout.shape) <= _MOST_STACKED_AXES:
                self.arrays.append(PlannedArray(start, self._stack(arrays), conversion, True))
                return
        for number, array in enumerate(arrays, start):
            self.arrays.append(PlannedArray(number, array, self._conversion(number, array.layout)))

    def add_lazy_arrays(self, of_arrays: list[Stretch], stretches: list[Stretch]) -> None:
        """Decide which arrays of a lazy load stay unread, and which must be read at once.

        An array must be read if a plugin needs it, or if it shares memory with such an array.
        """
        needed = self._needed_by_plugins(stretches)
        arrays = [
            (number, run.cells[run.start(number)])
            for run, start, end in of_arrays
            for number in range(start, end)
        ]
        read = {getattr(array, "buffer", array) for number, array in arrays if needed[number]}
        for number, array in arrays:
            if getattr(array, "buffer", array) in read:
                conversion = self._conversion(number, array.layout)
                self.arrays.append(PlannedArray(number, array, conversion))
            else:
                self.lazy.append((number, array, self._target_of(number)))

    def _needed_by_plugins(self, stretches: list[Stretch]) -> Marks:
        """Find the values that a lazy load cannot put off reading, since a plugin needs them.

        Those are the contents of keys, contexts, payloads, opaque nodes and nodes that need an
        upgrade.
        """
        known = [s for s in stretches if s[0].shape.type in self.declarations]
        roots = graph.static_refs([*known, *(s for s in stretches if s[0].shape.kind == wire.DICT)])
        for run, start, end in known:
            stored: Any = run.shape.type
            if run.shape.kind == wire.NODE and (
                self._resolver.is_opaque(stored) or self._resolver.is_outdated(stored)
            ):
                roots += range(start, end)
        return graph.reachable(self._tree.table, roots)

    def _stack(self, arrays: Sequence[StoredArray]) -> StoredArray:
        """View similar arrays that lie at regular intervals in the file as one stacked array."""
        row, starts = arrays[0].layout, self._resolver.document.buffers.starts
        step = starts[arrays[1].buffer] - starts[arrays[0].buffer]
        shape, strides = (len(arrays), *row.shape), (step, *c_strides(row.shape, row.itemsize))
        layout = ArrayLayout(
            row.type, row.dtype, row.itemsize, shape, strides, row.device, row.info
        )
        return StoredArray(layout, arrays[0].buffer, 0)

    def _conversion(self, number: int, layout: ArrayLayout, users: int = 1) -> Conversion:
        target = self._target_of(number)
        key = (layout, target.framework, id(target.device), target.dtype)
        if key not in self._conversions:
            try:
                conversion, _ = self._conversions[key] = conversion_for(
                    layout, target, self._resolver
                )
            except PytreeError as error:
                raise self._tree.located(error, number)
            if conversion.saved_as is not None and conversion.declaration is not None:
                self.declarations[conversion.saved_as] = conversion.declaration
        conversion, unknown = self._conversions[key]
        if unknown is not None and layout.type is not None:
            self.missing.add_type(layout.type, unknown, range(number, number + users))
        return conversion


def _import_trusted(
    tree: Subtree, stretches: list[Stretch], resolver: Resolver, keep_unknown: bool
) -> None:
    """Check that every name in the file is trusted, and only then import their modules.

    Undeclared records are looked for afterwards, so they may be found in those modules too.
    """
    users: dict[StoredType, list[Stretch]] = {}
    for stretch in stretches:
        if (stored_type := stretch[0].shape.type) is not None and is_by_trust(stored_type):
            users.setdefault(stored_type, []).append(stretch)
    missing = Missing(tree, resolver.walker.registry)
    for stored_type in () if keep_unknown else users:
        if (unknown := resolver.untrusted(stored_type)) is not None:
            for _, start, end in users[stored_type]:
                missing.add_type(stored_type, unknown, range(start, end))
    if missing.unmet:
        raise missing.error()
    for stored_type, of_type in users.items():
        answer = resolver.resolve(stored_type)
        kind = wire.CLASS if isinstance(answer, NamedValue) else wire.NODE
        for run, start, _ in () if isinstance(answer, Unknown) else of_type:
            if run.shape.kind != kind:
                raise tree.located(
                    invalid(f"{stored_type.label} is stored as the wrong kind"), start
                )


def _in_static_data(tree: Subtree, marks: Marks) -> Marks:
    """Flag the values that lie inside a dict key or inside data that a plugin encoded.

    Such data is a leaf's payload or a node's context.
    """
    return graph.reachable(tree.table, graph.static_refs(graph.stretches(tree.table, marks)))


def _stripped(tree: Subtree, marks: Marks, target_of: Callable[[int], Target]) -> dict[int, int]:
    """Find the arrays whose attributes are dropped by a change such as torch to NumPy.

    The result maps the number of each such entry to the number of the array without attributes.

    The attributes belong to the framework that saved the array, and stay behind with it.
    """
    return {
        entry.number: array.number
        for entry in marked_entries(tree.table, marks, wire.ATTRIBUTED)
        if (array := entry.static).kind == wire.ARRAY
        and target_of(array.number).changes_framework(array.value.layout)
    }
