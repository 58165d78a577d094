"""A memmap, and the result of `isocalendar()`."""

import datetime

import numpy as np

from support import assert_same


def examples():
    return {
        "memmap": np.arange(3, dtype="i4").view(np.memmap),
        "week": datetime.date(2024, 1, 1).isocalendar(),
    }


def check(loaded, example):
    assert_same(loaded, np.asarray(example) if isinstance(example, np.memmap) else example)
