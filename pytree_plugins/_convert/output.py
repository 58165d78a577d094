"""Where an export's bytes go."""

import io
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._storage.places import NamedPlace
from .._storage.writer import Commit, Progress, Write


class Output:
    """An export's target, and its progress over all its files.

    Attributes:
        total: About how many bytes the export will write.
    """

    def __init__(self, target: NamedPlace, fsync: bool, progress: Progress | None) -> None:
        self.target, self.fsync, self._progress = target, fsync, progress
        self._done = self.total = 0

    def expect(self, size: int) -> None:
        """Set the number of bytes that `progress=` reports as the export's total."""
        self.total = size

    def advance(self, count: int) -> None:
        """Add `count` written bytes to the progress, and call the `progress=` callback."""
        self._done += count
        if self._progress is not None:
            self._progress(min(self._done, self.total), self.total)

    @contextmanager
    def writing(
        self, size: int, place: NamedPlace | None = None, commit: Commit = operator.call
    ) -> Iterator[Write]:
        """Open an output file of about `size` bytes, and yield a function that writes to it.

        The file is `place` if that is given, and otherwise the export's target.

        The file takes the place of an earlier one only if the block ends well.
        """
        with (place or self.target).writing(size, fsync=self.fsync, commit=commit) as sink:
            yield sink.write

    @contextmanager
    def file(self, size: int) -> Iterator[Any]:
        """Yield a file object through which another library can write the exported file.

        The file object is not seekable.
        """
        with self.writing(size) as write:
            file = _File(self, write)
            try:
                yield file
            except Exception:
                if file.failure is None:
                    raise
            # Raise the original write error, such as a full disk, which torch would hide behind its
            # own.
            if file.failure is not None:
                raise file.failure


class _File(io.RawIOBase):
    """A file object that forwards writes to an export, and remembers the first write error."""

    def __init__(self, output: Output, write: Write) -> None:
        self._output, self._write = output, write
        self.failure: BaseException | None = None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.failure is None:
            try:
                self._write(data)
                self._output.advance(len(data))
            except BaseException as error:
                self.failure = error
                raise
        return len(data)
