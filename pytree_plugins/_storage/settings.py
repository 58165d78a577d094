"""Write one file, compressed or not."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from .._base.limits import Limits
from .compressing import CompressingWriter
from .places import Place
from .writer import Commit, FileWriter, Progress, Segment


class FileSettings(NamedTuple):
    """The options of a save that say how its files are written."""

    compress: bool
    fsync: bool
    limits: Limits

    def write(
        self,
        place: Place,
        document: bytes,
        segments: Sequence[Segment],
        features: Sequence[str],
        progress: Progress | None = None,
        commit: Commit = operator.call,
    ) -> None:
        """Write one file, made of a tree's msgpack description followed by its arrays' bytes."""
        parts = document, segments, features
        writer = CompressingWriter(*parts, self.limits) if self.compress else FileWriter(*parts)
        with place.writing(writer.size, fsync=self.fsync, commit=commit) as sink:
            writer.write_to(sink, progress)
