"""`save`, `save_async`, `dumps` and `check`."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from .._background.queue import SaveQueue
from .._base.errors import FormatError, PytreeError
from .._base.limits import Limits
from .._base.signals import interruptible
from .._objects.trust import Trusted
from .._storage.locations import Location, place_of
from .._storage.places import NamedPlace, Place
from .._storage.writer import Progress
from .._trees.ordering import Omit
from .._types.registry import Registry
from .encoding import encode
from .prepared import PreparedSave
from .problems import Problems

if TYPE_CHECKING:
    from concurrent.futures import Future


class SaveOptions(TypedDict, total=False):
    """The keyword options of `save`, typed for the functions that forward them to it."""

    metadata: Any
    omit: Omit
    trust: Trusted
    compress: bool
    fsync: bool
    limits: Limits | None
    progress: Progress | None
    storage_options: Mapping[str, Any] | None
    registry: Registry | None


@interruptible
def save(
    tree: Any,
    target: Location,
    *,
    metadata: Any = None,
    omit: Omit = None,
    trust: Trusted = (),
    compress: bool = False,
    fsync: bool = True,
    limits: Limits | None = None,
    progress: Progress | None = None,
    storage_options: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
) -> None:
    """Save a tree exactly, or raise an error that names the value that cannot be saved.

    A file at `target` is replaced only by a complete new one.

    Args:
        tree: Any saveable value.
        target: A path, a URL or a binary file object. A name may have any suffix except
            `.safetensors` and `.npz`, which are for `export_tree`.
        metadata: A saveable value, which `inspect` gives back. It holds no arrays: one with no
            axes, such as a loss, is stored as a Python number.
        omit: A predicate that is called with each value other than a scalar. A value that it picks
            is left out, and a load takes that value from `like=`. `omit=callable` leaves out only
            code.
        trust: Packages, modules, classes and functions, or their dotted names. Instances of trusted
            classes are stored as pickle would take them apart. Trusted classes and functions are
            stored by name. The load needs the same `trust=`.
        compress: Compress the file, without loss. It needs the extra `compress`.
        fsync: Wait until a file at a path is on the disk.
        limits: A `Limits` object that replaces the default size limits.
        progress: Called with the bytes done and the total.
        storage_options: Passed to fsspec, for a URL.
        registry: The declarations to use instead of the default ones.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.save({"sizes": (2, 3), "seen": {4}}, "run.pytree", metadata={"step": 100})
        >>> pt.load("run.pytree")
        {'sizes': (2, 3), 'seen': {4}}
    """
    place = _target(target, storage_options)
    prepared = PreparedSave(
        tree,
        metadata=metadata,
        omit=omit,
        trust=trust,
        compress=compress,
        fsync=fsync,
        limits=limits,
        progress=progress,
        registry=registry,
    )
    SaveQueue(place.identity()).finish()
    prepared.write(place)


@interruptible
def save_async(
    tree: Any,
    target: Location,
    *,
    metadata: Any = None,
    omit: Omit = None,
    trust: Trusted = (),
    compress: bool = False,
    fsync: bool = True,
    limits: Limits | None = None,
    progress: Progress | None = None,
    storage_options: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
) -> "Future[None]":
    """Copy a tree's arrays, and save the copy on another thread. The options are those of `save`.

    A value that cannot be saved raises an error at once. A later error, such as a full disk, is set
    on the returned future. If you never ask the future for its result, the next save to that target
    raises the error; and if the error is still unseen at exit, the exit status is nonzero. Saves to
    one target finish in order. While two copies are waiting to be written, a third call waits. The
    interpreter waits for all background saves before it exits.

    Examples:
        >>> import pytree_plugins as pt
        >>> state = {"losses": [0.9]}
        >>> future = pt.save_async(state, "run.pytree")
        >>> state["losses"].append(0.5)  # The snapshot has been taken.
        >>> future.result()
        >>> pt.load("run.pytree")
        {'losses': [0.9]}
    """
    place = _target(target, storage_options)
    queue = SaveQueue(place.identity())
    queue.raise_failure()

    def snapshot() -> Callable[[], None]:
        prepared = PreparedSave(
            tree,
            metadata=metadata,
            omit=omit,
            trust=trust,
            compress=compress,
            fsync=fsync,
            limits=limits,
            progress=progress,
            registry=registry,
        )
        prepared.snapshot()
        return partial(prepared.write, place)

    return queue.submit(place.name, snapshot)


def _target(location: Location, storage_options: Mapping[str, Any] | None) -> Place:
    """Wrap the destination in a file-access object, refusing `.safetensors` and `.npz`."""
    place = place_of(location, storage_options)
    if isinstance(place, NamedPlace) and place.suffix in (".safetensors", ".npz"):
        raise FormatError(
            f"a save writes the pytree-plugins format, which no reader of {place.suffix} files "
            f"could open; write {place.name} with pt.export_tree, or name it .pytree"
        )
    return place


def dumps(tree: Any, **options: Unpack[SaveOptions]) -> bytes:
    """Return the bytes that `save` would write. The options are those of `save`.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.dumps({"seen": {4, 7}}) == pt.dumps({"seen": {7, 4}})
        True
    """
    save(tree, file := io.BytesIO(), **options)
    return file.getvalue()


@interruptible
def check(
    tree: Any,
    *,
    metadata: Any = None,
    omit: Omit = None,
    trust: Trusted = (),
    limits: Limits | None = None,
    registry: Registry | None = None,
) -> list[PytreeError]:
    """List the errors that saving a tree would raise, each with the path of its value.

    No array's bytes are read. A `LimitError` ends the list, because the rest of the tree was not
    examined.

    Examples:
        >>> import pytree_plugins as pt
        >>> [pt.keystr(error.path) for error in pt.check({"f": len, "n": 1, "o": [object()]})]
        ["['f']", "['o'][0]"]
    """
    options: Any = {"omit": omit, "trust": trust, "limits": limits, "registry": registry}
    result = encode(tree, metadata=metadata, every_problem=True, **options)
    return result.errors if isinstance(result, Problems) else []
