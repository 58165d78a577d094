"""Where a save is in its tree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .._base.keys import Part
from .._document.wire import KEY_CLASS_OF_KIND


@dataclass(slots=True)
class Step:
    """One level of a path.

    Attributes:
        key_kinds: As in a node; or `"-"`, if the key names a part that is no child.
        keys: The bare keys of the siblings.
        index: Which of them is being saved.
        role: `"key"`, `"context"` or `"payload"` if the values are that, and not children.
    """

    key_kinds: str
    keys: Sequence[Any]
    index: int = 0
    role: str | None = None


class Trail(list[Step | Callable[[], list[Step]]]):
    """The steps from the root to the value at hand. A function stands for those within a survey."""

    def _steps(self) -> Iterator[Step]:
        for step in self:
            yield from [step] if isinstance(step, Step) else step()

    def path(self) -> list[Any]:
        """Return the path of the value at hand."""
        path = []
        for step in self._steps():
            kind, key = step.key_kinds[step.index % len(step.key_kinds)], step.keys[step.index]
            if kind != "-":
                path.append(KEY_CLASS_OF_KIND[kind](key))
            elif key:  # The root has no name.
                path.append(Part(key))
        return path

    def is_within(self, *roles: str) -> bool:
        """Tell whether the value at hand is a part of a key, a context or a payload."""
        return any(step.role in roles for step in self._steps())
