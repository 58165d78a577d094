"""`save_async`."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .._model.limits import Limits
from .._model.trust import Trusted
from .._registry.registry import Registry
from .._save.encoding import Encoded
from .._save.saving import array_paths_in_errors, encode_and_warn, write
from .._save.turns import LINE, Turn
from .._storage.locations import Location, place_of
from .._storage.memory import allocate
from .._storage.places import Place
from .._storage.writer import Progress, Segment
from .._trees.ordering import Omit

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .future import SaveFuture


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

    Errors surface through the future, and are logged if nobody asks for them. Saves to one
    target finish in order. While two snapshots are pending, a third call waits. The interpreter
    waits for all of them before it exits.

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
    return in_background(
        tree,
        place,
        place.identity(),
        lambda: None,
        metadata=metadata,
        omit=omit,
        trust=trust,
        compress=compress,
        fsync=fsync,
        limits=limits,
        progress=progress,
        registry=registry,
    )


def in_background(
    tree: Any,
    place: Place,
    queue: object,
    afterwards: Callable[[], None],
    *,
    metadata: Any = None,
    omit: Omit = None,
    trust: Trusted = (),
    compress: bool = False,
    fsync: bool = True,
    limits: Limits | None = None,
    progress: Progress | None = None,
    registry: Registry | None = None,
) -> "SaveFuture":
    """Save after the other saves of the same `queue`, then call `afterwards`."""
    from . import lifetime  # Their imports are slow, and most programs never need them.
    from .future import SaveFuture

    future, turn, handled_before = SaveFuture(place.name), Turn(queue), sys.exception()
    # Whoever takes the snapshot out must also end the turn: the writer, or this call if it fails.
    handover: list[Encoded | None] = [None]

    def finish() -> None:
        try:
            snapshot = handover.pop()
        except IndexError:
            return
        try:
            assert snapshot is not None
            turn.snapshotter = None
            LINE.wait_for_turn(turn)
            write(snapshot, place, compress=compress, fsync=fsync, limits=limits, progress=progress)
            snapshot = None
            afterwards()
        except BaseException as error:
            future.note_failure(error, handled_before)
        finally:
            snapshot = None  # Freed before another may be taken.
            LINE.leave(turn)
        future.settle()

    try:
        LINE.join(turn)
        options = {"metadata": metadata, "omit": omit, "trust": trust, "registry": registry}
        handover[0] = _snapshot(encode_and_warn(tree, limits=limits, **options), limits)
        lifetime.start(finish)
        turn.snapshotter = None
    except BaseException as error:
        try:
            handover.pop()
        except IndexError:
            raise error from None
        LINE.leave(turn)
        if not isinstance(error, Exception):
            raise
        future.note_failure(error, handled_before)
        future.settle()
    return future


def _snapshot(encoded: Encoded, limits: Limits | None) -> Encoded:
    """Return the same document, with segments that nothing else can change."""
    memory = allocate(sum(segment.size for segment in encoded.segments if not segment.is_copy))
    segments = []
    with array_paths_in_errors(encoded, limits):
        for segment in encoded.segments:
            if segment.is_copy:
                kept = list(segment.parts())
            else:
                kept = [memory[: segment.size]]
                for part in segment.parts():
                    memory[: len(part)] = part
                    memory = memory[len(part) :]
                    del part  # A gathered array is freed before the next one is.
            segments.append(Segment(segment.size, partial(list, kept), planes=segment.planes))
    return encoded._replace(segments=segments)
