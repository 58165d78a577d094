"""Read a directory that orbax wrote, an array at a time.

orbax restores the tree itself. It is given type handlers, its public way to extend it, that put a
lazy array where its own handlers would read the elements.
"""

import asyncio
import json
from collections.abc import Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from .._base.array import Array
from .._storage.foreign_folders import ORBAX_TEMP_MARK, numbered_folders
from .._storage.places import NamedPlace
from .._storage.threads import Helper
from .contents import Contents, Opening, local_copy
from .libraries import ConversionError, need, replaced_meanwhile
from .numpy_files import layout_of

_STEP_METADATA = "_CHECKPOINT_METADATA"
_FILES_OF_A_TREE = {"_METADATA", "checkpoint"}
_FILES_OF_JSON = ("metadata", "metrics", "data.json")


def read_orbax(folder: NamedPlace, opening: Opening) -> Contents:
    """Read an orbax checkpoint, or the latest step of a `CheckpointManager`'s directory."""
    files, folders = folder.listing()
    is_step = _STEP_METADATA in files or not _FILES_OF_A_TREE.isdisjoint(files)
    if not is_step and (steps := numbered_folders(folders)):
        finished = (step for step in map(folder.child, reversed(steps)) if _is_finished(step))
        folder = next(finished, folder.child(steps[-1]))
    if not _is_finished(folder):
        raise ConversionError(f"{folder.name} is an orbax checkpoint whose save has not finished")
    need("orbax.checkpoint", "orbax-checkpoint")
    step = Path(opening.stack.enter_context(local_copy(folder, is_directory=True))).resolve()
    if _holds_a_tree(step):
        return Contents(_read_tree(step, opening))
    items, unread = {}, []
    for item in sorted(path for path in step.iterdir() if path.is_dir()):
        texts = [item / name for name in _FILES_OF_JSON if (item / name).is_file()]
        if _holds_a_tree(item):
            items[item.name] = _read_tree(item, opening)
        elif texts:
            items[item.name] = json.loads(texts[0].read_bytes())
        else:
            unread.append(item.name)
    # If the checkpoint has just one item, under orbax's default name, return the item without a
    # dict around it.
    unnamed = {"state", "pytree"} if (step / "orbax.checkpoint").exists() else {"default"}
    if len(names := items.keys() - {"metrics"}) == 1 and names <= unnamed:
        others = (*unread, *items.keys() - names)
        return Contents(items[names.pop()], unread=others, unread_weights=tuple(unread))
    if not items:
        raise ConversionError(
            f"{folder.name} is an orbax checkpoint with no tree in it: either its save has not "
            "finished, or it needs a handler of the program that wrote it"
        )
    return Contents(items, unread=tuple(unread), unread_weights=tuple(unread))


def _is_finished(step: NamedPlace) -> bool:
    """Tell whether orbax has finished writing the checkpoint that a folder belongs to."""
    if ORBAX_TEMP_MARK in step.location:
        return False
    for folder in (step, step.parent()):
        if _STEP_METADATA in (files := folder.listing().files):
            facts = json.loads(folder.child(_STEP_METADATA).read_bytes())
            return "commit_success.txt" in files or bool(facts.get("commit_timestamp_nsecs"))
    # Older releases of orbax mark an unfinished step only by its name, which was checked above.
    return True


def _holds_a_tree(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _FILES_OF_A_TREE)


def _read_tree(folder: Path, opening: Opening) -> Any:
    orbax, numpy, jax = need("orbax.checkpoint"), need("numpy"), need("jax")
    handlers, arrays = orbax.type_handlers, _Arrays(folder, opening)

    class Lazy(handlers.NumpyHandler):  # type: ignore[misc, name-defined]
        def __init__(self, stored_name: str, framework: str) -> None:
            super().__init__()
            self._stored_name, self._framework = stored_name, framework

        def typestr(self) -> str:
            return self._stored_name

        async def deserialize(self, infos: Any, args: Any = None) -> list[Any]:
            pairs = zip(infos, await self.metadata(infos), strict=True)
            return [arrays.lazy(info, facts, self._framework) for info, facts in pairs]

    registry = handlers.create_type_handler_registry(
        (int, handlers.ScalarHandler()),
        (str, handlers.StringHandler()),
        (numpy.ndarray, Lazy("np.ndarray", "numpy")),
        (jax.Array, Lazy("jax.Array", "jax")),
    )
    handler = orbax.PyTreeCheckpointHandler(type_handler_registry=registry)
    try:
        return handler.restore(need("etils.epath").Path(folder))
    finally:
        handler.close()


class _Arrays:
    """Creates the lazy arrays for one tree in an orbax directory."""

    def __init__(self, folder: Path, opening: Opening) -> None:
        self._folder, self._lazy, self._version = folder, opening.lazy, _version(folder)
        # This JSON file tells which of the stored integer arrays are really JAX PRNG keys.
        described = folder / "array_metadatas" / "process_0"
        rows = json.loads(described.read_bytes())["array_metadatas"] if described.is_file() else []
        self._further_facts = {
            row["array_metadata"]["param_name"]: row["array_metadata"].get("ext_metadata") or {}
            for row in rows
        }

    def lazy(self, info: Any, facts: Any, framework: str) -> Any:
        layout = layout_of(tuple(facts.shape), False, facts.dtype)
        if impl := self._further_facts.get(info.name, {}).get("random_key_impl"):
            layout.info = {"impl": impl}
        return self._lazy.fetched_whole(layout, partial(self._fetch, info), framework)

    def _fetch(self, info: Any) -> Array:
        handler = need("orbax.checkpoint").type_handlers.NumpyHandler()
        (values,) = _on_a_thread(handler.deserialize([info]))
        if _version(self._folder) != self._version:
            raise replaced_meanwhile(str(self._folder))
        array: Array = need("pytree_plugins_numpy").to_array(values)
        return array


def _version(folder: Path) -> object:
    """Return something that changes when orbax saves over a directory."""
    status = folder.stat()
    return status.st_ino, status.st_mtime_ns


def _on_a_thread(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Run a coroutine on a new thread, in case this thread already has a running event loop."""
    with Helper[Any, Any](asyncio.run) as helper:
        helper.give(coroutine)
        return helper.take()
