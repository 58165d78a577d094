"""The shards of one array as columns, which can be checked and searched quickly."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, chain, product
from math import prod
from operator import add
from typing import Any, NamedTuple

from .errors import StructureError

_MOST_SHARDED_AXES = 6


class Axis(NamedTuple):
    """Where each shard starts along one axis, and its size there."""

    starts: list[int]
    sizes: list[int]

    def is_whole(self, size: int) -> bool:
        """Tell whether every shard spans this whole axis, whose length is `size`."""
        return self.sizes.count(size) == self.starts.count(0) == len(self.sizes)


class ShardTable(NamedTuple):
    """Each shard's file and key; and for each axis, its columns, or `None` if it is not split."""

    files: list[str]
    keys: list[Any]
    axes: list[Axis | None]

    def check(self, shape: Sequence[int]) -> None:
        """Raise unless the shards hold each element of an array exactly once."""
        count = len(self.files)
        if len(self.keys) != count or not _are_keys(self.keys):
            raise StructureError("a shard needs a str or int key")
        split = [(axis, n) for axis, n in zip(self.axes, shape, strict=True) if axis is not None]
        if not _are_counts(shape) or not all(_is_within(axis, n, count) for axis, n in split):
            raise StructureError(f"a shard is not within shape {tuple(shape)}")
        if 0 not in shape and not _is_a_grid(split, count) and not _corners_cancel(split, count):
            raise StructureError(f"the shards of an array of shape {shape} overlap or leave a gap")

    def rows_near(self, box: Sequence[range]) -> Sequence[int]:
        """Return the indices of the shards that may overlap a slice of the array.

        `box` gives the slice, as one range of indices for each axis.
        """
        rows: Sequence[int] = range(len(self.files) if all(box) else 0)
        for axis, wanted in zip(self.axes, box, strict=True):
            if axis is not None and rows:
                (starts, sizes), (low, high) = axis, sorted((wanted[0], wanted[-1]))
                rows = [
                    row for row in rows if starts[row] <= high and starts[row] + sizes[row] > low
                ]
        return rows


def is_file_name(name: object) -> bool:
    """Tell whether `name` is a plain file name, which cannot lead out of its directory."""
    return (
        type(name) is str
        and name.isascii()
        and name[:1].isalnum()
        and all(char.isalnum() or char in "._-" for char in name)
    )


def _are_keys(keys: list[Any]) -> bool:
    """Tell whether all `keys` are strings or integers that msgpack can store unchanged."""
    return set(map(type, keys)) <= {str, int} and all(
        -(1 << 63) <= key < 1 << 64
        if type(key) is int
        else key.isascii() or not any("\ud800" <= char <= "\udfff" for char in key)
        for key in set(keys)
    )


def _are_counts(numbers: Sequence[Any]) -> bool:
    return set(map(type, numbers)) <= {int} and min(numbers, default=0) >= 0


def _is_within(axis: Axis, size: int, count: int) -> bool:
    if not all(
        type(column) is list and len(column) == count and _are_counts(column) for column in axis
    ):
        return False
    return max(map(add, *axis), default=0) <= size


def _is_a_grid(split: list[tuple[Axis, int]], count: int) -> bool:
    """Tell whether the shards form a regular grid, which is the usual case and quick to check."""
    if len(split) > _MOST_SHARDED_AXES:
        return False
    cuts = []
    for axis, size in split:
        starts, sizes = (
            zip(*sorted(set(zip(*axis, strict=True))), strict=True) if count else ((), ())
        )
        if 0 in sizes or [*accumulate(sizes, initial=0)] != [*starts, size]:
            return False
        cuts.append(len(starts))
    corners = zip(*(axis.starts for axis, _ in split), strict=True)
    return prod(cuts) == count and (len(split) < 2 or len(set(corners)) == count)


def _corners_cancel(split: list[tuple[Axis, int]], count: int) -> bool:
    """Tell whether shards cover an array exactly once, even if they do not form a grid.

    Give each corner of each shard a sign, by inclusion and exclusion. The shards tile the array
    exactly when all signs cancel, except at the corners of the array itself.
    """
    rows = [row for row in range(count) if all(axis.sizes[row] for axis, _ in split)]
    split = [(axis, size) for axis, size in split if any(axis.sizes[row] != size for row in rows)]
    if len(split) > _MOST_SHARDED_AXES:
        raise StructureError(f"an array can be sharded along at most {_MOST_SHARDED_AXES} axes")
    whole = [(0, size) for _, size in split]
    boxes = ([(a.starts[row], a.starts[row] + a.sizes[row]) for a, _ in split] for row in rows)
    corners: Counter[tuple[int, ...]] = Counter()
    for box in chain([whole], boxes):
        for far in product((0, 1), repeat=len(split)):
            corner = tuple(ends[end] for ends, end in zip(box, far, strict=True))
            corners[corner] += -1 if (sum(far) + (box is whole)) % 2 else 1
    return not any(corners.values())
