"""`expect`, with which plugins validate the payloads and contexts that they get from a file."""

from typing import Any, TypeVar

from .errors import UnexpectedPayloadError
from .shapes import fits
from .text import class_name

T = TypeVar("T")


def expect(value: T, shape: Any, problem: str | None = None) -> T:
    """Return `value` if it matches a type such as `list[int]`; else raise `CorruptFileError`.

    A file can put any saveable value into a payload or a context, such as a `range(10**11)` where
    a list should be, so check before you iterate or convert. Within `encode` or a flatten function
    the same call refuses the save instead, so one function can guard both directions.

    Args:
        value: A payload, a context, or a part of one.
        shape: A class, `None`, `A | B`, `list[A]`, `set[A]`, `frozenset[A]`, `dict[K, V]`,
            `tuple[A, B]` or `tuple[A, ...]`; `object` accepts anything. A dict such as
            `{"size": int}` asks for a dict with at least those entries, where an absent one
            counts as `None`. For any other rule, pass whether it holds, as `True` or `False`.
        problem: What is wrong otherwise, for the message. A rule needs one.

    Examples:
        >>> import pytree_plugins as pt
        >>> name, sizes = pt.expect(("grid", [2, 3]), tuple[str, list[int]])
        >>> pt.expect(sizes, min(sizes) > 0, "a size is not positive")
        [2, 3]
    """
    if shape is True or (shape is not False and fits(value, shape)):
        return value
    problem = problem or f"expected {_describe(shape)}, and found this {class_name(type(value))}"
    error = UnexpectedPayloadError(f"the file is invalid: {problem}")
    error.problem = problem
    raise error


def _describe(shape: Any) -> str:
    if type(shape) is dict:
        return "{" + ", ".join(f"{key!r}: {_describe(part)}" for key, part in shape.items()) + "}"
    return class_name(shape) if isinstance(shape, type) else str(shape)
