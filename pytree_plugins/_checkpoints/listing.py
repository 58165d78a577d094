"""The names in a run's directory, and which of them are steps.

| Name | Is |
|---|---|
| `step-00000100.pytree` | A step that is one file |
| `step-00000100/` | An incremental or a sharded step. It counts once it has its `index.pytree`. |
| `report-00000100-1-<random>.json` | A report on that step: see `reports.py` |
| `set-aside-001/` | The steps that a rollback has moved out of the run |
| `set-aside-001.above-100.unfinished` | A rollback under way. It hides the steps above 100. |
"""

import math
import operator
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._base.locks import cached_property
from .._base.text import brief
from .._storage.framing import INDEX_NAME
from .._storage.places import NamedPlace

_NUMBER = r"([0-9]{8}|[1-9][0-9]{8,})"
STEP_FILE = rf"step-{_NUMBER}\.pytree"
REPORT = rf"report-{_NUMBER}-([0-9]+)-[0-9a-f]+\.json"
MARKER = r"set-aside-([0-9]+)\.above-(-?[0-9]+)\.unfinished"


def step_folder(run: NamedPlace, step: int) -> NamedPlace:
    """Return the path of a checkpoint that is stored as a folder, `step-NNNNNNNN/`.

    Sharded and incremental checkpoints are folders.
    """
    return run.child(f"step-{step:08d}")


def step_file(run: NamedPlace, step: int) -> NamedPlace:
    """Return the path of a checkpoint that is stored as a single file."""
    return run.child(f"step-{step:08d}.pytree")


class Marker(NamedTuple):
    """The file that stands for an unfinished rollback.

    Attributes:
        number: The number of the folder into which the steps move, as in `set-aside-001`.
        above: The highest step that stays in the run.
    """

    number: int
    above: int

    @property
    def folder_name(self) -> str:
        """The name of the backup folder, such as `set-aside-001`, for rolled-back steps."""
        return f"set-aside-{self.number:03d}"

    @property
    def name(self) -> str:
        """The name of the marker file that exists while checkpoints are being rolled back."""
        return f"{self.folder_name}.above-{self.above}.unfinished"


class RunListing:
    """A run's directory at one moment.

    A run may have many thousands of steps, and a save needs to know little of most. So the names
    are searched only on demand, and a step's folder is opened only when that step is asked for.
    """

    def __init__(self, run: NamedPlace) -> None:
        self.run = run
        # Join the names with slashes, which no name contains, so that one regex search finds all
        # names of a form.
        self._files, self._folders = (f"/{'/'.join(names)}/" for names in run.listing())

    def _files_like(self, pattern: str) -> list[Any]:
        return re.findall(f"/{pattern}(?=/)", self._files)

    @cached_property
    def file_steps(self) -> set[int]:
        """The numbers of the steps that are stored as single files."""
        return set(map(int, self._files_like(STEP_FILE)))

    @cached_property
    def folder_steps(self) -> set[int]:
        """The step numbers of the checkpoints that are stored as folders.

        Half-written checkpoints are included.
        """
        return set(map(int, re.findall(f"/step-{_NUMBER}(?=/)", self._folders)))

    @cached_property
    def reports(self) -> dict[int, list[str]]:
        """For each step, the names of the JSON files that `report` wrote, oldest first."""
        found: dict[int, list[str]] = {}
        for name, step, _ in sorted(self._files_like(f"({REPORT})"), key=lambda m: int(m[2])):
            found.setdefault(int(step), []).append(name)
        return found

    @cached_property
    def markers(self) -> list[Marker]:
        """List the interrupted or ongoing attempts to roll back to an earlier checkpoint."""
        return [Marker(int(number), int(above)) for number, above in self._files_like(MARKER)]

    def set_aside_numbers(self) -> list[int]:
        """Return the number in the name of each of the run's `set-aside-NNN` folders."""
        return list(map(int, re.findall(r"/set-aside-([0-9]+)", self._folders)))

    def hidden_files(self) -> list[str]:
        """Return the names of the directory's hidden files. All temp files are hidden."""
        return self._files_like(r"(\.[^/]*)")

    def has_file(self, name: str) -> bool:
        """Tell whether the directory has a file of this name."""
        return f"/{name}/" in self._files

    def numbers(self) -> list[int]:
        """List the step numbers of all checkpoints, including half-written ones, lowest first."""
        numbers = sorted(self.file_steps | self.folder_steps)
        return [n for n in numbers if not self._is_hidden(n)] if self.markers else numbers

    def find(self, step: int) -> NamedPlace | None:
        """Return the file or folder of one checkpoint, or `None` if it does not exist."""
        if self._is_hidden(step):
            return None
        folder = step_folder(self.run, step)
        if step in self.folder_steps and INDEX_NAME in folder.listing().files:
            return folder
        return step_file(self.run, step) if step in self.file_steps else None

    def descending(self, below: float = math.inf) -> Iterator[tuple[int, NamedPlace]]:
        """Yield each step with its file or folder, from the highest down."""
        for step in reversed(self.numbers()):
            if step < below and (place := self.find(step)) is not None:
                yield step, place

    def _is_hidden(self, step: int) -> bool:
        return any(step > marker.above for marker in self.markers)

    def steps(self) -> dict[int, NamedPlace]:
        """Return every step with its file or folder, in ascending order."""
        return dict(reversed(list(self.descending())))


def python_number(value: Any) -> Any:
    """Convert a 0-d array, such as a loss, to a Python number. Other values pass unchanged."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def step_number(step: Any, lowest: int = 0) -> int:
    """Validate the step number that a user passed, and return it as an `int`."""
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


def steps_in(place: NamedPlace) -> dict[int, NamedPlace]:
    """Map each step number to its checkpoint, or return `{}` if `place` holds no steps."""
    try:
        is_run = place.is_directory() and INDEX_NAME not in place.listing().files
    # The path cannot be listed. The caller will try to open it next, and get a clearer error then.
    except (FileNotFoundError, PermissionError):
        return {}
    return RunListing(place).steps() if is_run else {}


def unfinished_steps(run: NamedPlace) -> list[NamedPlace]:
    """List the checkpoint folders in a run's directory whose save never finished."""
    listing = RunListing(run)
    return [step_folder(run, n) for n in sorted(listing.folder_steps) if not listing.find(n)]


def latest_step(place: NamedPlace) -> NamedPlace:
    """Resolve a directory of numbered checkpoints to its latest checkpoint.

    Any other `place` is returned unchanged.
    """
    return [place, *steps_in(place).values()][-1]
