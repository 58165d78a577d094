"""A document's tree with its runs left whole, which is all that a load of the whole tree needs.

The unrolled tree decides what is valid. This accepts nothing that it would refuse, and gives way to
it wherever columns cannot tell.
"""

from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

from .._objects.object_types import is_by_trust
from .checks import require
from .columns import Column, array_indices, picked
from .parsing import Parser
from .plain import are_strings
from .runs import Run
from .stored import KINDS, StoredArray, StoredDict, StoredRow, StoredRun, StoredStack, as_container

_WHOLES = frozenset({StoredRun, StoredStack})


class CompactTree(NamedTuple):
    """The root; and each entry and each array by number, or for a row, its run or its stack."""

    root: Any
    entries: list[Any]
    arrays: list[Any]

    def number_of(self, stored: Any) -> int:
        """Return the number in the slot that refers to one of the tree's values."""
        whole, index = (stored.whole, stored.index) if type(stored) is StoredRow else (stored, 0)
        if isinstance(whole, StoredArray | StoredStack):
            return ~(self.arrays.index(whole) + index)
        return index + next(n for n, entry in enumerate(self.entries) if entry is whole)


class CompactParser(Parser):
    """Keeps each run as one `StoredRun`. Its arrays may be stacks."""

    def _read_run(self, run: Run[Column]) -> Iterable[list[Any]]:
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
        singles = {n: owner for n, owner in referred.items() if type(owner) not in _WHOLES}
        held = list(dict.fromkeys(owner for owner in referred.values() if type(owner) in KINDS))
        stored = StoredRun(run, stored_type, len(self.entries), singles, held)
        self.entries += repeat(stored, run.count)
        return ()

    def _referred(self, column: Column) -> dict[int, Any]:
        """Return what a column refers to, by number. One row may stand for all of a run."""
        entries, arrays, numbers = self.entries, self._arrays, column.numbers
        if not numbers:
            return {}
        low, high = column.bounds()
        if low >= 0 or high < 0:
            owners = (
                picked(entries, numbers) if low >= 0 else picked(arrays, array_indices(numbers))
            )
            if type(owners[0]) in _WHOLES and owners.count(owners[0]) == len(owners):
                return {numbers[0]: owners[0]}
            if _WHOLES.issuperset(map(type, owners)):
                return {n: owner for owner, n in dict(zip(owners, numbers, strict=True)).items()}
        return {n: entries[n] if n >= 0 else arrays[~n] for n in numbers}

    def values(self, slots: Any) -> list[Any]:
        """Return what some slots stand for."""
        return [
            StoredRow(value, max(slot[0], ~slot[0]) - value.first)
            if type(value) in _WHOLES
            else value
            for value, slot in zip(super().values(slots), slots, strict=True)
        ]

    def _read_link(self, number: int) -> Any:
        raise ValueError("only single entries can close a cycle")

    def _attributes(self, slot: Any) -> Any:
        (attributes,) = self.values([slot])
        if type(attributes) is StoredRow and _names_attributes(attributes.whole):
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
