"""Where a save is in its tree, and what it says of a value that it cannot store."""

from collections.abc import Callable
from typing import Any

from .._model.errors import BrokenAtSaveError, UnsupportedTypeError
from .._model.keys import Part
from .._model.scalars import is_hashable
from .._model.text import class_name, printable
from .._registry.registry import Registry, broken_plugins_note, tables_of
from .._trees.nodes import Walker
from . import wire


class Walk:
    """The state that a save shares with the trial saves by which it sorts a set."""

    def __init__(self, registry: Registry | None, omit: Callable[[Any], bool] | None) -> None:
        self.walker = Walker(registry)
        self.omit = omit
        self.trail: list[list[Any]] = []  # For each level: key kinds, keys, and a position.
        self.open: set[int] = set()  # The ids of the values that the trail leads through.
        self.excusing = 0  # Within a context that may hold code.
        self.static = 0  # Within a key, a context or a payload, which a plugin wants back as it is.
        self.sort_keys: dict[int, tuple[bytes, Any]] = {}

    def path(self) -> list[Any]:
        """Return the path of the value at hand."""
        return [
            wire.KEY_CLASS_OF_KIND.get(kinds[index % len(kinds)], Part)(keys[index])
            for kinds, keys, index in self.trail
            if kinds != "-" or keys[0]  # The root has no name.
        ]

    def unsupported(self, value: Any) -> UnsupportedTypeError:
        """Return the error for a value that nothing claims."""
        if refusal := tables_of(self.walker.registry).refusal_of(type(value), fallback=True):
            advice = refusal.advice
        elif not is_hashable(type(value)):
            advice = "its metaclass has no __hash__, so it cannot be declared; pass omit="
        elif callable(value):
            advice = "code is never stored; remove it, or pass omit=callable for a placeholder"
        else:
            advice = (
                "no plugin declares it; install one, declare it with pt.register, or pass omit="
            )
        note = broken_plugins_note(self.walker.registry)
        error = BrokenAtSaveError if note else UnsupportedTypeError
        return error(f"cannot save {what_is(value)}: {advice}{note}")


def what_is(value: Any) -> str:
    """Say what a value is, in the same words in every process."""
    name = getattr(value, "__qualname__", None) if callable(value) else None
    kind = "class" if isinstance(value, type) else class_name(type(value))
    return printable(f"{kind} {name}" if type(name) is str else kind)
