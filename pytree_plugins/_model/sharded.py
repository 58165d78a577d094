"""Arrays whose elements lie in several files, as the index of a checkpoint describes them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from .array import ITEMSIZES
from .errors import StructureError

_MOST_SHARDED_AXES = 6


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

    `framework` is what `load` assembles it into, unless told otherwise.
    """

    dtype: str
    shape: tuple[int, ...]
    shards: tuple[Shard, ...]
    framework: str | None = None

    def __post_init__(self) -> None:
        if self.dtype not in ITEMSIZES:
            raise StructureError(f"a sharded array needs a common dtype, not {self.dtype!r}")
        for shard in self.shards:
            if not is_file_name(shard.file) or not _is_key(shard.key):
                raise StructureError(f"{shard} needs a plain file name, and a str or int key")
            check_box(shard.start, shard.shape, self.shape)
        if not _tiles(self.shape, self.shards):
            raise StructureError(
                f"the shards of an array of shape {self.shape} overlap or leave a gap"
            )


def is_file_name(name: object) -> bool:
    """Tell whether `name` stays inside its directory on every system."""
    return (
        type(name) is str
        and name.isascii()
        and name[:1].isalnum()
        and all(char.isalnum() or char in "._-" for char in name)
    )


def _is_key(key: object) -> bool:
    """Tell whether msgpack can hold a shard's key as it is."""
    if type(key) is str:
        return key.isascii() or not any("\ud800" <= char <= "\udfff" for char in key)
    return type(key) is int and -(1 << 63) <= key < 1 << 64


def check_box(start: Sequence[int], shape: Sequence[int], whole: Sequence[int]) -> None:
    """Raise unless the box lies within an array of shape `whole`."""
    if not (
        len(start) == len(shape) == len(whole)
        and all(type(number) is int and number >= 0 for number in (*start, *shape, *whole))
        and all(low + size <= end for low, size, end in zip(start, shape, whole, strict=True))
    ):
        raise StructureError(
            f"a box of shape {tuple(shape)} at {tuple(start)} is not within shape {tuple(whole)}"
        )


def _tiles(shape: tuple[int, ...], shards: tuple[Shard, ...]) -> bool:
    """Boxes tile a whole exactly when their signed corners cancel down to the whole's."""
    boxes = [shard for shard in shards if 0 not in shard.shape]
    if 0 in shape:
        return True
    axes = [axis for axis, size in enumerate(shape) if any(b.shape[axis] != size for b in boxes)]
    if len(axes) > _MOST_SHARDED_AXES:
        raise StructureError(f"an array can be sharded along at most {_MOST_SHARDED_AXES} axes")
    whole = ((0,) * len(shape), shape, -1)
    corners: Counter[tuple[int, ...]] = Counter()
    for start, sizes, sign in [whole, *((box.start, box.shape, 1) for box in boxes)]:
        for far in product((0, 1), repeat=len(axes)):
            corner = tuple(start[a] + f * sizes[a] for a, f in zip(axes, far, strict=True))
            corners[corner] += -sign if sum(far) % 2 else sign
    return not any(corners.values())
