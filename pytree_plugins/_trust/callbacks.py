"""Find the callables that a file could get called during the load, though not as a maker.

The code that a load runs, such as a `__setstate__`, was written for honest state. A lookup in its
state calls a default factory, and a call of its own method calls an attribute of that name. So
whatever sits in such a place needs the same trust as a function that the load calls itself.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from typing import Any

from .._base.placeholder import StoredType
from .._document.document import Document
from .._document.stored import Stored, StoredClass, StoredLeaf, StoredNode, as_container
from .._document.traversal import reachable
from .._objects import hooks, object_types
from .._objects.attributes import class_attribute, is_method
from .._objects.names import Name
from .._objects.object_types import TrustRequirement, is_by_trust, name_in
from .._types.declarations import LeafType, NodeType
from .._types.rebuilding import ObjectType, is_argument
from .resolving import NamedValue

DeclarationOf = Callable[[StoredType], object]


def call_need(stored: StoredType, declaration: object) -> TrustRequirement | None:
    """Return the trust that it takes to call the values of a type, if they can be called."""
    if not is_by_trust(stored) or stored.name == object_types.RESULT:
        return None
    is_callable = stored.name == object_types.METHOD or (
        callable(declaration.value)
        if isinstance(declaration, NamedValue)
        else isinstance(declaration, ObjectType)
        and class_attribute(declaration.cls, "__call__") is not None
    )
    return TrustRequirement(name_in(stored), "call") if is_callable else None


def called_during_load(document: Document, declaration_of: DeclarationOf) -> dict[StoredType, Any]:
    """Return the types of the values in such places, each with one of those values."""

    def declaration(part: Any) -> object:
        return declaration_of(part.type) if isinstance(part, StoredNode | StoredLeaf) else None

    def parts_of_a_callback(part: Stored) -> Iterable[Any]:
        return () if isinstance(declaration(part), ObjectType) else part.parts()

    parts = reachable([document.tree, document.metadata])
    seen_by_code = reachable(held for part in parts for held in _given_to_code(part, declaration))
    places = [held for part in seen_by_code for held in _called_when_read(part, declaration(part))]
    places += [held for part in parts for held in _hiding_methods(part, declaration)]
    return {
        part.type: part
        for part in reachable(places, parts_of_a_callback)
        if isinstance(part, StoredClass | StoredNode) and is_by_trust(part.type)
    }


def _calls_payload(declaration: object) -> bool:
    return isinstance(declaration, LeafType) and declaration.calls_payload


def _given_to_code(part: Any, declaration_of: Callable[[Any], object]) -> Iterable[Any]:
    """Return the parts of a value that a class's or a plugin's code may look into."""
    declaration = declaration_of(part)
    if isinstance(part, StoredLeaf):
        return () if _calls_payload(declaration) else [part.payload]
    if not isinstance(declaration, NodeType):
        return ()
    if isinstance(declaration, ObjectType):
        if part.type.name == object_types.SUBCLASS:  # Only its base's code runs.
            return ()
        is_plain = part.type.name == object_types.NEW and not part.type.setter
        is_looked_into = not (is_plain and hooks.holds_only_attributes(declaration.cls))
    else:
        is_looked_into = declaration.opaque
    context = [] if _calls_payload(declaration_of(part.context)) else [part.context]
    return [*context, *(part.children if is_looked_into else ())]


def _called_when_read(part: Any, declaration: object) -> Iterator[Any]:
    """Yield a default factory, or the arguments of an object such as a `map` or a `defaultdict`."""
    if _calls_payload(declaration) and isinstance(part, StoredLeaf):
        yield part.payload
    elif isinstance(declaration, ObjectType) and isinstance(part, StoredNode):
        maker = Name.parse(part.type.maker) if part.type.maker else name_in(part.type)
        base = hooks.standard_base(declaration.cls)
        if maker.is_standard or (base is not None and base.__module__ != "builtins"):
            rows = zip(cycle(part.key_kinds), part.keys, part.children)
            yield from (child for kind, key, child in rows if is_argument(kind, key))


def _hiding_methods(part: Any, declaration_of: Callable[[Any], object]) -> Iterator[Any]:
    """Yield what an object's state has under the name of one of its methods."""
    declaration = declaration_of(part)
    if not (isinstance(declaration, ObjectType) and isinstance(part, StoredNode)):
        return

    def hides(key: Any) -> bool:
        return type(key) is str and is_method(declaration.cls, key)

    states = []
    for kind, key, child in zip(cycle(part.key_kinds), part.keys, part.children):
        if kind == "a" and key in (object_types.STATE, object_types.DICT):
            states.append(child)
        elif kind == "a" and hides(key):
            yield child

    def parts_of(inner: Stored) -> Iterable[Any]:
        is_another_object = inner not in states and isinstance(declaration_of(inner), ObjectType)
        return () if is_another_object else inner.parts()

    # Nobody knows how a `__setstate__` unpacks a state that is no plain dict.
    for inner in filter(None, map(as_container, reachable(states, parts_of))):
        is_pair = inner.key_kinds == "i" and any(map(hides, inner.children))
        if parts_of(inner):
            rows = zip(inner.keys, inner.children, strict=True)
            yield from (child for key, child in rows if is_pair or hides(key))
