"""Read plain msgpack, or flax's."""

from typing import Any

import msgpack

from .libraries import ConversionError, need

_ORBAX_PLACEHOLDER = b"PLACEHOLDER://"


def read_msgpack(path: str) -> Any:
    """Read a plain msgpack file or a flax checkpoint. flax is needed only if there are arrays."""
    with open(path, "rb") as file:
        data = file.read()
    if _ORBAX_PLACEHOLDER in data:
        raise ConversionError(
            "this is the `checkpoint` file of an orbax directory, and holds only placeholders for "
            "the arrays beside it; give the whole directory"
        )
    extensions: set[int] = set()

    def unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
        if len(mapping := dict(pairs)) != len(pairs):
            raise ConversionError("a map in this msgpack file repeats a key")
        return mapping

    tree = msgpack.unpackb(
        data,
        strict_map_key=False,
        timestamp=3,
        object_pairs_hook=unique,
        ext_hook=lambda code, _: extensions.add(code),
    )
    if foreign := extensions - {1, 2, 3}:
        raise ConversionError(
            f"this msgpack file has extension type {min(foreign)}, which is not flax's"
        )
    return need("flax.serialization").msgpack_restore(data) if extensions else tree
