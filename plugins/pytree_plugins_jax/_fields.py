"""Classes given to `jax.tree_util.register_dataclass`, as flax's `struct.dataclass` does.

They are rebuilt as JAX does it, by calling the class with keywords. JAX's own code goes by
position, and reads past the end of the children if the class has gained a field since the save.
"""

import dataclasses
from contextlib import suppress
from typing import Any

import pytree_plugins as pt

from . import _internals, _levels

_MOST_FIELDS = 10_000


class _Name(str):
    """A field's value in a stand-in, which shows where JAX puts that field."""


def _field_names(cls: Any) -> tuple[list[str], list[str]]:
    """Return the names of the data fields and of the static ones, which JAX has no query for."""
    with suppress(Exception):
        stand_in = cls.__new__(cls)
        known = vars(cls) | getattr(cls, "__dataclass_fields__", {})
        for name in known:
            if not name.startswith("__"):
                with suppress(AttributeError):
                    object.__setattr__(stand_in, name, _Name(name))
        for _ in range(_MOST_FIELDS):
            try:
                keyed, static = _internals.flatten_with_keys(stand_in)
            except AttributeError as error:  # Not a dataclass, so this is how its fields show.
                object.__setattr__(stand_in, str(error.name), _Name(error.name))
                continue
            values: Any = static
            if all(type(value) is _Name for value in values):
                return [key.name for key, _ in keyed], list(map(str, values))
            break
    raise pt.UnsupportedTypeError(
        "its static fields are not plain attributes; declare it with pt.NodeType"
    )


def declare(cls: type, serialized_type_name: str) -> pt.NodeType:
    """Declare such a class. Its context is a dict of its static fields."""
    data_names, static_names = _field_names(cls)
    names = {*data_names, *static_names}

    def flatten(value: Any) -> tuple[_levels.Pairs, dict[str, Any] | None]:
        pairs, static = _levels.flatten(value)
        return pairs, dict(zip(static_names, static, strict=True)) or None

    def unflatten(pairs: _levels.Pairs, static: dict[str, Any] | None) -> Any:
        if not all(type(key) is pt.GetAttrKey for key, _ in pairs) or not (
            static is None or type(static) is dict
        ):
            raise pt.StructureError(f"{cls.__qualname__} was not saved as a dataclass of JAX's")
        fields = (static or {}) | {key.name: child for key, child in pairs}
        if fields.keys() != names:
            _check_changes(cls, names, fields)
        return cls(**fields)

    return pt.NodeType(
        cls,
        serialized_type_name=serialized_type_name,
        flatten_with_keys=flatten,
        unflatten_with_keys=unflatten,
        context_holds_code=True,
    )


def _check_changes(cls: type, names: set[str], stored: dict[str, Any]) -> None:
    if lost := [name for name in stored if name not in names]:
        raise pt.StructureError(
            f"{cls.__qualname__} no longer has the stored field {lost[0]!r:.60}; "
            "change the class back"
        )
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.name in names and field.name not in stored:
            raise pt.StructureError(
                f"{cls.__qualname__} has no default for the new field {field.name!r}; give it one"
            )
