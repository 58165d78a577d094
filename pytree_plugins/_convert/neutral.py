"""Open a file of our own with lazy arrays, and with placeholders for all that is unknown."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .._load.reader import Reader
from .._save.api import save
from .._storage.locations import Location
from .._types.registry import Registry
from .contents import Contents


@contextmanager
def opened(source: Location, select: Any = (), **options: Any) -> Iterator[Contents]:
    """Open a `.pytree` file, and yield its tree with a `LazyArray` in place of each array.

    No plugin is imported unless `registry=` is given.
    """
    options.setdefault("registry", Registry(discover=False))
    with Reader(source, unknown="keep", **options) as file:
        yield Contents(file.load(select, lazy=True), file.metadata, is_neutral=True)


def saved_to_temp_file(tree: Any, stack: ExitStack, **options: Any) -> Any:
    """Save a tree to a temp file, and return that file. Closing `stack` deletes it."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (The stack closes it.)
    save(tree, file, **options)
    file.seek(0)
    return file
