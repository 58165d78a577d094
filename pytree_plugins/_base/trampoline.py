"""Recursion that does not use the interpreter's stack, so depth cannot crash a process."""

from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

Recursion: TypeAlias = Generator[Any, Any, T]
"""A function that recurses by `result = yield function(...)`."""


def run(call: Recursion[T]) -> T:
    """Run a generator that recurses by yielding, without using Python's call stack.

    An exception in an inner call leaves `run` directly. The outer calls cannot catch it.
    """
    stack: list[Recursion[Any]] = [call]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result  # type: ignore[no-any-return]
