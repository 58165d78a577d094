"""The rule for callables: whatever a trusted class's code could call must itself be trusted.

A `__setstate__` was written for honest state. For example, a torch optimizer's calls
`self.defaults.setdefault`. A file may put a `SimpleNamespace` there whose `setdefault` is a
`partial` of some dataclass, and so get that class's constructor run with arguments of its choice.

Nobody can list all such places. So the rule covers every callable that can be reached from the data
that an object's code receives during the load. Functions and ordinary objects need trust anyway.
This module finds the other callables: declared classes, records' classes and built-in classes that
are stored as values, and the instances of those that have a `__call__`.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from .._base.placeholder import StoredType
from .._document import graph
from .._document.entries import Entry, numbers_of
from .._document.graph import Stretch
from .._document.table import Shape, Table
from .._document.wire import CLASS
from .._objects import hooks, object_types
from .._objects.attributes import class_attribute
from .._objects.names import Name
from .._objects.object_types import TrustRequirement, is_by_trust
from .._types.classes import has_finalizer
from .._types.rebuilding import ObjectType

_HARMLESS = re.compile(
    # Whatever their arguments, these classes only make a number, a string or a container.
    r"builtins\.(NoneType|object|bool|int|float|complex|str|bytes|list|tuple|dict|set|frozenset)"
    r"|collections\.(OrderedDict|Counter|deque|defaultdict)"
    r"|numpy\.(bool|u?int\d+|u?longlong|float\d+|complex\d+|c?longdouble|(datetime|timedelta)64)"
    r"|numpy\.(str|bytes)_|ml_dtypes\.\w+|jax\.numpy\.scalar_type"
    # These classes only forward a call to a callable that they hold, which needs trust itself.
    r"|functools\.partial|types\.GenericAlias|collections\.abc\.Callable"
    r"|typing\.(Alias|Annotated|Callable|Literal|Union)"
)

ClassOf = Callable[[StoredType], type | None]
"""A function that returns the class of a stored type, or `None` if the class is unknown."""


def callables_given_to_code(
    table: Table, stretches: list[Stretch], class_of: ClassOf, is_object: Callable[..., bool]
) -> dict[StoredType, list[int]]:
    """Find the saved callables that a load would pass to a `__setstate__` or a constructor.

    The result maps each such type, which needs trust, to the numbers of its entries.

    Args:
        table: The entries.
        stretches: The entries that are to be built.
        class_of: Gives the class of a type.
        is_object: Tells whether the values of a type are built by the copy protocol.
    """

    @cache
    def is_callable(stored: StoredType | None, kind: int) -> bool:
        if stored is None or is_by_trust(stored) or _is_harmless(stored):
            return False
        return kind == CLASS or class_attribute(class_of(stored) or object, "__call__") is not None

    callables = [each for each in stretches if is_callable(each[0].shape.type, each[0].shape.kind)]
    given: list[int] = []
    for run, start, end in stretches if callables else ():
        stored = run.shape.type
        if stored is not None and run.shape.is_container and is_object(stored):
            given += _given_to_code(table, run.shape, class_of(stored), range(start, end))
    reached = graph.reachable(table, given) if given else None
    found: dict[StoredType, list[int]] = {}
    for run, start, end in callables:
        if reached is not None and (numbers := [n for n in range(start, end) if reached[n]]):
            assert run.shape.type is not None
            found.setdefault(run.shape.type, []).extend(numbers)
    return found


def declared_callables_given_to_code(
    table: Table, stretches: list[Stretch], declarations: Mapping[StoredType, Any]
) -> dict[StoredType, list[int]]:
    """Find the saved callables that an object's constructor or `__setstate__` would receive."""
    found = callables_given_to_code(
        table,
        stretches,
        partial(declared_class, declarations),
        lambda stored: isinstance(declarations.get(stored), ObjectType),
    )
    # Skip unknown types, because they load as a `Placeholder`, which cannot be called.
    return {stored: numbers for stored, numbers in found.items() if stored in declarations}


def declared_class(declarations: Mapping[StoredType, Any], stored: StoredType) -> type | None:
    """Return the Python class for a serialized type, or `None` if no class was found for it."""
    return getattr(declarations.get(stored), "cls", None)


def requirement_for(stored: StoredType) -> TrustRequirement:
    """Return the name that `trust=` must list before a load may call values of this type."""
    module, _, last = stored.label.rpartition(".")
    return TrustRequirement(Name(module, last))


def _is_harmless(stored: StoredType) -> bool:
    # Match only names that a plugin chose, because a file can put any module and class name on a
    # dataclass.
    is_own_name = stored.qualname is None or stored.name == "stdlib.builtin_class"
    return is_own_name and _HARMLESS.fullmatch(stored.label) is not None


def _given_to_code(table: Table, shape: Shape, cls: type | None, numbers: range) -> list[int]:
    """List the values that would be passed to the constructor or `__setstate__` of `cls`."""
    assert shape.type is not None
    is_subclass = shape.type.name == object_types.SUBCLASS
    if cls is None or shape.type.maker or shape.type.setter or _has_code(cls, is_subclass):
        return [part for number in numbers for part in table.refs_of(number)]
    # Plain attributes, and the items of a built-in base, are stored without running the class's
    # code. Constructor arguments and state are read by code, and so are the items of a class with
    # no built-in base.
    if shape.key_kinds == "a" and shape.keys and object_types.RESERVED.isdisjoint(shape.keys):
        return []
    given = []
    for entry in (Entry(table, number) for number in numbers):
        for position, (key, child) in enumerate(zip(entry.keys, entry.children, strict=True)):
            if entry.key_kind(position) == "a":
                given += [child] if key in object_types.RESERVED else []
            elif not is_subclass:
                given += [key, child]
    return numbers_of(given)


def _has_code(cls: type, is_subclass: bool) -> bool:
    """Tell whether loading an instance of `cls` runs a custom method like `__setstate__`.

    `__hash__` and `__del__` count too.
    """
    base = (hooks.standard_base(cls) if is_subclass else None) or object
    has_own_hash = class_attribute(cls, "__hash__") not in (None, class_attribute(base, "__hash__"))
    is_plain = hooks.base_that_copies(cls) if is_subclass else hooks.holds_only_attributes(cls)
    return not is_plain or has_own_hash or has_finalizer(cls)
