"""Build all the rows of a run, from live columns."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any

from .._base.errors import from_plugin
from .._base.keys import Key
from .._base.placeholder import StoredType
from .._document.columns import Column, array_indices, picked
from .._document.runs import Run, children_by_row, keys_by_row, or_nones, pieces
from .._document.stored import StoredLeaf, StoredNode
from .._types.declarations import LeafType, TypeDeclaration
from .._types.tables import Tabular
from .construct import decode, distinct, set_attributes, unflatten
from .resolve.planning import Plan


class Numbered:
    """Live values, by the numbers that columns know them by."""

    def __init__(self) -> None:
        self._entries: list[Any] = []
        self._arrays: list[Any] = []

    def put(self, number: int, values: list[Any]) -> None:
        """Add the value of a number, and those of the entries or arrays that follow it."""
        table, first = (self._entries, number) if number >= 0 else (self._arrays, ~number)
        table += repeat(None, first - len(table))
        table[first : first + len(values)] = values

    def values(self, column: Column) -> list[Any]:
        """Return the values of a column."""
        entries, arrays, numbers = self._entries, self._arrays, column.numbers
        low, high = column.bounds() if numbers else (0, 0)
        if low >= 0:
            return column.merged(picked(entries, numbers))
        if high < 0:
            return column.merged(picked(arrays, array_indices(numbers)))
        return column.merged([entries[n] if n >= 0 else arrays[~n] for n in numbers])


def build_rows(
    run: Run[list[Any]], stored_type: StoredType | None, plan: Plan, made: list[Any]
) -> None:
    """Append each row to `made`, whose length thus tells which row an error is about."""
    if stored_type is None:
        made += _containers(run)
        return
    declaration = plan.declarations[stored_type]
    is_current = stored_type.version == declaration.version
    if run.kind == "node":
        values = _by_columns(run, declaration) if is_current else None
        if values is None:
            values = _nodes(run, stored_type, declaration)
    elif is_current and isinstance(declaration, LeafType) and plan.device is None:
        values = _leaves(declaration, run.static or [])
    else:
        leaf = StoredLeaf(stored_type, None)
        values = (decode(declaration, leaf, part, plan.device) for part in or_nones(run.static))
    if run.attributes is not None:
        values = map(set_attributes, repeat(declaration), values, run.attributes)
    try:
        made += values
    except Exception as error:
        raise from_plugin(error, "rebuild", stored_type.label)
    if len(made) != run.count:  # A `StopIteration` out of a plugin would pass for the end.
        raise from_plugin(StopIteration(), "rebuild", stored_type.label)


def _containers(run: Run[list[Any]]) -> Any:
    if run.keys is None:
        return map(list if run.kind == "list" else tuple, children_by_row(run))
    dicts: list[dict[Any, Any]] = []
    try:
        if run.lengths is None:
            dicts += map(dict, map(zip, repeat(run.keys), children_by_row(run)))
        else:
            dicts += map(dict, pieces(zip(run.keys, run.children[0], strict=True), run.lengths))
    except Exception:  # A key has no hash; the careful way says which.
        dicts.clear()
    if dicts and sum(map(len, dicts)) == sum(map(len, run.children)):
        return dicts
    rows = zip(keys_by_row(run), children_by_row(run), strict=True)
    return (distinct(keys, list(children)) for (_, keys), children in rows)


def _by_columns(run: Run[list[Any]], declaration: TypeDeclaration) -> Any:
    """Make records or objects a field at a time, if their class allows that; else give `None`."""
    is_table = run.lengths is None and run.key_kinds == "a" and run.static is None
    if not (is_table and isinstance(declaration, Tabular) and run.keys is not None):
        return None
    if len(set(run.keys)) != len(run.keys):
        return None
    try:
        return declaration.from_columns(dict(zip(run.keys, run.children, strict=True)))
    except (TypeError, AttributeError):  # The class has changed; a single row will say how.
        return None


def _leaves(declaration: LeafType, payloads: list[Any]) -> Iterable[Any]:
    if declaration.decode_many is not None:
        with suppress(Exception):  # One at a time, it will be clear which is at fault.
            if (values := declaration.decode_many(payloads)) is not None:
                return values
    return map(declaration.decode, payloads)


def _nodes(
    run: Run[list[Any]], stored_type: StoredType, declaration: TypeDeclaration
) -> Iterator[Any]:
    keys: list[Key] = []
    last = None
    for row_keys, children, context in zip(  # noqa: B905
        keys_by_row(run), children_by_row(run), or_nones(run.static)
    ):
        if row_keys is not last:  # Rows with the same keys share one tuple.
            kinds, bare_keys = last = row_keys
            node = StoredNode(stored_type, (), kinds, ())
            keys = node.keyed(bare_keys)
            distinct(bare_keys if len(kinds) == 1 else keys, keys)
        yield unflatten(declaration, node, keys, list(children), context)
