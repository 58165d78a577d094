"""`load`, `loads` and `verify`."""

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
from .._codec.resolver import Resolver, Unknown
from .._codec.stored import TO_BUILD, StoredArray, paths_to, reachable
from .._model.array import Array
from .._model.limits import Limits
from .._registry.registry import Registry
from .._storage.places import FileObjectPlace, MemoryPlace
from .._storage.writer import Progress
from .._trees.nodes import Walker
from . import addressing, templates
from .opening import DamagedArraysError, OpenFile, damage_error, name_the_file, opened
from .saving import Location, write
from .shards import ShardFiles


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
    walker = Walker(registry)
    types = [*([types] if isinstance(types, type) else types), *templates.classes_in(like, walker)]
    with opened(source, limits, storage_options) as file:
        resolver = Resolver(walker, file.document.types, types, registered_only)
        if arrays is not None:
            resolver.array_type(arrays)
        live_key = partial(_live_key, file.document, resolver)
        stored, path = addressing.select(file.document.tree, addressing.as_path(select), live_key)
        if like is not None and _needs_upgrades(stored, resolver):
            # Upgrades work on live values and templates on stored ones, so go round once more.
            whole = Destination(assembling=file.directory is not None)
            builder = Builder(
                file.document, stored, resolver, keep_unknown=True, path=path, destination=whole
            )
            tree = _read_and_build(file, builder, mmap, verify, progress)
            encoded = encode(tree, metadata=None, omit=None, limits=file.limits, registry=registry)
            write(encoded, FileObjectPlace(upgraded := io.BytesIO()), False, None)
            del tree, builder, encoded
            with opened(MemoryPlace(upgraded.getbuffer()), limits) as file:
                stored, progress = file.document.tree, None
        if rename:
            stored = addressing.rename(stored, rename, live_key)
        if like is not None:
            stored = templates.fit(
                stored, like, strict=strict, resolver=resolver, live_key=live_key, path=path
            )
        builder = Builder(
            file.document,
            stored,
            resolver,
            keep_unknown=unknown == "keep",
            path=path,
            destination=Destination(arrays, device, assembling=file.directory is not None),
        )
        return _read_and_build(file, builder, mmap, verify, progress)


def loads(data: bytes | bytearray | memoryview, **options: Any) -> Any:
    """Load a tree from the bytes of a file. It takes the options of `load`."""
    if isinstance(data, str):
        raise TypeError("loads takes the bytes of a file; for a path, use load")
    return load(MemoryPlace(data), **options)


def verify(
    source: Location,
    *,
    limits: Limits | None = None,
    progress: Progress | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Check every byte of a file or a sharded checkpoint, without a plugin, in little memory.

    Raises:
        CorruptFileError: If anything is damaged. It names the damaged arrays' paths.
    """
    with opened(source, limits, storage_options) as file:
        arrays = [a for a in reachable([file.document.tree])[1] if a.sharded and file.directory]
        file.check_all(None if arrays else progress)
        if arrays:
            _verify_shards(file, arrays, progress)


def _verify_shards(index: OpenFile, arrays: list[StoredArray], progress: Progress | None) -> None:
    assert index.directory is not None
    by_file: dict[str, list[tuple[StoredArray, Any]]] = {}
    for array in arrays:
        for shard in array.sharded.shards if array.sharded else ():
            by_file.setdefault(shard.file, []).append((array, shard))
    damaged: dict[StoredArray, None] = {}
    damaged_files = []
    done, total = 0, sum(array.layout.nbytes for array in arrays)
    for name, shards in by_file.items():
        with closing(ShardFiles(index.directory, index.limits)) as files:
            done += sum(files.locate(a.sharded, s)[1].layout.nbytes for a, s in shards if a.sharded)
            try:
                files.open(name).check_all(None)
            except DamagedArraysError as error:
                keys = {path[0].key for path in error.paths}
                damaged |= {array: None for array, shard in shards if shard.key in keys}
                damaged_files.append(name)
        if progress is not None:
            progress(done, total)
    if damaged_files:
        paths = list(paths_to(index.document.tree, damaged).values())
        failure = damage_error(paths, f" in {', '.join(damaged_files)}")
        name_the_file(failure, index.directory)
        raise failure


def _live_key(document: Document, resolver: Resolver, stored: Any) -> Any:
    if type(stored) not in TO_BUILD:
        return stored
    builder = Builder(document, stored, resolver, keep_unknown=True)
    # An array is hashed by its identity, so as a key it equals no other.
    return stored if builder.arrays else builder.build({})


def _needs_upgrades(stored: Any, resolver: Resolver) -> bool:
    nodes = {entry.type for entry in reachable([stored])[0] if entry.kind == wire.NODE}
    answers = [(node.version, resolver.resolve(node)) for node in nodes if node is not None]
    return any(not isinstance(now, Unknown) and old < now.version for old, now in answers)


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
