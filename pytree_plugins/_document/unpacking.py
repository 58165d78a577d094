"""Unpack untrusted msgpack, in no more memory than its size and the limits justify."""

from typing import Any

import msgpack

from .._base.errors import LimitError, invalid
from .._base.limits import Limits, past_limit

_STARTS_NO_CONTAINER = bytes(b for b in range(256) if not (0x80 <= b <= 0x9F or 0xDC <= b <= 0xDF))
_CONTAINERS_OF_AN_EMPTY_DOCUMENT = 1000


def needs_counting(document: bytes | bytearray, limits: Limits) -> bool:
    """Estimate cheaply whether some msgpack bytes could hold over `max_nodes` containers."""
    return (
        len(document) > limits.max_nodes
        and len(document.translate(None, _STARTS_NO_CONTAINER)) > limits.max_nodes
    )


def unpack(document: bytes | bytearray, limits: Limits) -> Any:
    """Unpack untrusted msgpack bytes into Python lists and dicts, within the limits."""
    remaining = limits.max_nodes + _CONTAINERS_OF_AN_EMPTY_DOCUMENT

    def count(container: Any) -> Any:
        nonlocal remaining
        remaining -= 1
        if remaining < 0:
            raise OverflowError
        return container

    def refuse_extension(code: int, data: bytes) -> None:
        raise ValueError("an extension type")

    hook = count if needs_counting(document, limits) else None
    try:
        # `unpackb` allocates each list at its declared length, so first check that no list is
        # truncated.
        skimmer = msgpack.Unpacker(max_buffer_size=len(document))
        skimmer.feed(document)
        skimmer.skip()
        del skimmer
        return msgpack.unpackb(
            document, max_ext_len=0, ext_hook=refuse_extension, list_hook=hook, object_hook=hook
        )
    except OverflowError:
        raise past_limit(limits, "max_nodes", "the document has too many containers") from None
    except msgpack.StackError:
        raise LimitError("the document is nested more deeply than msgpack can read") from None
    except (msgpack.UnpackException, ValueError) as error:
        raise invalid(f"its document is not the msgpack that it should be: {error}") from error
