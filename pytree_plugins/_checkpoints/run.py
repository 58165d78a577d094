"""`Run`: the rules of a directory of numbered steps, for plain and sharded steps alike."""

import errno
from collections.abc import Callable, Mapping
from types import EllipsisType
from typing import Any

from .._base.errors import StepExistsError
from .._base.limits import Limits
from .._base.signals import deferring
from .._base.warn import warn
from .._load.checkpoint import NoIndexError
from .._load.options import LoadOptions, TreeOptions
from .._objects.trust import Trust
from .._save.api import SaveOptions
from .._storage.places import NamedPlace
from .._trees.ordering import Omit
from .policy import POLICY_NAME, Policy, implies_min, stored_policy
from .retention import DAMAGE, Retention
from .step_files import Contents, StepFiles, python_number, step_number


class StepOptions(TreeOptions, total=False):
    """The options of `save` and of `load`, which `Checkpoints` takes as defaults."""

    metadata: Any
    omit: Omit
    compress: bool
    fsync: bool
    limits: Limits | None


class Run:
    """Decides what a save does to a directory, and which step a load gets.

    `Checkpoints` documents the arguments.

    Attributes:
        save_options: The defaults for a save.
        load_options: The defaults for a load.
        own_step: The step that was last saved or loaded through this object.
    """

    def __init__(
        self,
        directory: NamedPlace,
        keep: int | EllipsisType | None,
        keep_every: int | EllipsisType | None,
        best: str | EllipsisType | None,
        mode: str | None,
        options: Mapping[str, Any],
        incremental: bool | None = None,
    ) -> None:
        self.files = StepFiles(directory)
        given = {"keep": keep, "keep_every": keep_every, "best": best}
        given["mode"] = ... if mode is None else mode
        given["incremental"] = ... if incremental is None else incremental
        self._given: dict[str, Any] = {k: v for k, v in given.items() if v is not ...}
        Policy(**self._given)  # Checks them.
        if isinstance(best, str) and mode is None and not implies_min(best):
            self.current_policy()  # Ask for `mode=` now, not after hours of training.

        options = dict(options)
        for name, keep_all in (("trust", Trust), ("types", tuple)):
            if name in options:  # It may be an iterator, which would serve only one call.
                options[name] = keep_all(options[name])
        self.save_options, self.load_options = (
            {name: value for name, value in options.items() if name in kind.__optional_keys__}
            for kind in (SaveOptions, LoadOptions)
        )
        if unknown := options.keys() - self.save_options.keys() - self.load_options.keys():
            raise TypeError(f"{sorted(unknown)} are not options of save or load")

        self.own_step: int | None = None
        self._resumed_from: int | None = None  # The step last loaded, until a save succeeds.
        self._damaged: set[int] = set()
        self._retention = self._new_retention(Policy())

    def current_policy(self) -> Policy:
        """Return the directory's policy, with the caller's arguments in place of its own."""
        return (stored_policy(self.files.directory) or Policy()).updated(self._given)

    def _new_retention(self, policy: Policy) -> Retention:
        limits, registry = self.load_options.get("limits"), self.load_options.get("registry")
        return Retention(policy, self._damaged, limits, registry)

    @deferring
    def begin_save(self, step: int, metadata: Any) -> Policy:
        """Refuse a save, or make way for it: carry out a rollback, and store the policy."""
        directory, contents = self.files.directory, self.files.contents()
        stored = stored_policy(directory) if POLICY_NAME in contents.listing.files else None
        policy = (stored or Policy(inherited=list(contents.steps))).updated(self._given)
        _check_metric(metadata, policy.best)
        if (rollback := self._rollback_for(step, contents)) is not None:
            self._set_aside(rollback, contents)
        else:
            self.files.finish_setting_aside(contents.listing)
        if policy != stored:
            policy.store(directory)
        if policy != self._retention.policy:
            self._retention = self._new_retention(policy)
        self.own_step = step
        return policy

    def _rollback_for(self, step: int, contents: Contents) -> int | None:
        """Return the step that a save rolls back to, if it does."""
        highest = max(contents.steps, default=-1)
        if step > highest or step in (self.own_step, self._resumed_from):
            return None
        if self._resumed_from is not None and self._resumed_from < step:
            return self._resumed_from
        raise StepExistsError(
            f"cannot save step {step}, as {self.files.directory.name} already has step {highest}. "
            f"To resume that run, call load() first. To set aside its steps from {step} on, call "
            f"rewind({step - 1}). For a new run, use another directory"
        )

    def _set_aside(self, above: int, contents: Contents) -> None:
        self.files.set_aside(above, contents)
        self._damaged.difference_update([step for step in self._damaged if step > above])

    @deferring
    def rewind(self, step: int) -> None:
        """Set aside every step above one."""
        step, contents = step_number(step, lowest=-1), self.files.contents()
        if max(contents.steps, default=-1) > step:
            self._set_aside(step, contents)
        if self._resumed_from is not None and self._resumed_from > step:
            self._resumed_from = None

    @deferring
    def end_save(self, step: int, *, is_folder: bool) -> None:
        """Delete the steps that are no longer kept, now that one has been saved."""
        self._resumed_from = None
        self._damaged.discard(step)
        contents = self.files.contents()
        self.files.clear_leftovers(step, contents, is_folder=is_folder)
        if step in contents.steps:  # Or else it went elsewhere, and has replaced nothing here.
            if not is_folder:
                contents.steps[step] = self.files.file(step)
            for surplus in self._retention.surplus(contents.steps, step):
                self.files.remove(surplus, contents.listing)

    def best_step(self) -> int | None:
        """Return the step with the best metric, if any has one."""
        return self._new_retention(self.current_policy()).best_step(self.files.saved())

    def load(
        self, saved: Callable[[], dict[int, Any]], step: Any, load: Callable[[Any], Any]
    ) -> tuple[int, Any]:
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
    ) -> tuple[int, Any]:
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
            except DAMAGE as error:
                self._damaged.add(candidate)
                if not candidates:
                    raise
                warn(f"step {candidate} is damaged, so an earlier one is loaded: {error}")
            else:
                self._damaged.discard(candidate)  # It may have been restored from a copy.
                self.own_step = self._resumed_from = candidate
                return candidate, tree


def _check_metric(metadata: Any, key: str | None) -> None:
    if key is not None and isinstance(metadata, Mapping) and key in metadata:
        try:
            float(python_number(metadata[key]))
        except (TypeError, ValueError):
            raise TypeError(f"metadata[{key!r}] must be a number") from None
