"""Read boxes of sharded arrays, verifying only the blocks that hold them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import product
from math import prod
from operator import mul

from .._codec.stored import StoredArray, as_array, as_container
from .._model.array import ITEMSIZES, Array
from .._model.errors import CorruptFileError, invalid
from .._model.geometry import Strided, c_strides, copy_elements, extent
from .._model.limits import Limits
from .._model.sharded import Shard, ShardedArray, check_box
from .._storage.framing import BLOCK_BYTES
from .._storage.memory import allocate
from .._storage.places import NamedPlace
from .opening import DamagedArraysError, OpenFile, name_the_file, opened


class ShardFiles:
    """The shard files of one directory. Each is opened when first needed, until `close`."""

    def __init__(self, directory: NamedPlace, limits: Limits | None, verify: bool = True) -> None:
        self._directory, self._limits, self._verify = directory, limits, verify
        self._files: dict[str, tuple[OpenFile, dict[object, StoredArray | None]]] = {}
        self._stack = ExitStack()
        # Small arrays share a segment, which would otherwise be read again for each.
        self._small: dict[str, tuple[int, memoryview]] = {}

    def close(self) -> None:
        """Close the files."""
        self._files.clear()
        self._small.clear()
        self._stack.close()

    def open(self, name: str) -> OpenFile:
        """Return a shard file, having checked that it is the one that its name says."""
        if name not in self._files:
            place = self._directory.child(name)
            try:
                file = self._stack.enter_context(opened(place, self._limits, random_access=True))
            except FileNotFoundError:
                raise CorruptFileError(f"the shard file {place.name} is missing") from None
            tree = as_container(file.document.tree)
            if tree is None or file.document.metadata != {"shard_file": name}:
                raise CorruptFileError(f"{place.name} is not the file that the index means")
            arrays = zip(tree.keys, map(as_array, tree.children), strict=True)
            self._files[name] = file, {key: a for key, a in arrays if type(key) in (str, int)}
        return self._files[name][0]

    def locate(self, array: ShardedArray, shard: Shard) -> tuple[OpenFile, StoredArray]:
        """Return where a shard is stored, having checked it against the index."""
        file = self.open(shard.file)
        stored = self._files[shard.file][1].get(shard.key)
        if (
            stored is None
            or stored.sharded is not None
            or (stored.layout.dtype, stored.layout.shape) != (array.dtype, tuple(shard.shape))
        ):
            raise invalid(f"{shard.file} lacks the shard {shard.key!r} that the index describes")
        return file, stored

    def read(self, array: ShardedArray, start: Sequence[int], shape: Sequence[int]) -> Array:
        """Return a box of an array, in row-major order."""
        check_box(start, shape, array.shape)
        itemsize, parts = ITEMSIZES[array.dtype], []
        for shard in array.shards:
            low = list(map(max, start, shard.start))
            ends = zip(start, shape, shard.start, shard.shape, low, strict=True)
            size = [min(a + m, b + n) - first for a, m, b, n, first in ends]
            if min(size, default=1) > 0:
                parts.append((shard, low, size, *self.locate(array, shard)))
        memory, strides = allocate(prod(shape) * itemsize), c_strides(shape, itemsize)
        for shard, low, size, file, stored in parts:
            source = self._fetch(shard, file, stored, low, size)
            target = Strided(memory, _offset(low, start, strides), strides)
            copy_elements(target, source, size, itemsize)
        return Array(array.dtype, tuple(shape), memory)

    def _fetch(
        self, shard: Shard, file: OpenFile, stored: StoredArray, low: list[int], size: list[int]
    ) -> Strided:
        layout = stored.layout
        strides = layout.strides or c_strides(layout.shape, layout.itemsize)
        segment, start, _ = file.document.range_of(stored)
        first = start - layout.low + _offset(low, shard.start, strides)
        cached, memory = self._small.get(shard.file, (None, memoryview(b"")))
        if cached != segment:
            wanted = file.blocks_within(segment, _ranges(first, size, strides, layout.itemsize))
            try:
                memory = file.read(wanted, verify=self._verify)[segment]
            except CorruptFileError as error:
                if isinstance(error, DamagedArraysError):
                    error.args = (f"the shard at {shard.start} is damaged; restore it from a copy",)
                name_the_file(error, self._directory.child(shard.file))
                raise
            if len(memory) <= BLOCK_BYTES:
                self._small[shard.file] = segment, memory
        return Strided(memory, first, strides)


def _offset(index: Sequence[int], origin: Sequence[int], strides: Sequence[int]) -> int:
    return sum((i - o) * stride for i, o, stride in zip(index, origin, strides, strict=True))


def _ranges(
    first: int, shape: Sequence[int], strides: Sequence[int], itemsize: int
) -> Iterator[tuple[int, int]]:
    """Yield ranges that cover a box. Only a stride longer than a block can skip one."""
    far = [axis for axis, stride in enumerate(strides) if abs(stride) > BLOCK_BYTES]
    low, high = extent([1 if a in far else n for a, n in enumerate(shape)], strides, itemsize)
    far_strides = [strides[axis] for axis in far]
    for index in product(*(range(shape[axis]) for axis in far)):
        start = first + sum(map(mul, index, far_strides))
        yield start + low, start + high
