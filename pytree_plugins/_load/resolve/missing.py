"""Collects the types that a load cannot build, to report them together."""

from collections.abc import Iterable
from typing import NamedTuple

from ..._base.errors import (
    BrokenAtLoadError,
    FormatError,
    PluginError,
    PytreeError,
    UnknownTypeError,
)
from ..._base.keys import where
from ..._base.placeholder import StoredType
from ..._base.text import listing, printable
from ..._document.labels import paths_to
from ..._objects.object_types import exact_names, is_by_trust
from ..._trust.finder import Unknown
from ..._types.registry import Registry, broken_plugins_note
from ..subtree import Subtree

_MOST_TYPES_LISTED = 100
_MOST_PATHS_LISTED = 3


class _Unmet(NamedTuple):
    why: Unknown
    users: list[int]


class Missing:
    """Collects the stored types and omitted code that a load needs but cannot find."""

    def __init__(self, tree: Subtree, registry: Registry) -> None:
        self._tree, self._registry = tree, registry
        self.unmet: dict[StoredType | str, _Unmet] = {}

    def add_type(self, stored_type: StoredType, unknown: Unknown, users: Iterable[int]) -> None:
        """Record a type that cannot be loaded, together with the values that use that type."""
        self.unmet.setdefault(stored_type, _Unmet(unknown, [])).users.extend(users)

    def add_code(self, description: str, number: int) -> None:
        """Record that `like=` has no replacement for a function that was left out of the file."""
        advice = Unknown("supply it with like=, or pass unknown='keep'")
        label = f"the omitted {description}"
        self.unmet.setdefault(label, _Unmet(advice, [])).users.append(number)

    @property
    def is_only_code(self) -> bool:
        """Whether the only missing values are functions that were excluded with `omit=`."""
        return all(type(what) is str for what in self.unmet)

    def error(self) -> PytreeError:
        """Return one error that lists every type that could not be loaded, with advice."""
        listed = list(self.unmet.items())[:_MOST_TYPES_LISTED]
        shown = [user for _, (_, users) in listed for user in users[:_MOST_PATHS_LISTED]]
        paths = paths_to(self._tree.root, shown)
        lines = ["the file holds what cannot be built here:"]
        for what, (unknown, users) in listed:
            places = [
                where((*self._tree.path, *paths.get(user, ())))
                for user in users[:_MOST_PATHS_LISTED]
            ]
            at = listing(places + [""] * (len(users) - len(places)), _MOST_PATHS_LISTED)
            if isinstance(what, StoredType) and (
                is_by_trust(what) or what.name.startswith("stdlib.")
            ):
                line = f"{what.label} at {at}"
            elif isinstance(what, StoredType):
                line = f"{what.label} at {at}, written by {what.origin}"
            else:
                line = f"{what} at {at}"
            lines.append(printable(f"  {line}: {unknown.advice}"))
        if len(self.unmet) > len(listed):
            lines.append(f"  and {len(self.unmet) - len(listed):,} more types")
        if lacks := [need for unknown, _ in self.unmet.values() for need in unknown.lacks]:
            advice = f"If you trust the file to use them, add trust={exact_names(lacks)}"
            lines.append(printable(advice) + "; or pass unknown='keep'")
        if all(unknown.too_new for unknown, _ in self.unmet.values()):
            return FormatError("\n".join(lines))
        note = "" if self.is_only_code else broken_plugins_note(self._registry)
        return (BrokenAtLoadError if note else UnknownTypeError)("\n".join(lines) + note)


def other_kind(declaration: object, kind: str) -> PluginError:
    """Return the error for a type saved as, say, a container but now registered as a leaf."""
    return PluginError(f"the file holds {kind} of a type that is now {declaration!r}")
