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
    """The options of `save`, for the functions that pass them on."""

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
    """Save a tree exactly, or fail with the path of what cannot be saved.

    A file at `target` is replaced only by a complete new one.

    Args:
        tree: Any saveable value.
        target: A path, a URL or a binary file object. A name may have any suffix except
            `.safetensors` and `.npz`, which are for `export_tree`.
        metadata: A saveable value, which `inspect` gives back. It holds no arrays: one with no
            axes, such as a loss, is stored as a Python number.
        omit: A predicate that is asked about each value but scalars. A value that it picks is left
            out, and a load takes that value from `like=`. `omit=callable` leaves out only code.
        trust: Packages, modules, classes and functions, or their dotted names. Their objects are
            stored by the copy protocol, and they themselves by name. A load needs the same.
        compress: Compress the file, without loss. It needs the extra `compress`.
        fsync: Wait until a file at a path is on the disk.
        limits: Bounds other than the default ones.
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
    """Take a snapshot of a tree, and save it on another thread. It takes the options of `save`.

    What cannot be saved is raised at once. A later error, such as a full disk, is in the future.
    If nobody takes it from there, the next save to that target raises it; and if it is still unseen
    at exit, the status is not 0. Saves to one target finish in order. While two snapshots are
    pending, a third call waits. The interpreter waits for all of them before it exits.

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
    """Interpret a save's target. Refuse a name that promises other programs another format."""
    place = place_of(location, storage_options)
    if isinstance(place, NamedPlace) and place.suffix in (".safetensors", ".npz"):
        raise FormatError(
            f"a save writes the pytree-plugins format, which no reader of {place.suffix} files "
            f"could open; write {place.name} with pt.export_tree, or name it .pytree"
        )
    return place


def dumps(tree: Any, **options: Unpack[SaveOptions]) -> bytes:
    """Return the bytes that `save` would write. It takes the options of `save`.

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
    """Return an error, with its `path`, for each value that a save with these options would refuse.

    No array's bytes are read. A `LimitError` ends the list, as the rest was not looked at.

    Examples:
        >>> import pytree_plugins as pt
        >>> [pt.keystr(error.path) for error in pt.check({"f": len, "n": 1, "o": [object()]})]
        ["['f']", "['o'][0]"]
    """
    options: Any = {"omit": omit, "trust": trust, "limits": limits, "registry": registry}
    result = encode(tree, metadata=metadata, every_problem=True, **options)
    return result.errors if isinstance(result, Problems) else []
