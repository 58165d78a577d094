"""The checks that a save makes of keys and attributes, and its errors for refused values."""

from collections.abc import Iterable, Sequence
from typing import Any

from .._base.errors import BrokenAtSaveError, PluginError, UnsupportedTypeError
from .._base.hashed_keys import HashedKeys
from .._base.keys import check_keys, wrap_keys
from .._base.scalars import is_hashable
from .._base.text import brief, cause, class_name, what_is
from .._objects.code import is_code
from .._objects.names import has_own_name
from .._objects.object_types import TrustRequirement
from .._objects.redefinitions import newer_definition
from .._trees.nodes import check_attributes
from .._trust.policy import TrustPolicy
from .._types.declarations import TypeDeclaration
from .._types.registry import Registry, broken_plugins_note, catalog_of


def unsupported(
    value: Any, registry: Registry, advice: str | None = None, reason: str | None = None
) -> UnsupportedTypeError:
    """Return the error for a value that cannot be saved even with `trust=`."""
    omit = _omit_advice(value)
    if refusal := catalog_of(registry).refusal_of(type(value), fallback=True):
        advice = refusal.advice
    elif not is_hashable(type(value)):
        advice = f"its metaclass has no __hash__, so it cannot be declared; {omit}"
    elif advice is not None:
        advice += f". Trust would not help, as {reason}"
    elif newer_definition(value) is not None:
        advice = f"{reason}; use the new definition, or {omit}"
    elif has_own_name(value):
        advice = f"{reason}; define it at the top of a module, or {omit}"
    else:
        advice = f"{reason}; store the data that it is made from, or {omit}"
    return _refused(value, registry, advice)


def _omit_advice(value: Any) -> str:
    """Return an error message's hint on how to skip values like this one with `omit=`."""
    test = (
        "callable" if is_code(value) else f"lambda v: type(v).__name__ == {type(value).__name__!r}"
    )
    return f"leave it out with omit={test}"


def untrusted(
    value: Any,
    registry: Registry,
    advice: str | None,
    lacks: list[TrustRequirement],
    policy: TrustPolicy,
) -> UnsupportedTypeError:
    """Return the error for a value that cannot be saved until more names are trusted."""
    add, remark = trust_advice(lacks, policy), policy.why_not_covered(lacks)
    if advice is not None:
        advice = f"{advice}; or {add}"
    elif has_own_name(value):
        advice = f"code is stored by name, if it is trusted; {add}, or {_omit_advice(value)}"
    elif catalog_of(registry).classes_called(class_name(type(value))):
        advice = (
            "there are two classes of that name, and a plugin declares only the other one. This "
            "one was redefined or made at run time; declare it too, with a pt.Family if there are "
            f"many, or {add}"
        )
    else:
        advice = f"no plugin declares it, so it needs trust; {add} to the save and the load"
    return _refused(value, registry, advice + remark)


def called_by_the_load(need: TrustRequirement, policy: TrustPolicy) -> UnsupportedTypeError:
    """Return the error for saving an untrusted function that a load might call."""
    return UnsupportedTypeError(
        f"cannot save {need.name}: it is a default factory or hides a method, so a load itself "
        f"could call it, and that takes its exact name; {trust_advice([need], policy)}"
    )


def given_to_code(need: TrustRequirement, policy: TrustPolicy) -> UnsupportedTypeError:
    """Return the error for an untrusted callable that an object's `__setstate__` could call."""
    return UnsupportedTypeError(
        f"cannot save {need.name}: it can be called, and it lies within an object whose code runs "
        f"during a load, so it needs trust; {trust_advice([need], policy)}"
    )


def trust_advice(lacks: Iterable[TrustRequirement], policy: TrustPolicy) -> str:
    """Return the text `add trust=[...]` for an error message, listing the missing names."""
    return f"add trust={policy.advised_names(lacks)}"


def _refused(value: Any, registry: Registry, advice: str) -> UnsupportedTypeError:
    note = broken_plugins_note(registry)
    error = BrokenAtSaveError if note else UnsupportedTypeError
    return error(f"cannot save {what_is(value)}: {advice}{note}")


def check_dict_keys(keys: list[Any], hashed: HashedKeys) -> None:
    """Raise if a dict's keys have become unhashable or equal since they were inserted."""
    try:
        problem = None if hashed.count_distinct(keys) == len(keys) else "two of its keys are equal"
    except Exception as error:
        problem = f"a key cannot be hashed ({cause(error)})"
    if problem is not None:
        raise UnsupportedTypeError(
            f"cannot save this dict, because {problem} now; a key must never change"
        )


def check_node_keys(kinds: str, keys: Sequence[Any]) -> None:
    """Raise `PluginError` if a flatten function gave duplicate keys, or keys of the wrong type."""
    try:
        check_keys(kinds, keys)
        if len(set(keys if len(kinds) == 1 else zip(kinds, keys, strict=True))) != len(keys):
            raise ValueError("two children have the same key")
    except (TypeError, ValueError) as error:
        shown = brief(wrap_keys(kinds, keys))
        raise PluginError(f"this node's keys, {shown}, are invalid: {error}") from error


def saveable_attributes(
    declaration: TypeDeclaration, attributes: dict[Any, Any]
) -> dict[str, Any] | None:
    """Return `attributes` after checking that each attribute name may be saved.

    A forbidden name raises an error. The result is `None` if `attributes` is empty.
    """
    check_attributes(declaration, attributes)
    return attributes or None
