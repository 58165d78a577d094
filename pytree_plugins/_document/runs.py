"""A run: many entries of one kind and one type, stored a column at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from typing import Any, Generic, TypeVar

from . import wire
from .columns import Column

C = TypeVar("C")
D = TypeVar("D")

_NUMBER_OF_KIND = {
    "list": wire.LIST,
    "tuple": wire.TUPLE,
    "dict": wire.DICT,
    "node": wire.NODE,
    "leaf": wire.LEAF,
}
_KIND_OF_NUMBER = {number: kind for kind, number in _NUMBER_OF_KIND.items()}


@dataclass(frozen=True, slots=True)
class Run(Generic[C]):
    """Rows of one kind. A column holds slots in a document, and live values before and after.

    Attributes:
        kind: `"list"`, `"tuple"`, `"dict"`, `"node"` or `"leaf"`.
        count: How many rows there are.
        children: A column for each key; or with `lengths`, one for all rows, end to end.
        lengths: How many children each row has, if the rows differ in their keys.
        keys: Those of every row; or with `lengths`, of all rows. `None` means positions.
        key_kinds: One letter for each of the `keys`, or one for all.
        type_number: The type of nodes or leaves.
        static: Each row's context or payload; `None` if all contexts are.
        attributes: Each row's instance attributes; `None` if no row has any.
    """

    kind: str
    count: int
    children: Sequence[C] = ()
    lengths: Sequence[int] | None = None
    keys: C | None = None
    key_kinds: str = "i"
    type_number: int | None = None
    static: C | None = None
    attributes: C | None = None

    def columns(self) -> list[C]:
        """Return every column."""
        others = (self.keys, self.static, self.attributes)
        return [*self.children, *(column for column in others if column is not None)]

    def converted(self, convert: Callable[[C], D]) -> "Run[D]":
        """Return a run with another form of each column."""
        others = {name: getattr(self, name) for name in ("keys", "static", "attributes")}
        changed = {name: convert(column) for name, column in others.items() if column is not None}
        return replace(self, children=list(map(convert, self.children)), **changed)  # type: ignore[arg-type, return-value]


def pieces(values: Iterable[Any], lengths: Iterable[int]) -> Iterator[Iterator[Any]]:
    """Cut some values into rows. Each must be used up before the next is taken."""
    return map(islice, repeat(iter(values)), lengths)


def children_by_row(run: Run[list[Any]]) -> Iterator[Iterable[Any]]:
    """Yield each row's children."""
    if run.lengths is None:
        return zip(*run.children, strict=True)
    return iter(run.children) if run.count == 1 else pieces(run.children[0], run.lengths)


def keys_by_row(run: Run[list[Any]]) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield each row's kinds of keys, and its keys."""
    if run.lengths is None:
        keys = range(len(run.children)) if run.keys is None else run.keys
        return repeat((run.key_kinds, keys), run.count)
    if run.keys is None:
        return zip(repeat("i"), map(range, run.lengths))
    is_one = len(run.key_kinds) == 1
    kinds = repeat(run.key_kinds) if is_one else map("".join, pieces(run.key_kinds, run.lengths))
    return zip(kinds, map(list, pieces(run.keys, run.lengths)), strict=False)


def or_nones(column: list[Any] | None) -> Iterable[Any]:
    """Return the values of a column that a run may leave out."""
    return repeat(None) if column is None else column


def positions(lengths: Iterable[int]) -> list[int]:
    """Return the keys of some sequences, end to end."""
    return list(chain.from_iterable(map(range, lengths)))


def to_wire(run: Run[Column]) -> list[Any]:
    """Return the entry for a run."""
    packed = run.converted(Column.to_wire)
    fields = [packed.children, run.lengths, packed.keys, run.key_kinds, run.type_number]
    return [
        wire.RUN,
        _NUMBER_OF_KIND[run.kind],
        run.count,
        *fields,
        packed.static,
        packed.attributes,
    ]


def from_wire(kind: int, *fields: Any) -> Run[Column]:
    """Check a run's entry, but for its type and where its references lead."""
    given: Run[Any] = Run(_KIND_OF_NUMBER[kind], *fields)
    if type(given.count) is not int or given.count < 1 or type(given.children) is not list:
        raise ValueError("a run is malformed")
    run = given.converted(Column.from_wire)
    if not (_has_what_its_kind_has(run) and _is_whole(run)):
        raise ValueError("a run's columns do not fit its rows")
    if run.kind == "node" and run.keys is not None:
        wire.check_keys(run.key_kinds, run.keys.slots())
    return run


def _has_what_its_kind_has(run: Run[Column]) -> bool:
    # Each row takes at least a byte of the document, so that a small one cannot stand for much.
    if run.kind == "leaf":
        return run.static is not None and (run.children, run.lengths, run.keys) == ([], None, None)
    if run.kind == "node":
        return bool(run.children) and (run.keys is not None or run.key_kinds == "i")
    is_bare = (run.type_number, run.static, run.attributes) == (None, None, None)
    keyed = (run.keys is not None, run.key_kinds)
    return (
        bool(run.children)
        and is_bare
        and keyed == ((True, "k") if run.kind == "dict" else (False, "i"))
    )


def _is_whole(run: Run[Column]) -> bool:
    if any(len(c) != run.count for c in (run.static, run.attributes) if c is not None):
        return False
    if run.lengths is None:
        has_keys = run.keys is None or (len(run.keys) == len(run.children) and not run.keys.numbers)
        return has_keys and all(len(column) == run.count for column in run.children)
    if type(run.lengths) is not list or set(map(type, run.lengths)) != {int}:
        return False
    sizes = {len(column) for column in (*run.children, run.keys) if column is not None}
    is_counted = len(run.lengths) == run.count and min(run.lengths) >= 0
    return is_counted and len(run.children) == 1 and sizes == {sum(run.lengths)}


def unrolled(run: Run[Column]) -> Iterator[list[Any]]:
    """Yield the entries that a run stands for."""
    slots, kind = run.converted(Column.slots), _NUMBER_OF_KIND[run.kind]
    static, attributes = or_nones(slots.static), or_nones(slots.attributes)
    if run.kind == "leaf":
        yield from map(list, zip(repeat(kind), repeat(run.type_number), static, attributes))
        return
    rows = zip(map(list, children_by_row(slots)), keys_by_row(slots), static, attributes)  # noqa: B905
    for children, (kinds, keys), context, own in rows:
        if run.kind == "node":
            yield [
                kind,
                children,
                list(keys),
                wire.shortest_kinds(kinds),
                run.type_number,
                context,
                own,
            ]
        else:
            yield [kind, children, keys] if run.kind == "dict" else [kind, children]
