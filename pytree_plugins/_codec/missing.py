"""Collects the types that a load cannot build, to report them together."""

from collections.abc import Sequence
from typing import Any

from .._model.declarations import TypeDeclaration
from .._model.errors import (
    BrokenAtLoadError,
    FormatError,
    PluginError,
    PytreeError,
    UnknownTypeError,
)
from .._model.keys import where
from .._model.placeholder import StoredType
from .._model.text import listing, printable
from .._registry.registry import broken_plugins_note
from .resolver import Resolver, Unknown
from .stored import Entry, paths_to

_MOST_TYPES_LISTED = 100
_MOST_PATHS_LISTED = 3


class Needs:
    """The types that the values under `root` need. `path` is where `root` is in the file."""

    def __init__(self, root: Any, path: Sequence[Any], resolver: Resolver) -> None:
        self._root, self._path = root, path
        self.resolver = resolver
        self.unmet: dict[StoredType | str, tuple[Unknown, list[Any]]] = {}

    def located(self, error: PytreeError, stored: Any) -> PytreeError:
        """Give an error the path of a stored value."""
        return error.at((*self._path, *paths_to(self._root, [stored]).get(stored, ())))

    def declaration(self, stored: StoredType, users: Sequence[Any]) -> TypeDeclaration | None:
        """Return the declaration that some values need, or note that there is none."""
        try:
            answer = self.resolver.resolve(stored)
        except PytreeError as error:
            raise self.located(error, users[0])
        if isinstance(answer, Unknown):
            self.unmet.setdefault(stored, (answer, []))[1].extend(users)
            return None
        return answer

    def code(self, omitted: Entry) -> None:
        """Note a placeholder that nothing has filled."""
        cure = Unknown("supply it with like=, or pass unknown='keep'")
        self.unmet.setdefault(f"the omitted {omitted.context}", (cure, []))[1].append(omitted)

    def error(self) -> PytreeError:
        """Return the error that lists what is unmet, where, and what to do."""
        listed = list(self.unmet.items())[:_MOST_TYPES_LISTED]
        shown = [user for _, (_, users) in listed for user in users[:_MOST_PATHS_LISTED]]
        paths = paths_to(self._root, shown)
        lines = ["the file holds what cannot be built here:"]
        for what, (unknown, users) in listed:
            places = [
                where((*self._path, *paths.get(user, ()))) for user in users[:_MOST_PATHS_LISTED]
            ]
            at = listing(places + [""] * (len(users) - len(places)), _MOST_PATHS_LISTED)
            if isinstance(what, StoredType):
                line = f"{what.label} at {at}, written by {what.origin}"
            else:
                line = f"{what} at {at}"
            lines.append(printable(f"  {line}: {unknown.cure}"))
        if len(self.unmet) > len(listed):
            lines.append(f"  and {len(self.unmet) - len(listed):,} more types")
        if all(unknown.too_new for unknown, _ in self.unmet.values()):
            return FormatError("\n".join(lines))
        only_code = all(type(what) is str for what in self.unmet)
        note = "" if only_code else broken_plugins_note(self.resolver.walker.registry)
        return (BrokenAtLoadError if note else UnknownTypeError)("\n".join(lines) + note)


def other_kind(declaration: TypeDeclaration, kind: str) -> PluginError:
    """Return the error for a type that was stored as one kind, and is declared as another."""
    return PluginError(f"the file holds {kind} of a type that is now {declaration!r}")
