"""Arithmetic on shapes and strides. Strides and offsets count bytes."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import gcd
from operator import mul
from typing import Any, NamedTuple

_WORD_FORMATS: dict[int, Any] = {2: "H", 4: "I", 8: "Q"}


def c_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """Return the strides of a row-major array."""
    strides = []
    for size in reversed(shape):
        strides.append(itemsize)
        itemsize *= max(size, 1)
    return tuple(reversed(strides))


def extent(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """Return the range of bytes that an array touches, relative to its first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + itemsize


def has_gaps(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> bool:
    """Tell whether unused bytes may lie between an array's elements, as in `x[::2]`."""
    covered = itemsize
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride > covered:
            return True
        covered += (size - 1) * stride
    return False


class Strided(NamedTuple):
    """Where the elements of an array lie in some memory."""

    memory: memoryview
    offset: int
    strides: Sequence[int]


class _Axis(NamedTuple):
    size: int
    to_step: int
    from_step: int


def copy_elements(target: Strided, source: Strided, shape: Sequence[int], itemsize: int) -> None:
    """Copy array elements from `source` to `target`, in as few slice assignments as possible."""
    if 0 in shape or not itemsize:
        return
    axes = [axis for axis in map(_Axis, shape, target.strides, source.strides) if axis.size > 1]
    run = itemsize
    while axes and axes[-1].to_step == axes[-1].from_step == run:
        run *= axes.pop().size
    steps = [step for axis in axes for step in axis[1:]]
    # Where the strides allow it, copy words of up to 8 bytes instead of single bytes.
    if (unit := gcd(8, run, *steps)) > 1:
        target, source = _in_words(target, unit), _in_words(source, unit)
        axes = [_Axis(size, to // unit, start // unit) for size, to, start in axes]
    axes.append(_Axis(run // unit, 1, 1))
    # Choose the axis that each slice assignment copies. A strided slice moves one item at a time,
    # so the longest axis is best only when the contiguous runs are very short.
    inner = max((axis for axis in axes if axis.from_step), key=lambda axis: axis.size)
    if run >= 32:
        inner = axes[-1]
    axes.remove(inner)
    count, to_step, from_step = inner
    for to, start in _corners(axes, target.offset, source.offset):
        end = start + count * from_step
        items = source.memory[start : end if end >= 0 else None : from_step]
        target.memory[to : to + count * to_step : to_step] = items


def _in_words(strided: Strided, unit: int) -> Strided:
    memory = strided.memory[strided.offset % unit :]
    words = memory[: len(memory) // unit * unit].cast(_WORD_FORMATS[unit])
    return Strided(words, strided.offset // unit, ())


def _corners(axes: list[_Axis], to: int, start: int) -> Iterator[tuple[int, int]]:
    to_strides, from_strides = [a.to_step for a in axes], [a.from_step for a in axes]
    for index in product(*(range(axis.size) for axis in axes)):
        yield to + sum(map(mul, index, to_strides)), start + sum(map(mul, index, from_strides))
