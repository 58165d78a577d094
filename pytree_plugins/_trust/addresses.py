"""Keep a file from giving NumPy or CUDA a memory address to read.

`np.array(value)` reads whatever memory the dict `value.__array_interface__` describes. No state may
set that attribute. But some classes answer for an attribute with an item, as scikit-learn's `Bunch`
does, or with an item of a dict that they hold. So within a value of such a class, nothing may pair
that name with a container. The name alone, as in a tokenizer's vocabulary, is harmless.
"""

from functools import cache
from typing import Any

from .._document import graph
from .._document.entries import Entry, is_container, kind_of, marked_entries
from .._document.graph import Stretch
from .._document.table import Table
from .._document.wire import DICT, LEAF, LIST, NODE, TUPLE
from .._objects.attributes import class_attribute
from .._objects.names import Name
from .._objects.object_types import ADDRESS_ATTRIBUTES
from .callables import ClassOf

PROBLEM = "an item called __array_interface__ would act as an attribute, which names an address"


def entry_with_an_address(table: Table, stretches: list[Stretch], class_of: ClassOf) -> int | None:
    """Search a stored tree for a dict that could pass a raw memory address to NumPy."""

    @cache
    def is_suspect(stored: Any) -> bool:
        cls = class_of(stored) if stored is not None else None
        if cls is None or Name.of_class(cls).is_standard:
            return False
        # A `dict` subclass may expose its items as attributes too, by using itself as its
        # `__dict__`.
        has_getattr = class_attribute(cls, "__getattr__") is not None
        has_own_lookup = not hasattr(class_attribute(cls, "__getattribute__"), "__objclass__")
        return has_getattr or has_own_lookup or issubclass(cls, dict)

    roots = [
        number
        for run, start, end in stretches
        if run.shape.kind in (NODE, LEAF) and is_suspect(run.shape.type)
        for number in range(start, end)
    ]
    for entry in marked_entries(table, graph.reachable(table, roots), LIST, TUPLE, DICT, NODE):
        children = entry.children
        pairs = [*zip(entry.keys, children, strict=True)]
        if entry.key_kinds == "i" and entry.size == 2:
            pairs.append((children[0], children[1]))
        if any(is_container(child) and _is_the_name(key) for key, child in pairs):
            return entry.number
    return None


def _is_the_name(key: Any) -> bool:
    """Tell whether a saved key is the text `__array_interface__`. A `str` subclass counts."""
    if isinstance(key, Entry) and kind_of(key) in (LEAF, NODE):
        parts = [key.static, *key.children]
        parts += [item for part in parts if kind_of(part) == TUPLE for item in part.children]
        return any(type(part) is str and part in ADDRESS_ATTRIBUTES for part in parts)
    return type(key) is str and key in ADDRESS_ATTRIBUTES
