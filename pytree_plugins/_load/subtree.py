"""What each stage of a load hands to the next."""

from typing import Any, NamedTuple

from .._base.errors import PytreeError
from .._document.entries import Entry, stored_at
from .._document.labels import paths_to
from .._document.table import Table


class Subtree(NamedTuple):
    """A stored value, the table that it is in, and its path in the file.

    `paths` gives the paths of any further entries that are to be built and lie outside the value.
    """

    table: Table
    root: Any
    path: tuple[Any, ...] = ()
    paths: dict[int, tuple[Any, ...]] | None = None

    def at(self, root: Any) -> "Subtree":
        """Return the subtree of the same file that starts at `root`."""
        is_entry = isinstance(root, Entry)
        return self._replace(root=stored_at(self.table, root.number) if is_entry else root)

    def forked(self) -> "Subtree":
        """Return a copy of this `Subtree` that can be modified without affecting other loads."""
        return self._replace(table=self.table.fork()).at(self.root)

    def redirected(self, targets: dict[int, int]) -> "Subtree":
        """Redirect references by id: `{3: 7}` makes every reference to value 3 point to value 7."""
        self.table.redirect(targets)
        if not isinstance(self.root, Entry):
            return self
        return self.at(Entry(self.table, targets.get(self.root.number, self.root.number)))

    def located(self, error: PytreeError, number: int) -> PytreeError:
        """Add to `error` the tree path of the value that caused the error."""
        if self.paths is not None:
            return error.at(self.paths[number])
        return error.at((*self.path, *paths_to(self.root, [number]).get(number, ())))


def value_of(stored: Any, built: Any) -> Any:
    """Return the Python object that was loaded for a value in the file."""
    return built[stored.number] if isinstance(stored, Entry) else stored
