"""`require_version`, for plugins that rely on a recent release of their library."""

import re
from types import ModuleType


def require_version(package: ModuleType, lowest: str) -> None:
    """Raise `ImportError` if a package's `__version__` is below `lowest`, such as `"1.26"`.

    Call it at the top of a plugin's module. The plugin then counts as broken, and the first value
    that needs it fails with this message, instead of saving a file that would never load.

    Examples:
        >>> import pytree_plugins as pt
        >>> import msgpack
        >>> pt.require_version(msgpack, "1.0")
    """
    installed = str(package.__version__)
    found, needed = (
        [int(part) for part in re.findall(r"[0-9]+", text)] for text in (installed, lowest)
    )
    # A library that was built from source may report version 0.0.0, which is accepted.
    if any(found[:3]) and found + [0] * len(needed) < needed:
        name = package.__name__
        raise ImportError(
            f"it needs {name} {lowest} or later, and {name} {installed} is installed; upgrade that"
        )
