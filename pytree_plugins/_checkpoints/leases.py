"""Leases: small files by which the writers of a run tell each other what they are doing.

A lease is a file in the run's folder `.pytree-leases`. Its name says what is leased and by which
process. The run has two kinds:

- A lease on a *step* says that its holder is adding or deleting files of that step. Nobody else
  deletes a file of that step meanwhile. If the holder dies, its lease shows where it left files.
- A lease on the *run* is the run's lock. It is held briefly, for each change that others can see.

Leases need only that a store can create, list and delete files. So they work alike on disks, on
mounts that have no file locks, and in object stores.

A lease is *abandoned* if its process has ended. Only that process's own machine can see this at
once, so a holder also renews its lease every few seconds, and a lease that is not renewed expires.
"""

import _thread
import errno
import os
import platform
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import NamedTuple, TypeAlias

import xxhash

from .._base.signals import deferring
from .._storage.places import LocalPlace, NamedPlace

_FOLDER_NAME = ".pytree-leases"
_NAME = re.compile(
    r"(?:run|step-(?P<step>[0-9]+))\.(?P<nanoseconds>[0-9]+)"
    r"\.(?P<machine>[0-9a-f]{16})\.(?P<pid>[1-9][0-9]{0,8})\.[0-9a-f]{8}"
)
_RENEWAL_SECONDS = 10.0
# Long enough for a few failed renewals, and for clocks that differ by a minute.
_EXPIRY_SECONDS = 120.0
_LONGEST_PAUSE_SECONDS = 0.25
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)

_held: "weakref.WeakValueDictionary[str, Lease]" = weakref.WeakValueDictionary()
"""This process's leases, by name. A lease that nothing refers to any more is abandoned."""


class Lease:
    """One lease of this process, on a step, or with `step=None` on the whole run."""

    def __init__(self, run: NamedPlace, step: int | None) -> None:
        subject = "run" if step is None else f"step-{step}"
        self._pid, self.thread = os.getpid(), threading.get_ident()
        self.name = f"{subject}.{time.time_ns()}.{_machine()}.{self._pid}.{os.urandom(4).hex()}"
        self._file = run.child(_FOLDER_NAME).child(self.name)
        self._ended: SimpleQueue[object] = SimpleQueue()

    def take(self) -> None:
        """Create the lease's file, and start a thread that keeps the file's timestamp fresh."""
        _held[self.name] = self
        try:
            self._file.overwrite(_now())
        # Another writer has just deleted the empty folder for leases, so try again.
        except FileNotFoundError:
            if not self._file.parent().parent().is_directory():
                raise
            return self.take()
        # No thread can start while the interpreter exits, so the lease is then not renewed.
        with suppress(RuntimeError):
            freed = weakref.ref(self, self._ended.put)
            _thread.start_new_thread(_renew, (self._file, self._ended, freed))

    def take_over(self, file: LocalPlace) -> None:
        """Take this lease by renaming `file`, the file of an abandoned lease, to this lease's name.

        Unlike creating a file, renaming works on a full disk.
        """
        _held[self.name] = self
        os.rename(file.path, file.parent().child(self.name).path)

    def give_back(self, file: LocalPlace) -> None:
        """Undo `take_over`, by renaming this lease's file back to its old name, `file`."""
        os.rename(file.parent().child(self.name).path, file.path)

    def abandon(self) -> bool:
        """Mark the lease as expired, so that the next writer deletes this save's leftovers.

        Returns:
            Whether the lease was held until now.
        """
        if not self._is_held():
            return False
        try:
            # This process is still alive, so date the lease 1970 to make other writers see it as
            # expired.
            with suppress(Exception):
                self._file.parent().child(_dated_1970(self.name)).overwrite(b"0\n")
                self._file.remove()
        finally:
            self._end()
        return True

    def release(self) -> None:
        """Delete the lease's file. Calling this method again does nothing."""
        if self._is_held():
            # Try twice, because other processes would honour a leftover lease file until it
            # expires.
            for _ in range(2):
                with suppress(Exception):
                    self._file.remove()
                    break
            self._end()

    def _is_held(self) -> bool:
        # A forked child does not own its parent's leases.
        return self.name in _held and os.getpid() == self._pid

    def _end(self) -> None:
        _held.pop(self.name, None)
        self._ended.put(None)


def _renew(file: NamedPlace, ended: SimpleQueue[object], freed: object) -> None:
    """Write the current time into a lease's file every few seconds, until the lease is released.

    `freed` is a weak reference that ends this loop if the `Lease` is garbage collected.
    """
    while True:
        with suppress(Empty):
            ended.get(timeout=_RENEWAL_SECONDS)
            return
        with suppress(Exception):
            file.overwrite(_now())
            # If the lease was released meanwhile, our write has recreated its file, so delete the
            # file.
            if not ended.empty():
                file.remove()


class Writers(NamedTuple):
    """The leases on steps that existed when the run was locked.

    Attributes:
        busy: The step of each live lease, by the lease's name.
        abandoned: The step and the file of each abandoned lease on a step.
    """

    busy: dict[str, int]
    abandoned: list[tuple[int, NamedPlace]]


Action: TypeAlias = Callable[[Writers], object]


def while_locked(run: NamedPlace, action: Action, make_room: Action) -> None:
    """Call `action` while holding the lock on a training run's directory.

    This is Lamport's one-bit algorithm. A writer takes a lease on the run, and then lists the
    leases. If it finds no other lease on the run, it has the lock: of two writers, at least one
    sees the other. If they see each other, the later one withdraws, and tries again afterwards.

    A disk may be too full even for the lock's file. An abandoned lease's file is then renamed to
    serve as the lock, while `make_room` deletes what dead writers have left.
    """
    run.make_directory(fsync=True)
    pause = _Pause()
    while not _try_locked(run, action, make_room):
        while _read_leases(run)[0]:
            pause()


@deferring  # A signal handler that saves could otherwise wait for the lock of its own thread.
def _try_locked(run: NamedPlace, action: Action, make_room: Action) -> bool:
    lock, pause = Lease(run, None), _Pause()
    try:
        try:
            if not _take(lock, run, make_room):
                return False
            while True:
                rivals, writers = _read_leases(run)
                if not rivals:
                    action(writers)
                    return True
                if min(rivals) < lock.name:
                    return False
                pause()
        finally:
            lock.release()
    finally:
        lock.release()  # Release a second time, in case Ctrl-C interrupted the first call.
        with suppress(Exception):
            run.child(_FOLDER_NAME).remove_if_empty()


def _take(lock: Lease, run: NamedPlace, make_room: Action) -> bool:
    """Take `lock`, a lease on the whole run; return false if we must retry.

    A retry is needed if the disk is full and another writer gets in the way of freeing space.
    """
    try:
        lock.take()
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise
        rivals, writers = _read_leases(run)
        if rivals or (writers.abandoned and not _made_room(run, writers.abandoned[0], make_room)):
            return False
        lock.take()
    return True


def _made_room(run: NamedPlace, abandoned: tuple[int, NamedPlace], make_room: Action) -> bool:
    """Lock the checkpoint directory `run`, and free disk space by calling `make_room`.

    The disk is full, so the lock is taken without creating a new file.

    The result is false if another writer got in the way, and the caller must try again.
    """
    lock, (_, file) = Lease(run, None), abandoned
    if not isinstance(file, LocalPlace):
        # An object store that is over its quota has no rename. If a new save of the step loses a
        # file to this unlocked clearing, the check before its commit fails that save.
        make_room(_read_leases(run)[1])
        return True
    try:
        lock.take_over(file)
        rivals, writers = _read_leases(run)
        if rivals:
            lock.give_back(file)
            return False
        make_room(writers._replace(abandoned=[abandoned, *writers.abandoned]))
    except FileNotFoundError:  # Another writer has taken over the abandoned lease before us.
        return False
    finally:
        lock.release()
    return True


def _read_leases(run: NamedPlace) -> tuple[list[str], Writers]:
    """Read the leases in a run's directory, and say what other writers are doing.

    The results are the names of other writers' leases on the whole run, and the leases on single
    steps.
    """
    folder, rivals, writers = run.child(_FOLDER_NAME), [], Writers({}, [])
    names = folder.listing().files
    for parts in filter(None, map(_NAME.fullmatch, names)):
        name, step = parts[0], parts["step"]
        # A lease also counts as abandoned if its copy dated 1970 exists, which `Lease.abandon`
        # writes first.
        if _dated_1970(name) in names or _is_abandoned(parts, folder.child(name)):
            if step is not None:
                writers.abandoned.append((int(step), folder.child(name)))
            else:
                with suppress(Exception):
                    folder.child(name).remove()
        elif step is not None:
            writers.busy[name] = int(step)
        elif getattr(_held.get(name), "thread", None) != threading.get_ident():
            rivals.append(name)
    return rivals, writers


def _is_abandoned(parts: re.Match[str], file: NamedPlace) -> bool:
    if parts["machine"] == _machine():
        if int(parts["pid"]) == os.getpid():
            return parts[0] not in _held
        if not _process_exists(int(parts["pid"])):
            return True
    if time.time() - int(parts["nanoseconds"]) / 1e9 < _EXPIRY_SECONDS:
        return False
    # A lease's file is empty for an instant while its timestamp is rewritten, so read it twice.
    for _ in range(2):
        with suppress(FileNotFoundError, ValueError):
            return time.time() - float(file.read_bytes()) >= _EXPIRY_SECONDS
        time.sleep(_LONGEST_PAUSE_SECONDS)
    return True


def _dated_1970(name: str) -> str:
    subject, _, rest = name.split(".", 2)
    return f"{subject}.0.{rest}"


def _now() -> bytes:
    return f"{time.time()}\n".encode()


@cache
def _machine() -> str:
    """Return a string that identifies this machine and its pid namespace.

    A process id can be checked only by a process that has the same string.
    """
    facts = [platform.node()]
    # Two Linux containers, or two clones of a virtual machine, may have the same host name.
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        facts += [boot.read(), os.readlink("/proc/self/ns/pid")]
    return xxhash.xxh3_64_hexdigest(ascii(facts).encode())


def _process_exists(pid: int) -> bool:
    if sys.platform == "win32":
        from .._storage.windows import process_exists

        return process_exists(pid)
    try:
        os.kill(pid, 0)  # Signal 0 is not sent: the call only checks that it could be.
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


class _Pause:
    """Sleeps twice as long at each call, up to a limit, for polling."""

    _seconds = 0.001

    def __call__(self) -> None:
        time.sleep(self._seconds)
        self._seconds = min(2 * self._seconds, _LONGEST_PAUSE_SECONDS)
