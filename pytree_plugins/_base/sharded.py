"""Arrays whose elements lie in several files, as the index of a checkpoint describes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from .array import ITEMSIZES
from .errors import StructureError
from .shard_table import Axis, ShardTable, is_file_name


@dataclass(frozen=True)
class Shard:
    """A box of a `ShardedArray`, stored under `key` in the shard file called `file`."""

    file: str
    key: str | int
    start: tuple[int, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class ShardedArray:
    """An array made of `shards`, which together hold each element exactly once.

    `framework` is what `load` assembles it into, unless told otherwise, and `info` is what that
    framework then finds in the `Array`.

    If the array differs between the processes that saved it, as a random state does, `rank_copies`
    has one shard for each of them, with all of its array; and `shards` is the first one's.
    `load` then gives a dict `{rank: array}`.
    """

    dtype: str
    shape: tuple[int, ...]
    shards: tuple[Shard, ...]
    framework: str | None = None
    info: dict[str, Any] | None = field(default=None, hash=False)
    rank_copies: tuple[Shard, ...] = ()

    def of_rank(self, rank: int) -> "ShardedArray":
        """Return the copy of this array that was saved by the process numbered `rank`."""
        if not self.rank_copies:
            return self
        return replace(self, shards=(self.rank_copies[rank],), rank_copies=())

    def __post_init__(self) -> None:
        for rank in range(len(self.rank_copies)):
            # Discard the result: the call raises if this rank's shard is invalid.
            self.of_rank(rank)
        for name in {shard.file if type(shard.file) is str else None for shard in self.shards}:
            if not is_file_name(name):
                raise StructureError(f"a shard needs a plain file name, not {name!r}")
        _set_table(self, _as_table(self.shards, self.shape))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # `shards` is built on first use, because an index may have a million shards and a
            # process reads few of them.
            if name != "shards" or "_table" not in vars(self):
                raise AttributeError(name)
            rows = range(len(table_of(self).files))
            return vars(self).setdefault("shards", tuple(shard_at(self, row) for row in rows))


def from_table(
    dtype: str, shape: tuple[int, ...], table: ShardTable, framework: str | None, info: Any
) -> ShardedArray:
    """Make a `ShardedArray` quickly, without creating a Python object for each shard."""
    array = object.__new__(ShardedArray)
    vars(array).update(dtype=dtype, shape=shape, framework=framework, info=info)
    _set_table(array, table)
    return array


def _set_table(array: ShardedArray, table: ShardTable) -> None:
    if array.dtype not in ITEMSIZES:
        raise StructureError(f"a sharded array needs a common dtype, not {array.dtype!r}")
    table.check(array.shape)
    vars(array)["_table"] = table


def table_of(array: ShardedArray) -> ShardTable:
    """Return a `ShardTable`, which lists the file, start and size of each of an array's shards."""
    table: ShardTable = vars(array)["_table"]
    return table


def shard_at(array: ShardedArray, row: int) -> Shard:
    """Return the shard at a given position in a sharded array's list of shards."""
    files, keys, axes = table_of(array)
    start = tuple(0 if axis is None else axis.starts[row] for axis in axes)
    shape = tuple(n if a is None else a.sizes[row] for a, n in zip(axes, array.shape, strict=True))
    return Shard(files[row], keys[row], start, shape)


def _as_table(shards: Sequence[Shard], shape: Sequence[int]) -> ShardTable:
    for shard in shards:
        if not len(shard.start) == len(shard.shape) == len(shape):
            check_box(shard.start, shard.shape, shape)
    axes = [
        Axis([shard.start[n] for shard in shards], [shard.shape[n] for shard in shards])
        for n in range(len(shape))
    ]
    split = [None if axis.is_whole(size) else axis for axis, size in zip(axes, shape, strict=True)]
    return ShardTable([shard.file for shard in shards], [shard.key for shard in shards], split)


def check_box(start: Sequence[int], shape: Sequence[int], whole: Sequence[int]) -> None:
    """Raise an error if a slice of an array, given by `start` and `shape`, is out of bounds."""
    if not (
        len(start) == len(shape) == len(whole)
        and all(type(number) is int and number >= 0 for number in (*start, *shape, *whole))
        and all(low + size <= end for low, size, end in zip(start, shape, whole, strict=True))
    ):
        raise StructureError(
            f"a box of shape {tuple(shape)} at {tuple(start)} is not within shape {tuple(whole)}"
        )
