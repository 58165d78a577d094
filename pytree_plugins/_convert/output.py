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
        """Set `total`."""
        self.total = size

    def advance(self, count: int) -> None:
        """Report that further bytes have been written."""
        self._done += count
        if self._progress is not None:
            self._progress(min(self._done, self.total), self.total)

    @contextmanager
    def writing(
        self, size: int, place: NamedPlace | None = None, commit: Commit = operator.call
    ) -> Iterator[Write]:
        """Give a function that writes a file of about `size` bytes; by default, the target.

        The file takes the place of an earlier one only if the block ends well.
        """
        with (place or self.target).writing(size, fsync=self.fsync, commit=commit) as sink:
            yield sink.write

    @contextmanager
    def file(self, size: int) -> Iterator[Any]:
        """Give the target as a file object that cannot seek, for another library to write to."""
        with self.writing(size) as write:
            file = _File(self, write)
            try:
                yield file
            except Exception:
                if file.failure is None:
                    raise
            if file.failure is not None:  # torch would hide a full disk behind its own error.
                raise file.failure


class _File(io.RawIOBase):
    """Passes on what is written, and remembers the first failure to do so."""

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
