"""Build all the rows of a run, from live columns."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

from .._document.runs import Run, children_by_row, keys_by_row, or_nones, pieces
from .._document.stored import StoredLeaf, StoredNode
from .._model.declarations import LeafType, TypeDeclaration
from .._model.errors import from_plugin
from .._model.keys import Key
from .._model.placeholder import StoredType
from .._model.tables import Tabular
from .making import decode, distinct, set_attributes, unflatten
from .planning import Plan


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
        values = (is_current and _by_columns(run, declaration)) or _nodes(
            run, stored_type, declaration
        )
    elif is_current and isinstance(declaration, LeafType) and plan.device is None:
        values = map(declaration.decode, or_nones(run.static))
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


def _nodes(
    run: Run[list[Any]], stored_type: StoredType, declaration: TypeDeclaration
) -> Iterator[Any]:
    keys: list[Key] = []
    last = None
    for shape, children, context in zip(  # noqa: B905
        keys_by_row(run), children_by_row(run), or_nones(run.static)
    ):
        if shape is not last:
            kinds, bare_keys = last = shape
            node = StoredNode(stored_type, (), kinds, ())
            keys = node.keyed(bare_keys)
            distinct(bare_keys if len(kinds) == 1 else keys, keys)
        yield unflatten(declaration, node, keys, list(children), context)
