"""The scalars that msgpack takes as they are, and that a table therefore holds in its cells."""

from typing import Final

LONG: Final = 4096
"""From this length on, a string or bytes is an entry, so that repeats are stored once."""


def is_short_scalar(value: object) -> bool:
    """Tell whether a value is `None`, a number or a short string that msgpack can store as is.

    Such a value is stored inline, and gets no entry of its own in the table.
    """
    cls = type(value)
    if cls is float or value is None or cls is bool:
        return True
    if cls is int and isinstance(value, int):
        # Test a narrower range first, because mypyc compiles that test to quick machine arithmetic.
        return -(1 << 60) < value < (1 << 60) or -(1 << 63) <= value < (1 << 64)
    if cls is str and isinstance(value, str):
        return len(value) < LONG and (value.isascii() or _is_unicode(value))
    return cls is bytes and isinstance(value, bytes) and len(value) < LONG


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:  # The string has a lone surrogate, which UTF-8 cannot encode.
        return False
    return True
