"""Write a step as a directory, in which what is unchanged is a hard link to the last step's file.

Each large segment gets a file of its own. The index, which is written last, has the document and
the small segments.
"""

import os
from collections import defaultdict, deque
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

import xxhash

from .._base.errors import PytreeError
from .._base.limits import past_limit
from .._document.document import with_segment_files
from .._storage import atomic
from .._storage.framing import INDEX_NAME, SEGMENT_FILES
from .._storage.places import LocalPlace
from .._storage.segment_files import Expansion, open_segment, segment_document
from .._storage.settings import FileSettings
from .._storage.writer import Progress, Segment
from .encoding import Encoded

SEGMENT_NAME = r"array-[0-9a-f]{16}-[0-9a-f]{16}\.pytree"
"""A fingerprint of the segment, by which a later save finds the file; and a random part."""

_OWN_FILE_FROM = 256 << 10
_FINGERPRINTED_BYTES = 4096
_MOST_CANDIDATES = 4


class Previous(NamedTuple):
    """The directory of an earlier step, and its segments' files in the order of its index."""

    folder: LocalPlace
    names: list[str]


class IncrementalWriter:
    """Writes one step. `previous` may be the very directory that is written, which stays whole."""

    def __init__(self, folder: LocalPlace, previous: Previous | None, files: FileSettings) -> None:
        self._folder, self._files = folder, files
        self._old_folder, old_names = previous or (folder, [])
        self._candidates: dict[str, deque[str]] = defaultdict(deque)
        for name in old_names:
            self._candidates[name.rpartition("-")[0]].append(name)
        self._scratch: list[bytearray] = []

    def write(self, encoded: Encoded, progress: Progress | None) -> set[str]:
        """Write the directory, and return the names of its files. A failure leaves it as it was."""
        before = set(self._folder.listing().files)
        names: list[str | None] = []
        try:
            self._store_large_segments(encoded.segments, names, progress)
        except BaseException:
            for name in set(self._folder.listing().files) - before:
                self._folder.child(name).remove()
            self._folder.remove_if_empty()
            raise
        self._write_index(encoded, names)
        if progress is not None:
            progress(*[_total(encoded.segments)] * 2)
        return {INDEX_NAME, *filter(None, names)}

    def _store_large_segments(
        self, segments: list[Segment], names: list[str | None], progress: Progress | None
    ) -> None:
        done, total, expansion = 0, _total(segments), Expansion(self._files.limits)
        for segment in segments:
            name = self._store(segment) if segment.size >= _OWN_FILE_FROM else None
            names.append(name)
            if name is not None:
                expansion.add(name, segment.size, os.path.getsize(self._folder.child(name).path))
                done += segment.size
                if progress is not None:
                    progress(done, total)

    def _write_index(self, encoded: Encoded, names: list[str | None]) -> None:
        document, segments, features, _ = encoded
        if any(names):
            document, features = with_segment_files(document, names), [*features, SEGMENT_FILES]
            empty = Segment(0, list)
            segments = [empty if name else own for name, own in zip(names, segments, strict=True)]
        if len(document) > (limits := self._files.limits).max_document_bytes:
            raise past_limit(limits, "max_document_bytes", f"the index has {len(document):,} bytes")
        self._files.write(self._folder.child(INDEX_NAME), document, segments, features)

    def _store(self, segment: Segment) -> str:
        """Link or write a segment's file, and return its name."""
        parts = list(segment.parts())  # Once, as they may be computed, or come off a device.
        prefix = f"array-{_fingerprint(segment.size, parts)}"
        candidates = self._candidates[prefix]
        for name in list(islice(candidates, _MOST_CANDIDATES)):
            old, new = self._old_folder.child(name).path, self._folder.child(name).path
            if self._is_same(name, segment.size, parts) and atomic.link(
                old, new, fsync=self._files.fsync
            ):
                candidates.remove(name)
                return name
        # Arrays keep their order from step to step, so the first was probably this one's old file.
        candidates.rotate(-1)
        name = f"{prefix}-{os.urandom(8).hex()}.pytree"
        held = segment._replace(parts=partial(list, parts))
        self._files.write(
            self._folder.child(name), segment_document(name, segment.size), [held], []
        )
        return name

    def _is_same(self, name: str, size: int, parts: list[memoryview]) -> bool:
        """Compare the old file's bytes, so that a new step never inherits damage."""
        with (
            suppress(PytreeError, OSError),
            open_segment(self._old_folder, name, size, self._files.limits) as old,
        ):
            return old.is_compressed == self._files.compress and old.holds(0, parts, self._scratch)
        return False


def _total(segments: list[Segment]) -> int:
    """Return the total for `progress=`. One more byte stands for the index."""
    return sum(segment.size for segment in segments) + 1


def _fingerprint(size: int, parts: list[memoryview]) -> str:
    start = bytearray()
    for part in parts:
        start += part[: _FINGERPRINTED_BYTES - len(start)]
    return xxhash.xxh3_64_hexdigest(start, seed=size)
