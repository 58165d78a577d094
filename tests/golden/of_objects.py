"""Ordinary objects, names and cycles, as they were when `objects-1` was written."""

import functools

import ordinary
from graphs import assert_same_graph

TRUST = ordinary.TRUST
_OF_ONE_PYTHON = ("subclass of PurePosixPath", "subclass of Fraction")  # Their bases' state varies.


def examples():
    objects = {k: v for k, v in ordinary.objects().items() if k not in _OF_ONE_PYTHON}
    cycles = {f"cycle through {name}": value for name, value in ordinary.cycles().items()}
    return objects | cycles | {"others": [functools.partial(list, [1]), NotImplemented]}


check = assert_same_graph
