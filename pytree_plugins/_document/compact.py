"""A document's tree with its runs left whole, which is all that a load of the whole tree needs.

The unrolled tree decides what is valid. This accepts nothing that it would refuse, and gives way to
it wherever columns cannot tell.
"""

from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

from .._model.object_types import is_by_trust
from .columns import Column
from .layouts import require
from .parsing import Parser
from .plain import are_strings
from .runs import Run
from .stored import KINDS, StoredDict, StoredRow, StoredRun, as_container


class CompactTree(NamedTuple):
    """The root, and by number each entry; or for a row, its run."""

    root: Any
    entries: list[Any]

    def number_of(self, stored: Any) -> int:
        """Return the number of one of the tree's values that is no array."""
        if type(stored) is StoredRow:
            return stored.run.first + stored.index
        return next(number for number, entry in enumerate(self.entries) if entry is stored)


class CompactParser(Parser):
    """Keeps each run as one `StoredRun`. In a document that has none, it is a plain parser."""

    has_runs = False

    def _read_run(self, run: Run[Column]) -> Iterable[list[Any]]:
        self.has_runs = True
        self._check_references(run)
        stored_type = self._type(run.type_number) if run.kind in ("node", "leaf") else None  # type: ignore[arg-type]
        is_object = stored_type is not None and is_by_trust(stored_type)
        require(run.kind == "node" or not is_object, "an object is stored as the wrong kind")
        if run.attributes is not None:
            owners = self._referred(run.attributes).values()
            require(all(slot is None for slot in run.attributes.scalars), "attributes are no dict")
            require(all(map(_names_attributes, {id(o): o for o in owners}.values())), "bad names")
        self._tally.add_run(run, is_object=is_object)
        referred: dict[int, Any] = {}
        for column in run.columns():
            referred |= self._referred(column)
        singles = {n: owner for n, owner in referred.items() if type(owner) is not StoredRun}
        held = list(dict.fromkeys(owner for owner in referred.values() if type(owner) in KINDS))
        stored = StoredRun(run, stored_type, len(self.entries), singles, held)
        self.entries += repeat(stored, run.count)
        return ()

    def _referred(self, column: Column) -> dict[int, Any]:
        """Return what a column refers to, by number. One row may stand for all of a run."""
        entries, arrays, numbers = self.entries, self._arrays, column.numbers
        low = min(numbers, default=-1)
        if low >= 0 and type(entries[low]) is StoredRun and entries[low] is entries[max(numbers)]:
            return {low: entries[low]}
        return {n: entries[n] if n >= 0 else arrays[~n] for n in numbers}

    def values(self, slots: Any) -> list[Any]:
        """Return what some slots stand for."""
        values = super().values(slots)
        if not self.has_runs:
            return values
        return [
            StoredRow(value, slot[0] - value.first) if type(value) is StoredRun else value
            for value, slot in zip(values, slots, strict=True)
        ]

    def _attributes(self, slot: Any) -> Any:
        (attributes,) = self.values([slot])
        if type(attributes) is StoredRow and _names_attributes(attributes.run):
            return attributes
        return super()._attributes(slot)


def _names_attributes(stored: Any) -> bool:
    """Tell whether a value, or every row of a run, is a dict with string keys."""
    if type(stored) is not StoredRun:
        names = as_container(stored)
        return isinstance(names, StoredDict) and are_strings(names.keys)
    keys = stored.run.keys
    return (
        stored.run.kind == "dict"
        and keys is not None
        and not keys.numbers
        and are_strings(keys.scalars)
    )
