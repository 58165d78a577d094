"""`time.struct_time`, `sys.version_info` and `date.isocalendar()`: tuples that are written in C."""

import sys
import time
from datetime import date
from operator import itemgetter
from typing import Any

import pytree_plugins as pt

_TIME: Any = tuple[int, int, int, int, int, int, int, int, int, str | None, int | None]
_VERSION: Any = tuple[int, int, int, str, int]
_ISO_DATE: Any = type(date.min.isocalendar())  # No name leads to it.


class VersionInfo(tuple[Any, ...]):
    """The `sys.version_info` of another Python. This one's class has no other instances."""

    __slots__ = ()
    __match_args__ = ("major", "minor", "micro", "releaselevel", "serial")
    major, minor, micro, releaselevel, serial = (property(itemgetter(n)) for n in range(5))

    def __repr__(self) -> str:
        fields = zip(self.__match_args__, self, strict=False)
        return f"sys.version_info({', '.join(f'{name}={field!r}' for name, field in fields)})"


def _decode_version(fields: tuple[Any, ...]) -> Any:
    is_this_python = pt.expect(fields, _VERSION) == sys.version_info
    return sys.version_info if is_this_python else VersionInfo(fields)


def _version(cls: type, name: str) -> pt.LeafType:
    return pt.LeafType(
        cls,
        serialized_type_name=name,
        encode=lambda version: pt.expect(tuple(version), _VERSION),
        decode=_decode_version,
        fallback=True,
    )


TYPES = [
    pt.LeafType(
        time.struct_time,
        serialized_type_name="time.struct_time",
        encode=lambda moment: pt.expect((*moment, moment.tm_zone, moment.tm_gmtoff), _TIME),
        decode=lambda fields: time.struct_time(pt.expect(fields, _TIME)),
        fallback=True,
    ),
    pt.LeafType(
        _ISO_DATE,
        serialized_type_name="datetime.IsoCalendarDate",
        encode=tuple,
        decode=lambda fields: _ISO_DATE(*pt.expect(fields, tuple[int, int, int])),
        fallback=True,
    ),
    _version(type(sys.version_info), "sys.version_info"),
    _version(VersionInfo, "stdlib.version_info"),
]
