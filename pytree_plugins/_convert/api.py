"""`open_tree`, `export_tree` and `convert`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from .._base.limits import Limits
from .._base.signals import interruptible
from .._base.text import listing
from .._base.warn import warn
from .._objects.trust import Trusted
from .._storage.locations import named_place
from .._storage.writer import Progress
from . import importing
from .exporting import Export


@contextmanager
def open_tree(
    source: str | os.PathLike[str],
    *,
    arrays: str | None = None,
    run_pickle: bool = False,
    select: Any = (),
    trust: Trusted = (),
    limits: Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Iterator[Any]:
    """Open a checkpoint of any supported format, as a context manager that yields its tree.

    Wherever the format allows it, each array is a `LazyArray`, which is read only when you index,
    save or export it. Lazy arrays work only inside the block.

    Args:
        source: A path or a URL, whose format is recognized by its content. A file may be our own,
            safetensors, torch, `.npy`, `.npz`, pickle, joblib or msgpack. A directory may be our
            own, a Hugging Face model's, DCP's or orbax's.
        arrays: The framework to give the arrays in, such as `"torch"`. By default it is the one
            that saved them, and NumPy for a format that does not tell.
        run_pickle: Unpickle with no restriction, which runs whatever code the file asks for.
            Otherwise a pickle that names any but a few harmless globals is refused.
        select: The part to give: a path as in `load`, or a name that is its keys joined by dots.
        trust: As in `load`. In a file of our own, any other object becomes a `Placeholder`.
        limits: A `Limits` object that replaces the default size limits.
        storage_options: Passed to fsspec, for a URL.

    Raises:
        FormatError: If the source cannot be read. The message gives the cause.

    Examples:
        >>> import numpy as np, pytree_plugins as pt
        >>> np.savez("old.npz", w=np.arange(4.0))
        >>> with pt.open_tree("old.npz") as tree:
        ...     tree, tree["w"][2:]
        ({'w': <LazyArray float64[4] of numpy>}, array([2., 3.]))
    """
    place = named_place(source, storage_options)
    importing.check_not_an_index(place, limits)
    options: Any = {"arrays": arrays, "trust": trust, "limits": limits, "registry": None}
    with ExitStack() as stack:
        opened = importing.opened(place, run_pickle, select, **options)
        contents = interruptible(stack.enter_context)(opened)
        if contents.unread_weights:
            warn(
                f"{place.name} also holds {listing(list(contents.unread_weights))}, which the "
                "tree does not include; open each by its own path"
            )
        yield contents.tree


@interruptible
def export_tree(
    tree: Any,
    target: str | os.PathLike[str],
    *,
    format: str | None = None,
    max_shard_size: int | str | None = None,
    metadata: Any = None,
    dtype: Any = None,
    trust: Trusted = (),
    compress: bool = False,
    fsync: bool = True,
    limits: Limits | None = None,
    progress: Progress | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> list[str]:
    """Write a tree as safetensors, `.npz` or `.pt`, and list what that format could not hold.

    The tree's arrays may be live or lazy. What is at `target` is replaced only once the whole
    export has been written.

    Args:
        tree: The tree to write.
        target: A path or a URL that ends in `.safetensors`, `.npz`, `.pt`, `.pth` or `.pytree`.
        format: For a target with any other suffix: `"safetensors"`, `"npz"`, `"torch"` or
            `"pytree"`.
        max_shard_size: Split safetensors into shards with Hugging Face's names and index. It is a
            number of bytes, or a text such as `"5GB"`.
        metadata: safetensors keeps a dict of strings, and our own format keeps what `save` does.
        dtype: Cast the arrays of floats to this dtype, such as `"bfloat16"`.
        trust: As in `save`.
        compress: As in `save`, for our own format only.
        fsync: Wait until the files at a path are on the disk.
        limits: A `Limits` object that replaces the default size limits.
        progress: Called with the bytes done and the total.
        storage_options: Passed to fsspec, for a URL.

    Raises:
        FormatError: If the format is unknown, or cannot hold one of the tree's arrays.

    Examples:
        >>> import numpy as np, pytree_plugins as pt
        >>> pt.export_tree({"w": np.ones(2), "b": np.zeros(2)}, "model.safetensors")
        []
    """
    place = named_place(target, storage_options)
    export = Export(place, format, max_shard_size, dtype, trust, compress, fsync, limits, progress)
    return export.checked().write(tree, metadata)


@interruptible
def convert(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    arrays: str | None = None,
    run_pickle: bool = False,
    select: Any = (),
    format: str | None = None,
    max_shard_size: int | str | None = None,
    metadata: Any = None,
    dtype: Any = None,
    trust: Trusted = (),
    compress: bool = False,
    fsync: bool = True,
    limits: Limits | None = None,
    progress: Progress | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> list[str]:
    """Convert a checkpoint: read `source` with `open_tree`, and write it with `export_tree`.

    The options are those of both functions.

    The source's metadata is carried over, unless you give `metadata`.

    Returns:
        A line for each kind of thing that was not kept, and one that lists what else a source
        directory holds.

    Examples:
        >>> import pathlib, pickle, pytree_plugins as pt
        >>> _ = pathlib.Path("old.pkl").write_bytes(pickle.dumps({"seen": {4}}))
        >>> pt.convert("old.pkl", "new.pytree"), pt.load("new.pytree")
        ([], {'seen': {4}})
    """
    origin, place = named_place(source, storage_options), named_place(target, storage_options)
    export = Export(place, format, max_shard_size, dtype, trust, compress, fsync, limits, progress)
    export = export.checked()
    importing.check_not_an_index(origin, limits)
    # A `.pytree` source needs its plugins only if its arrays must be turned into a framework's
    # objects.
    needs_plugins = arrays is not None or export.format == "torch"
    options: Any = {"arrays": arrays, "limits": limits} | (
        {"registry": None} if needs_plugins else {}
    )
    with importing.opened(
        origin, run_pickle, select, trust=trust if needs_plugins else (), **options
    ) as contents:
        losses = export.write(
            contents.tree,
            contents.metadata if metadata is None else metadata,
            is_neutral=contents.is_neutral and not needs_plugins,
        )
    # List unconverted weight files first, because the message shows only 20 names.
    unread = listing(list(dict.fromkeys([*contents.unread_weights, *contents.unread])), 20)
    note = f"not converted, as only the weights of a directory are: {unread}"
    return [note, *losses] if unread else losses
