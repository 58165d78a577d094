"""What the readers of all formats share."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from .._storage.places import LocalPlace, NamedPlace
from .lazy_arrays import LazyArrays
from .libraries import replaced_meanwhile

_DOWNLOAD_BYTES = 8 << 20


class Contents(NamedTuple):
    """What a file or a directory holds. Its lazy arrays work only while it is open.

    Attributes:
        kind: The format, as `sniff` or `directory_format` names it.
        is_neutral: The tree holds nothing but the core's types, placeholders and lazy arrays, so
            it can be walked and saved without any plugin.
        unread: The names of whatever else lies in the directory.
        unread_weights: Those of `unread` that may hold further weights.
    """

    tree: Any
    metadata: Any = None
    is_neutral: bool = False
    kind: str = "pytree"
    unread: tuple[str, ...] = ()
    unread_weights: tuple[str, ...] = ()


class Opening(NamedTuple):
    """What each reader is given beside its file.

    Attributes:
        run_pickle: Whether a pickle may run any code.
        lazy: Makes the tree's lazy arrays.
        stack: Closes files, and deletes temp files, when the user is done with the tree.
    """

    run_pickle: bool
    lazy: LazyArrays
    stack: ExitStack


@contextmanager
def local_copy(place: NamedPlace, *, is_directory: bool = False) -> Iterator[str]:
    """Yield a local path for a file or a directory, downloading it first if it is remote."""
    if isinstance(place, LocalPlace):
        yield place.path
        return
    with tempfile.TemporaryDirectory() as folder:
        pending = [(place, os.path.join(folder, "source"), is_directory)]
        for each, path, is_folder in pending:
            if not is_folder:
                _download(each, path)
                continue
            os.mkdir(path)
            for are_folders, names in enumerate(each.listing()):
                pending += [
                    (each.child(name), os.path.join(path, name), bool(are_folders))
                    for name in names
                    if is_plain_name(name)
                ]
        yield pending[0][1]


def _download(place: NamedPlace, path: str) -> None:
    version = place.version()
    with place.reading() as source, open(path, "wb") as copy:
        while chunk := source.read(copy.tell(), _DOWNLOAD_BYTES):
            copy.write(chunk)
    if place.version() != version:
        raise replaced_meanwhile(place.name)


def is_plain_name(name: object) -> bool:
    """Tell whether `name` is a plain file name, which cannot lead out of its directory."""
    return type(name) is str and os.path.basename(name) == name and name not in ("", ".", "..")
