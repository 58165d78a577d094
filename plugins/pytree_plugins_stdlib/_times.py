"""Dates, times and zones."""

from datetime import date, datetime, time, timedelta, timezone, tzinfo
from itertools import starmap
from operator import attrgetter
from types import GenericAlias
from typing import Any
from zoneinfo import ZoneInfo

import pytree_plugins as pt

_DATE = ("year", "month", "day")
_TIME = ("hour", "minute", "second", "microsecond", "tzinfo", "fold")


def _by_fields(cls: type, names: tuple[str, ...]) -> pt.LeafType:
    shape = GenericAlias(tuple, tuple(tzinfo | None if n == "tzinfo" else int for n in names))
    shape_of_many, problem = GenericAlias(list, shape), f"expected {shape} for a {cls.__name__}"

    def decode_many(rows: list[Any]) -> list[Any]:
        pt.expect(rows, shape_of_many, problem)
        if names[-1] != "fold":
            return list(starmap(cls, rows))
        # `fold` can be given only by keyword, which doubles the time of the call, and is mostly 0.
        return [cls(*row[:-1], fold=row[-1]) if row[-1] else cls(*row[:-1]) for row in rows]

    return pt.LeafType(
        cls,
        serialized_type_name=f"datetime.{cls.__name__}",
        encode=attrgetter(*names),
        decode=lambda fields: decode_many([fields])[0],
        decode_many=decode_many,
    )


def _encode_timezone(zone: Any) -> tuple[Any, ...]:
    # Only this tells a zone without a name from one that was given its default name.
    return tuple(zone.__getinitargs__())


def _encode_zone(zone: ZoneInfo) -> str:
    try:
        ZoneInfo(zone.key)
    except (TypeError, ValueError, LookupError, OSError):
        raise pt.UnsupportedTypeError(
            "this ZoneInfo was read from a file; make it from its key"
        ) from None
    return zone.key


def _decode_timezone(arguments: tuple[Any, ...]) -> timezone:
    shape = tuple[timedelta] | tuple[timedelta, str]
    return timezone(*pt.expect(arguments, shape))


TYPES = [
    _by_fields(date, _DATE),
    _by_fields(time, _TIME),
    _by_fields(datetime, _DATE + _TIME),
    _by_fields(timedelta, ("days", "seconds", "microseconds")),
    pt.LeafType(
        timezone,
        serialized_type_name="datetime.timezone",
        encode=_encode_timezone,
        decode=_decode_timezone,
    ),
    pt.LeafType(
        ZoneInfo,
        serialized_type_name="zoneinfo.ZoneInfo",
        encode=_encode_zone,
        decode=lambda key: ZoneInfo(pt.expect(key, str)),
    ),
]
