"""`TzInfo`, the fixed offset of each time that pydantic has parsed."""

from datetime import timedelta
from typing import Any

from pydantic_core import TzInfo

import pytree_plugins as pt

_SECONDS_A_DAY = 86_400


def _encode(zone: Any) -> Any:
    return zone.utcoffset(None) // timedelta(seconds=1)


def _decode(seconds: int) -> TzInfo:
    is_in_range = abs(pt.expect(seconds, int)) < _SECONDS_A_DAY
    return TzInfo(pt.expect(seconds, is_in_range, "an offset is a day or more"))


TYPES = [
    pt.LeafType(
        TzInfo,
        serialized_type_name="pydantic.TzInfo",
        encode=_encode,
        decode=_decode,
        fallback=True,
    )
]
