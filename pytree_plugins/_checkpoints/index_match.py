"""Match one process's state against a loaded index, for sharded loads in place."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._base.array import ArraySpec
from .._base.keys import KeyPath
from .._base.limits import DEFAULT_LIMITS
from .._document.arrays import Buffers
from .._document.document import Document
from .._document.entries import numbers_of, stored_at
from .._document.table import Table
from .._load.adapt.describing import describe
from .._load.adapt.keys import KeyFinder
from .._load.adapt.mismatch_report import MismatchReport
from .._load.adapt.state_matcher import StateMatcher
from .._load.build import build
from .._load.resolve.planning import plan
from .._load.resolve.resolver import Resolver
from .._load.subtree import Subtree, value_of
from .._load.trial import trial_of
from .._trees.nodes import Walker


class Pair(NamedTuple):
    """An array in the state, paired with the array that the index has at the same path."""

    path: KeyPath
    given: Any
    given_spec: ArraySpec
    stored: Any
    stored_spec: ArraySpec | None


class Match:
    """What `load_into` with `strict=False` would do to a state. Nothing changes until `apply`.

    Attributes:
        pairs: The arrays, each with `path`, `given`, `given_spec`, `stored` and `stored_spec`. It
            is for the caller to compare the specs, and to fill `given`.
        mismatches: Each with `path`, and `stored` and `given` as texts.
        missing: The paths that only the state has.
        extra: The paths that only the index has.
        result: The state as it will be. It is another object only if the root is immutable.
    """

    def __init__(
        self, state: Any, index: Any, walker: Walker, array_spec: Callable[[Any], ArraySpec | None]
    ) -> None:
        table = Table()
        resolver = Resolver(walker, Document(table, None, None, [], Buffers([]), 0, DEFAULT_LIMITS))
        (root,) = describe([index], table, resolver, only_containers=True)
        tree, report = Subtree(table, stored_at(table, root)), MismatchReport("state", strict=False)
        matcher = StateMatcher(tree, resolver, KeyFinder(resolver), report, array_spec)
        self._plan = plan(matcher.result(state), matcher.resolver, keep_unknown=True)
        self._into = matcher.into
        self.pairs = [
            Pair(path, given, spec, stored.value, matcher.stored_spec(stored))
            for path, given, spec, stored in matcher.pairs
        ]
        self.mismatches, self.missing, self.extra = report.differences, report.missing, report.extra
        root = self._plan.tree.root
        if not (self.mismatches or root.number in self._into):
            self.result = value_of(root, build(self._plan, ()))
            return
        self.result, tried = state, self._plan
        if (trial := trial_of(tried, numbers_of([root]), {})) is not None:
            tried = plan(trial.tree, matcher.resolver, roots=trial.roots, keep_unknown=True)
        # Do a trial build, so that a failing plugin or `__setstate__` raises before the state
        # changes.
        build(tried, ())

    def apply(self) -> None:
        """Copy the checkpoint's non-array values, such as step counts, into the user's tree."""
        build(self._plan, (), self._into)
