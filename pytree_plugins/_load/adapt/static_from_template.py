"""Untrusted data in a node's context comes from the template, if it is the same there."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from ..._base.errors import StructureError, UnsupportedTypeError
from ..._base.placeholder import Placeholder, stored_type_of
from ..._base.trampoline import Recursion, run
from ..._document.entries import entries_in
from ..._document.wire import CLASS, NODE
from ..._objects.object_types import exact_names, is_by_trust, needs_of
from ..._objects.reduction import reduce
from ..._trees.diff import Comparison
from ..._trees.nodes import Walker
from ..subtree import Subtree


class Borrowed(NamedTuple):
    """A stored value, and the template's value that has taken its place."""

    stored: Subtree
    template: Any


def check_borrowed(
    borrowed: Iterable[Borrowed], build: Callable[[Subtree], Any], walker: Walker
) -> None:
    """Raise unless each value is what the file has, which `build` gives with placeholders."""
    for stored, template in borrowed:
        comparison = _WithPlaceholders(walker)
        if run(comparison.compare(build(stored), template)):
            continue
        typed = entries_in(stored.root, NODE, CLASS)
        names = exact_names(need for part in typed for need in needs_of(part.type))
        raise StructureError(
            f"the context holds an untrusted {stored.root.type.label}, and the template's is not "
            f"the same ({comparison.differences[0]}); to load the file's, add trust={names}"
        ).at(stored.path)


class _WithPlaceholders(Comparison):
    def __init__(self, walker: Walker) -> None:
        super().__init__(walker.inside, opens_objects=True)
        self._known: dict[int, tuple[Any, Any]] = {}  # One for each value, so that a cycle is seen.

    def compare(self, a: Any, b: Any) -> Recursion[bool]:
        """Compare a file's value, which may be a placeholder, with a live one."""
        if isinstance(a, Placeholder) and not isinstance(b, Placeholder):
            if (stored_type := stored_type_of(a)) is None:
                return True  # It holds no data, or `omit=` left it out.
            if is_by_trust(stored_type):
                b = self._reduced(b)
        return (yield from super().compare(a, b))

    def _reduced(self, value: Any) -> Any:
        known = self._known
        if id(value) not in known:
            known[id(value)] = value, value
            with suppress(UnsupportedTypeError):
                known[id(value)] = reduce(value).stored, value
        return known[id(value)][0]
