"""What a template holds: its classes, and the contents of its ordinary objects."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..._base.errors import UnsupportedTypeError
from ..._base.keys import GetAttrKey, Key, bare
from ..._base.placeholder import stored_type_of
from ..._base.scalars import CORE_TYPES, is_hashable
from ..._document.columns import is_scalar
from ..._document.entries import Entry
from ..._objects.hooks import hashes_by_value
from ..._objects.object_types import DICT, STATE, name_in
from ..._objects.reduction import reduce
from ..._trees.diff import match_keys
from ..._trees.nodes import UNKNOWN_NODE, Node, Walker, is_ordinary
from ..._types.declarations import ArrayType
from ..._types.rebuilding import named_children


def classes_in(template: Any, walker: Walker) -> Iterator[type]:
    """Yield the class of every value in a `like=` tree, and any value that is itself a class."""
    classes = set(CORE_TYPES)
    seen: set[int] = set()
    pending = [template]
    for value in pending:
        if is_scalar(value):
            continue
        cls = value if isinstance(value, type) else type(value)
        if is_hashable(cls) and cls not in classes:
            classes.add(cls)
            yield cls
        if id(value) not in seen:
            seen.add(id(value))
            pending += value if isinstance(value, set | frozenset) else ()
            pending += walker.parts(value)


def open_object(stored: Entry, template: Any) -> tuple[Node, Sequence[Any]] | None:
    """Return the attributes of a `like=` object whose class name matches the saved one.

    The result is `None` for any other object.
    """
    try:
        reduction = reduce(template)
        node, state = reduction.stored, reduction.spread
        names = named_children(stored.key_kinds, stored.keys, stored.children)
        whole = [GetAttrKey(key) for key in (DICT, STATE) if key in names]
        if state is not None and any(key not in node.keys for key in whole):
            # The file stores this object's `__dict__` as one value, so treat the template's object
            # likewise.
            node = reduce(template, {id(state)}).stored
    except UnsupportedTypeError:
        return None
    own = stored_type_of(node)
    if own is None or node.kind != "node" or name_in(own).last != name_in(stored.type).last:
        return None
    return Node(
        type(template), UNKNOWN_NODE, node.keys, node.context, node.attributes
    ), node.children


def match_template_keys(
    ours: Sequence[Key], theirs: Sequence[Key], walker: Walker
) -> list[int | None]:
    """For each key of a dict in the file, find the matching key in the `like=` dict.

    Keys that compare by identity are paired in order.
    """
    matches = match_keys(ours, theirs, walker)
    if None not in matches:
        return matches

    def is_identity(key: Any) -> bool:
        by_identity = not hashes_by_value(type(key))
        is_object = by_identity and is_ordinary(type(key), walker) and not callable(key)
        return (
            type(key) is Entry or is_object or isinstance(walker.declaration(type(key)), ArrayType)
        )

    taken = set(matches)
    free = (n for n, key in enumerate(theirs) if n not in taken and is_identity(bare(key)))
    return [
        next(free, None) if match is None and is_identity(bare(key)) else match
        for key, match in zip(ours, matches, strict=True)
    ]
