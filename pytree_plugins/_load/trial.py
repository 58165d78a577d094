"""The trial of a load in place, which builds the tree on new containers before the state changes.

The trial's objects are thrown away. So none of their code may get one of the caller's live values:
a `__setstate__` would see the state's old arrays, and a `__del__` could close the caller's file.
An object whose code would get a live array is tried with a copy of the file's array, if all such
copies are small. Any other object that holds a live value is left out of the trial, and only its
other parts are tried.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._base.placeholder import StoredType
from .._document import graph, wire
from .._document.entries import Entry, add_entry, add_live_value
from .._document.layouts import AnyArray
from .._document.table import Shape
from .._objects import hooks, object_types
from .._objects.names import Name
from .._types.classes import has_finalizer
from .._types.records import RecordNode
from .resolve.conversions import Target
from .resolve.planning import Plan
from .subtree import Subtree

_MOST_COPIED_BYTES = 32 << 20


class Copy(NamedTuple):
    """The file's array that is to fill one of the state's arrays, and the form to read it in."""

    array: AnyArray
    target: Target


class Trial(NamedTuple):
    """What to plan and build for a trial.

    Attributes:
        tree: The tree, in which no object with code of its own holds a live value.
        roots: The entries to build.
        targets: For each of the file's arrays that stands in for a live one, the framework, device
            and dtype to read it with.
    """

    tree: Subtree
    roots: list[int]
    targets: dict[int, Target]


def trial_of(planned: Plan, roots: list[int], copies: Mapping[int, Copy]) -> Trial | None:
    """Plan a dry run of `load_into` in which no `__setstate__` gets the user's arrays.

    The result is `None` if the real plan is already safe to use for the dry run.

    The real plan can serve if it hands none of the caller's live values to any object's code.

    `roots` are the entries that the plan builds. `copies` has the file's array for each live array,
    by the live array's id.
    """
    table = planned.tree.table
    marks = graph.reachable(table, roots)
    stretches = graph.stretches(table, marks)
    with_code = {
        number
        for run, start, end in stretches
        if _runs_code(run.shape, planned.declarations)
        for number in range(start, end)
    }
    given_to_code = graph.stretches(table, graph.reachable(table, with_code))
    live = {
        number: copies.get(id(Entry(table, number).value))
        for run, start, end in given_to_code
        if run.shape.kind == wire.LIVE_VALUE
        for number in range(start, end)
    }
    if not live:
        return None
    copied = {number: copy for number, copy in live.items() if copy is not None}
    if sum(copy.array.layout.nbytes for copy in copied.values()) > _MOST_COPIED_BYTES:
        copied = {}
    left_out = with_code & graph.holders_of(table, marks, live.keys() - copied, table.refs_of)
    roots = [*roots, *(part for number in left_out for part in table.refs_of(number))]
    tree = planned.tree.forked()
    changes = {number: add_live_value(tree.table, object()).number for number in left_out}
    targets = {}
    for number, (array, target) in copied.items():
        changes[number] = add_entry(tree.table, Shape(wire.ARRAY), [array]).number
        targets[changes[number]] = target
    return Trial(tree.redirected(changes), [changes.get(n, n) for n in roots], targets)


def _runs_code(shape: Shape, declarations: Mapping[StoredType, Any]) -> bool:
    """Tell whether creating or deleting a value can run code outside the standard library."""
    stored = shape.type
    if shape.kind not in (wire.NODE, wire.LEAF) or stored is None or stored not in declarations:
        return False
    declaration = declarations[stored]
    cls = declaration.cls
    if has_finalizer(cls) or stored.version != declaration.version:
        return True
    if object_types.is_by_trust(stored):
        is_new = stored.name == object_types.NEW and not stored.setter
        is_plain = is_new and shape.key_kinds == "a" and hooks.holds_only_attributes(cls)
        return not is_plain or hooks.hashes_by_value(cls)
    return type(declaration) is not RecordNode and not Name.of_class(cls).is_standard
