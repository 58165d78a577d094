"""SciPy's sparse arrays and matrices, in all formats, and what `trust="scipy"` covers."""

import scipy

import pytree_plugins as pt

pt.require_version(scipy, "1.13")  # Before the modules that rely on it.

__all__ = ["TYPES"]

TYPES: list[pt.Declaration]
"""The declarations of the sparse types."""


def __getattr__(name: str) -> list[pt.Declaration]:
    # `scipy.sparse` is slow to import, and the allowlist's entry point must not wait for it.
    if name != "TYPES":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _sparse

    return [*_sparse.TYPES]
