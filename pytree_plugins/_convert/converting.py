"""`convert`."""

import os
from collections.abc import Mapping
from typing import Any

from .._base.limits import Limits
from .._base.signals import interruptible
from .._load.api import loads
from .._objects.trust import Trusted
from .._save.api import dumps, save
from .._storage.locations import named_place
from .._storage.writer import Progress
from .._types.registry import Registry
from . import exporting, importing
from .libraries import ConversionError


@interruptible
def convert(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    run_pickle: bool = False,
    trust: Trusted = (),
    compress: bool = False,
    limits: Limits | None = None,
    progress: Progress | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> list[str]:
    """Convert a file, as the command does. Return a line for each kind of thing that was not kept.

    Args:
        source: A path or a URL, whose format is told by its content: ours, pickle, joblib, torch,
            safetensors, `.npy`, `.npz` or msgpack.
        target: A path or a URL. Its suffix chooses `.safetensors`, `.npz`, or else our format.
            Suffixes of formats that are only read, such as `.pt` and `.pkl`, are refused.
        run_pickle: Unpickle with no restriction, which runs whatever code the file asks for.
            Otherwise a file that names any but a few harmless globals is refused.
        trust: As in `save`.
        compress: As in `save`.
        limits: Bounds other than the default ones.
        progress: Called with the bytes done and the total.
        storage_options: Passed to fsspec, for a URL.

    Raises:
        FormatError: If the file cannot be converted.

    Examples:
        >>> import pathlib, pickle, pytree_plugins as pt
        >>> _ = pathlib.Path("old.pkl").write_bytes(pickle.dumps({"seen": {4}}))
        >>> pt.convert("old.pkl", "new.pytree"), pt.load("new.pytree")
        ([], {'seen': {4}})
    """
    origin, place = named_place(source, storage_options), named_place(target, storage_options)
    writer = exporting.writer_for(place.location)
    if compress and writer is not None:
        raise ConversionError("only our own format can be compressed")
    tree, metadata, is_neutral = importing.read(origin, limits, run_pickle)
    if writer is None:
        save(
            tree,
            place,
            metadata=metadata,
            trust=trust,
            compress=compress,
            progress=progress,
            limits=limits,
        )
        return []
    if not is_neutral:
        stored = dumps(tree, trust=trust, limits=limits)
        tree = loads(stored, unknown="keep", registry=Registry(discover=False), limits=limits)
    return exporting.write(tree, metadata, place, writer, progress)
