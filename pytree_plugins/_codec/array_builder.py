"""Build a load's arrays, each in the framework and on the device that it is wanted in."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from .._model.array import BYTEARRAY_INFO, Array
from .._model.declarations import ArrayType
from .._model.errors import PytreeError, from_plugin
from .._model.limits import Limits
from .._model.placeholder import Placeholder, StoredType
from .document import Document
from .layouts import check_expansion
from .missing import Needs, other_kind
from .resolver import upgrades_for
from .stored import StoredArray

Assemble: TypeAlias = Callable[[StoredArray], Array]
"""Joins the shards of an array."""


class Destination(NamedTuple):
    """What a load asks of its arrays.

    Attributes:
        framework: `arrays=`.
        device: `device=`.
        assembling: Sharded arrays are to be joined, rather than described.
    """

    framework: str | None = None
    device: Any = None
    assembling: bool = False

    def new_framework(self, array: StoredArray, pinned: bool) -> str | None:
        """Return the framework that an array changes to; `None` if it stays what it is."""
        framework = None if pinned else self.framework
        framework = framework or (array.target.framework if array.target else None)
        stored = array.layout.type
        return None if stored is not None and framework == stored.framework else framework

    def device_of(self, array: StoredArray) -> Any:
        """Return the device that was asked for, or else the template's if its framework is used."""
        target = array.target
        if self.device is not None or target is None:
            return self.device
        overruled = (
            None not in (self.framework, target.framework) and self.framework != target.framework
        )
        return None if overruled else target.device


class _Group(NamedTuple):
    """Arrays that are built the same way. `stored` is `None` if they change framework."""

    arrays: list[StoredArray]
    declaration: ArrayType | None
    stored: StoredType | None
    device: Any


class ArrayBuilder:
    """Settles how to build each array, once for all that are alike."""

    def __init__(
        self,
        arrays: list[StoredArray],
        pinned: Collection[StoredArray],
        destination: Destination,
        needs: Needs,
    ) -> None:
        self._arrays, self._destination, self._needs = arrays, destination, needs
        alike: dict[Any, list[StoredArray]] = defaultdict(list)
        for array in arrays:
            if array.target is None and array not in pinned:
                alike[id(array.layout)].append(array)
            else:
                alike[id(array.layout), id(array.target), array in pinned].append(array)
        self._groups = [self._group(members, members[0] in pinned) for members in alike.values()]

    def _group(self, arrays: list[StoredArray], pinned: bool) -> _Group:
        first, resolver = arrays[0], self._needs.resolver
        if first.sharded is not None and not self._destination.assembling:
            return _Group(arrays, None, None, None)
        device = self._destination.device_of(first)
        framework = self._destination.new_framework(first, pinned)
        try:
            if framework is not None:
                return _Group(arrays, resolver.array_type(framework), None, device)
        except PytreeError as error:
            raise self._needs.located(error, first)
        stored = first.layout.type
        declaration = None if stored is None else self._needs.declaration(stored, arrays)
        if declaration is not None and not isinstance(declaration, ArrayType):
            raise self._needs.located(other_kind(declaration, "an array"), first)
        return _Group(arrays, declaration, stored, device)

    def check_expansion(
        self, also: Iterable[StoredArray], document: Document, limits: Limits
    ) -> None:
        """Raise if copying views would take far more memory than the file has bytes."""
        copied = list(also)
        for group in self._groups:
            if group.declaration is not None and not group.declaration.views:
                copied += [array for array in group.arrays if array.sharded is None]
        copies = [(array.layout.nbytes, array.buffer) for array in copied]
        check_expansion(copies, document.buffer_sizes, limits)

    def build(
        self,
        built: dict[Any, Any],
        document: Document,
        memory: Mapping[int, memoryview],
        assemble: Assemble | None,
    ) -> None:
        """Put the live array for each stored one into `built`."""
        buffers = [array.buffer for array in self._arrays]
        shared: dict[int, dict[Any, Any]] = {}
        if len(set(buffers)) < len(buffers):
            shared = {buffer: {} for buffer, count in Counter(buffers).items() if count > 1}
        segments, starts = document.buffer_segments, document.buffer_starts
        # Nothing can be a bytearray's memory but its own, so those that overlap one move there.
        moved: dict[int, memoryview] = {}
        for stored in self._arrays if shared else ():
            buffer = stored.buffer
            if stored.layout.info == BYTEARRAY_INFO and buffer in shared and buffer not in moved:
                data = memory[segments[buffer]][starts[buffer] :]
                moved[buffer] = memoryview(bytearray(data[: document.buffer_sizes[buffer]]))
        for group in self._groups:
            make, device = _maker(group), group.device
            _, dtype, itemsize, shape, strides, saved_on, info, *_ = group.arrays[0].layout
            info = None if group.declaration and not group.stored else info
            try:
                for stored in group.arrays:
                    if stored.sharded is not None:
                        built[stored] = (
                            make(assemble(stored), device) if assemble else stored.sharded
                        )
                        continue
                    buffer = stored.buffer
                    data, start = memory[segments[buffer]], starts[buffer]
                    common = shared.get(buffer)
                    if buffer in moved:
                        data, start = moved[buffer], 0
                    elif common is not None:
                        data, start = data[start : start + document.buffer_sizes[buffer]], 0
                    offset = start + stored.offset
                    array = Array(
                        dtype, shape, data, strides, offset, itemsize, saved_on, info, common
                    )
                    built[stored] = make(array, device)
            except OSError:  # From reading a shard.
                raise
            except Exception as error:
                name = group.declaration.serialized_type_name if group.declaration else "an array"
                raise self._needs.located(from_plugin(error, "rebuild", name), stored)


def _maker(group: _Group) -> Callable[[Array, Any], Any]:
    declaration, stored = group.declaration, group.stored
    if declaration is None:
        return lambda array, _: array if stored is None else Placeholder("array", stored, array)
    upgrades = upgrades_for(declaration, stored) if stored else []

    def upgraded(array: Array, device: Any) -> Any:
        for upgrade in upgrades:
            array = upgrade(array)
        return declaration.from_array(array, device)

    return upgraded if upgrades else declaration.from_array
