"""The steps in a directory: files such as `step-00000100.pytree`, and folders `step-00000100/`.

A rollback moves steps into a folder such as `set-aside-001/`. That takes many operations, so it
first writes one marker file, which hides those steps. If it is killed, the next save finishes it.
"""

import operator
import re
from typing import Any, NamedTuple

from .._base.text import brief
from .._storage.atomic import target_of_temp
from .._storage.framing import INDEX_NAME
from .._storage.places import Listing, NamedPlace
from .directory import remove_array_files
from .policy import POLICY_NAME

_SUFFIX = ".pytree"
_SET_ASIDE = r"set-aside-([0-9]+)"
_MARKER = r"(set-aside-[0-9]+)\.above-(-?[0-9]+)\.unfinished"


class Contents(NamedTuple):
    """A run's directory at one moment.

    Attributes:
        steps: The place of each step whose save has finished, in ascending order.
        listing: All its names.
    """

    steps: dict[int, NamedPlace]
    listing: Listing


class StepFiles:
    """Finds, sets aside and deletes steps, and touches no other file."""

    def __init__(self, directory: NamedPlace) -> None:
        self.directory = directory
        self._finished_folders: set[int] = set()

    def file(self, step: int) -> NamedPlace:
        """Return where a step goes if it is one file."""
        return self.directory.child(_name(step) + _SUFFIX)

    def folder(self, step: int) -> NamedPlace:
        """Return where it goes if it is sharded or incremental."""
        return self.directory.child(_name(step))

    def saved(self) -> dict[int, NamedPlace]:
        """Return the steps, having looked into every folder."""
        self._finished_folders = set()
        return self.contents().steps

    def contents(self) -> Contents:
        """List the directory. A folder that was finished before is taken to be so still."""
        listing = self.directory.listing()
        steps = {step: self.file(step) for step in _file_steps(listing)}
        finished = {
            step
            for step in _folder_steps(listing)
            if step in self._finished_folders or INDEX_NAME in self.folder(step).listing().files
        }
        self._finished_folders = finished
        steps |= {step: self.folder(step) for step in finished}
        for marker in _markers(listing):
            steps = {step: place for step, place in steps.items() if step <= int(marker[2])}
        return Contents(dict(sorted(steps.items())), listing)

    def set_aside(self, above: int, contents: Contents) -> None:
        """Move the steps above one into a new folder. First finish a move that was interrupted."""
        listing = contents.listing
        if _markers(listing):
            self.finish_setting_aside(listing)
            listing = self.directory.listing()
        used = [int(match[1]) for name in listing.folders if (match := re.match(_SET_ASIDE, name))]
        marker = f"set-aside-{max(used, default=0) + 1:03d}.above-{above}.unfinished"
        self.directory.child(marker).write_bytes(b"The next save finishes this rollback.\n")
        self.finish_setting_aside(Listing([*listing.files, marker], listing.folders))

    def finish_setting_aside(self, listing: Listing) -> None:
        """Move the steps that a marker hides, if there is one, and then delete the marker."""
        for marker in _markers(listing):
            folder, above = self.directory.child(marker[1]), int(marker[2])
            names = [_name(step) + _SUFFIX for step in _file_steps(listing) if step > above]
            names += [_name(step) for step in _folder_steps(listing) if step > above]
            for name in names:
                self.directory.child(name).move_to(folder.child(name))
            self._finished_folders = {step for step in self._finished_folders if step <= above}
            self.directory.child(marker[0]).remove()

    def remove(self, step: int, listing: Listing) -> None:
        """Delete a step. One that another program holds on Windows is left for a later save."""
        self.file(step).remove_unless_in_use()
        if _name(step) in listing.folders:
            folder = self.folder(step)
            if folder.is_link() or folder.child(INDEX_NAME).remove_unless_in_use():
                self._remove_folder(step)

    def _remove_folder(self, step: int) -> None:
        folder = self.folder(step)
        self._finished_folders.discard(step)
        if folder.is_link():  # What it leads to is not ours.
            folder.remove()
            return
        if names := folder.listing().files:
            folder.child(INDEX_NAME).remove()  # First, so that no step is ever half there.
            remove_array_files(folder, names)
        folder.remove_if_empty()

    def clear_leftovers(self, saved: int, contents: Contents, *, is_folder: bool) -> None:
        """Delete what killed writers have left, and the other form of a step just saved."""
        for name in contents.listing.files:
            target = target_of_temp(name) or ""
            if target == POLICY_NAME or re.match(_MARKER, target) or _is_step_file(target):
                self.directory.child(name).remove_if_abandoned()
        if is_folder:
            self.file(saved).remove()
        for step in _folder_steps(contents.listing):
            is_unfinished = step < saved and step not in self._finished_folders
            if (is_unfinished and is_folder) or (step == saved and not is_folder):
                self._remove_folder(step)


def python_number(value: Any) -> Any:
    """Return the number in an array that has no axes, and any other value as it is."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def step_number(step: Any, lowest: int = 0) -> int:
    """Check a user's step."""
    number = python_number(step)
    if number is not step and type(number) is float and number.is_integer():
        number = int(number)  # torch's optimizers count their steps in a float tensor.
    try:
        whole = operator.index(number)
    except TypeError:
        raise TypeError(f"a step must be an integer, not {brief(step)}") from None
    if whole < lowest:
        raise ValueError(f"a step cannot be negative, as {whole} is")
    return whole


def _name(step: int) -> str:
    return f"step-{step:08d}"


def _step_of(name: str) -> int | None:
    match = re.fullmatch(r"step-([0-9]+)", name)
    return int(match[1]) if match and name == _name(int(match[1])) else None


def _is_step_file(name: str) -> bool:
    return name.endswith(_SUFFIX) and _step_of(name.removesuffix(_SUFFIX)) is not None


def _file_steps(listing: Listing) -> list[int]:
    stems = [name.removesuffix(_SUFFIX) for name in listing.files if name.endswith(_SUFFIX)]
    return [step for step in map(_step_of, stems) if step is not None]


def _folder_steps(listing: Listing) -> list[int]:
    return [step for step in map(_step_of, listing.folders) if step is not None]


def _markers(listing: Listing) -> list[re.Match[str]]:
    return [match for name in listing.files if (match := re.fullmatch(_MARKER, name))]


def steps_in(place: NamedPlace) -> dict[int, NamedPlace]:
    """Return the steps of a run's directory; none for any other place."""
    try:
        is_run = place.is_directory() and INDEX_NAME not in place.listing().files
    except (FileNotFoundError, PermissionError):  # Opening it will give the better error.
        return {}
    return StepFiles(place).saved() if is_run else {}


def unfinished_steps(run: NamedPlace) -> list[NamedPlace]:
    """Return the folders of a run that are named as steps, but have no index."""
    files = StepFiles(run)
    steps, listing = files.contents()
    return [files.folder(step) for step in sorted(_folder_steps(listing)) if step not in steps]


def latest_step(place: NamedPlace) -> NamedPlace:
    """Return the last step of a run's directory, and any other place as it is."""
    return [place, *steps_in(place).values()][-1]
