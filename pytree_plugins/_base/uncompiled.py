"""Tell the user, once, that a large tree is slow because the core could not be compiled.

The build prints a warning too, but pip and uv hide a build's output unless the build fails.
"""

from .. import _binaries
from .warn import warn

_LARGE_FROM_VALUES = 50_000
_is_due = _binaries.IS_SLOW_UNASKED


def warn_if_uncompiled(values: int) -> None:
    """Warn once if a tree is large and the library's C extensions failed to compile."""
    global _is_due
    if _is_due and values >= _LARGE_FROM_VALUES:
        _is_due = False
        warn(
            "trees of many small values save and load several times slower than they could, "
            f"because the core of pytree-plugins is {_binaries.FORM}. To keep the slow form "
            "without this warning, set PYTREE_PLUGINS_PURE=1"
        )
