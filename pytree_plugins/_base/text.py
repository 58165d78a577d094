"""Turn users' values into short text that is safe to print."""

import reprlib

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel = 3
_BRIEF.maxstring = _BRIEF.maxother = 70


def printable(text: str) -> str:
    """Escape control characters and line breaks, so that the text cannot affect a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def brief(value: object) -> str:
    """Return a `repr` of bounded length that never raises."""
    try:
        return printable(_BRIEF.repr(value))
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        return f"<{type(value).__name__}>"


def class_name(cls: type) -> str:
    """Name a class the way a user would import it."""
    if cls.__module__ == "builtins":
        return cls.__qualname__
    return f"{cls.__module__}.{cls.__qualname__}"


def cause(error: BaseException) -> str:
    """Format an exception as `TypeName: message`, to quote it in another error's message."""
    return f"{type(error).__name__}: {error}"


def listing(items: list[str], most: int = 20) -> str:
    """Join at most `most` items with commas, and add "and N more" for the rest."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def what_is(value: object) -> str:
    """Describe a value by its type, in a way that is the same in every process.

    A function's name is included, but a memory address never is.
    """
    name = None
    # In older releases of NumPy a ufunc has a `__name__` but no `__qualname__`.
    if callable(value):
        name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    kind = "class" if isinstance(value, type) else class_name(type(value))
    return printable(f"{kind} {name}" if type(name) is str else kind)
