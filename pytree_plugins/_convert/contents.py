"""What the readers of all formats share."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .._storage.places import LocalPlace, NamedPlace

_DOWNLOAD_BYTES = 8 << 20


class Contents(NamedTuple):
    """What a file holds. Its lazy arrays work only while the file is open.

    Attributes:
        kind: The format, as `sniff` names it.
        is_neutral: The tree holds nothing but the core's types, placeholders and lazy arrays.
        notes: A line for each thing beside the file that was not read.
    """

    tree: Any
    metadata: Any = None
    is_neutral: bool = False
    kind: str = "pytree"
    notes: tuple[str, ...] = ()


@contextmanager
def local_copy(place: NamedPlace) -> Iterator[str]:
    """Give a path to a file's bytes, as other formats' libraries want one."""
    if isinstance(place, LocalPlace):
        yield place.path
        return
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "source")
        with place.reading() as source, open(path, "wb") as copy:
            while chunk := source.read(copy.tell(), _DOWNLOAD_BYTES):
                copy.write(chunk)
        yield path
