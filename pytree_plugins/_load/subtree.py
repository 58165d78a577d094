"""What each stage of a load hands to the next."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._document.stored import KINDS, Stored
from .._document.traversal import paths_to
from .._model.errors import PytreeError


class Subtree(NamedTuple):
    """A stored value, its path in the file, and whether there may be cycles within it."""

    root: Any
    path: tuple[Any, ...] = ()
    may_loop: bool = False

    def located(self, error: PytreeError, stored: Stored) -> PytreeError:
        """Give an error the path of a value within this."""
        return error.at((*self.path, *paths_to(self.root, [stored]).get(stored, ())))

    def value_in(self, built: Mapping[Stored, Any]) -> Any:
        """Return the live value of the root. Plain data stands for itself."""
        return built[self.root] if type(self.root) in KINDS else self.root
