"""`load`, `loads` and `load_into`: open a checkpoint, and run one load from it."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Unpack, overload

from typing_extensions import Buffer

from .._base.errors import CheckpointGoneError
from .._base.limits import Limits
from .._base.signals import interruptible
from .._objects.trust import Trusted
from .._storage.locations import Location
from .._storage.places import MemoryPlace
from .._storage.writer import Progress
from .._types.registry import Registry
from .checkpoint import open_checkpoint
from .options import (
    FillOptions,
    LoadOptions,
    LoadOptionsButLike,
    NoTemplate,
    Rename,
    Request,
    Template,
)
from .pipeline import Pipeline
from .reader import Reader


@overload
def load(
    source: Location, *, like: NoTemplate = None, **options: Unpack[LoadOptionsButLike]
) -> Any: ...
@overload
def load(
    source: Location, *, like: Template, **options: Unpack[LoadOptionsButLike]
) -> Template: ...
@interruptible
def load(
    source: Location,
    *,
    select: Any = (),
    like: Any = None,
    strict: bool = True,
    cast: bool = False,
    skip_mismatch: bool = False,
    rename: Rename | None = None,
    types: Iterable[type] = (),
    trust: Trusted = (),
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
    """Load a tree from a checkpoint.

    Nothing is unpickled. Only plugins and the code that `trust=` allows are imported.

    Args:
        source: A path, a URL, a binary file object, or a sharded checkpoint's directory.
        select: The path of the subtree to load, as a tuple of keys. `rename` and `like` apply to
            that subtree.
        like: A template to check against. It also supplies omitted code, classes, and each array's
            framework and device. The template is not changed.
        strict: If false, keep the template's value for what the file lacks, drop what the template
            lacks, and warn.
        cast: Convert arrays to the template's dtypes: float to float, and whatever loses nothing.
        skip_mismatch: Keep the template's value where an array has another shape, and warn.
        rename: `{old path: new path}`; or a function from each leaf's path, as a tuple of plain
            keys, to its new path.
        types: Undeclared classes that the file may hold.
        trust: Packages, modules, classes and functions that the file may use, or their dotted
            names. `inspect(source).needs_trust` lists the names that the file uses.
        unknown: `"keep"` gives a `Placeholder` for whatever cannot be built.
        registered_only: Do not look for undeclared classes in the imported modules.
        arrays: The framework to give every array in, such as `"numpy"`.
        device: Where to put the arrays of frameworks that have devices.
        mmap: Map a local file's arrays copy-on-write, instead of reading them.
        verify: If false, skip the checksums of the arrays. The document's is always checked.
        limits: A `Limits` object that replaces the default size limits.
        progress: Called with the bytes done and the total.
        storage_options: Passed to fsspec, for a URL.
        registry: The declarations to use instead of the default ones.

    Examples:
        >>> import pytree_plugins as pt
        >>> import numpy as np
        >>> pt.save({"model": {"w": np.ones(2)}, "step": 7}, "run.pytree")
        >>> pt.load("run.pytree")
        {'model': {'w': array([1., 1.])}, 'step': 7}
        >>> pt.load("run.pytree", select="model", like={"w": np.empty(2, "float32")}, cast=True)
        {'w': array([1., 1.], dtype=float32)}
    """
    options = {
        "select": select,
        "like": like,
        "strict": strict,
        "cast": cast,
        "skip_mismatch": skip_mismatch,
        "rename": rename,
        "types": types,
        "trust": trust,
        "unknown": unknown,
        "registered_only": registered_only,
        "arrays": arrays,
        "device": device,
        "mmap": mmap,
        "verify": verify,
        "progress": progress,
        "registry": registry,
    }
    request, last_tried = Request().changed(options), None
    while True:
        file = open_checkpoint(source, limits, storage_options)
        try:
            with file:
                return Pipeline(file, request).load()
        # Another save replaced the directory during this load, so try again with the new index.
        except CheckpointGoneError:
            if file.checksum == last_tried:
                raise
            last_tried = file.checksum


@overload
def loads(
    data: Buffer, *, like: NoTemplate = None, **options: Unpack[LoadOptionsButLike]
) -> Any: ...
@overload
def loads(data: Buffer, *, like: Template, **options: Unpack[LoadOptionsButLike]) -> Template: ...
def loads(data: Buffer, **options: Unpack[LoadOptions]) -> Any:
    """Load a tree from the bytes of a file. The options are those of `load`.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.loads(pt.dumps({"sizes": (2, 3)}), select="sizes")
        (2, 3)
    """
    if isinstance(data, str):
        raise TypeError("loads takes the bytes of a file; for a path, use load")
    return load(MemoryPlace(data), **options)


@interruptible
def load_into(state: Template, source: Location, **options: Unpack[FillOptions]) -> Template:
    """Load into the NumPy, torch and Paddle arrays of `state`, in place and on their devices.

    The whole file is matched with the state before anything changes, and each array is verified
    before it is copied in. Other values are replaced in the state's dicts and lists; any other
    container that holds arrays is built anew around them. The options are those of `load`, except
    `like`, `arrays`, `device` and `mmap`, with the state as the template.

    Returns:
        `state`; or its replacement, if it is neither a dict nor a list.

    Examples:
        >>> import io, numpy as np, pytree_plugins as pt
        >>> data = pt.dumps({"w": np.ones(2), "step": 7})
        >>> state = {"w": (weights := np.zeros(2, "float32")), "step": 0}
        >>> pt.load_into(state, io.BytesIO(data), cast=True)["step"], weights.tolist()
        (7, [1.0, 1.0])
    """
    file_options: Any = {key: options.pop(key, None) for key in ("limits", "storage_options")}  # type: ignore[misc]
    with Reader(source, **file_options) as file:
        return file.load_into(state, **options)  # type: ignore[misc, no-any-return]
