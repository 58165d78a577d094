"""The declarations, and what all formats share: a shape, `maxprint` and the user's attributes."""

from functools import cache, partial
from typing import Any

import scipy.sparse

import pytree_plugins as pt

from . import _private
from ._array_formats import BSR, COO, CSC, CSR, DIA
from ._format import Format, Payload
from ._list_formats import DOK, LIL

_FORMATS = {"csr": CSR, "csc": CSC, "bsr": BSR, "coo": COO, "dia": DIA, "dok": DOK, "lil": LIL}
_COMMON = {"shape": tuple[int, ...], "maxprint": int | None, "attributes": dict[str, object]}
_MOST_AXES = 64


@cache
def _can_have(cls: type, ndim: int) -> bool:
    """Ask the installed SciPy, as each release allows more."""
    try:
        return bool(cls((1,) * ndim).ndim == ndim)
    except (TypeError, ValueError):
        return False


@cache
def _scipys_attributes(cls: type) -> frozenset[str]:
    return _private.CACHES.union(vars(cls((1, 1))))


def _check(cls: type, form: Format, payload: Payload) -> None:
    shape = pt.expect(payload, _COMMON)["shape"]
    has_axes = 1 <= len(shape) <= _MOST_AXES and _can_have(cls, len(shape))
    problem = f"a {cls.__name__} cannot have {len(shape)} axes in SciPy {scipy.__version__}"
    pt.expect(shape, has_axes, problem)
    are_sizes = all(type(size) is int and 0 <= size < 2**63 for size in shape)
    pt.expect(shape, are_sizes, "a size is out of range")
    for name in payload["attributes"]:
        is_taken = name in _scipys_attributes(cls) or name.startswith("__") or hasattr(cls, name)
        pt.expect(name, not is_taken, f"the attribute {name!r:.60} would hide one of SciPy's")
    form.check(payload)


def _encode(form: Format, value: Any) -> Payload:
    cls: type = type(value)
    own = _scipys_attributes(cls)
    payload = {
        "shape": value.shape,
        **form.parts(value),
        "maxprint": value.maxprint,
        # Not by `attributes=`, which would let a file replace the indices after their check.
        "attributes": {name: item for name, item in vars(value).items() if name not in own},
    }
    _check(cls, form, payload)
    return payload


def _decode(cls: type, form: Format, payload: Payload) -> Any:
    _check(cls, form, payload)
    value = cls((1,) * len(payload["shape"]))
    _private.set_shape(value, payload["shape"])
    form.fill(value, payload)
    value.maxprint = payload["maxprint"]
    vars(value).update(payload["attributes"])
    return value


def _spec(value: Any) -> pt.ArraySpec:
    return pt.ArraySpec(value.shape, value.dtype.name)


def _declare(name: str, form: Format) -> pt.LeafType:
    cls = getattr(scipy.sparse, name)
    return pt.LeafType(
        cls,
        serialized_type_name=f"scipy.sparse.{name}",
        encode=partial(_encode, form),
        decode=partial(_decode, cls, form),
        array_spec=_spec,
        fallback=True,
    )


TYPES = [
    _declare(f"{prefix}_{kind}", form)
    for prefix, form in _FORMATS.items()
    for kind in ("array", "matrix")
]
