"""Models, rebuilt without validators, `__init__` or `model_post_init`.

The children are the fields and the private attributes by name, and the extras by key. The context
lists the fields and private attributes that have no value. The set of the fields that were given is
an attribute, which tree operations carry along without comparing it.
All the attributes of `BaseModel` that are used here are among those that pydantic documents.
"""

import copyreg
import inspect
import reprlib
from functools import partial
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import PydanticUndefined

import pytree_plugins as pt

_Pairs = list[tuple[Any, Any]]

_FIELDS_SET = "__pydantic_fields_set__"
_EXTRA, _PRIVATE = "__pydantic_extra__", "__pydantic_private__"
_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
# The last two say whether a model has a dict of those, where its class suggests otherwise.
_CONTEXT: Any = {
    "given": set[str] | None,
    "unset": tuple[str, ...] | None,
    _EXTRA: bool | None,
    _PRIVATE: bool | None,
}


def _is_model(cls: type) -> bool:
    """A model that has its own idea of its state is left to trust, which asks it."""
    if BaseModel not in cls.__mro__[1:] or cls in copyreg.dispatch_table:
        return False
    base = RootModel if RootModel in cls.__mro__ else BaseModel
    return all(getattr(cls, hook) is getattr(base, hook) for hook in _HOOKS)


def _declared(cls: Any) -> dict[str, Any]:
    """Return the fields and then the private attributes, which alone start with an underscore."""
    return {**cls.model_fields, **dict(sorted(cls.__private_attributes__.items()))}


def _usual_dicts(cls: Any) -> dict[str, bool]:
    allows_extras = cls.model_config.get("extra") == "allow"
    return {_EXTRA: allows_extras, _PRIVATE: bool(cls.__private_attributes__)}


def _flatten(model: Any) -> tuple[_Pairs, Any]:
    cls, declared = type(model), _declared(type(model))
    if not hasattr(model, _FIELDS_SET):
        raise pt.UnsupportedTypeError(f"this {cls.__qualname__} was never initialized")
    dicts = {name: getattr(model, name, None) for name in (_EXTRA, _PRIVATE)}
    extras, private = (pt.expect(part or {}, dict[str, object]) for part in dicts.values())
    if unknown := private.keys() - cls.__private_attributes__.keys():
        raise pt.UnsupportedTypeError(f"its class has no private attribute {min(unknown)!r}")
    values = {name: value for name, value in vars(model).items() if name in cls.model_fields}
    values |= {name: value for name, value in private.items() if value is not PydanticUndefined}

    pairs: _Pairs = [(pt.GetAttrKey(name), values[name]) for name in declared if name in values]
    pairs += [(pt.MappingKey(name), value) for name, value in extras.items()]
    context: dict[str, Any] = {
        name: not usual
        for name, usual in _usual_dicts(cls).items()
        if usual == (dicts[name] is None)
    }
    if unset := tuple(name for name in declared if name not in values):
        context["unset"] = unset
    return pairs, context or None


def _attributes(model: Any) -> dict[str, Any]:
    """Return what else a model holds, such as the value of a `cached_property`."""
    known = {*type(model).model_fields, _EXTRA, _PRIVATE}  # A RootModel has no slots for these.
    others = {name: value for name, value in vars(model).items() if name not in known}
    given = pt.expect(set(model.model_fields_set), set[str])
    return others if given == _all_given(model) else {**others, _FIELDS_SET: given}


def _all_given(model: Any) -> set[str]:
    """Return the set of the fields that were given, if all were. That is then not stored."""
    extras = getattr(model, _EXTRA, None) or {}
    return {*(name for name in type(model).model_fields if name in vars(model)), *extras}


def _default(field: Any, earlier: dict[str, Any]) -> Any:
    options = {"call_default_factory": True, "validated_data": earlier}
    taken = inspect.signature(field.get_default).parameters  # They vary between releases.
    return field.get_default(**{name: option for name, option in options.items() if name in taken})


def _check_names(cls: Any, stored: dict[str, Any], unset: set[str]) -> None:
    declared = _declared(cls)
    lost = [reprlib.repr(name) for name in stored if name not in declared]
    gained = [
        repr(name)
        for name, field in cls.model_fields.items()
        if name not in stored and name not in unset and field.is_required()
    ]
    problems = [f"no longer has the stored field {', '.join(lost[:10])}"] if lost else []
    if gained:
        problems.append(f"has no default for the new field {', '.join(gained)}")
    if problems:
        raise pt.StructureError(
            f"{cls.__module__}.{cls.__qualname__} {' and '.join(problems)}; change the class "
            "back, or pass the old one in types="
        )


def _fill(model: Any, pairs: _Pairs, context: Any) -> None:
    cls, context = type(model), {} if context is None else pt.expect(context, _CONTEXT)
    stored = {key.name: child for key, child in pairs if type(key) is pt.GetAttrKey}
    extras = {key.key: child for key, child in pairs if type(key) is pt.MappingKey}
    pt.expect(pairs, len(stored) + len(extras) == len(pairs), "a model has a child with no name")
    pt.expect(extras, dict[str, object])
    given = {*stored, *extras} - cls.__private_attributes__.keys()
    unset = set(context.get("unset") or ())
    for name in cls.model_fields:
        if name in extras and name not in stored and name not in unset:  # It was declared since.
            stored[name] = extras.pop(name)
    _check_names(cls, stored, unset)

    values: dict[str, Any] = {}
    for name, field in _declared(cls).items():
        if name in stored:
            values[name] = stored[name]
        elif name not in unset and (default := _default(field, values)) is not PydanticUndefined:
            values[name] = default
    private = {name: values.pop(name) for name in cls.__private_attributes__ if name in values}
    vars(model).update(values)
    object.__setattr__(model, _FIELDS_SET, set(context.get("given", given)))
    usual = _usual_dicts(cls)
    for name, part in {_EXTRA: extras, _PRIVATE: private}.items():
        if part or context.get(name, usual[name]):
            object.__setattr__(model, name, part)
        elif not cls.__pydantic_root_model__:
            object.__setattr__(model, name, None)


def _unflatten(cls: type, pairs: _Pairs, context: Any) -> Any:
    model: Any = object.__new__(cls)
    _fill(model, pairs, context)
    return model


def _without_fields_set(pairs: _Pairs, context: Any) -> tuple[_Pairs, Any]:
    """Upgrade version 1, in which the set of the fields that were given was a child."""
    children = dict(pairs)
    given = children.pop(pt.GetAttrKey(_FIELDS_SET), None)
    return list(children.items()), {**pt.expect(context or {}, _CONTEXT), "given": given}


def _declare(cls: type, **named: Any) -> pt.NodeType:
    for base in cls.__mro__:
        for name, member in vars(base).items():
            if inspect.ismemberdescriptor(member) and name not in BaseModel.__slots__:
                raise pt.UnsupportedTypeError(
                    f"its slot {name!r} would be lost; make that a private attribute"
                )
    return pt.NodeType(
        cls,
        flatten_with_keys=_flatten,
        unflatten_with_keys=partial(_unflatten, cls),
        empty=partial(object.__new__, cls),
        fill=_fill,
        attributes=_attributes,
        **named,
    )


TYPES = [
    pt.Family(
        serialized_type_name="pydantic.BaseModel",
        claims=_is_model,
        declare=_declare,
        version=2,
        upgrades={1: _without_fields_set},
        fallback=True,
    )
]
