"""Write a step as a directory, in which what is unchanged is a hard link to the last step's file.

Each large segment gets a file of its own. The index, which is written last, has the document and
the small segments.
"""

import os
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import NamedTuple

import xxhash

from .._base.errors import CorruptFileError, MissingFileError, PytreeError
from .._base.limits import past_limit
from .._document.document import with_segment_files
from .._storage import atomic
from .._storage.framing import INDEX_NAME, SEGMENT_FILES
from .._storage.places import LocalPlace
from .._storage.segment_files import Expansion, open_segment, segment_document
from .._storage.settings import FileSettings
from .._storage.writer import Commit, Progress, Segment
from .encoding import Encoded

SEGMENT_NAME = r"array-[0-9a-f]{16}-[0-9a-f]{16}\.pytree"
"""The name of a segment's file: a fingerprint that later saves look for, then a random part."""

_OWN_FILE_FROM = 256 << 10
_FINGERPRINTED_BYTES = 4096
_MOST_CANDIDATES = 4


class Previous(NamedTuple):
    """An earlier step's directory, and the names of its array files in the order of its index."""

    folder: LocalPlace
    names: list[str]


class IncrementalWriter:
    """Writes the files of one step. It deletes nothing, as other saves may use the same folder.

    `previous` may be the very directory that is written, which stays whole.

    Attributes:
        used: The names of the array files that the new index lists.
        damaged: The names of the previous step's array files that were found damaged.
    """

    def __init__(self, folder: LocalPlace, previous: Previous | None) -> None:
        self._folder = folder
        self._old_folder, old_names = previous or (folder, [])
        self._candidates: dict[str, deque[str]] = defaultdict(deque)
        for name in old_names:
            self._candidates[name.rpartition("-")[0]].append(name)
        self._scratch: list[bytearray] = []
        self.used: set[str] = set()
        self.damaged: set[str] = set()

    def write(
        self, encoded: Encoded, files: FileSettings, progress: Progress | None, commit: Commit
    ) -> None:
        """Write a checkpoint's data files, and then publish it by writing its `index.pytree`.

        `commit` is applied to the write of the index only.
        """
        self._files = files
        self._folder.make_directory(fsync=files.fsync)
        names = self._store_large_segments(encoded.segments, progress)
        self.used.update(filter(None, names))

        def report_and_commit(publish: Callable[[], object]) -> None:
            # Report 100% before the commit, so that an exception from the callback cannot follow a
            # committed step.
            if progress is not None:
                progress(*[_total(encoded.segments)] * 2)
            commit(publish)

        self._write_index(encoded, names, report_and_commit)

    def _store_large_segments(
        self, segments: list[Segment], progress: Progress | None
    ) -> list[str | None]:
        """Write each large array to its own file, or link to an identical older file.

        Return each segment's file name, or `None` for a small one.
        """
        names: list[str | None] = []
        done, total, expansion = 0, _total(segments), Expansion(self._files.limits)
        for segment in segments:
            name = self._store(segment) if segment.size >= _OWN_FILE_FROM else None
            names.append(name)
            if name is not None:
                expansion.add(name, segment.size, os.path.getsize(self._folder.child(name).path))
                done += segment.size
                if progress is not None:
                    progress(done, total)
        return names

    def _write_index(self, encoded: Encoded, names: list[str | None], commit: Commit) -> None:
        document, segments, features, _ = encoded
        if any(names):
            document, features = with_segment_files(document, names), [*features, SEGMENT_FILES]
            empty = Segment(0, list)
            segments = [empty if name else own for name, own in zip(names, segments, strict=True)]
        if len(document) > (limits := self._files.limits).max_document_bytes:
            raise past_limit(limits, "max_document_bytes", f"the index has {len(document):,} bytes")
        self._files.write(
            self._folder.child(INDEX_NAME), document, segments, features, commit=commit
        )

    def _store(self, segment: Segment) -> str:
        """Write array data to a new file, or hard-link an identical file from the last save.

        Return its name.
        """
        # Fetch the bytes only once, because fetching may compute them or copy them from a device.
        parts = list(segment.parts())
        prefix = f"array-{_fingerprint(segment.size, parts)}"
        candidates = self._candidates[prefix]
        for name in list(islice(candidates, _MOST_CANDIDATES)):
            old, new = self._old_folder.child(name).path, self._folder.child(name).path
            if self._is_same(name, segment.size, parts) and atomic.link(
                old, new, fsync=self._files.fsync
            ):
                candidates.remove(name)
                return name
        # No old file matched. Arrays keep their order between steps, so the first candidate was
        # probably this array's old version: try it last from now on.
        candidates.rotate(-1)
        name = f"{prefix}-{os.urandom(8).hex()}.pytree"
        held = segment._replace(parts=partial(list, parts))
        self._files.write(
            self._folder.child(name), segment_document(name, segment.size), [held], []
        )
        return name

    def _is_same(self, name: str, size: int, parts: list[memoryview]) -> bool:
        """Tell whether a file of the previous checkpoint is intact and has the given contents.

        The bytes themselves are compared, so that a new step never inherits a damaged file.
        """
        try:
            with open_segment(self._old_folder, name, size, self._files.limits) as old:
                is_alike = old.is_compressed == self._files.compress
                return is_alike and old.holds(0, parts, self._scratch)
        except (PytreeError, OSError) as error:
            # A missing file is not reported as damage, because another save may just have deleted
            # its step.
            if isinstance(error, CorruptFileError) and not isinstance(error, MissingFileError):
                self.damaged.add(name)
            return False


def _total(segments: list[Segment]) -> int:
    """Return the total bytes to report to `progress=`, counting the index file as one byte.

    The index is written last, so the progress stays below 100% until then.
    """
    return sum(segment.size for segment in segments) + 1


def _fingerprint(size: int, parts: list[memoryview]) -> str:
    start = bytearray()
    for part in parts:
        start += part[: _FINGERPRINTED_BYTES - len(start)]
    return xxhash.xxh3_64_hexdigest(start, seed=size)
