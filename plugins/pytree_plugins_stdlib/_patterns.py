"""Regular expressions, which a load compiles again from their text."""

import re
from typing import Any

import pytree_plugins as pt

_LONGEST = 1 << 18  # Compiling alternatives with a common start takes quadratic time.
_MOST_IN_RANGES = 1 << 24  # Compiling a range visits each of its characters, up to U+FFFF.
_FLAGS = int(re.I | re.L | re.M | re.S | re.U | re.X | re.A)  # Not DEBUG, which prints.

_WIDE = r"[^\x00-\xff]|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}"
_RANGE = rf"({_WIDE})?-(?=\\?({_WIDE}|\\N))"


def _code(character: str) -> int:
    if character == r"\N":  # A character by its name may be any.
        return 0xFFFF
    return min(0xFFFF, ord(character) if len(character) == 1 else int(character[2:], 16))


def _in_ranges(text: str) -> int:
    """Return no less than the size of the ranges that reach beyond Latin-1."""
    ranges = re.findall(_RANGE, text.replace("\\\\", "\0"))
    return sum(max(0, _code(last) - _code(first or "\0")) for first, last in ranges)


def _checked(payload: Any) -> Any:
    text, flags = pt.expect(payload, tuple[str | bytes, int])
    pt.expect(flags, not flags & ~_FLAGS, "a pattern has re.DEBUG, or an unknown flag")
    if len(text) > _LONGEST or (isinstance(text, str) and _in_ranges(text) > _MOST_IN_RANGES):
        raise pt.LimitError(
            f"a stored pattern has at most {_LONGEST:,} characters, and {_MOST_IN_RANGES:,} in "
            "its ranges; store its text, and compile that yourself"
        )
    return payload


TYPES = [
    pt.LeafType(
        re.Pattern,
        serialized_type_name="re.Pattern",
        encode=lambda pattern: _checked((pattern.pattern, pattern.flags)),
        decode=lambda payload: re.compile(*_checked(payload)),
        fallback=True,
    )
]
