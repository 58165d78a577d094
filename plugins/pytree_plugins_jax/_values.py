"""Values that describe arrays: scalar types, `ShapeDtypeStruct` and `PartitionSpec`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

import pytree_plugins as pt

from . import _arrays, _devices, _dtypes, _releases, _shardings


def _decode_scalar_type(name: str) -> Any:
    if pt.expect(name, str) not in _dtypes.SCALAR_TYPES:
        raise pt.UnknownTypeError(f"jax.numpy has no scalar type {name!r:.60}")
    return _dtypes.SCALAR_TYPES[name]


def _encode_struct(struct: Any) -> tuple[Any, ...]:
    if struct.format.layout is not None or struct.is_ref or _releases.has_manual_axes(struct):
        raise pt.UnsupportedTypeError(
            "a ShapeDtypeStruct is stored with its shape, dtype, weak type and sharding alone, "
            "and this one has a layout, manual axes or is_ref"
        )
    dtype = struct.dtype
    stored = _dtypes.impl_name_of_dtype(dtype) if _dtypes.is_key(dtype) else dtype
    return _checked_struct(
        (struct.shape, stored, struct.weak_type, _shardings.describe(struct.sharding))
    )


def _checked_struct(payload: tuple[Any, ...]) -> tuple[Any, ...]:
    whole = tuple[tuple[object, ...], np.dtype | str, bool, dict[str, object] | None]
    return pt.expect(payload, whole)


def _decode_struct(payload: tuple[Any, ...]) -> Any:
    shape, dtype, weak_type, sharding = _checked_struct(payload)
    dtype = dtype if isinstance(dtype, np.dtype) else _dtypes.key_dtype(dtype)
    return jax.ShapeDtypeStruct(  # type: ignore[no-untyped-call]
        shape, dtype, weak_type=weak_type, sharding=_shardings.make(sharding)
    )


def _struct_spec(struct: Any) -> pt.ArraySpec:
    return _arrays.spec_of(struct.shape, struct.dtype, _devices.template_place(struct.sharding))


def _encode_partitions(spec: Any) -> tuple[Any, ...]:
    # A list stands for the marker, which is not saveable: JAX turns real lists into tuples.
    parts: list[Any] = [
        [] if part is PartitionSpec.UNCONSTRAINED else part
        for part in _releases.partitions_of(spec)
    ]
    kind = _releases.unreduced_kind_of(spec)
    return parts, spec.unreduced, spec.reduced, *([kind] if kind else [])


def _decode_partitions(payload: tuple[Any, ...]) -> Any:
    axes = frozenset[object]
    whole = tuple[list[object], axes, axes] | tuple[list[object], axes, axes, str]
    parts, unreduced, reduced, *kind = pt.expect(payload, whole)
    parts = [PartitionSpec.UNCONSTRAINED if type(part) is list else part for part in parts]
    options = {"unreduced_kind": _releases.unreduced_kind(*kind)} if kind else {}
    return PartitionSpec(*parts, unreduced=unreduced, reduced=reduced, **options)  # type: ignore[no-untyped-call]


TYPES: list[pt.Declaration] = [
    pt.LeafType(
        type(jnp.float32),
        serialized_type_name="jax.numpy.scalar_type",
        encode=lambda scalar_type: scalar_type.dtype.name,
        decode=_decode_scalar_type,
    ),
    pt.LeafType(
        jax.ShapeDtypeStruct,
        serialized_type_name="jax.ShapeDtypeStruct",
        encode=_encode_struct,
        decode=_decode_struct,
        array_spec=_struct_spec,
    ),
    pt.LeafType(
        PartitionSpec,
        serialized_type_name="jax.sharding.PartitionSpec",
        encode=_encode_partitions,
        decode=_decode_partitions,
    ),
]
