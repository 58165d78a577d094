"""The result of `isocalendar()`."""

import datetime

from support import assert_same as check

__all__ = ["check", "examples"]


def examples():
    return {"week": datetime.date(2024, 1, 1).isocalendar()}
