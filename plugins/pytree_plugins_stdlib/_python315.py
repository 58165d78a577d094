"""The built-in `frozendict` and `sentinel`, which Python has from 3.15 on."""

import builtins
import sys
from typing import Any

import pytree_plugins as pt


def _find(module: str, name: str) -> Any:
    """Look a name up in a module that is imported, running none of its code."""
    found: Any = sys.modules.get(module)
    for step in name.split("."):
        is_namespace = issubclass(type(found), type | type(sys))
        found = object.__getattribute__(found, "__dict__").get(step) if is_namespace else None
    return found


def _encode_sentinel(value: Any) -> tuple[str, str]:
    module, name = str(value.__module__), value.__name__
    if _find(module, name) is not value:
        raise pt.UnsupportedTypeError(
            f"a sentinel is stored by its name, and {module} has no such one as {name}; "
            "assign it to that name at the top of its module"
        )
    return "__main__" if module == "__mp_main__" else module, name


def _decode_sentinel(payload: Any) -> Any:
    module, name = pt.expect(payload, tuple[str, str])
    if type(found := _find(module, name)) is not vars(builtins)["sentinel"]:
        raise pt.UnknownTypeError(
            f"there is no sentinel {module}.{name} here; import {module} first"
        )
    return found


TYPES: list[pt.Declaration] = []
if sys.version_info >= (3, 15):
    TYPES += [
        pt.mapping(vars(builtins)["frozendict"], serialized_type_name="builtins.frozendict"),
        pt.LeafType(
            vars(builtins)["sentinel"],
            serialized_type_name="builtins.sentinel",
            encode=_encode_sentinel,
            decode=_decode_sentinel,
            fallback=True,
        ),
    ]
