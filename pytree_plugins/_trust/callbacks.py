"""Find the callables that need their exact names, where trust in their package is not enough.

`callables.py` has the general rule: whatever an object's code could call must be trusted. Trust in
a whole package meets that rule. But in two places a call during the load is all but certain, and
what lies there needs the same trust as a function that the load calls itself:

- a default factory in a state, which any lookup of a missing key calls;
- an attribute that hides a method, which any call of that method reaches instead.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._base.placeholder import StoredType
from .._document.entries import Entry, entries_in, kind_of, search
from .._document.wire import CLASS, LEAF, NODE
from .._objects import hooks, object_types
from .._objects.attributes import class_attribute, is_method
from .._objects.names import Name
from .._objects.object_types import TrustRequirement, is_by_trust, name_in
from .._types.declarations import LeafType, NodeType
from .._types.rebuilding import ObjectType, is_argument, named_children
from .resolving import NamedValue

DeclarationOf = Callable[[StoredType], object]


def call_need(stored: StoredType, declaration: object) -> TrustRequirement | None:
    """Return the name that `trust=` must allow before a saved callable may be called.

    The result is `None` if the value is not callable or needs no such permission.
    """
    if not is_by_trust(stored) or stored.name == object_types.RESULT:
        return None
    is_callable = stored.name == object_types.METHOD or (
        callable(declaration.value)
        if isinstance(declaration, NamedValue)
        else isinstance(declaration, ObjectType)
        and class_attribute(declaration.cls, "__call__") is not None
    )
    return TrustRequirement(name_in(stored), "call") if is_callable else None


def called_during_load(roots: list[Any], declaration_of: DeclarationOf) -> dict[StoredType, Entry]:
    """Find the callables in a file that the load itself might call, like a default factory.

    The result maps each such type to one entry of that type, for the error's path.
    """

    def declaration(part: Any) -> object:
        return declaration_of(part.type) if kind_of(part) in (NODE, LEAF) else None

    def parts_of_a_callback(part: Entry) -> Iterable[Any]:
        return () if isinstance(declaration(part), ObjectType) else part.parts()

    typed = [part for root in roots for part in entries_in(root, NODE, LEAF)]
    given = (held for part in typed for held in _given_to_code(part, declaration))
    seen_by_code = search(given, Entry.parts)
    places = [held for part in seen_by_code for held in _called_when_read(part, declaration(part))]
    places += [held for part in typed for held in _hiding_methods(part, declaration)]
    return {
        part.type: part
        for part in search(places, parts_of_a_callback)
        if part.kind in (CLASS, NODE) and is_by_trust(part.type)
    }


def _calls_payload(declaration: object) -> bool:
    return isinstance(declaration, LeafType) and declaration.calls_payload


def _given_to_code(part: Entry, declaration_of: Callable[[Any], object]) -> Iterable[Any]:
    """List the parts of a saved value that loading would pass to user or plugin code."""
    declaration = declaration_of(part)
    if part.kind == LEAF:
        return () if _calls_payload(declaration) else [part.static]
    if not isinstance(declaration, NodeType):
        return ()
    if isinstance(declaration, ObjectType):
        # A plain subclass of a built-in like `dict` is rebuilt without running the subclass's code.
        if part.type.name == object_types.SUBCLASS:
            return ()
        is_plain = part.type.name == object_types.NEW and not part.type.setter
        is_looked_into = not (is_plain and hooks.holds_only_attributes(declaration.cls))
    else:
        is_looked_into = declaration.opaque
    context = [] if _calls_payload(declaration_of(part.static)) else [part.static]
    return [*context, *(part.children if is_looked_into else ())]


def _called_when_read(part: Entry, declaration: object) -> Iterator[Any]:
    """Yield the functions that accessing a value may call, such as a `defaultdict` factory."""
    if _calls_payload(declaration) and part.kind == LEAF:
        yield part.static
    elif isinstance(declaration, ObjectType) and part.kind == NODE:
        maker = Name.parse(part.type.maker) if part.type.maker else name_in(part.type)
        base = hooks.standard_base(declaration.cls)
        if maker.is_standard or (base is not None and base.__module__ != "builtins"):
            named = named_children(part.key_kinds, part.keys, part.children)
            yield from (child for name, child in named.items() if is_argument(name))


def _hiding_methods(part: Entry, declaration_of: Callable[[Any], object]) -> Iterator[Any]:
    """Yield the saved attributes of an object that have the same name as one of its methods."""
    declaration = declaration_of(part)
    if not (isinstance(declaration, ObjectType) and part.kind == NODE):
        return

    def hides(key: Any) -> bool:
        return type(key) is str and is_method(declaration.cls, key)

    states = []
    for name, child in named_children(part.key_kinds, part.keys, part.children).items():
        if name in (object_types.STATE, object_types.DICT):
            states.append(child)
        elif hides(name):
            yield child

    def is_own(inner: Entry) -> bool:
        return inner in states or not isinstance(declaration_of(inner), ObjectType)

    # Search nested containers in the state too, because a `__setstate__` may unpack them into
    # attributes.
    for inner in filter(is_own, search(states, lambda each: each.parts() if is_own(each) else ())):
        is_pair = inner.key_kinds == "i" and any(map(hides, inner.children))
        rows = zip(inner.keys, inner.children, strict=True)
        yield from (child for key, child in rows if is_pair or hides(key))
