"""Harmless callables of each kind, which only note that they have run."""

import dataclasses
import functools

RAN = []


@dataclasses.dataclass
class Toy:
    first: object = None
    second: object = None
    third: object = None

    def __post_init__(self):
        if self.first != "data":
            RAN.append("class")


@dataclasses.dataclass
class Called:
    def __call__(self, *arguments, **options):
        RAN.append("callable record")


@dataclasses.dataclass
class Owner:
    def method(self, *arguments, **options):
        RAN.append("bound method")


MARKERS = {
    "class": Toy,
    "partial": functools.partial(Toy, "argument"),
    "bound method": Owner().method,
    "callable record": Called(),
}
MARKER_TRUST = [Toy, Called, "markers.Owner.method"]
