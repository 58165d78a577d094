"""A structure that holds a constant."""

import pytree_plugins as pt
from corpus import Point


def examples():
    registry = pt.Registry()
    registry.register(pt.Constants(claims=lambda cls: cls is Point))
    return {"spec": pt.tree_structure({"origin": Point(1, 2), "w": 0}, registry=registry)}


def check(loaded, example):
    assert loaded == example
    assert loaded.unflatten([1]) == example.unflatten([1])
