"""What a save checks of a value, and what it says of one that it cannot store."""

from collections.abc import Sequence
from typing import Any

from .._document.wire import check_keys
from .._model.errors import BrokenAtSaveError, PluginError, UnsupportedTypeError
from .._model.keys import Key
from .._model.scalars import is_hashable
from .._model.text import brief, cause, what_is
from .._registry.registry import Registry, broken_plugins_note, catalog_of


def unsupported(value: Any, registry: Registry) -> UnsupportedTypeError:
    """Return the error for a value that nothing claims."""
    if refusal := catalog_of(registry).refusal_of(type(value), fallback=True):
        advice = refusal.advice
    elif not is_hashable(type(value)):
        advice = "its metaclass has no __hash__, so it cannot be declared; pass omit="
    elif callable(value) and hasattr(value, "__name__"):  # Other callables tend to hold data.
        advice = "code is never stored; remove it, or pass omit=callable for a placeholder"
    else:
        advice = "no plugin declares it; install one, declare it with pt.register, or pass omit="
    note = broken_plugins_note(registry)
    error = BrokenAtSaveError if note else UnsupportedTypeError
    return error(f"cannot save {what_is(value)}: {advice}{note}")


def check_dict_keys(keys: list[Any]) -> None:
    """Raise unless a load could put these keys into a dict again."""
    try:
        problem = None if len(set(keys)) == len(keys) else "two of its keys are equal"
    except Exception as error:
        problem = f"a key cannot be hashed ({cause(error)})"
    if problem is not None:
        raise UnsupportedTypeError(
            f"cannot save this dict, because {problem} now; a key must never change"
        )


def check_node_keys(keys: Sequence[Key], kinds: str, bare_keys: list[Any]) -> None:
    """Raise unless a load would accept the keys that a flatten function gave."""
    try:
        check_keys(kinds, bare_keys)
        if len(set(keys)) != len(keys):
            raise ValueError("two children have the same key")
    except (TypeError, ValueError) as error:
        raise PluginError(f"this node's keys, {brief(keys)}, are invalid: {error}") from error
