"""Pack and read one column of cells. A file stores a column's scalars apart from its references."""

from itertools import accumulate
from typing import Any, Final, TypeAlias

from librt.vecs import append, vec
from mypy_extensions import i64

from .checks import as_list, require
from .table import NO_REF, no_refs

# The alias is a string, because compiled code cannot evaluate `vec[i64]` at run time.
Column: TypeAlias = "tuple[list[Any], vec[i64]]"
"""A list of cells, and the entry that each cell refers to, as in `Run.cells` and `Run.refs`."""

_MOST_PICKS_IN_BYTES: Final = 256
_SAMPLE: Final = 256
# Integers below this bound can be summed exactly by a reader in JavaScript.
_LARGEST_TERM: Final = 1 << 52


def is_scalar(value: object) -> bool:
    """Tell whether a decoded msgpack value is an int, float, bool, str, bytes or `None`."""
    cls = type(value)
    return cls is int or cls is str or cls is float or value is None or cls is bool or cls is bytes


def pack_column(cells: list[Any], refs: vec[i64], numbers: vec[i64]) -> tuple[Any, int]:
    """Convert a list of values to the form that is written with msgpack.

    The result is that form and the total length of the list's strings.

    `numbers` has the file's number for each cell that refers to an entry.
    """
    scalars = cells
    if len(numbers):
        has_scalars = len(numbers) < len(refs)
        scalars = [cells[n] for n in range(len(refs) if has_scalars else 0) if refs[n] == NO_REF]
    fields = _with_repeats_picked(scalars) if scalars else {}
    stored: list[Any] = fields.get("scalars", [])
    length = 0
    for scalar in stored:
        if type(scalar) is str or type(scalar) is bytes:
            length += len(scalar)
    if len(numbers):
        # Store the difference between each reference and the one before, which mostly fits in one
        # byte.
        steps: list[int] = []
        last: i64 = 0
        for number in numbers:
            steps.append(number - last)
            last = number
        fields["steps"] = steps
        if scalars:
            fields["mask"] = bytes([0 if ref == NO_REF else 1 for ref in refs])
    return fields if len(numbers) or "picks" in fields else scalars, length


def differences_of(scalars: list[Any]) -> list[int]:
    """Delta-encode a column of integers, if the differences would compress much better.

    A counter such as 0, 1, 2, ... has no repeats for a compressor to find, and its differences are
    all alike. For any other scalars, the result is empty.
    """
    differences: list[int] = []
    last = 0
    for scalar in scalars:
        if type(scalar) is not int or not -_LARGEST_TERM < scalar < _LARGEST_TERM:
            return []
        differences.append(scalar - last)
        last = scalar
    is_better = len(set(differences[:_SAMPLE])) * 4 < len(set(scalars[:_SAMPLE]))
    return differences if is_better else []


def _are_texts(scalars: list[Any]) -> bool:
    """Tell whether a list holds only strings, bytes and `None`, which are safe to deduplicate."""
    return all(type(scalar) is str or type(scalar) is bytes or scalar is None for scalar in scalars)


def _with_repeats_picked(scalars: list[Any]) -> dict[str, Any]:
    """Encode a list of scalars for the file, storing often repeated strings only once."""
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


def read_column(fields: Any, entries: vec[i64], array_count: int) -> Column:
    """Validate and decode a list of values that `pack_column` wrote.

    `entries` maps each entry's number in the file to its number in the table.
    """
    numbers = vec[i64]()
    if type(fields) is list:
        return _scalars(fields), numbers
    scalars = _scalars(fields.get("scalars", []))
    if "differences" in fields:
        scalars = list(accumulate(_integers(fields["differences"])))
        require(all(abs(scalar) < _LARGEST_TERM for scalar in scalars), "a column is malformed")
    picks = fields.get("picks")
    if picks is not None:
        scalars = _picked(scalars, list(picks) if type(picks) is bytes else _integers(picks))
    number = 0
    for step in _integers(fields.get("steps", [])):
        number += step
        numbers = append(numbers, table_number(number, entries, array_count))
    if not (scalars and len(numbers)):
        return scalars or [None] * len(numbers), numbers
    return _merged(scalars, numbers, fields.get("mask"))


def _picked(scalars: list[Any], positions: list[int]) -> list[Any]:
    if not all(0 <= position < len(scalars) for position in positions):
        raise ValueError("a column picks a scalar that it does not have")
    return [scalars[position] for position in positions]


def table_number(number: int, entries: vec[i64], array_count: int) -> int:
    """Convert a value's ID in the file to that value's index in the in-memory table.

    A file refers to its arrays by negative numbers. In the table the arrays come first.
    """
    if not -array_count <= number < len(entries):
        raise ValueError("a reference leads to nothing that came before it")
    if number < 0:
        return -1 - number
    return entries[number]


def _merged(scalars: list[Any], numbers: vec[i64], given: Any) -> Column:
    sizes = [len(scalars), len(numbers), len(scalars) + len(numbers)]
    if type(given) is not bytes or [given.count(0), given.count(1), len(given)] != sizes:
        raise ValueError("a column's mask does not fit its slots")
    mask: bytes = given
    cells: list[Any] = [None] * len(mask)
    refs = no_refs(len(mask))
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
