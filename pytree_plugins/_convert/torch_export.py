"""Write a `.pt` file that holds only what `torch.load` reads with `weights_only=True`."""

import copy
import io
from collections import Counter, OrderedDict
from contextlib import ExitStack
from typing import Any

from .._base import trampoline
from .._base.errors import PytreeError, cycle
from .._base.keys import SequenceKey, bare, where
from .._base.limits import Limits
from .._base.text import listing
from .._load.api import load
from .._trees.lazy import LazyArray, source_of
from .._trees.nodes import Node, Walker, keys_of
from . import neutral
from .editing import cast_floats
from .flattening import array_in, refuse_dtypes
from .lazy_arrays import LazyArrays
from .libraries import ConversionError, library_errors, need
from .output import Output

_LEFT_OUT: Any = object()
_OTHER_VALUES = "values that torch.load(weights_only=True) would refuse"
_OTHER_CONTAINERS = "the types of these containers, which are now dicts, lists or tuples"
_OTHER_ARRAYS = "the types of these arrays and scalars, which are now tensors or Python's numbers"
_ATTRIBUTES = "the attributes of these values"


def write_torch(tree: Any, dtype: str | None, limits: Limits | None, output: Output) -> list[str]:
    """Write a tree as a `.pt` file, and return messages about what the file could not hold."""
    torch, plain = need("torch"), _PlainCopy()
    tree = trampoline.run(plain.of(tree, ()))
    if tree is _LEFT_OUT:
        raise ConversionError("torch.load(weights_only=True) would refuse all of this tree")
    if dtype is not None:
        cast_floats(plain.arrays, dtype, Walker(None))
    with ExitStack() as stack:
        # Go through a memory-mapped temp file of our own format. `torch.save` needs all tensors at
        # once, and would store the whole storage behind a slice. Our file keeps ties and flags, and
        # holds only the elements.
        file = neutral.saved_to_temp_file(tree, stack, limits=limits)
        output.expect(file.seek(0, io.SEEK_END))
        file.seek(0)
        tree = load(file, arrays="torch", device="cpu", mmap=True, limits=limits)
        with library_errors("torch cannot save this tree"), output.file(output.total) as target:
            torch.save(tree, target)
    return [f"{what}: {listing(places, 10)}" for what, places in plain.losses.items() if places]


class _PlainCopy:
    """Copies a tree without all that `weights_only=True` refuses. What was shared stays shared.

    Attributes:
        arrays: The dense arrays of the copy. All are lazy, and none is in the original.
        losses: The paths at which each kind of thing was lost.
    """

    def __init__(self) -> None:
        self._torch, self._walker, self._live = need("torch"), Walker(None).inside, LazyArrays()
        self._dtypes = {
            str(dtype).removeprefix("torch.")
            for dtype in vars(self._torch).values()
            if isinstance(dtype, self._torch.dtype)
        }
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._open: set[int] = set()
        self.arrays: list[LazyArray] = []
        self.losses: dict[str, list[str]] = {
            what: [] for what in (_OTHER_VALUES, _OTHER_CONTAINERS, _OTHER_ARRAYS, _ATTRIBUTES)
        }

    def of(self, value: Any, path: tuple[Any, ...]) -> trampoline.Recursion[Any]:
        """Convert `value` to a form that `torch.load(weights_only=True)` can read.

        The result is the sentinel `_LEFT_OUT` if no such form exists.
        """
        if id(value) not in self._copies:
            if id(value) in self._open:
                raise cycle(value).at(path)
            try:
                is_whole = self._is_read_as_it_is(value)
                opened = None if is_whole else self._walker.open(value)
                result = value if is_whole else None if opened else self._leaf(value, path)
            except PytreeError as error:
                raise error.at(path)
            if opened is not None:
                self._open.add(id(value))
                result = yield self._container(*opened, path)
            # Keep `value` alive too, so that its id in this cache stays valid.
            self._copies[id(value)] = value, result
        if (result := self._copies[id(value)][1]) is _LEFT_OUT:
            self.losses[_OTHER_VALUES].append(where(path))
        return result

    def _is_read_as_it_is(self, value: Any) -> bool:
        """Tell whether `torch.load(weights_only=True)` accepts a non-array value unchanged."""
        cls, torch = type(value), self._torch
        # Empty `bytes` are pickled as a call of a function that torch refuses.
        if cls in (bytes, bytearray):
            return cls is bytearray or bool(value)
        # torch's restricted unpickler lacks the opcode for integers of 255 bytes or more.
        if cls is int:
            return bool(value.bit_length() < 255 * 8)
        if cls in (set, tuple):
            return all(type(item) is not set and self._is_read_as_it_is(item) for item in value)
        return value is None or cls in (
            *(bool, float, complex, str),
            *(torch.Size, torch.device, torch.dtype),
        )

    def _container(
        self, node: Node, children: Any, path: tuple[Any, ...]
    ) -> trampoline.Recursion[Any]:
        keys, copies = keys_of(node), []
        for key, child in zip(keys, children, strict=True):
            copies.append((yield self.of(child, (*path, key))))
        if node.cls not in (dict, list, tuple, OrderedDict, Counter):
            self.losses[_OTHER_CONTAINERS].append(where(path))
        is_sequence = keys and all(type(key) is SequenceKey for key in keys)
        if is_sequence or node.cls in (list, tuple):
            # Put `None` in the place of an item that cannot be exported, so that later items keep
            # their indices.
            items = [None if item is _LEFT_OUT else item for item in copies]
            return tuple(items) if issubclass(node.cls, tuple) else items
        result: Any = node.cls() if node.cls in (OrderedDict, Counter) else {}
        for key, item in zip(keys, copies, strict=True):
            name = yield self._key(bare(key), (*path, key))
            if name in result:
                raise ConversionError("this key would equal another one").at((*path, key))
            if item is not _LEFT_OUT:
                result[name] = item
        # An `OrderedDict` keeps its attributes, such as a state dict's `_metadata`.
        if node.attributes and node.cls is OrderedDict:
            vars(result).update((yield self.of(node.attributes, path)))
        elif node.attributes:
            self.losses[_ATTRIBUTES].append(where(path))
        return result

    def _key(self, key: Any, path: tuple[Any, ...]) -> trampoline.Recursion[Any]:
        name = yield self.of(key, path)
        if not self._is_read_as_it_is(name):
            raise ConversionError(
                "torch.load(weights_only=True) would refuse this key; use a string or a number"
            ).at(path)
        return name

    def _leaf(self, value: Any, path: tuple[Any, ...]) -> Any:
        array = array_in(value, self._walker)
        is_lazy = type(array) is LazyArray
        lazy = copy.copy(array) if is_lazy else self._live.of_live(array, self._walker)
        if lazy is None:
            return self._other_leaf(value, path)
        if lazy.dtype not in self._dtypes and not lazy.dtype.startswith(">"):
            refuse_dtypes([where(path)], {where(path): source_of(lazy).layout}, "torch")
        if array is not value or lazy.framework != "torch":
            self.losses[_OTHER_ARRAYS].append(where(path))
        if lazy.attributes:
            self.losses[_ATTRIBUTES].append(where(path))
        lazy.attributes = None
        self.arrays.append(lazy)
        return lazy

    def _other_leaf(self, value: Any, path: tuple[Any, ...]) -> Any:
        # A tensor that reaches this point is sparse or quantized.
        if type(value) in (self._torch.Tensor, self._torch.nn.Parameter):
            if vars(value):
                self.losses[_ATTRIBUTES].append(where(path))
            return value.detach() if vars(value) else value
        if getattr(value, "ndim", None) == 0 and self._is_read_as_it_is(number := value.item()):
            # The value is a NumPy scalar, which is exported as a Python number.
            self.losses[_OTHER_ARRAYS].append(where(path))
            return number
        return _LEFT_OUT
