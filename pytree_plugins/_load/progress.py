"""`progress=`, over however many reads a load takes."""

from .._document.document import Document
from .._document.entries import entries_in
from .._document.layouts import StoredArray, StoredShards
from .._document.wire import ARRAY, BYTES
from .._storage.writer import Progress
from .subtree import Subtree


class ProgressReporter:
    """Calls a `progress=` callback with a count of bytes that only rises, up to a fixed total."""

    def __init__(self, progress: Progress | None, total: int = 0) -> None:
        self._progress, self._done, self._total = progress, 0, total

    def expect(self, tree: Subtree, document: Document) -> None:
        """Compute the total bytes that the load will read, and call `progress(0, total)`."""
        if self._progress is not None:
            parts = [entry.value for entry in entries_in(tree.root, ARRAY, BYTES)]
            buffers = {part.buffer for part in parts if isinstance(part, StoredArray)}
            self._total = sum(document.buffers.sizes[buffer] for buffer in buffers)
            self._total += sum(p.layout.nbytes for p in parts if isinstance(p, StoredShards))
            self.advance(0)

    def advance(self, count: int) -> None:
        """Add `count` bytes to the progress, and call the `progress=` callback."""
        if self._progress is not None:
            self._done = min(self._done + count, self._total)
            self._progress(self._done, self._total)

    def finish(self) -> None:
        """Report 100% completion to the `progress=` callback."""
        self.advance(self._total)
