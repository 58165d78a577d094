"""What each stage of a load hands to the next."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._base.errors import PytreeError
from .._document.stored import KINDS, Stored
from .._document.traversal import paths_to


class Subtree(NamedTuple):
    """A stored value and its path in the file.

    Attributes:
        may_loop: There may be cycles within it.
        path_to: Finds a value's path within it, if it has runs, whose rows no walk can tell apart.
    """

    root: Any
    path: tuple[Any, ...] = ()
    may_loop: bool = False
    path_to: Callable[[Stored], tuple[Any, ...]] | None = None

    def located(self, error: PytreeError, stored: Stored) -> PytreeError:
        """Give an error the path of a value within this."""
        if self.path_to is not None:
            return error.at((*self.path, *self.path_to(stored)))
        return error.at((*self.path, *paths_to(self.root, [stored]).get(stored, ())))

    def value_in(self, built: Mapping[Stored, Any]) -> Any:
        """Return the live value of the root. Plain data stands for itself."""
        return built[self.root] if type(self.root) in KINDS else self.root
