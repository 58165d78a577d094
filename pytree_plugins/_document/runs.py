"""Parse a file's run entry, which stores many rows by columns, back into the order of rows."""

# `Optional` is used because `Column` is a string alias, so `Column | None` would fail.
from __future__ import annotations

from collections.abc import Callable
from sys import intern
from typing import Any

from librt.vecs import vec
from mypy_extensions import i64

from .._base.keys import check_keys, check_kinds, shortest_kinds
from .._base.placeholder import StoredType
from .checks import are_counts, require
from .columns import Column
from .table import Run, Shape, no_refs
from .wire import DICT, LEAF, LIST, NODE

_MISFIT = "a run's columns do not fit its rows"


def read_run(
    fields: list[Any], read: Callable[[Any], Column], type_of: Callable[[Any], StoredType]
) -> list[Run]:
    """Parse a batch of same-type containers that the file stores column by column.

    Each field has one column.

    The result is a single `Run`, unless the containers' keys are of different kinds.
    """
    kind, count, children, lengths, keys, kinds, type_number, static, attributes = fields
    is_sound = are_counts([kind, count]) and LIST <= kind <= LEAF and count > 0
    require(is_sound and type(children) is list, "a run is malformed")
    # Require at least one byte for each container, so that a tiny file cannot claim to hold
    # millions.
    if kind == LEAF:
        is_sound = static is not None and not children and lengths is None and keys is None
    elif kind == NODE:
        is_sound = bool(children) and (keys is not None or kinds == "i")
    else:
        is_bare = type_number is None and static is None and attributes is None
        is_keyed = (keys is not None and kinds == "k") if kind == DICT else keys is None
        is_sound = bool(children) and is_bare and is_keyed
    require(is_sound, _MISFIT)
    columns = [read(column) for column in children]
    tail = [None if column is None else read(column) for column in (static, attributes)]
    require(all(column is None or len(column[0]) == count for column in tail), _MISFIT)
    stored_type, tail = (type_of(type_number), tail) if kind >= NODE else (None, [])
    key_column = None if keys is None else read(keys)
    if key_column is not None:
        check_kinds(kinds, len(key_column[0]))
    if lengths is not None:
        require(are_counts(lengths) and len(lengths) == count and len(columns) == 1, _MISFIT)
        shape = Shape(
            kind, stored_type, "i" if keys is None else kinds or "k", None, keys is not None
        )
        run = _by_lengths(shape, lengths, [key_column, columns[0]], tail)
        return [run] if len(shape.key_kinds) == 1 else _one_for_each_row(run)
    require(all(len(column[0]) == count for column in columns), _MISFIT)
    shape = Shape(kind, stored_type)
    if key_column is not None:
        require(len(key_column[0]) == len(columns) and not len(key_column[1]), _MISFIT)
        check_keys(kinds, key_column[0])
        shared = tuple([intern(key) if type(key) is str else key for key in key_column[0]])
        shape = Shape(kind, stored_type, kinds, shared)
    return [_interleaved(shape, count, [*columns, *tail])]


def _interleaved(shape: Shape, count: int, columns: list[Column | None]) -> Run:
    width = len(columns)
    cells: list[Any] = [None] * (count * width)
    refs = _room_for_refs(columns, len(cells))
    for position, column in enumerate(columns):
        if column is not None:
            cells[position::width] = column[0]
            for row, ref in enumerate(column[1]):
                refs[row * width + position] = ref
    return Run(shape, count, cells, refs)


def _room_for_refs(columns: list[Column | None], cells: int) -> vec[i64]:
    has_refs = any(column is not None and len(column[1]) > 0 for column in columns)
    return no_refs(cells if has_refs else 0)


def _by_lengths(
    shape: Shape, lengths: list[int], ends_to_ends: list[Column | None], tail: list[Column | None]
) -> Run:
    """Split flat lists of keys and children into one row per container.

    `lengths` gives the number of children in each container.
    """
    long = [column for column in ends_to_ends if column is not None]
    require(all(len(column[0]) == sum(lengths) for column in long), _MISFIT)
    starts = vec[i64]([0] * (len(lengths) + 1))
    for row, length in enumerate(lengths):
        starts[row + 1] = starts[row] + length * len(long) + len(tail)
    cells, refs = long[0]
    if len(long) + len(tail) > 1:
        cells = [None] * starts[-1]
        refs = _room_for_refs(ends_to_ends + tail, len(cells))
        for position, column in enumerate(long):
            taken = 0
            for row, length in enumerate(lengths):
                _copy(column, taken, length, (cells, refs), starts[row] + position * length)
                taken += length
        for position, short in enumerate(tail):
            if short is not None:
                for row in range(len(lengths)):
                    _copy(short, row, 1, (cells, refs), starts[row + 1] - len(tail) + position)
    run = Run(shape, len(lengths), cells, refs)
    run.starts = starts
    return run


def _copy(source: Column, start: i64, count: i64, target: Column, to: i64) -> None:
    """Copy `count` values from `source` at index `start` to `target` at index `to`."""
    for offset in range(count):
        target[0][to + offset] = source[0][start + offset]
        if len(source[1]):
            target[1][to + offset] = source[1][start + offset]


def _one_for_each_row(run: Run) -> list[Run]:
    """Split a group of N containers into N groups of one container each."""
    rows, first_key = [], 0
    for row in range(run.count):
        start, end = run.start(row), run.end(row)
        size = run.shape.key_cells(end - start)
        kinds = shortest_kinds(run.shape.key_kinds[first_key : first_key + size])
        shape = Shape(NODE, run.shape.type, kinds, None, True)
        rows.append(Run(shape, 1, run.cells[start:end], run.refs[start:end]))
        first_key += size
    return rows
