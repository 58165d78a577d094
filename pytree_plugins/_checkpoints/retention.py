"""`Checkpoints`: a directory of numbered steps."""

import operator
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from .._codec.builder import Builder
from .._codec.resolver import Resolver
from .._model.errors import CorruptFileError, ForeignFileError, FormatError, LimitError, PytreeError
from .._storage.atomic import target_of_temp
from .._storage.places import NamedPlace, named_place
from .._trees.nodes import Walker
from .addressing import MissingKeyError, select
from .background import in_background
from .loading import load
from .opening import opened
from .saving import save
from .turns import LINE
from .warn import warn

if TYPE_CHECKING:
    from concurrent.futures import Future

_DAMAGE = (CorruptFileError, ForeignFileError)


class Checkpoints:
    """Numbered checkpoints in one directory, of which the latest few and the best are kept.

    An old step is deleted only once a new one is on disk, and no other file is ever touched.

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
        **options: Any,
    ) -> None:
        if keep is not None and operator.index(keep) < 1:
            raise ValueError(f"keep must be at least 1, or None for all, not {keep}")
        if mode not in ("min", "max"):
            raise ValueError(f"mode must be 'min' or 'max', not {mode!r}")
        self._directory = named_place(directory, storage_options)
        self._keep, self._best, self._mode = keep, best, mode
        self._damaged: set[int] = set()
        self.loaded_step: int | None = None
        self._save_options, self._load_options = (
            {name: options[name] for name in options.keys() & (function.__kwdefaults__ or {})}
            for function in (save, load)
        )
        if unknown := options.keys() - self._save_options.keys() - self._load_options.keys():
            raise TypeError(f"{sorted(unknown)} are not options of save or load")

    def save(self, step: int, tree: Any, **options: Any) -> None:
        """Save a step, then delete those no longer kept. It takes the options of `save`."""
        options = self._options_for_save(options)
        self.wait()
        save(tree, self._place(step), **options)
        self._tidy(step)

    def save_async(self, step: int, tree: Any, **options: Any) -> "Future[None]":
        """Do the same in the background, as `save_async` does."""
        place, options = self._place(step), self._options_for_save(options)
        queue = self._directory.identity()
        return in_background(tree, place, queue, partial(self._tidy, step), **options)

    def wait(self) -> None:
        """Wait for the directory's background saves. Their errors stay with their futures."""
        LINE.wait_for(self._directory.identity())

    def steps(self) -> list[int]:
        """List the saved steps in ascending order, after waiting for background saves."""
        self.wait()
        return self._saved_steps()

    def best_step(self) -> int | None:
        """Return the step with the best metric, or `None` if no step has one."""
        return self._best_of(self._survey(self.steps())[0])

    def load(self, step: int | None = None, **options: Any) -> Any:
        """Load a step, by default the latest undamaged one. It takes the options of `load`.

        Raises:
            FileNotFoundError: If there is no such step, or none at all.
        """
        options = self._load_options | options
        steps = self.steps()
        if not steps or (step is not None and step not in steps):
            raise FileNotFoundError(
                f"{self._directory.name} has no step {step}; it has {steps}"
                if steps
                else f"{self._directory.name} holds no checkpoint"
            )
        candidates = steps if step is None else [step]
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
        return self._place(step).name

    def _options_for_save(self, options: dict[str, Any]) -> dict[str, Any]:
        options = self._save_options | options
        metadata = options.get("metadata")
        if isinstance(metadata, Mapping) and self._best in metadata:
            try:
                float(metadata[self._best])
            except (TypeError, ValueError):
                raise TypeError(f"metadata[{self._best!r}] must be a number") from None
        return options

    def _place(self, step: int) -> NamedPlace:
        if operator.index(step) < 0:
            raise ValueError(f"a step cannot be negative, as {step} is")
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
        with opened(self._place(step), self._load_options.get("limits")) as file:
            document, walker = file.document, Walker(self._load_options.get("registry"))
            stored, _ = select(document.metadata, [self._best], lambda key: key)
            resolver = Resolver(walker, document.types, (), False)
            return float(Builder(document, stored, resolver, keep_unknown=False).build({}))

    def _best_of(self, metrics: dict[int, float]) -> int | None:
        return (min if self._mode == "min" else max)(metrics, key=metrics.__getitem__, default=None)

    def _looks_whole(self, step: int) -> bool:
        """Check what is quick to check: a step's document and its size."""
        try:
            with suppress(LimitError), opened(self._place(step), self._load_options.get("limits")):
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
        for step in set(older) - unreadable - {self._best_of(metrics)}:
            self._place(step).remove()


def _file_name(step: int) -> str:
    return f"step-{operator.index(step):08d}.pytree"


def _step_of(name: str) -> int | None:
    match = re.fullmatch(r"step-([0-9]+)\.pytree", name)
    return int(match[1]) if match and name == _file_name(int(match[1])) else None
