"""`convert`."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from .._base.array import ArraySpec
from .._base.limits import Limits
from .._base.signals import interruptible
from .._objects.trust import Trusted
from .._save.api import save
from .._storage.locations import named_place
from .._storage.writer import Progress
from .._trees.nodes import Walker
from .._types.registry import Registry
from . import editing, exporting, importing, neutral
from .libraries import ConversionError


@interruptible
def convert(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    select: Any = (),
    dtype: Any = None,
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
        select: The part to convert: a tuple of keys, or a name that is its keys joined by dots.
        dtype: Cast the arrays of floats to this dtype. Tied ones stay tied.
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
    importing.check_not_an_index(origin, limits)
    with ExitStack() as stack:
        contents = stack.enter_context(importing.opened(origin, run_pickle, limits=limits))
        walker = Walker(Registry(discover=not contents.is_neutral))
        tree = editing.selected(contents.tree, select, walker)
        if not contents.is_neutral and (writer is not None or dtype is not None):
            tree = _neutral(tree, stack, trust=trust, limits=limits)
        if dtype is not None:
            editing.cast_floats(tree, str(ArraySpec((), dtype).dtype), walker)
        if writer is not None:
            losses = exporting.write(tree, contents.metadata, place, writer, progress)
            return [*contents.notes, *losses]
        options: Any = {"trust": trust, "compress": compress, "limits": limits}
        save(tree, place, metadata=contents.metadata, progress=progress, **options)
        return list(contents.notes)


def _neutral(tree: Any, stack: ExitStack, trust: Trusted, limits: Limits | None) -> Any:
    """Return a live tree as it would come from one of our files, by way of a temp file."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (The stack closes it.)
    save(tree, file, trust=trust, limits=limits)
    file.seek(0)
    return stack.enter_context(neutral.opened(file, limits=limits)).tree
