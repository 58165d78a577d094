"""Check that a template's stand-ins for untrusted data in a context equal the saved data."""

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
    """An untrusted stored value, and the template's value that the load uses in its place."""

    stored: Subtree
    template: Any


def check_borrowed(
    borrowed: Iterable[Borrowed], build: Callable[[Subtree], Any], walker: Walker
) -> None:
    """Check that each object reused from the `like=` template equals the saved object.

    A load takes an object from the template when the object's class is not trusted.

    `build` builds the file's value with placeholders, so that no untrusted code runs.
    """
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
        # Cache each object's reduced state, so that cycle detection sees the same id every time.
        self._known: dict[int, tuple[Any, Any]] = {}

    def compare(self, a: Any, b: Any) -> Recursion[bool]:
        """Compare a value from the file with the `like=` value, without running untrusted code."""
        if isinstance(a, Placeholder) and not isinstance(b, Placeholder):
            if (stored_type := stored_type_of(a)) is None:
                # The save left this value out, so there is nothing to compare.
                return True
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
