"""`convert`."""

import os
from collections.abc import Mapping
from typing import Any

from .._load.loading import loads
from .._model.limits import Limits
from .._model.trust import Trusted
from .._registry.registry import Registry
from .._save.saving import dumps, save
from .._storage.writer import Progress
from . import exporting, importing
from .libraries import ConversionError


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
    source, target = _as_text(source), _as_text(target)
    access: dict[str, Any] = {"limits": limits, "storage_options": storage_options}
    writer = exporting.writer_for(target)
    if compress and writer is not None:
        raise ConversionError("only our own format can be compressed")
    tree, metadata, is_neutral = importing.read(source, access, run_pickle)
    if writer is None:
        save(
            tree,
            target,
            metadata=metadata,
            trust=trust,
            compress=compress,
            progress=progress,
            **access,
        )
        return []
    if not is_neutral:
        stored = dumps(tree, trust=trust, limits=limits)
        tree = loads(stored, unknown="keep", registry=Registry(discover=False), limits=limits)
    return exporting.write(tree, metadata, target, writer, storage_options, progress)


def _as_text(location: str | os.PathLike[str]) -> str:
    return os.fspath(location) if isinstance(location, os.PathLike) else str(location)
