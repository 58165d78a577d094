"""Columns of integers that a compressed file stores as their differences."""

from support import assert_same

OPTIONS = {"compress": True}


def examples():
    return {
        "log": [{"step": step, "tag": "train"} for step in range(0, 5000, 10)],
        "downwards": list(range(2**51, 2**51 - 900, -3)),
        "negative": [(-n, n // 2) for n in range(300)],
    }


check = assert_same
