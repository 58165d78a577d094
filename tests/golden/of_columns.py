"""Trees that are long enough to be stored as runs, with each kind of row and of column."""

import collections
import datetime

import numpy as np

import ordinary
from corpus import Config, Point
from graphs import assert_same_graph

TRUST = ordinary.TRUST


def examples():
    rows = range(300)
    return {
        "records": [Point(n, None if n % 3 else f"label {n % 2}") for n in rows],
        "attributes": [Config(n / 4, [n] * (n % 3)) for n in rows],
        "tuples and dicts": [(n % 5, {n: Point(0, n), "k": 2**70}) for n in rows],
        "leaves": [[datetime.date(2000 + n, 1, 1), np.float32(n)] for n in rows],
        "arrays": collections.deque(([np.full(2, n, "i2")] for n in rows), maxlen=400),
        "objects": [ordinary.Plain(x=n) if n % 2 else ordinary.Reduced(n) for n in rows],
    }


check = assert_same_graph
