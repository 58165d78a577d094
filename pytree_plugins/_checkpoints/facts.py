"""Check cheaply whether a step is intact, and read its metric, without reading its arrays."""

import math
from contextlib import suppress
from typing import NamedTuple

from .._base.errors import CorruptFileError, ForeignFileError, FormatError, LimitError, PytreeError
from .._base.keys import bare
from .._base.limits import Limits
from .._base.text import brief
from .._document.entries import is_container
from .._document.labels import shown_keys
from .._load.adapt.keys import KeyFinder, build_without_arrays
from .._load.adapt.selecting import MissingKeyError, select
from .._load.checkpoint import NoIndexError, OpenCheckpoint, open_checkpoint
from .._load.resolve.resolver import Resolver
from .._load.subtree import Subtree
from .._storage.places import NamedPlace
from .._trees.nodes import Walker
from .._types.registry import Registry
from .array_files import array_files_of
from .listing import RunListing
from .reports import Report, read_reports

DAMAGE = (CorruptFileError, ForeignFileError)


class StepFacts(NamedTuple):
    """What a step's document, its reports and the names of its files show.

    Attributes:
        is_whole: Whether the step exists, and this check found no damage.
        metric: The step's number under the policy's `best` key.
        is_opaque: Whether the step may have such a number that cannot be read here.
        keys: The keys that the step has numbers or metadata under, if it has no metric.
        reports: The names of the reports that were read, or `None` if there were none.
    """

    is_whole: bool = True
    metric: float | None = None
    is_opaque: bool = False
    keys: tuple[str, ...] = ()
    reports: list[str] | None = None


class FactReader(NamedTuple):
    """Reads the facts of steps, with the caller's limits and declarations."""

    limits: Limits | None
    registry: Registry | None

    def read(self, listing: RunListing, step: int, key: str | None) -> StepFacts:
        """Check that a checkpoint is intact, and read the metric named `key`, if one is given."""
        facts = StepFacts(is_whole=False)
        try:
            if (place := listing.find(step)) is not None:
                with open_checkpoint(place, self.limits) as file:
                    report = read_reports(listing, step)
                    facts = StepFacts() if key is None else self._with_metric(file, report, key)
                    if file.shards is not None:
                        facts = facts._replace(is_whole=_has_its_arrays(file, place, report))
        except (*DAMAGE, FileNotFoundError, NoIndexError):
            facts = StepFacts(is_whole=False)
        # The checkpoint is from a newer release or exceeds our limits, which does not make it
        # damaged.
        except (FormatError, LimitError):
            facts = StepFacts(is_opaque=True)
        return facts._replace(reports=listing.reports.get(step))

    def _with_metric(self, file: OpenCheckpoint, report: Report, key: str) -> StepFacts:
        metadata, metric = file.document.metadata, report.numbers.get(key, math.nan)
        try:
            if key not in report.numbers:
                # Build only the metric, because the rest of the metadata may need classes that have
                # changed.
                resolver = Resolver(Walker(self.registry), file.document)
                with suppress(MissingKeyError):
                    tree = Subtree(file.document.table, metadata)
                    stored, _ = select(tree, (key,), KeyFinder(resolver))
                    metric = float(build_without_arrays(stored.root, resolver, keep_unknown=False))
        except (PytreeError, TypeError, ValueError):
            return StepFacts(is_opaque=True)
        if not math.isnan(metric):
            return StepFacts(metric=metric)
        keys = map(bare, shown_keys(metadata) if is_container(metadata) else [])
        return StepFacts(keys=tuple(map(brief, (*keys, *report.numbers))))


def _has_its_arrays(index: OpenCheckpoint, folder: NamedPlace, report: Report) -> bool:
    """Tell whether all the data files in a checkpoint's folder exist and are undamaged.

    A file that was reported as damaged is verified again, as it may have been restored since.
    """
    if array_files_of(index.document).difference(folder.listing().files):
        return False
    names = index.document.segment_files
    try:
        index.read({n: None for n, name in names.items() if name in report.damaged}, keep=False)
    except CorruptFileError:
        return False
    return True
