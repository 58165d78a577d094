"""The files that hold the arrays of an incremental or a sharded checkpoint, beside its index."""

import re
from collections.abc import Iterable

from .._base.sharded import table_of
from .._base.text import listing
from .._document.document import Document
from .._load.checkpoint import sharded_arrays_in
from .._save.incremental import SEGMENT_NAME
from .._storage.atomic import target_of_temp
from .._storage.framing import INDEX_NAME
from .._storage.places import NamedPlace

_ARRAY_FILE = rf"shard-\d+-[0-9a-f]{{16}}\.pytree|{SEGMENT_NAME}"


def array_files_of(index: Document) -> set[str]:
    """Return the names of the data files that a checkpoint's `index.pytree` refers to."""
    arrays = sharded_arrays_in(index)
    copies = {copy.file for array in arrays for copy in array.sharded.rank_copies}
    return copies.union(
        index.segment_files.values(), *(table_of(array.sharded).files for array in arrays)
    )


def check_array_files(directory: NamedPlace, names: set[str]) -> None:
    """Raise `FileNotFoundError` if any of a new checkpoint's files is missing from `directory`."""
    if missing := sorted(names.difference(directory.listing().files)):
        raise FileNotFoundError(
            f"{directory.name} lacks {listing(missing)}, so nothing was committed; all writers "
            "must see one directory, and only a run's directory takes several saves at a time"
        )


def is_array_file(name: str) -> bool:
    """Tell whether a file name has the form `shard-*.pytree` or `array-*.pytree`."""
    return re.fullmatch(_ARRAY_FILE, name) is not None


def remove_array_files(directory: NamedPlace, names: Iterable[str]) -> None:
    """Delete the listed files, but only array files and a save's abandoned temp files.

    The user's own files are left alone.
    """
    for name in names:
        if is_array_file(name):
            directory.child(name).remove_unless_in_use()
        elif (target := target_of_temp(name) or "") == INDEX_NAME or is_array_file(target):
            directory.child(name).remove_if_abandoned()
