"""`Checkpoints`: a directory of numbered steps."""

import errno
import operator
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from .._document.labels import shown_keys
from .._document.stored import as_container
from .._load.building import build_without_arrays
from .._load.checkpoint import open_checkpoint
from .._load.keys import KeyFinder
from .._load.loading import load
from .._load.options import LoadOptions, TreeOptions
from .._load.resolver import Resolver
from .._load.selecting import MissingKeyError, select
from .._load.subtree import Subtree
from .._model.errors import CorruptFileError, ForeignFileError, FormatError, LimitError, PytreeError
from .._model.keys import bare
from .._model.limits import Limits
from .._model.text import brief, listing
from .._model.warn import warn
from .._save.encoding import Omit
from .._save.saving import SaveOptions, save
from .._save.turns import LINE
from .._storage.atomic import target_of_temp
from .._storage.locations import named_place
from .._storage.places import NamedPlace
from .._trees.nodes import Walker
from .background import in_background

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .future import SaveFuture

_DAMAGE = (CorruptFileError, ForeignFileError)


class StepOptions(TreeOptions, total=False):
    """The options of `save` and of `load`, which `Checkpoints` takes as defaults."""

    metadata: Any
    omit: Omit
    compress: bool
    fsync: bool
    limits: Limits | None


class Checkpoints:
    """Numbered checkpoints in one directory, of which the latest few and the best are kept.

    An old step is deleted only once a new one is on disk, and no other file is ever touched.
    Within a `with` block, a background save's error that nobody has asked for is raised by the
    next save, by `wait`, or at the end of the block, which waits for the saves.

    Args:
        directory: A path or a URL.
        keep: How many of the highest steps to keep; `None` keeps all.
        best: Also keep the step whose `metadata` has the best number under this key.
        mode: Whether the lowest or the highest number is the best.
        storage_options: Passed to fsspec, for a URL.
        options: Options of `save` and of `load`, as defaults for every call.

    Attributes:
        loaded_step: The step that the last `load` returned.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        keep: int | None = 3,
        *,
        best: str | None = None,
        mode: Literal["min", "max"] = "min",
        storage_options: Mapping[str, Any] | None = None,
        **options: Unpack[StepOptions],
    ) -> None:
        if keep is not None and operator.index(keep) < 1:
            raise ValueError(f"keep must be at least 1, or None for all, not {keep}")
        if mode not in ("min", "max"):
            raise ValueError(f"mode must be 'min' or 'max', not {mode!r}")
        self._directory = named_place(directory, storage_options)
        self._keep, self._best, self._mode = keep, best, mode
        self._damaged: set[int] = set()
        self._save_options: dict[str, Any]
        self._load_options: dict[str, Any]
        self._watched: list[SaveFuture] | None = None  # A list within a `with` block.
        self.loaded_step: int | None = None
        self._save_options, self._load_options = (
            {name: value for name, value in options.items() if name in kind.__optional_keys__}
            for kind in (SaveOptions, LoadOptions)
        )
        if unknown := options.keys() - self._save_options.keys() - self._load_options.keys():
            raise TypeError(f"{sorted(unknown)} are not options of save or load")

    def __enter__(self) -> Self:
        self._watched = []
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._wait_quietly()
            if error is None:  # Another error is not to be hidden. Ours are then logged.
                self._raise_unclaimed()
        finally:
            self._watched = None

    def save(self, step: int, tree: Any, **options: Unpack[SaveOptions]) -> None:
        """Save a step, then delete those no longer kept. It takes the options of `save`."""
        step, chosen = _step_number(step), self._options_for_save(options)
        self.wait()
        save(tree, self._place(step), **chosen)
        self._tidy(step)

    def save_async(self, step: int, tree: Any, **options: Unpack[SaveOptions]) -> "Future[None]":
        """Do the same in the background, as `save_async` does."""
        step, chosen = _step_number(step), self._options_for_save(options)
        self._raise_unclaimed()
        place, queue = self._place(step), self._directory.identity()
        future = in_background(tree, place, queue, partial(self._tidy, step), **chosen)
        if self._watched is not None:
            self._watched.append(future)
        return future

    def wait(self) -> None:
        """Wait for the directory's background saves. Only in a `with` block does it raise."""
        self._wait_quietly()
        self._raise_unclaimed()

    def _wait_quietly(self) -> None:
        LINE.wait_for(self._directory.identity())

    def _raise_unclaimed(self) -> None:
        errors = []
        for future in list(self._watched or ()):
            if self._watched and (future.done() or future.unclaimed is not None):
                self._watched.remove(future)
                if (error := future.claim()) is not None:
                    errors.append(error)
        for later in errors[1:]:
            errors[0].add_note(f"A later background save failed too: {later}")
        if errors:
            raise errors[0]

    def steps(self) -> list[int]:
        """List the saved steps in ascending order, after waiting for background saves."""
        self._wait_quietly()
        return self._saved_steps()

    def best_step(self) -> int | None:
        """Return the step with the best metric, or `None` if no step has one."""
        return self._best_of(self._survey(self.steps())[0])

    def load(self, step: int | None = None, **options: Unpack[LoadOptions]) -> Any:
        """Load a step, by default the latest undamaged one. It takes the options of `load`.

        Raises:
            FileNotFoundError: If there is no such step, or none at all.
        """
        step = None if step is None else _step_number(step)
        steps = self.steps()
        while True:
            try:
                return self._load_from(steps, step, {**self._load_options, **options})
            except OSError as error:
                # Another process may have pruned the step, having saved a later one.
                is_gone = isinstance(error, FileNotFoundError) or error.errno == errno.ESTALE
                if not is_gone or steps == (steps := self._saved_steps()):
                    raise

    def _load_from(self, steps: list[int], step: int | None, options: dict[str, Any]) -> Any:
        if not steps or (step is not None and step not in steps):
            raise FileNotFoundError(
                f"{self._directory.name} has no step {step}; it has {steps}"
                if steps
                else f"{self._directory.name} holds no checkpoint"
            )
        candidates = list(steps) if step is None else [step]
        while True:
            candidate = candidates.pop()
            try:
                tree = load(self._place(candidate), **options)
            except _DAMAGE as error:
                self._damaged.add(candidate)
                if not candidates:
                    raise
                warn(f"step {candidate} is damaged, so an earlier one is loaded: {error}")
            else:
                self.loaded_step = candidate
                return tree

    def path(self, step: int) -> str:
        """Return the path or the URL of a step's file, such as for `inspect`."""
        return self._place(_step_number(step)).location

    def _options_for_save(self, given: SaveOptions) -> dict[str, Any]:
        options = {**self._save_options, **given}
        metadata = options.get("metadata")
        if isinstance(metadata, Mapping) and self._best in metadata:
            try:
                float(_python_number(metadata[self._best]))
            except (TypeError, ValueError):
                raise TypeError(f"metadata[{self._best!r}] must be a number") from None
        return options

    def _place(self, step: int) -> NamedPlace:
        return self._directory.child(_file_name(step))

    def _saved_steps(self) -> list[int]:
        steps = map(_step_of, self._directory.names())
        return sorted(step for step in steps if step is not None)

    def _survey(self, steps: list[int]) -> tuple[dict[int, float], set[int]]:
        """Return the steps' metrics, and the steps whose metric is there but cannot be read."""
        metrics, unreadable = {}, set()
        for step in steps if self._best is not None else ():
            try:
                metrics[step] = self._metric(step)
            except (MissingKeyError, *_DAMAGE, FileNotFoundError):
                continue
            except (PytreeError, TypeError, ValueError):
                unreadable.add(step)
        return {
            step: m for step, m in metrics.items() if m == m and step not in self._damaged
        }, unreadable

    def _metric(self, step: int) -> float:
        """Build just the metric, as the rest of the metadata may need classes that have changed."""
        with open_checkpoint(self._place(step), self._load_options.get("limits")) as file:
            resolver = Resolver(Walker(self._load_options.get("registry")), file.document)
            metric, _ = select(Subtree(file.document.metadata), (self._best,), KeyFinder(resolver))
            return float(build_without_arrays(metric.root, resolver, keep_unknown=False))

    def _best_of(self, metrics: dict[int, float]) -> int | None:
        return (min if self._mode == "min" else max)(metrics, key=metrics.__getitem__, default=None)

    def _looks_whole(self, step: int) -> bool:
        """Check what is quick to check: a step's document and its size."""
        try:
            with (
                suppress(LimitError),
                open_checkpoint(self._place(step), self._load_options.get("limits")),
            ):
                pass
        except (*_DAMAGE, FileNotFoundError):
            return False
        except FormatError:  # Too new, which is no fault of the file.
            pass
        return step not in self._damaged

    def _tidy(self, saved: int) -> None:
        self._damaged.discard(saved)
        for name in self._directory.names():
            if _step_of(target_of_temp(name) or "") is not None:
                self._directory.child(name).remove_if_abandoned()
        if self._keep is None:
            return
        steps = self._saved_steps()
        # After a rollback there are higher steps, perhaps damaged. They must not displace the
        # ones that this run has just made, and neither must damaged lower ones.
        older, kept = [step for step in steps if step < saved], 1
        while older and kept < self._keep:
            kept += self._looks_whole(older.pop())
        metrics, unreadable = self._survey(steps if older else [])
        if self._best is not None and older and not metrics and not unreadable:
            self._warn_of_no_metric(steps)
        for step in set(older) - unreadable - {self._best_of(metrics)}:
            self._place(step).remove()

    def _warn_of_no_metric(self, steps: list[int]) -> None:
        keys: dict[str, None] = {}
        for step in steps:
            limits = self._load_options.get("limits")
            with suppress(PytreeError, OSError), open_checkpoint(self._place(step), limits) as file:
                if (metadata := as_container(file.document.metadata)) is not None:
                    keys |= {brief(bare(key)): None for key in shown_keys(metadata)}
        warn(
            f"no step has a number under best={self._best!r} in its metadata, so old steps are "
            f"deleted without keeping a best one; the keys are: {listing(list(keys)) or 'none'}"
        )


def _python_number(value: Any) -> Any:
    """Return the number in an array that has no axes, and any other value as it is."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _step_number(step: Any) -> int:
    number = _python_number(step)
    if number is not step and type(number) is float and number.is_integer():
        number = int(number)  # torch's optimizers count their steps in a float tensor.
    try:
        whole = operator.index(number)
    except TypeError:
        raise TypeError(f"a step must be an integer, not {brief(step)}") from None
    if whole < 0:
        raise ValueError(f"a step cannot be negative, as {whole} is")
    return whole


def _file_name(step: int) -> str:
    return f"step-{step:08d}.pytree"


def _step_of(name: str) -> int | None:
    match = re.fullmatch(r"step-([0-9]+)\.pytree", name)
    return int(match[1]) if match and name == _file_name(int(match[1])) else None
