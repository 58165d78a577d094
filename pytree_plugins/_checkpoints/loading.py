"""`load` and `loads`."""

import io
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import partial
from typing import Any, Literal

from .._codec import wire
from .._codec.array_builder import Destination
from .._codec.builder import Builder
from .._codec.document import Document
from .._codec.encoder import encode
from .._codec.resolver import Resolver
from .._codec.stored import Entry, StoredArray, reachable
from .._model.array import Array
from .._model.limits import Limits
from .._model.scalars import SCALARS
from .._registry.registry import Registry
from .._storage.locations import Location
from .._storage.places import FileObjectPlace, MemoryPlace
from .._storage.sources import MemorySource
from .._storage.writer import Progress
from .._trees.nodes import Walker
from . import addressing
from .opening import OpenFile, opened
from .saving import write
from .shards import ShardFiles
from .templates import Fitting, classes_in


def load(
    source: Location,
    *,
    select: Any = (),
    like: Any = None,
    strict: bool = True,
    rename: Mapping[Any, Any] | None = None,
    types: Iterable[type] = (),
    unknown: Literal["error", "keep"] = "error",
    registered_only: bool = False,
    arrays: str | None = None,
    device: Any = None,
    mmap: bool = False,
    verify: bool = True,
    limits: Limits | None = None,
    progress: Progress | None = None,
    storage_options: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
) -> Any:
    """Load a tree. Nothing is unpickled, and nothing is imported but installed plugins.

    Args:
        source: A path, a URL, a binary file object, or a sharded checkpoint's directory.
        select: The path of the subtree to load, as a tuple of keys. `rename` and `like` apply
            to that subtree.
        like: A template to check against. It also supplies omitted code, classes, and each
            array's framework and device. It is not changed.
        strict: If false, keep the template's value for what the file lacks, drop what the
            template lacks, and warn.
        rename: `{old path: new path}`.
        types: Undeclared classes that the file may hold.
        unknown: `"keep"` gives a `Placeholder` for whatever cannot be built.
        registered_only: Do not look for undeclared classes in the imported modules.
        arrays: The framework to give every array in, such as `"numpy"`.
        device: Where to put the arrays of frameworks that have devices.
        mmap: Map a local file's arrays copy-on-write, instead of reading them.
        verify: If false, skip the checksums of the arrays. The document's is always checked.
        limits: Bounds other than the default ones.
        progress: Called with the bytes done and the total.
        storage_options: Passed to fsspec, for a URL.
        registry: The declarations to use instead of the default ones.
    """
    if unknown not in ("error", "keep"):
        raise ValueError(f"unknown= takes 'error' or 'keep', not {unknown!r}")
    if not isinstance(arrays, str | None) or not isinstance(rename, Mapping | None):
        raise TypeError("arrays= takes a framework's name, and rename= a dict of paths")
    walker = Walker(registry)
    passed = [types] if isinstance(types, type) else types
    with opened(source, limits, storage_options) as file:
        resolver = Resolver(
            walker, file.document.types, passed, registered_only, classes_in(like, walker)
        )
        if arrays is not None:
            resolver.array_type(arrays)
        live_key = partial(_live_key, file.document, resolver)
        steps = addressing.as_path(select)
        stored, path = addressing.select(file.document.tree, steps, live_key, resolver.is_outdated)
        if len(path) < len(steps) or (
            (like is not None or rename) and _needs_upgrades(stored, resolver)
        ):
            # Upgrades work on live values, and all below on stored ones, so go round once more.
            whole = Destination(assembling=file.directory is not None)
            builder = Builder(
                file.document, stored, resolver, keep_unknown=True, path=path, destination=whole
            )
            file = _in_memory(
                _read_and_build(file, builder, mmap, verify, progress), file.limits, registry
            )
            stored, rest = addressing.select(file.document.tree, steps[len(path) :], live_key)
            path, progress = path + rest, None
        if rename:
            stored = addressing.rename(stored, rename, live_key)
        fitting = None if like is None else Fitting(stored, strict, resolver, live_key, path)
        builder = Builder(
            file.document,
            fitting.fit(like) if fitting else stored,
            resolver,
            keep_unknown=unknown == "keep",
            path=path,
            destination=Destination(arrays, device, assembling=file.directory is not None),
        )
        tree = _read_and_build(file, builder, mmap, verify, progress)
        if fitting:
            fitting.check_built(builder.built)
        return tree


def loads(data: bytes | bytearray | memoryview, **options: Any) -> Any:
    """Load a tree from the bytes of a file. It takes the options of `load`."""
    if isinstance(data, str):
        raise TypeError("loads takes the bytes of a file; for a path, use load")
    return load(MemoryPlace(data), **options)


def _live_key(document: Document, resolver: Resolver, stored: Any) -> Any:
    if type(stored) in SCALARS:
        return stored
    # Built as the key of a dict, so that it is known to be hashable.
    builder = Builder(document, Entry(wire.DICT, [None], [stored]), resolver, keep_unknown=True)
    # An array is hashed by its identity, so as a key it equals no other.
    return stored if builder.arrays else next(iter(builder.build({})))


def _needs_upgrades(stored: Any, resolver: Resolver) -> bool:
    nodes = {entry.type for entry in reachable([stored])[0] if entry.kind == wire.NODE}
    return any(node is not None and resolver.is_outdated(node) for node in nodes)


def _in_memory(tree: Any, limits: Limits, registry: Registry | None) -> OpenFile:
    encoded = encode(tree, metadata=None, omit=None, limits=limits, registry=registry)
    write(encoded, FileObjectPlace(data := io.BytesIO()), False, None)
    return OpenFile(MemorySource(data.getbuffer()), limits, None)


def _read_and_build(
    file: OpenFile, builder: Builder, mmap: bool, verify: bool, progress: Progress | None
) -> Any:
    builder.check_expansion(file.limits)
    total = sum(a.layout.nbytes for a in builder.arrays if a.sharded) if file.directory else 0
    memory = file.read(
        file.blocks_of(builder.arrays),
        mmap=mmap,
        verify=verify,
        progress=None if total else progress,
    )
    if file.directory is None:
        return builder.build(memory)
    done = 0

    def assemble(stored: StoredArray) -> Array:
        nonlocal done
        assert stored.sharded is not None
        shape = stored.layout.shape
        array = files.read(stored.sharded, [0] * len(shape), shape)
        done += stored.layout.nbytes
        if progress is not None:
            progress(done, total)
        return array

    with closing(ShardFiles(file.directory, file.limits, verify)) as files:
        return builder.build(memory, assemble)
