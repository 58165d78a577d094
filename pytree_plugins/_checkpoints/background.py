"""`save_async`."""

import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .._codec.encoder import Encoded
from .._model.limits import Limits
from .._registry.registry import Registry
from .._storage.memory import allocate
from .._storage.places import Place, place_of
from .._storage.writer import Progress
from .saving import Location, Omit, array_paths_in_errors, encode_and_warn, write
from .turns import LINE

if TYPE_CHECKING:
    from concurrent.futures import Future


def save_async(
    tree: Any,
    target: Location,
    *,
    metadata: Any = None,
    omit: Omit = None,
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
    """
    place = place_of(target, storage_options)
    return in_background(
        tree,
        place,
        place.identity(),
        lambda: None,
        metadata=metadata,
        omit=omit,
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
    fsync: bool = True,
    limits: Limits | None = None,
    progress: Progress | None = None,
    registry: Registry | None = None,
) -> "Future[None]":
    """Save after the other saves of the same `queue`, then call `afterwards`."""
    from .future import SaveFuture  # Its imports are slow, and most programs never need them.

    future = SaveFuture(place.name)
    turn = LINE.join(queue)
    try:
        pending = [_snapshot(encode_and_warn(tree, metadata, omit, limits, registry), limits)]
    except BaseException as error:
        LINE.leave(turn)
        if not isinstance(error, Exception):
            raise
        future.fail(error)
        return future

    def finish() -> None:
        try:
            with LINE.taking(turn):
                write(pending.pop(), place, fsync, progress)  # Frees the snapshot before its turn.
                afterwards()
        except BaseException as error:
            future.fail(error)
        else:
            future.set_result(None)

    # The interpreter joins its threads before `atexit`, and not again for those started there.
    if threading.main_thread().is_alive():
        try:
            threading.Thread(target=finish, name="pytree-plugins-save", daemon=False).start()
            turn.snapshotter = None
            return future
        except RuntimeError:  # No thread is to be had.
            pass
    finish()
    return future


def _snapshot(encoded: Encoded, limits: Limits | None) -> Encoded:
    memory = allocate(sum(size for size, _ in encoded.segments))
    segments: list[tuple[int, Callable[[], Iterable[memoryview]]]] = []
    with array_paths_in_errors(encoded, limits):
        for size, parts in encoded.segments:
            segments.append((size, partial(list, [memory[:size]])))
            for part in parts():
                memory[: len(part)], memory = part, memory[len(part) :]
                del part  # A device's array is freed before the next one is fetched.
    return encoded._replace(segments=segments)
