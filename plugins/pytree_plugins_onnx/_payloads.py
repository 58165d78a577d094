"""What all payloads have in common: checking them, and the notes that most objects carry."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import onnx_ir as ir

import pytree_plugins as pt

from ._internals import added_attributes, invalid_keys

TEXT = str | None
NOTES = tuple[object, ...] | None


def fields(payload: Any, what: str, *kinds: Any) -> tuple[Any, ...]:
    """Return a payload, if it is a tuple with one instance of each kind.

    Saves and loads both ask, since onnx-ir itself checks few of its arguments.
    """
    problem = f"this is not the description of an ONNX {what}"
    pt.expect(payload, isinstance(payload, tuple) and len(payload) == len(kinds), problem)
    for field, kind in zip(payload, kinds, strict=True):
        pt.expect(field, kind, problem + _misplaced(type(field).__name__, kind))
    return tuple(payload)


@lru_cache(maxsize=256)
def _misplaced(found: str, kind: Any) -> str:
    expected = kind.__name__ if isinstance(kind, type) else kind
    return f": it holds a {found} in place of {expected}"


def plain(owner: Any) -> Any:
    """Return an object, unless it was given instance attributes, which a payload would lose."""
    if added := added_attributes(owner):
        raise pt.UnsupportedTypeError(
            f"an ONNX {type(owner).__name__} here has instance attributes ({', '.join(added)}); "
            "keep such data in .meta"
        )
    return owner


def leaf_type(
    cls: type,
    kinds: tuple[Any, ...],
    describe: Callable[[Any], tuple[Any, ...]],
    make: Callable[..., Any],
    **options: Any,
) -> pt.LeafType:
    """Declare a leaf whose payload is a tuple of these kinds, which `make` takes as arguments."""
    name = cls.__name__
    return pt.LeafType(
        cls,
        serialized_type_name=f"onnx_ir.{name}",
        encode=lambda value: fields(describe(plain(value)), name, *kinds),
        decode=lambda payload: make(*fields(payload, name, *kinds)),
        array_spec=_spec if cls is ir.Value or hasattr(cls, "tobytes") else None,
        **options,
    )


def _spec(weight: Any) -> pt.ArraySpec | None:
    tensor = weight.const_value if isinstance(weight, ir.Value) else weight
    if tensor is None:
        return None
    return pt.ArraySpec(tensor.shape.numpy(), tensor.dtype.numpy().name)


def notes_of(owner: Any, *, props: bool = True) -> tuple[Any, ...] | None:
    """Return copies of an object's `metadata_props` and `meta`; `None` if both are empty."""
    strings = dict(owner.metadata_props) if props else {}
    if not strings and not owner.meta:
        return None
    return strings, dict(owner.meta), invalid_keys(owner.meta)


def with_notes(owner: Any, notes: Any) -> Any:
    """Give a new object what `notes_of` returned, and return the object."""
    if notes is not None:
        strings, meta, invalidated = fields(notes, "object's metadata", dict, dict, list[str])
        if strings:
            owner.metadata_props.update(strings)
        owner.meta.update(meta)
        for key in invalidated:
            owner.meta.invalidate(key)
    return owner
