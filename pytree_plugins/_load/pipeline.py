"""A load, stage by stage. This is the file to read first.

Opening a file has parsed its document into a table of entries. Then:

1. `select` finds the part that is wanted.
2. `upgrade` converts nodes that an older version of their type saved, if `select`, `rename` or a
   template needs their current keys. Otherwise `build` upgrades each as it makes it.
3. `rename` moves parts.
4. `fit`, in `adapt/like.py`, checks the tree against the `like=` template, and takes from that what
   the file lacks.
5. `plan` finds each type's declaration, and the order in which to build.
6. `read_arrays` reads, verifies and makes the arrays.
7. `build` makes everything else.

`select` follows only its path, and the other stages scan the selected part, not the whole file. A
stage that changes the tree adds entries to a fork of the table, so one parsed document serves any
number of loads. An upgrade needs live values, so it runs stages 5 to 7 on its own part first.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

# This package's `__getattr__` imports the optional stages on first use.
from .. import _load as stages
from .._base.errors import UnknownTypeError
from .._document.entries import kind_of
from .._document.layouts import StoredArray
from .._document.wire import NODE
from .._trees.lazy import LazyArray
from .._trees.nodes import Walker
from .adapt.keys import KeyFinder
from .adapt.selecting import as_path, select
from .arrays.deferred import DeferredReads
from .arrays.reading import read_arrays
from .build import build
from .checkpoint import OpenCheckpoint
from .options import Request
from .progress import ProgressReporter
from .resolve.conversions import Destination, Target
from .resolve.planning import Plan, plan
from .resolve.resolver import Resolver
from .subtree import Subtree, value_of


class Pipeline:
    """Runs the stages of one load. `classes` are the classes in the state of a `load_into`."""

    def __init__(
        self, file: OpenCheckpoint, request: Request, classes: Iterable[type] = ()
    ) -> None:
        self.file, self.request = file, request
        walker = Walker(request.registry)
        templates = classes if request.like is None else stages.classes_in(request.like, walker)
        self.resolver = Resolver(walker, file.document, request, templates)
        # The key indexes of the file's own entries are cached across loads. Entries that this load
        # adds get a cache of their own.
        self.file_keys = KeyFinder(self.resolver, file.key_indexes)
        self.keys = KeyFinder(self.resolver)
        self.reporter = ProgressReporter(request.progress)
        is_sharded = file.shards is not None
        self.destination = Destination(request.arrays, request.device, is_sharded, request.lazy)
        if request.arrays is not None:
            # This call raises if `arrays=` names an unknown library, even for a file with no
            # arrays.
            self.resolver.array_type(request.arrays)

    def load(self) -> Any:
        """Run every stage of the load, and return the loaded tree."""
        request = self.request
        if request.like is None and (request.cast or request.skip_mismatch):
            raise ValueError("cast= and skip_mismatch= go by a template, so they need like=")
        tree = self.select_and_rename(by_key=request.like is not None)
        if request.like is None:
            planned = self.plan(tree, self.resolver)
            built = self.read_and_build(planned)
        else:
            fitted = stages.fit(tree, request, self.resolver, self.keys)
            planned = self.plan(fitted.tree, fitted.resolver, fitted.targets)
            # Untrusted data in contexts was taken from the template, so check that it equals the
            # file's.
            stages.check_borrowed(fitted.borrowed, self.build_aside, self.resolver.walker)
            built = self.read_and_build(planned)
            fitted.check_leaves(built)  # A sparse array's shape is known only once it is built.
        if not request.lazy:  # A lazy load has read no arrays yet, so its progress is not finished.
            self.reporter.finish()
        return value_of(planned.tree.root, built)

    def select_and_rename(self, *, by_key: bool) -> Subtree:
        """Apply the options `select=` and `rename=` to the file's tree.

        Values that an older version of their plugin saved are upgraded first, where that is
        necessary.

        `by_key` says that the caller will match keys afterwards, so all nodes must be upgraded now.
        """
        request, file = self.request, self.file
        tree, rest = self.select_until_outdated(as_path(request.select))
        self.reporter.expect(tree, file.document)
        if rest or by_key or request.rename:
            tree = stages.upgrade(
                tree, self.resolver, self._build_for_upgrades, whole=file.is_stream
            )
            tree, _ = select(tree, rest, self.keys)
        if request.rename is None:
            return tree
        return stages.rename(tree, request.rename, self.keys, file.limits)

    def select_to_view(self, steps: tuple[Any, ...]) -> Subtree:
        """Find the value at a path in the file, without loading it.

        Values on the path that an older version of their plugin saved are upgraded first.
        """
        tree, rest = self.select_until_outdated(steps)
        if kind_of(tree.root) == NODE and self.resolver.is_outdated(tree.root.type):
            tree = stages.upgrade(tree, self.resolver, self._build_for_upgrades, whole=False)
            tree, _ = select(tree, rest, KeyFinder(self.resolver))
        return tree

    def select_until_outdated(self, steps: tuple[Any, ...]) -> tuple[Subtree, tuple[Any, ...]]:
        """Follow the keys `steps` down the tree, but stop at a value that needs a migration.

        The results are the subtree that was reached, and the keys that remain.
        """
        root = Subtree(self.file.document.table, self.file.document.tree)
        return select(root, steps, self.file_keys, self.resolver.is_outdated)

    def plan(
        self,
        tree: Subtree,
        resolver: Resolver,
        targets: Mapping[int, Target] | None = None,
        roots: list[int] | None = None,
    ) -> Plan:
        """Resolve every type in the tree, and choose each array's framework, device and dtype."""
        keep = self.request.unknown == "keep"
        return plan(tree, resolver, self.destination, targets, roots=roots, keep_unknown=keep)

    def read_and_build(self, planned: Plan) -> Any:
        """Read the arrays and construct the objects that a load needs, and return them all.

        The result is a list or a dict, in which each value lies under its index in the table.
        """
        arrays = read_arrays(self.file, planned, self.request, self.reporter)
        return build(planned, chain(arrays, self._lazy_arrays(planned)) if planned.lazy else arrays)

    def _lazy_arrays(self, planned: Plan) -> Iterator[tuple[int, LazyArray]]:
        reads = self.deferred()
        # Lazy arrays on the same buffer get one `shared` dict, so that saving them keeps their
        # overlap.
        shared: dict[int, dict[Any, Any]] = defaultdict(dict)
        for number, array, target in planned.lazy:
            space = shared[array.buffer] if isinstance(array, StoredArray) else None
            locate = partial(planned.tree.located, number=number)
            yield number, reads.lazy(array, target, locate, space)

    def deferred(self) -> DeferredReads:
        """Return the reader that lazy arrays will use to fetch their bytes from this file."""
        return DeferredReads(self.file, self.request, self.resolver, self.reporter.advance)

    def build_lazily(self, tree: Subtree) -> Any:
        """Load a subtree without reading its arrays, and without failing on unknown types."""
        destination = self.destination._replace(assembling=True, lazy=True)
        planned = plan(tree, self.resolver, destination, keep_unknown=True)
        return value_of(planned.tree.root, self.read_and_build(planned))

    def build_aside(self, tree: Subtree) -> Any:
        """Load a subtree only to compare it with the caller's `like=` tree.

        No untrusted code is run.

        Arrays in the subtree are refused if the source is a stream, which can be read only once.
        """
        planned = plan(tree, self.resolver, keep_unknown=True)
        if planned.arrays and self.file.is_stream:
            problem = "arrays in untrusted static data cannot be checked in a stream; add trust="
            raise UnknownTypeError(problem).at(tree.path)
        built = self.read_and_build(planned) if planned.arrays else build(planned, ())
        return value_of(tree.root, built)

    def _build_for_upgrades(self, tree: Subtree, roots: list[int]) -> Any:
        """Load values saved by an older plugin version, and upgrade them to the current format."""
        # An upgrade gets arrays of the framework that saved them, if that is already imported, and
        # otherwise those of `arrays=`. They are converted and moved afterwards.
        savers = {stored.framework for stored in self.file.document.types if stored.framework}
        destination = self.destination._replace(
            framework=None if savers <= sys.modules.keys() else self.request.arrays,
            device=None if self.request.device is None else "cpu",
            lazy=False,
        )
        planned = plan(tree, self.resolver, destination, roots=roots, keep_unknown=True)
        return self.read_and_build(planned)
