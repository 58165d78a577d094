"""`SaveQueue`: the background saves to one target, in order, and the failures among them."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from .._base.signals import deferring, interruptible
from .pending import PendingSave, unseen_failures, wait_for_target

if TYPE_CHECKING:
    from concurrent.futures import Future


class SaveQueue:
    """Runs saves in the background, one after another, and lets no failure pass unseen.

    `save_async` uses this class, and a plugin can build its own background save on it too. A
    failure that nobody takes from its future, or from `raise_failure`, is logged and makes the exit
    status nonzero.

    Args:
        target: What the saves write to. Queues with equal targets are one queue.
    """

    def __init__(self, target: object) -> None:
        self._target = target

    @interruptible
    def submit(self, name: str, snapshot: Callable[[], Callable[[], object]]) -> "Future[None]":
        """Call `snapshot` now, then run the function that it returns on a background thread.

        If two snapshots in this process are still waiting to be written, `submit` first waits for
        one of them. An error of `snapshot` is raised here. `name` says what is being saved, for the
        log.
        """
        pending = PendingSave(self._target)
        try:
            pending.wait_for_memory()
            pending.work[0] = snapshot()
            return _start(pending, name)
        except BaseException:
            with suppress(IndexError):
                pending.work.pop()
                pending.leave()
            raise

    def finish(self) -> None:
        """Wait for the queued saves, and raise any error that the user has not yet seen."""
        self.wait()
        self.raise_failure()

    def wait(self) -> None:
        """Wait for the saves that have been submitted, whether they succeed or not."""
        wait_for_target(self._target)

    def raise_failure(self) -> None:
        """Raise the error of a failed background save, unless that error was raised before."""
        own = (future for future in unseen_failures[:] if future.target == self._target)
        errors = [error for future in own if (error := future.claim()) is not None]
        for later in errors[1:]:
            errors[0].add_note(f"A later background save failed too: {later}")
        if errors:
            raise errors[0]


@deferring
def _start(pending: PendingSave, name: str) -> "Future[None]":
    # Import `lifetime` and `future` late: they load slowly, and few programs need them.
    from . import lifetime
    from .future import SaveFuture

    future, handled_before = SaveFuture(pending.target, name), sys.exception()

    def write() -> None:
        try:
            work = pending.work.pop()
        except IndexError:
            return
        try:
            assert work is not None
            pending.wait_for_turn()
            work()
        except BaseException as error:
            future.note_failure(error, handled_before)
        finally:
            del work  # Free this save's snapshot before the next save is allowed to take its own.
            pending.leave()
        future.settle()

    pending.join_writers()
    lifetime.start(write)
    return future
