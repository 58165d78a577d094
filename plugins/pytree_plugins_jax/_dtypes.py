"""JAX's dtypes and PRNG implementations, by name."""

import re
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import pytree_plugins as pt

SCALAR_TYPES: dict[str, Any] = {
    value.dtype.name: value for value in vars(jnp).values() if type(value) is type(jnp.float32)
}
"""`jnp.float32` and its kin, by the names of their dtypes."""

COMMON = {name for name in SCALAR_TYPES if not re.match(r"u?int[124]$|float[46]_", name)}
"""Those that take whole bytes, and so mean the same in other frameworks."""


def check_loadable(dtype: np.dtype[Any]) -> None:
    """Raise unless JAX would keep every bit of an array of this dtype."""
    if dtype.name not in SCALAR_TYPES:
        raise pt.UnknownTypeError(f"JAX has no dtype {dtype}; load with arrays='numpy'")
    if (narrowed := jax.dtypes.canonicalize_dtype(dtype)) != dtype:
        raise pt.UnknownTypeError(
            f"JAX would narrow this {dtype} array to {narrowed}, because x64 is off; call "
            "jax.config.update('jax_enable_x64', True) first, or load with arrays='numpy'"
        )


def is_key(dtype: Any) -> bool:
    """Tell whether this is the dtype of typed PRNG keys."""
    return bool(jnp.issubdtype(dtype, jax.dtypes.prng_key))


def impl_name(key: Any) -> str:
    """Return the name by which JAX knows a key's implementation."""
    name = jax.random.key_impl(key)
    if not isinstance(name, str):
        raise pt.UnsupportedTypeError(
            f"the PRNG implementation of {key.dtype} is not one of JAX's own, so it is code; "
            "save jax.random.key_data(key)"
        )
    return name


def _abstract_key(dtype: Any) -> Any:
    return jax.ShapeDtypeStruct((), dtype)  # type: ignore[no-untyped-call]


def impl_name_of_dtype(dtype: Any) -> str:
    """The same, given only the keys' dtype."""
    names: list[str] = []
    jax.eval_shape(lambda key: names.append(impl_name(key)), _abstract_key(dtype))
    return names[0]


def key_dtype(name: Any) -> Any:
    """Return the dtype of the keys of the implementation that a file names."""
    pt.expect(name, str)
    try:
        return _key_dtype(name)
    except ValueError:
        raise pt.UnknownTypeError(
            f"JAX has no PRNG implementation {name!r:.60}; import what defines it, "
            "or load the key's data with arrays='numpy'"
        ) from None


@cache
def _key_dtype(name: str) -> Any:
    return jax.eval_shape(lambda: jax.random.key(0, impl=name)).dtype


def key_data_shape(shape: tuple[int, ...], dtype: Any) -> tuple[int, ...]:
    """Return the shape of the `uint32` data of an array of keys."""
    return (*shape, *jax.eval_shape(jax.random.key_data, _abstract_key(dtype)).shape)
