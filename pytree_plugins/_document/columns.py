"""A column of a run, as a file has it: the scalars apart from the references."""

from typing import Any, Final, TypeAlias

from .checks import as_list, require
from .table import NO_REF

Column: TypeAlias = tuple[list[Any], list[int]]
"""Some cells and their references, as in a `Run`."""

_MOST_PICKS_IN_BYTES: Final = 256
_SAMPLE: Final = 256


def is_scalar(value: object) -> bool:
    """Tell whether what msgpack has unpacked is a scalar."""
    cls = type(value)
    return cls is int or cls is str or cls is float or value is None or cls is bool or cls is bytes


def pack_column(scalars: list[Any], numbers: list[int], mask: list[int]) -> tuple[Any, int]:
    """Return what a file holds for a column, and the length of all the texts in that.

    `mask` has 0 for a scalar, and 1 for a reference.
    """
    fields = _with_repeats_picked(scalars) if scalars else {}
    stored: list[Any] = fields.get("scalars", [])
    length = 0
    for scalar in stored:
        if type(scalar) is str or type(scalar) is bytes:
            length += len(scalar)
    if numbers:
        steps, last = [], 0  # The differences of neighbours mostly take a byte each.
        for number in numbers:
            steps.append(number - last)
            last = number
        fields["steps"] = steps
    if scalars and numbers:
        fields["mask"] = bytes(mask)
    return fields if numbers or "picks" in fields else scalars, length


def _are_texts(scalars: list[Any]) -> bool:
    """Tell whether equal ones among some scalars are the same, as 1 and 1.0 are not."""
    return all(type(scalar) is str or type(scalar) is bytes or scalar is None for scalar in scalars)


def _with_repeats_picked(scalars: list[Any]) -> dict[str, Any]:
    """Return the fields for some scalars. Texts that come often are stored once."""
    sample = scalars[:: len(scalars) // _SAMPLE + 1]
    if _are_texts(sample):
        known = set(sample)
        has_repeats = len(known) < len(sample) or sum(map(known.__contains__, scalars)) > len(known)
        if has_repeats and _are_texts(scalars):
            positions: dict[Any, Any] = {}
            picks = [positions.setdefault(scalar, len(positions)) for scalar in scalars]
            if len(positions) < 0.9 * len(scalars):
                is_few = len(positions) <= _MOST_PICKS_IN_BYTES
                return {"scalars": list(positions), "picks": bytes(picks) if is_few else picks}
    return {"scalars": scalars}


def read_column(fields: Any, entries: list[int], array_count: int) -> Column:
    """Check a column of a file, given the table's number for each of the file's earlier entries."""
    if type(fields) is list:
        return _scalars(fields), []
    scalars = _scalars(fields.get("scalars", []))
    picks = fields.get("picks")
    if picks is not None:
        positions = list(picks) if type(picks) is bytes else _integers(picks)
        if min(positions, default=0) < 0:
            raise ValueError("a column picks a scalar that it does not have")
        scalars = [scalars[position] for position in positions]
    numbers: list[int] = []
    number = 0
    for step in _integers(fields.get("steps", [])):
        number += step
        numbers.append(table_number(number, entries, array_count))
    if not (scalars and numbers):
        return scalars or [None] * len(numbers), numbers
    return _merged(scalars, numbers, fields.get("mask"))


def table_number(number: int, entries: list[int], array_count: int) -> int:
    """Return the table's number for the one in a file's reference. The arrays come first there."""
    if not -array_count <= number < len(entries):
        raise ValueError("a reference leads to nothing that came before it")
    return entries[number] if number >= 0 else -1 - number


def _merged(scalars: list[Any], numbers: list[int], mask: Any) -> Column:
    sizes = [len(scalars), len(numbers), len(scalars) + len(numbers)]
    if type(mask) is not bytes or [mask.count(0), mask.count(1), len(mask)] != sizes:
        raise ValueError("a column's mask does not fit its slots")
    cells: list[Any] = [None] * len(mask)
    refs = [NO_REF] * len(mask)
    taken = 0
    for index in range(len(mask)):
        if mask[index]:
            refs[index] = numbers[taken]
            taken += 1
        else:
            cells[index] = scalars[index - taken]
    return cells, refs


def _scalars(values: Any) -> list[Any]:
    column = as_list(values)
    require(all(is_scalar(value) for value in column), "a column is malformed")
    return column


def _integers(values: Any) -> list[int]:
    column = as_list(values)
    require(all(type(value) is int for value in column), "a column is malformed")
    return column
