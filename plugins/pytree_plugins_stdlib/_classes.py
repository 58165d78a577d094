"""The built-in classes that have no stored instances, as values: the `object` of `dtype=object`."""

from typing import Any, NoReturn

import pytree_plugins as pt

CLASSES: tuple[type, ...] = (
    *(object, type, super, memoryview, property, classmethod, staticmethod),
    *(enumerate, filter, map, reversed, zip),
)


def _refuse(value: Any) -> NoReturn:
    name = type(value).__name__
    raise pt.UnsupportedTypeError(
        f"only the class {name} is stored without trust, and not its instances; "
        f"leave this one out with omit=lambda v: type(v) is {name}"
    )


def _declare(cls: type, **named: Any) -> pt.LeafType:
    problem = f"it holds an instance of {cls.__name__}"
    return pt.LeafType(
        cls, encode=_refuse, decode=lambda payload: pt.expect(payload, False, problem), **named
    )


TYPES = [
    pt.Family(
        serialized_type_name="stdlib.builtin_class",
        claims=lambda cls: cls in CLASSES,
        declare=_declare,
        fallback=True,
    )
]
