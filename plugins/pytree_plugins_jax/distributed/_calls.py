"""`save`, `save_async`, `load` and `Checkpoints`."""

import io
import os
from collections.abc import Callable, Mapping
from concurrent import futures
from functools import partial
from types import EllipsisType
from typing import Any, TypeAlias, TypeVar, overload

import jax
import numpy as np

import pytree_plugins as pt

from ._meeting import Meeting
from ._plan import NO_PLUGINS, Plan, disagreement, index_of

Directory: TypeAlias = str | os.PathLike[str]
_Template = TypeVar("_Template")

_TIMEOUT_SECONDS = 1800.0
# One queue for every directory, as all processes must make their meetings in the same order.
_QUEUE = pt.SaveQueue("pytree_plugins_jax.distributed")


def save(tree: Any, directory: Directory, **options: Any) -> None:
    """Save a tree whose arrays span processes. If one process fails, all raise.

    Args:
        tree: The same in every process, but for the shards that its devices hold.
        directory: A path or a URL that all processes reach. What is there is replaced atomically.
        options: `metadata`, `omit`, `trust`, `compress`, `fsync`, `limits`, `storage_options` and
            `registry`, as in `pt.save`; and `timeout`, the seconds to wait for another process.
    """
    _Save(tree, directory, None, False, **options).finish()


def save_async(tree: Any, directory: Directory, **options: Any) -> "futures.Future[None]":
    """Copy this process's shards, and `save` them on another thread.

    It first waits for the previous background save. Errors come as those of `pt.save_async` do.
    """
    return _Save(tree, directory, None, True, **options).finish_in_background()


@overload
def load(
    directory: Directory, *, like: EllipsisType | None = None, timeout: float = ..., **options: Any
) -> Any: ...
@overload
def load(
    directory: Directory, *, like: _Template, timeout: float = ..., **options: Any
) -> _Template: ...
def load(
    directory: Directory, *, like: Any = None, timeout: float = _TIMEOUT_SECONDS, **options: Any
) -> Any:
    """Return a new tree, on the shardings of `like`. If one process fails, all raise.

    Each process reads only the boxes that its devices need. It takes the options of `pt.load`.
    """
    loaded = []

    def load_here() -> None:
        _QUEUE.raise_failure()
        loaded.append(pt.load(directory, like=like, **options))

    _QUEUE.wait()
    Meeting(timeout).agree(load_here)
    return loaded[0]


class Checkpoints(pt.ShardedCheckpoints):
    """Numbered sharded checkpoints. It takes `pt.Checkpoints`' arguments, but for `incremental`.

    Every process makes every call, and each call first waits for a background save.
    """

    def save(self, step: int, tree: Any, **options: Any) -> None:
        """Save a step, then delete those no longer kept. It takes the options of `save`."""

        def save(directory: str, tidy: Callable[[], None], **chosen: Any) -> None:
            _Save(tree, directory, tidy, False, **chosen).finish()

        self.save_with(save, step, **options)

    def save_async(self, step: int, tree: Any, **options: Any) -> "futures.Future[None]":
        """Copy this process's shards, and save them as a step on another thread."""

        def start(directory: str, tidy: Callable[[], None], **chosen: Any) -> Any:
            return _Save(tree, directory, tidy, True, **chosen).finish_in_background()

        future: futures.Future[None] = self.save_with(start, step, **options)
        return future

    def report(self, step: int, numbers: Mapping[str, Any]) -> None:
        """Record numbers for a step, as `pt.Checkpoints` does. One process alone may call this."""
        _QUEUE.wait()
        super().report(step, numbers)

    def wait(self) -> None:
        """Wait for a background save, and raise its error unless that has been seen."""
        _QUEUE.finish()

    @overload
    def load(
        self, step: int | None = None, *, like: EllipsisType | None = None, **options: Any
    ) -> Any: ...
    @overload
    def load(self, step: int | None = None, *, like: _Template, **options: Any) -> _Template: ...
    def load(self, step: int | None = None, **options: Any) -> Any:
        """Load a step, by default the latest one that is undamaged for every process."""
        return self.load_with(load, step, **options)

    def on_leader(self, function: Callable[[], Any]) -> Any:
        """Call a function in process 0, and tell the others how that ended."""
        _QUEUE.wait()
        return Meeting(_TIMEOUT_SECONDS).agree(_QUEUE.raise_failure, lambda _: function())


class _Save:
    """One save.

    Making it checks that the processes have the same tree, and takes all that it needs from the
    tree; with `copies`, the shards too.
    """

    def __init__(
        self,
        tree: Any,
        directory: Directory,
        afterwards: Callable[[], None] | None,
        copies: bool,
        *,
        metadata: Any = None,
        omit: Callable[[Any], bool] | None = None,
        trust: Any = (),
        compress: bool = False,
        fsync: bool = True,
        limits: pt.Limits | None = None,
        storage_options: Mapping[str, Any] | None = None,
        registry: pt.Registry | None = None,
        timeout: float = _TIMEOUT_SECONDS,
    ) -> None:
        _QUEUE.wait()
        self._meeting, self._afterwards, self._limits = Meeting(timeout), afterwards, limits

        def prepare() -> bytes:
            _QUEUE.raise_failure()
            self._store = pt.ShardedDirectory(
                directory,
                compress=compress,
                fsync=fsync,
                limits=limits,
                storage_options=storage_options,
                registry=registry,
            )
            options: dict[str, Any] = {
                "omit": omit,
                "trust": trust,
                "limits": limits,
                "registry": registry,
            }
            self._metadata = pt.dumps(None, metadata=metadata, **options)
            self._plan = Plan(tree, **options)
            if copies:  # The next step may donate the arrays.
                self._plan.shards = {
                    key: np.array(shard) for key, shard in self._plan.shards.items()
                }
            return self._plan.fingerprint()

        if (other := self._meeting.agree(prepare, _first_other)) is not None:
            self._meeting.agree(partial(self._evidence, other), partial(self._refuse, other))

    def finish(self) -> None:
        """Write every process's shards, and commit."""
        try:
            self._meeting.agree(self._write, self._commit)
        finally:
            vars(self).clear()  # A future's error would keep the shards alive.

    def finish_in_background(self) -> "futures.Future[None]":
        """Do that on a thread, which the interpreter waits for at its exit."""
        return _QUEUE.submit("a sharded directory", lambda: self.finish)

    def _evidence(self, other: int) -> Any:
        return (
            (self._plan.outline, self._plan.digests) if jax.process_index() in (0, other) else None
        )

    def _refuse(self, other: int, evidence: list[Any]) -> None:
        raise pt.StructureError(
            f"processes 0 and {other} disagree, and only one's value could be kept: "
            f"{disagreement(evidence[0], evidence[other], self._limits)}. Make it one array "
            "that spans the processes, or save it apart with pt.save"
        )

    def _write(self) -> str:
        shards = self._plan.shards
        return self._store.write_shards(jax.process_index(), shards) if shards else ""

    def _commit(self, files: list[str]) -> None:
        summary = pt.inspect(io.BytesIO(self._metadata), limits=self._limits, registry=NO_PLUGINS)
        index = index_of(self._plan.outline, files, self._limits)
        self._store.commit(index, metadata=summary.metadata)
        if self._afterwards is not None:
            self._afterwards()


def _first_other(fingerprints: list[bytes]) -> int | None:
    return next((n for n, other in enumerate(fingerprints) if other != fingerprints[0]), None)
