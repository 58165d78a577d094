"""`PreparedSave`: a tree that has been encoded, and has yet to be written."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from .._base.limits import Limits, limits_or_default
from .._base.warn import warn
from .._document.document import Document, parse
from .._document.labels import paths_to
from .._storage.memory import allocate
from .._storage.places import Place
from .._storage.settings import FileSettings
from .._storage.writer import Commit, Progress, Segment
from .buffers import ArrayReadError
from .encoding import encode
from .incremental import IncrementalWriter
from .problems import Problems


class PreparedSave:
    """Encodes a tree at once, so that whatever cannot be saved fails before a file is touched.

    The options are those of `save`, except `storage_options`. The arrays' bytes are read later, by
    `snapshot` or by `write`.
    """

    def __init__(
        self,
        tree: Any,
        *,
        compress: bool = False,
        fsync: bool = True,
        limits: Limits | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> None:
        encoded = encode(tree, limits=limits, will_compress=compress, **options)
        if isinstance(encoded, Problems):
            raise encoded.as_one()
        self._encoded = encoded
        self._files = FileSettings(compress, fsync, limits_or_default(limits))
        self._progress = progress
        for warning in self._encoded.warnings:
            warn(warning)

    def document(self) -> Document:
        """Parse the document that this save will write, exactly as a load would.

        The document is the encoded description of the tree.
        """
        return parse(self._encoded.document, self._files.limits)

    def snapshot(self) -> None:
        """Copy the arrays' bytes, so that training can go on while a background save writes."""
        originals = self._encoded.segments
        memory = allocate(sum(segment.size for segment in originals if not segment.is_copy))
        segments = []
        with self._array_paths_in_errors():
            for segment in originals:
                if segment.is_copy:
                    kept = list(segment.parts())
                else:
                    kept = [memory[: segment.size]]
                    for part in segment.parts():
                        memory[: len(part)] = part
                        memory = memory[len(part) :]
                        # Free this array's temporary copy before the next array is copied.
                        del part
                segments.append(Segment(segment.size, partial(list, kept), planes=segment.planes))
        self._encoded = self._encoded._replace(segments=segments)

    def write(self, place: Place, commit: Commit = operator.call) -> None:
        """Write the encoded tree to `place`, as one file."""
        with self._array_paths_in_errors():
            self._files.write(place, *self._encoded[:3], self._progress, commit)

    def write_incrementally(self, writer: IncrementalWriter, commit: Commit) -> None:
        """Write a checkpoint folder, hard-linking the arrays unchanged since the last save."""
        with self._array_paths_in_errors():
            writer.write(self._encoded, self._files, self._progress, commit)

    @contextmanager
    def _array_paths_in_errors(self) -> Iterator[None]:
        """Add the array's path to any error raised by reading an array inside the `with` block."""
        try:
            yield
        except ArrayReadError as failure:
            path = paths_to(self.document().tree, [failure.index]).get(failure.index, ())
            raise failure.error.at(path) from failure.error.__cause__
