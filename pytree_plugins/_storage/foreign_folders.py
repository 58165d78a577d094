"""Say what a directory is when it is not one of ours, from the names in it."""

import re

from .foreign import first_that_matches
from .places import NamedPlace

ORBAX_TEMP_MARK = ".orbax-checkpoint-tmp"
"""What orbax puts in the name of a directory that it has not finished writing."""

# A directory's format is the first of these whose pattern matches a file's name.
_FILES = {
    "dcp": r"\.metadata|.*\.distcp",
    "orbax": r"_METADATA|_CHECKPOINT_METADATA|manifest\.ocdbt|_sharding|orbax\.checkpoint",
    "weights": r"(?!\.).*\.safetensors|.*\.(safetensors|bin)\.index(\.\w+)?\.json"
    r"|\w+_model([.-].*)?\.bin|flax_model\.msgpack",
    "tensorflow": r"saved_model\.pb|.*\.data-\d{5}-of-\d{5}",
    "zarr": r"\.zgroup|\.zarray|zarr\.json",
    "keras": r"model\.weights\.(h5|npz)",
}


def directory_format(directory: NamedPlace) -> str | None:
    """Identify a directory's format from the names of its files; `None` if unrecognized."""
    files, folders = directory.listing()
    if (kind := first_that_matches(_FILES, files)) is not None:
        return kind
    # An orbax `CheckpointManager` has no file of its own, only a folder for each step.
    steps = numbered_folders(folders)
    if steps and _is_orbax_step(directory.child(steps[-1])):
        return "orbax"
    return "orbax" if _is_orbax_step(directory) else None


def numbered_folders(names: list[str]) -> list[str]:
    """Return the names that look like orbax step folders, sorted by step number.

    Examples are `100` and `run_100`.
    """
    pattern = rf"(?:.*_)?([0-9]+)(?:{re.escape(ORBAX_TEMP_MARK)}.*)?"
    matches = filter(None, (re.fullmatch(pattern, name) for name in names))
    return [match[0] for match in sorted(matches, key=lambda match: int(match[1]))]


def _is_orbax_step(directory: NamedPlace) -> bool:
    """Tell whether orbax wrote a directory, even with an old release that left no marker file."""
    files, folders = directory.listing()
    if ORBAX_TEMP_MARK in directory.base_name or first_that_matches(_FILES, files) == "orbax":
        return True
    # Early releases wrote a msgpack file called `checkpoint`, beside a zarr folder for each array.
    if "checkpoint" in files and folders:
        return ".zarray" in directory.child(folders[0]).listing().files
    return "default" in folders and _is_orbax_step(directory.child("default"))
