"""Time zones. Those of pytz and dateutil, which pandas hands out, are stored by name."""

import re
from datetime import datetime, timedelta, tzinfo
from typing import Any

from dateutil import tz as dateutil_tz  # type: ignore[import-untyped,unused-ignore]

import pytree_plugins as pt

# dateutil opens any path that it is given.
_NAME = re.compile(r"[A-Za-z0-9_+-]+(/[A-Za-z0-9_+-]+)*")
_FILE = re.compile(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)")


def describe_zone(zone: Any) -> Any:
    """Return a tuple for a zone of pytz or dateutil, and any other as it is."""
    cls = type(zone)
    if cls.__module__.partition(".")[0] == "pytz":
        return ("pytz", zone.zone) if zone.zone else ("pytz offset", zone.utcoffset(None))
    if cls is dateutil_tz.tzutc:
        return "dateutil UTC", None
    if cls is dateutil_tz.tzoffset:
        return "dateutil offset", (zone.tzname(None), zone.utcoffset(datetime.min))
    if isinstance(zone, dateutil_tz.tzfile):
        found = _FILE.fullmatch(repr(zone))
        if not (found and _NAME.fullmatch(found[1]) and dateutil_tz.gettz(found[1]) == zone):
            raise pt.UnsupportedTypeError(f"{zone!r} has no name; convert to a named time zone")
        return "dateutil", found[1]
    return zone


def make_zone(description: Any) -> Any:
    """Make a zone from what `describe_zone` returned."""
    if description is None or isinstance(description, tzinfo):
        return description
    kind, detail = pt.expect(description, tuple[str, object])
    if kind == "pytz":
        return _pytz().timezone(pt.expect(detail, str))
    if kind == "pytz offset":
        return _pytz().FixedOffset(pt.expect(detail, timedelta) // timedelta(minutes=1))
    if kind == "dateutil UTC":
        return dateutil_tz.tzutc()
    if kind == "dateutil offset":
        return dateutil_tz.tzoffset(*pt.expect(detail, tuple[str | None, timedelta]))
    fits = kind == "dateutil" and bool(_NAME.fullmatch(pt.expect(detail, str)))
    zone = dateutil_tz.gettz(pt.expect(detail, fits, "a time zone has no valid name"))
    if not isinstance(zone, dateutil_tz.tzfile):
        raise pt.UnknownTypeError(f"dateutil knows no time zone {detail[:50]!r}")
    return zone


def _pytz() -> Any:
    try:
        import pytz  # type: ignore[import-untyped,import-not-found,unused-ignore]
    except ImportError:
        raise pt.UnknownTypeError("this time zone is one of pytz's; install pytz") from None
    return pytz
