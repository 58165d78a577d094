"""Which numbered steps are kept, which is the best, and which to load. Plain and sharded alike."""

import errno
import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from .._document.labels import shown_keys
from .._document.stored import as_container
from .._load.building import build_without_arrays
from .._load.checkpoint import NoIndexError, open_checkpoint
from .._load.keys import KeyFinder
from .._load.options import LoadOptions, TreeOptions
from .._load.resolver import Resolver
from .._load.selecting import MissingKeyError, select
from .._load.subtree import Subtree
from .._model.errors import CorruptFileError, ForeignFileError, FormatError, LimitError, PytreeError
from .._model.keys import bare
from .._model.limits import Limits
from .._model.text import brief, listing
from .._model.warn import warn
from .._save.saving import SaveOptions
from .._storage.places import NamedPlace
from .._trees.nodes import Walker
from .._trees.ordering import Omit
from .directory import shard_files_in
from .step_files import StepFiles, python_number, step_number

_DAMAGE = (CorruptFileError, ForeignFileError)


class StepOptions(TreeOptions, total=False):
    """The options of `save` and of `load`, which `Checkpoints` takes as defaults."""

    metadata: Any
    omit: Omit
    compress: bool
    fsync: bool
    limits: Limits | None


class _Metrics(NamedTuple):
    """The steps' metrics, and the steps whose metric is there but cannot be read."""

    values: dict[int, float]
    unreadable: set[int]


class Retention:
    """The rules for one directory. `Checkpoints` documents the arguments.

    Attributes:
        load_options: The defaults for a load.
    """

    def __init__(
        self,
        directory: NamedPlace,
        keep: int | None,
        keep_every: int | None,
        best: str | None,
        mode: str,
        options: Mapping[str, Any],
    ) -> None:
        if keep is not None and operator.index(keep) < 1:
            raise ValueError(f"keep must be at least 1, or None for all, not {keep}")
        if keep_every is not None and operator.index(keep_every) < 1:
            raise ValueError(f"keep_every must be at least 1, or None, not {keep_every}")
        if mode not in ("min", "max"):
            raise ValueError(f"mode must be 'min' or 'max', not {mode!r}")
        self.files = StepFiles(directory)
        self._keep, self._keep_every, self._best, self._mode = keep, keep_every, best, mode
        self._damaged: set[int] = set()
        self._save_options, self.load_options = (
            {name: value for name, value in options.items() if name in kind.__optional_keys__}
            for kind in (SaveOptions, LoadOptions)
        )
        if unknown := options.keys() - self._save_options.keys() - self.load_options.keys():
            raise TypeError(f"{sorted(unknown)} are not options of save or load")
        self._limits = options.get("limits")

    def options_for_save(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Add the defaults to a save's options, and check its metric."""
        options = {**self._save_options, **given}
        metadata = options.get("metadata")
        if self._best is not None and isinstance(metadata, Mapping) and self._best in metadata:
            try:
                float(python_number(metadata[self._best]))
            except (TypeError, ValueError):
                raise TypeError(f"metadata[{self._best!r}] must be a number") from None
        return options

    def load(
        self, saved: Callable[[], dict[int, Any]], step: Any, load: Callable[[Any], Any]
    ) -> Any:
        """Return a step, by default the latest undamaged, and what `load` makes of its place."""
        step, places = None if step is None else step_number(step), saved()
        while True:
            try:
                return self._load_from(places, step, load)
            except OSError as error:
                # Another process may have pruned the step, having saved a later one.
                is_gone = (
                    isinstance(error, FileNotFoundError | NoIndexError)
                    or error.errno == errno.ESTALE
                )
                if not is_gone:
                    raise
                before, places = list(places), saved()
                if list(places) == before:
                    raise

    def _load_from(
        self, places: dict[int, Any], step: int | None, load: Callable[[Any], Any]
    ) -> Any:
        steps, name = list(places), self.files.directory.name
        if not steps or (step is not None and step not in steps):
            raise FileNotFoundError(
                f"{name} has no step {step}; it has {steps}"
                if steps
                else f"{name} holds no checkpoint"
            )
        candidates = list(steps) if step is None else [step]
        while True:
            candidate = candidates.pop()
            try:
                tree = load(places[candidate])
            except _DAMAGE as error:
                self._damaged.add(candidate)
                if not candidates:
                    raise
                warn(f"step {candidate} is damaged, so an earlier one is loaded: {error}")
            else:
                self._damaged.discard(candidate)  # It may have been restored from a copy.
                return candidate, tree

    def best_step(self) -> int | None:
        """Return the step with the best metric, if any has one."""
        return self._best_of(self._undamaged(self._metrics(self.files.saved()).values))

    def _undamaged(self, metrics: dict[int, float]) -> dict[int, float]:
        return {step: metric for step, metric in metrics.items() if step not in self._damaged}

    def _metrics(self, steps: dict[int, NamedPlace]) -> _Metrics:
        metrics = _Metrics({}, set())
        if self._best is None:
            return metrics
        for step, place in steps.items():
            try:
                if not math.isnan(metric := self._metric(place)):
                    metrics.values[step] = metric
            except (MissingKeyError, *_DAMAGE, FileNotFoundError, NoIndexError):
                continue
            except (PytreeError, TypeError, ValueError):
                metrics.unreadable.add(step)
        return metrics

    def _metric(self, place: NamedPlace) -> float:
        """Build just the metric, as the rest of the metadata may need classes that have changed."""
        with open_checkpoint(place, self._limits) as file:
            resolver = Resolver(Walker(self.load_options.get("registry")), file.document)
            metric, _ = select(Subtree(file.document.metadata), (self._best,), KeyFinder(resolver))
            return float(build_without_arrays(metric.root, resolver, keep_unknown=False))

    def _best_of(self, metrics: dict[int, float]) -> int | None:
        return (min if self._mode == "min" else max)(metrics, key=metrics.__getitem__, default=None)

    def _looks_whole(self, step: int, place: NamedPlace) -> bool:
        """Check what is quick to check: a step's document, and its size or its shard files."""
        try:
            with (
                suppress(LimitError),
                open_checkpoint(place, self._limits) as file,
            ):
                if file.shards is not None and shard_files_in(file.document) - set(place.names()):
                    return False
        except (*_DAMAGE, FileNotFoundError, NoIndexError):
            return False
        except FormatError:  # Too new, which is no fault of the file.
            pass
        return step not in self._damaged

    def tidy(self, saved: int, *, is_sharded: bool = False) -> None:
        """Delete the steps that are no longer kept, now that one has been saved."""
        self._damaged.discard(saved)
        self.files.clear_leftovers(saved, is_sharded=is_sharded)
        if self._keep is None:
            return
        steps = self.files.saved()
        if saved not in steps:  # It went elsewhere, so nothing here has been replaced.
            return
        # After a rollback there are higher steps, perhaps damaged. They must not displace the
        # ones that this run has just made, and neither must damaged lower ones.
        older, kept = [step for step in steps if step < saved], 1
        while older and kept < self._keep:
            step = older.pop()
            if self._looks_whole(step, steps[step]):
                kept += 1
        older = [step for step in older if self._keep_every is None or step % self._keep_every]
        metrics, unreadable = self._metrics(steps if older else {})
        if self._best is not None and older and not metrics and not unreadable:
            self._warn_of_no_metric(steps)
        # The best of all may be damaged, or be a higher step that this run is about to replace.
        so_far = {step: m for step, m in self._undamaged(metrics).items() if step <= saved}
        best = {self._best_of(each) for each in (metrics, self._undamaged(metrics), so_far)}
        for step in set(older) - unreadable - best:
            self.files.remove(step)

    def _warn_of_no_metric(self, steps: dict[int, NamedPlace]) -> None:
        keys: dict[str, None] = {}
        for place in steps.values():
            with suppress(PytreeError, OSError), open_checkpoint(place, self._limits) as file:
                if (metadata := as_container(file.document.metadata)) is not None:
                    keys |= {brief(bare(key)): None for key in shown_keys(metadata)}
        warn(
            f"no step has a number under best={self._best!r} in its metadata, so old steps are "
            f"deleted without keeping a best one; the keys are: {listing(list(keys)) or 'none'}"
        )
