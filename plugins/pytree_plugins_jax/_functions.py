"""Classes that gave JAX their own flatten and unflatten functions.

A context is a dict. It has one of these forms:

- `{"aux": ...}`, JAX's auxiliary data. `"names"` lists the children if they are attributes,
  `"static"` a dataclass's other fields, and `"keys"` the keys of a mapping's children.
  An nnx variable also has `"placement"`: see `_placement.py`.
- `{"aux_of_keys": "tuple"}` or `"list"`, for a mapping whose auxiliary data is just its keys.
- `{"fields": ..., "unset": ...}` for a record given to `register_static`.
- `{"object": ...}` for any other such object, which takes trust or a template to load.
"""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, SupportsIndex

import pytree_plugins as pt

from . import _internals, _levels
from ._levels import Pairs
from ._placement import Placement, placement_of, with_placement

_SEQUENCES: dict[str, type] = {"tuple": tuple, "list": list}
_CONTEXT = {
    "names": tuple[str, ...] | None,
    "static": tuple[str, ...] | None,
    "fields": dict[str, object] | None,
    "keys": list | None,
    "aux_of_keys": str | None,
    "placement": Placement | None,
}


class StaticObject:
    """Holds an object that is its own auxiliary data, and is stored as that object would be."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StaticObject) and bool(self.value == other.value)

    def __repr__(self) -> str:
        return repr(self.value)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self.value.__reduce_ex__(protocol)


class _Node:
    """Takes the instances of one class apart, and rebuilds them by position."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        self.fields = [field.name for field in fields]
        self.record: Any = None
        has_fields = ("__dataclass_fields__", "__attrs_attrs__", "_fields")
        if any(hasattr(cls, name) for name in has_fields):
            with suppress(pt.UnsupportedTypeError):
                self.record = pt.record(cls, serialized_type_name="jax.node")

    def flatten(self, value: Any) -> tuple[Pairs, dict[str, Any]]:
        return self.with_context(value, *_levels.flatten(value))

    def with_context(self, value: Any, pairs: Pairs, aux: Any) -> tuple[Pairs, dict[str, Any]]:
        if aux is value and not pairs:
            return [], self._static_context(value)
        context = {"aux": aux}
        if (placement := placement_of(self.cls, aux)) is not None:
            context["placement"] = placement
        if (names := _names(pairs)) is not None:
            if names:
                context["names"] = names
            if static := self._other_fields(names):
                context["static"] = static
        return pairs, context

    def _other_fields(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in self.fields if name not in names)

    def _static_context(self, value: Any) -> dict[str, Any]:
        if getattr(self.record, "attributes", None) is None or self.record.attributes(value):
            return {"object": StaticObject(value)}
        pairs, unset = self.record.flatten_with_keys(value)
        return {"fields": {key.name: child for key, child in pairs}, "unset": unset}

    def unflatten(self, children: list[Any], context: Any) -> Any:
        if type(context) is not dict:
            raise self.misfit()
        pt.expect(context, _CONTEXT)
        if "aux" in context:
            return self._by_name(children, context)
        if not children and "fields" in context and self.record is not None:
            pairs = [(pt.GetAttrKey(name), child) for name, child in context["fields"].items()]
            return self.record.unflatten_with_keys(pairs, context["unset"])
        static: Any = context.get("object")
        if not children and type(static) in (StaticObject, self.cls):
            return static if type(static) is self.cls else static.value
        raise self.misfit()

    def _by_name(self, children: list[Any], context: dict[str, Any]) -> Any:
        """Rebuild by position, minding that the class may have changed since the save."""
        names, static = context.get("names", ()), context.get("static", ())
        if static != self._other_fields(names)[: len(static)]:
            raise pt.StructureError(
                f"{self.cls.__qualname__} was saved with the static fields {static!r:.200}, which "
                f"its unflatten function takes by position; now it has {self._other_fields(names)}"
            )
        aux, placement = context["aux"], context.get("placement")
        aux = aux if placement is None else with_placement(aux, placement)
        value = _internals.unflatten(self.cls, aux, children)
        if not names or type(value) is not self.cls:
            return value
        now = _names(_levels.flatten(value)[0])
        if now is None or now == names:
            return value
        if sorted(now) == sorted(names):
            stored = dict(zip(names, children, strict=True))
            return _internals.unflatten(self.cls, aux, [stored[name] for name in now])
        # Children may also come and go with their values, as when a `None` is left out.
        if any(name not in now and not hasattr(value, name) for name in names) or (
            set(now) - set(names)
        ):
            raise pt.StructureError(
                f"{self.cls.__qualname__} was saved with the children {names!r:.200}, "
                f"and now it has {now!r:.200}; change the class back"
            )
        return value

    def misfit(self) -> pt.StructureError:
        return pt.StructureError(
            f"what is stored does not fit the way {self.cls.__qualname__} is registered with JAX"
        )


class _MappingNode(_Node):
    """A mapping keeps its own order, where JAX's flatten functions sort the keys."""

    def flatten(self, value: Any) -> tuple[Pairs, dict[str, Any]]:
        pairs, aux = _levels.flatten(value)
        if _is_list_of_keys(aux, pairs, value):
            children = {key: child for key, (_, child) in zip(aux, pairs, strict=True)}
            pairs = [(pt.MappingKey(key), children[key]) for key in value]
            return pairs, {"aux_of_keys": type(aux).__name__}
        pairs, context = self.with_context(value, pairs, aux)
        return pairs, context | {"keys": [key for key, _ in pairs]}

    def unflatten_with_keys(self, pairs: Pairs, context: Any) -> Any:
        keys, children = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        if type(context) is not dict:
            raise self.misfit()
        pt.expect(context, _CONTEXT)
        sequence = _SEQUENCES.get(context.get("aux_of_keys", ""))
        if sequence is not None and all(type(key) is pt.MappingKey for key in keys):
            return _internals.unflatten(self.cls, sequence(key.key for key in keys), children)
        if context.get("keys") != keys:
            raise pt.StructureError(
                f"the keys of {self.cls.__qualname__} are fixed by its auxiliary data, "
                "so they cannot be renamed, added or dropped"
            )
        return self.unflatten(children, context)


def _names(pairs: Pairs) -> tuple[str, ...] | None:
    named = all(type(key) is pt.GetAttrKey for key, _ in pairs)
    return tuple(key.name for key, _ in pairs) if named else None


def _is_list_of_keys(aux: Any, pairs: Pairs, mapping: Any) -> bool:
    if type(aux) not in (tuple, list) or not len(aux) == len(pairs) == len(mapping):
        return False
    own = set(map(id, mapping))  # By identity, because `aux` may hold anything.
    return all(
        id(name) in own
        and (key.key is name if type(key) is pt.MappingKey else mapping[name] is child)
        for name, (key, child) in zip(aux, pairs, strict=True)
    )


def declare(cls: type, serialized_type_name: str) -> pt.NodeType:
    """Declare such a class."""
    node = _MappingNode(cls) if issubclass(cls, Mapping) else _Node(cls)
    keyed = node.unflatten_with_keys if isinstance(node, _MappingNode) else None
    return pt.NodeType(
        cls,
        serialized_type_name=serialized_type_name,
        flatten_with_keys=node.flatten,
        unflatten=None if keyed else node.unflatten,
        unflatten_with_keys=keyed,
        context_holds_code=True,
    )
