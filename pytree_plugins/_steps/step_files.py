"""The steps in a directory: files such as `step-00000100.pytree`, and sharded `step-00000100/`."""

import operator
import re
from typing import Any

from .._load.checkpoint import INDEX_NAME
from .._model.text import brief
from .._storage.atomic import target_of_temp
from .._storage.places import NamedPlace
from .directory import remove_shards

_SUFFIX = ".pytree"


class StepFiles:
    """Finds and deletes steps, and touches no other file."""

    def __init__(self, directory: NamedPlace) -> None:
        self.directory = directory

    def file(self, step: int) -> NamedPlace:
        """Return where a step goes if it is one file."""
        return self.directory.child(_name(step) + _SUFFIX)

    def folder(self, step: int) -> NamedPlace:
        """Return where it goes if it is sharded."""
        return self.directory.child(_name(step))

    def _folders(self) -> list[int]:
        return [step for step in map(_step_of, self.directory.folders()) if step is not None]

    def saved(self) -> dict[int, NamedPlace]:
        """Return the place of each step whose save has finished, in ascending order."""
        found = {
            step: self.file(step)
            for step in map(_step_of_file, self.directory.names())
            if step is not None
        }
        for step in self._folders():
            if INDEX_NAME in self.folder(step).names():
                found[step] = self.folder(step)
        return dict(sorted(found.items()))

    def remove(self, step: int) -> None:
        """Delete a step."""
        self.file(step).remove()
        if step in self._folders():
            self._remove_folder(step)

    def _remove_folder(self, step: int) -> None:
        folder = self.folder(step)
        if folder.is_link():  # What it leads to is not ours.
            folder.remove()
            return
        if names := folder.names():
            folder.child(INDEX_NAME).remove()  # First, so that no step is ever half there.
            remove_shards(folder, names)
        folder.remove_if_empty()

    def clear_leftovers(self, saved: int, *, is_sharded: bool) -> None:
        """Delete what killed writers have left, and the other form of a step just saved."""
        for name in self.directory.names():
            if _step_of_file(target_of_temp(name) or "") is not None:
                self.directory.child(name).remove_if_abandoned()
        if is_sharded:
            self.file(saved).remove()
        for step in self._folders():
            is_unfinished = step < saved and INDEX_NAME not in self.folder(step).names()
            if (is_unfinished and is_sharded) or (step == saved and not is_sharded):
                self._remove_folder(step)


def python_number(value: Any) -> Any:
    """Return the number in an array that has no axes, and any other value as it is."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def step_number(step: Any) -> int:
    """Check a user's step."""
    number = python_number(step)
    if number is not step and type(number) is float and number.is_integer():
        number = int(number)  # torch's optimizers count their steps in a float tensor.
    try:
        whole = operator.index(number)
    except TypeError:
        raise TypeError(f"a step must be an integer, not {brief(step)}") from None
    if whole < 0:
        raise ValueError(f"a step cannot be negative, as {whole} is")
    return whole


def _name(step: int) -> str:
    return f"step-{step:08d}"


def _step_of(name: str) -> int | None:
    match = re.fullmatch(r"step-([0-9]+)", name)
    return int(match[1]) if match and name == _name(int(match[1])) else None


def _step_of_file(name: str) -> int | None:
    return _step_of(name.removesuffix(_SUFFIX)) if name.endswith(_SUFFIX) else None
