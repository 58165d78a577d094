"""`save_async`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .._base.limits import Limits
from .._base.signals import interruptible
from .._objects.trust import Trusted
from .._save.prepared import PreparedSave
from .._save.queue import SaveQueue
from .._storage.locations import Location, place_of
from .._storage.writer import Progress
from .._trees.ordering import Omit
from .._types.registry import Registry

if TYPE_CHECKING:
    from concurrent.futures import Future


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
    place = place_of(target, storage_options)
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
