"""Date offsets, by the arguments of their constructors. Their short names lose some of those."""

from datetime import time, timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dateutil.relativedelta import weekday  # type: ignore[import-untyped,unused-ignore]

import pytree_plugins as pt

from ._declaring import leaf

_NAMES = """
    DateOffset Day Hour Minute Second Milli Micro Nano Week WeekOfMonth LastWeekOfMonth Easter
    BusinessDay BusinessHour CustomBusinessDay CustomBusinessHour FY5253 FY5253Quarter
    MonthBegin MonthEnd BusinessMonthBegin BusinessMonthEnd SemiMonthBegin SemiMonthEnd
    CustomBusinessMonthBegin CustomBusinessMonthEnd
    QuarterBegin QuarterEnd BQuarterBegin BQuarterEnd YearBegin YearEnd BYearBegin BYearEnd
    HalfYearBegin HalfYearEnd BHalfYearBegin BHalfYearEnd
"""
_NUMBER = int | float | np.integer | np.floating
_SHAPES: dict[str, Any] = {
    "calendar": tuple[list[bool], list[int]],
    "holidays": list[int],
    "weekmask": str | list[int] | tuple[int, ...],
    "start": tuple[time, ...],
    "end": tuple[time, ...],
    "offset": timedelta,
    "variation": str,
    "weekday": _NUMBER | tuple[int, int | None] | None,
}


def _day_numbers(days: Any) -> Any:
    return np.array(days, "M8[D]").astype(np.int64).tolist()


def _days(numbers: list[int]) -> Any:
    return np.array(numbers, np.int64).astype("M8[D]")


def _encode(offset: Any) -> tuple[Any, ...]:
    arguments = dict(sorted(offset.kwds.items()))
    if (calendar := arguments.get("calendar")) is not None:
        arguments["calendar"] = calendar.weekmask.tolist(), _day_numbers(calendar.holidays)
        arguments["holidays"] = _day_numbers(arguments["holidays"])
    if isinstance(arguments.get("weekmask"), np.ndarray):
        arguments["weekmask"] = arguments["weekmask"].tolist()
    if isinstance(day := arguments.get("weekday"), weekday):
        arguments["weekday"] = day.weekday, day.n
    return _checked((offset.n, bool(offset.normalize), arguments))


def _checked(payload: Any) -> tuple[int, bool, dict[str, Any]]:
    count, normalize, arguments = pt.expect(payload, tuple[int, bool, dict[str, object]])
    for name, argument in arguments.items():
        pt.expect(argument, _SHAPES.get(name, _NUMBER | None))
    return count, normalize, dict(arguments)


def _decode(cls: type, payload: Any) -> Any:
    count, normalize, arguments = _checked(payload)
    if "calendar" in arguments:
        weekmask, holidays = arguments["calendar"]
        arguments["calendar"] = np.busdaycalendar(weekmask, _days(holidays))
    if "holidays" in arguments:
        arguments["holidays"] = tuple(_days(arguments["holidays"]))
    if isinstance(arguments.get("weekday"), tuple):
        arguments["weekday"] = weekday(*arguments["weekday"])
    return cls(n=count, normalize=normalize, **arguments)


TYPES: list[pt.Declaration] = [
    leaf(cls, _encode, partial(_decode, cls))
    for name in _NAMES.split()
    if (cls := getattr(pd.offsets, name, None)) is not None  # The half years came with pandas 3.
]
