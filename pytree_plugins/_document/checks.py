"""Checks of the values in a document. A `ValueError` becomes a `CorruptFileError` further up."""

from typing import Any

from .._base.text import brief


def require(condition: object, complaint: str) -> None:
    """Raise `ValueError` unless the condition holds."""
    if not condition:
        raise ValueError(complaint)


def are_counts(values: Any) -> bool:
    """Tell whether `values` is a list of integers, none negative."""
    return type(values) is list and all(type(n) is int and n >= 0 for n in as_list(values))


def is_name(text: Any) -> bool:
    """Tell whether `text` is a string that is safe to print."""
    return type(text) is str and text.isprintable()


def as_list(value: Any) -> list[Any]:
    """Return `value` if it is a list, or else raise `ValueError`.

    The value comes from parsing a file.
    """
    if type(value) is not list:
        raise ValueError(f"{brief(value)} stands where a list should")
    return value
