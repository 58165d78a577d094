"""Take many values of one class apart at once, into the columns of a run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, compress, repeat
from typing import Any, NamedTuple, TypeVar

from .._base.array import Array
from .._base.keys import Key
from .._base.placeholder import Placeholder, stored_type_of
from .._base.scalars import SCALARS
from .._base.sharded import ShardedArray
from .._document import wire
from .._document.columns import Column
from .._document.plain import are_strings
from .._document.runs import Run, keys_by_row, positions
from .._document.tally import Tally
from .._objects.object_types import is_by_trust
from .._trees.ordering import Omit, Ordering
from .._types.declarations import ArrayType, LeafType, NodeType, TypeDeclaration
from .._types.tables import Table, Tabular
from .cells import Cells
from .objects import Objects
from .refusals import saveable_attributes
from .type_table import TypeTable

_MOST_COLUMNS = 16  # Of a container; a record has one for each field.
_STRETCH = 1024
_AnyColumn = TypeVar("_AnyColumn", Cells, Column)


class RunBatch(NamedTuple):
    """Some values, and the run with a row for each."""

    values: list[Any]
    run: Run[Cells]

    def only(self, keep: Sequence[bool]) -> "RunBatch":
        """Return some of the rows."""
        return RunBatch(list(compress(self.values, keep)), some_rows(self.run, keep))


def some_rows(run: Run[_AnyColumn], keep: Sequence[bool]) -> Run[_AnyColumn]:
    """Return a run with only the rows to `keep`."""

    def kept(column: _AnyColumn | None, flags: Sequence[bool]) -> _AnyColumn | None:
        return None if column is None else column.only(flags)

    static, attributes = kept(run.static, keep), kept(run.attributes, keep)
    run = replace(run, count=sum(keep), static=static, attributes=attributes)
    if run.lengths is None:
        return replace(run, children=[column.only(keep) for column in run.children])
    each = list(chain.from_iterable(map(repeat, keep, run.lengths)))
    kinds = run.key_kinds if len(run.key_kinds) == 1 else "".join(compress(run.key_kinds, each))
    lengths, children = list(compress(run.lengths, keep)), [run.children[0].only(each)]
    keys = kept(run.keys, each)
    return replace(run, children=children, lengths=lengths, keys=keys, key_kinds=kinds)


class ArrayBatch(NamedTuple):
    """Some values of one type of arrays.

    Attributes:
        arrays: The `Array` of each; or with `kinds`, as `locate_many` gave them, its address.
    """

    declaration: ArrayType
    type_number: int
    values: list[Any]
    arrays: list[Any]
    kinds: list[Any] | None = None

    def only(self, keep: Sequence[bool]) -> "ArrayBatch":
        """Return some of them."""
        values, arrays = (list(compress(each, keep)) for each in (self.values, self.arrays))
        kinds = self.kinds and list(compress(self.kinds, keep))
        return self._replace(values=values, arrays=arrays, kinds=kinds)


class _Nodes:
    """The parts of some nodes of one type, end to end."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self.values: list[Any] = []
        self.keys: list[Key] = []
        self.children: list[Any] = []
        self.lengths: list[int] = []
        self.contexts: list[Any] = []

    def add(self, value: Any, keys: Sequence[Key], children: Sequence[Any], context: Any) -> None:
        self.values.append(value)
        self.keys += keys
        self.children += children
        self.lengths.append(len(keys))
        self.contexts.append(context)
        self._tally.check_room(len(self.keys))

    def batch(self, number: int, attributes: Cells | None = None) -> RunBatch:
        kinds, keys = wire.split_keys(self.keys)
        wire.check_keys(kinds, keys)
        run = _rows("node", self.children, self.lengths, keys, kinds)
        contexts = _unless_all_none(self.contexts)
        return RunBatch(
            self.values, replace(run, type_number=number, static=contexts, attributes=attributes)
        )


class Batcher:
    """Answers for a class as the encoder would. Whatever it leaves out is saved one by one.

    Its errors have no paths, and need not be the library's: the tree is then walked without runs.
    """

    def __init__(
        self,
        types: TypeTable,
        objects: Objects,
        ordering: Ordering,
        omit: Omit,
        tally: Tally,
    ) -> None:
        self._types, self._objects, self._ordering = types, objects, ordering
        self._omit, self._tally = omit, tally

    def batches(self, values: list[Any]) -> Sequence[RunBatch | ArrayBatch]:
        """Take apart some distinct values of one class."""
        cls = type(values[0])
        if cls in (list, tuple, dict):
            return [self._containers(cls, values)]
        if cls in (*SCALARS, Array, ShardedArray) or issubclass(cls, type | Placeholder):
            return []
        if self._objects.takes_over(cls):
            return self._ordinary(values)
        if (declared := self._types.declared(cls)) is not None:
            return self._declared(values, *declared)
        if self._omit is not None and not (values := [v for v in values if not self._omit(v)]):
            return []
        if (declared := self._types.declared(cls, last=True)) is not None:
            return self._declared(values, *declared)
        return self._ordinary(values)

    def is_object(self, type_number: int | None) -> bool:
        """Tell whether a run's type is that of ordinary objects."""
        return type_number is not None and is_by_trust(self._types.listed[type_number])

    def _containers(self, cls: type, values: list[Any]) -> RunBatch:
        self._tally.check_room(sum(map(len, values)))
        # Each is copied in one step, as another thread may be changing it.
        rows = values if cls is tuple else list(map(cls.copy, values))  # type: ignore[attr-defined]
        lengths, items = list(map(len, rows)), list(chain.from_iterable(rows))
        if cls is not dict:
            return RunBatch(values, _rows(cls.__name__, items, lengths, None, "i"))
        children = list(chain.from_iterable(map(dict.values, rows)))
        return RunBatch(values, _rows("dict", children, lengths, items, "k"))

    def _declared(
        self, values: list[Any], declaration: TypeDeclaration, number: int
    ) -> Sequence[RunBatch | ArrayBatch]:
        if isinstance(declaration, ArrayType):
            return _arrays(values, declaration, number)
        if isinstance(declaration, LeafType):
            payloads = declaration.encode_many and declaration.encode_many(values)
            if payloads is None or len(payloads) != len(values):
                payloads = [declaration.encode(value) for value in values]
            if declaration.unordered:
                payloads = [self._ordering.sorted(list(items)) for items in payloads]
            attributes = _attributes(values, declaration)
            run = Run(
                "leaf",
                len(values),
                type_number=number,
                static=Cells(payloads),
                attributes=attributes,
            )
            return [RunBatch(values, run)]
        if declaration.context_holds_code:
            return []
        if isinstance(declaration, Tabular):
            return _mostly_a_table(
                values,
                number,
                declaration.to_columns,
                lambda rest: [self._nodes(rest, declaration, number)],
            )
        return [self._nodes(values, declaration, number)]

    def _nodes(self, values: list[Any], declaration: NodeType, number: int) -> RunBatch:
        nodes = _Nodes(self._tally)
        for value in values:
            nodes.add(value, *self._ordering.flatten(declaration, value))
        return nodes.batch(number, _attributes(values, declaration))

    def _ordinary(self, values: list[Any]) -> list[RunBatch]:
        if (plain_type := self._objects.plain_type(values[0])) is None:
            return self._by_protocol(values)
        number = self._types.number(plain_type)
        return _mostly_a_table(values, number, self._objects.columns, self._by_protocol)

    def _by_protocol(self, values: list[Any]) -> list[RunBatch]:
        by_type: dict[Any, _Nodes] = {}
        for value in values:
            node, _ = self._objects.describe(value, in_context=False)
            if node.kind == "node":
                if (stored_type := stored_type_of(node)) not in by_type:
                    by_type[stored_type] = _Nodes(self._tally)
                by_type[stored_type].add(value, node.keys, node.children, node.context)
        return [nodes.batch(self._types.number(stored)) for stored, nodes in by_type.items()]


def _rows(
    kind: str, children: list[Any], lengths: list[int], keys: list[Any] | None, kinds: str
) -> Run[Cells]:
    """Make a run: with a column for each key, if all rows have the same few."""
    count, width = len(lengths), lengths[0]
    if keys is not None and kinds == "i" and keys == positions(lengths):
        keys = None
    is_narrow = 0 < width <= _MOST_COLUMNS or (width and kinds == "a")
    if is_narrow and len(kinds) == 1 and lengths.count(width) == count:
        names = None if keys is None else Cells(keys[:width])
        if names is None or (not names.others and _all_are_named(keys, names.values, count)):
            columns = [Cells(children[position::width]) for position in range(width)]
            return Run(kind, count, columns, None, names, kinds)
    if keys is not None and not (kind == "dict" and are_strings(keys)):
        by_row = keys_by_row(Run(kind, count, (), lengths, keys, kinds))
        _check_distinct(row if len(k) == 1 else list(zip(k, row, strict=True)) for k, row in by_row)
    return Run(
        kind, count, [Cells(children)], lengths, None if keys is None else Cells(keys), kinds
    )


def _all_are_named(keys: Any, names: list[Any], count: int) -> bool:
    """Tell whether some keys are the same distinct strings, again and again."""
    return are_strings(keys) and len(set(names)) == len(names) and keys == names * count


def _check_distinct(rows: Iterable[Sequence[Any]]) -> None:
    if any(len(set(keys)) != len(keys) for keys in rows):
        raise ValueError("two keys are equal")


def _mostly_a_table(
    values: list[Any],
    number: int,
    to_columns: Callable[[list[Any]], Table | None],
    by_rows: Callable[[list[Any]], list[RunBatch]],
) -> list[RunBatch]:
    """Take records or objects a field at a time; or by rows, in stretches with an odd one."""

    def as_table(stretch: list[Any]) -> RunBatch | None:
        if not (table := to_columns(stretch)) or (names := Cells(list(table))).others:
            return None
        columns = list(map(Cells, table.values()))
        run = Run("node", len(stretch), columns, keys=names, key_kinds="a", type_number=number)
        return RunBatch(stretch, run)

    if (whole := as_table(values)) is not None:
        return [whole]
    if len(values) <= _STRETCH:
        return by_rows(values)
    batches, rest = [], []
    for start in range(0, len(values), _STRETCH):
        stretch = values[start : start + _STRETCH]
        if (batch := as_table(stretch)) is not None:
            batches.append(batch)
        else:
            rest += stretch
    return batches + by_rows(rest) if rest else batches


def _arrays(values: list[Any], declaration: ArrayType, number: int) -> list[ArrayBatch]:
    if declaration.locate_many and (located := declaration.locate_many(values)):
        kinds, addresses = located
        batch = ArrayBatch(declaration, number, values, addresses, kinds)
    else:
        batch = ArrayBatch(declaration, number, values, [declaration.to_array(v) for v in values])
    if declaration.attributes is not None and any(
        attributes := list(map(declaration.attributes, values))
    ):
        batch = batch.only([not own for own in attributes])
    if type(None) in map(type, batch.arrays):
        batch = batch.only([array is not None for array in batch.arrays])
    return [batch] if batch.values else []


def _attributes(values: list[Any], declaration: TypeDeclaration) -> Cells | None:
    if declaration.attributes is None:
        return None
    return _unless_all_none([saveable_attributes(declaration, value) for value in values])


def _unless_all_none(values: list[Any]) -> Cells | None:
    cells = Cells(values)
    return None if not cells.others and cells.classes == {type(None)} else cells
